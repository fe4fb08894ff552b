use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::{Class, ModelError};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct ModelName {
    pub provider: String,
    pub name: String,
}

impl FromStr for ModelName {
    type Err = ModelError;

    /// `local` alone is that provider's default.
    fn from_str(text: &str) -> Result<Self, ModelError> {
        let (provider, name) = text.trim().split_once([':', '/']).unwrap_or((text.trim(), ""));
        let provider = match provider.to_lowercase().as_str() {
            "gemini" => "google".into(),
            "llama.cpp" => "llamacpp".into(),
            other => other.to_owned(),
        };
        if name.is_empty() && provider != "local" {
            let message = format!("`{text}` is not a model; write provider:name, as in openai:gpt-4o-mini");
            return Err(ModelError::new(Class::Invalid, message));
        }
        Ok(Self { provider, name: name.into() })
    }
}

impl TryFrom<String> for ModelName {
    type Error = ModelError;

    fn try_from(text: String) -> Result<Self, ModelError> {
        text.parse()
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.provider, if self.name.is_empty() { "" } else { ":" }, self.name)
    }
}
