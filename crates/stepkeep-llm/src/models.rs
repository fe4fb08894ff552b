//! From a model's name to something that can be called.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepkeep_core::{Env, Usage};
use stepkeep_http::Client;

use crate::remote::Remote;
use crate::{Class, Completion, Model, ModelError, OnText, Price, Request, provider};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.provider, if self.name.is_empty() { "" } else { ":" }, self.name)
    }
}

/// A source of models that are not behind one of the built-in wire formats.
pub trait Provider: Send + Sync {
    /// Must be quick: a download or a connection belongs in the first call.
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError>;

    fn price(&self, _name: &str) -> Option<Price> {
        None
    }
}

pub struct Models {
    env: Env,
    client: Arc<Client>,
    pub providers: BTreeMap<String, Arc<dyn Provider>>,
    pub prices: HashMap<ModelName, Price>,
    /// The longest that a server may say nothing.
    pub stall_timeout: Duration,
    resolved: Mutex<HashMap<String, Arc<dyn Model>>>,
}

impl Models {
    pub fn new(env: Env, client: Arc<Client>) -> Self {
        let stall_timeout = Duration::from_secs(300);
        Self {
            env,
            client,
            providers: BTreeMap::new(),
            prices: HashMap::new(),
            stall_timeout,
            resolved: Mutex::default(),
        }
    }

    /// Says what this process lacks for a model, without calling it.
    pub fn check(&self, name: &str) -> Result<(), ModelError> {
        self.resolve(name).map(drop)
    }

    /// `None` for a model with no price.
    pub fn cost(&self, name: &str, usage: &Usage) -> Option<u64> {
        let model: ModelName = name.parse().ok()?;
        let price =
            self.prices.get(&model).copied().or_else(|| self.providers.get(&model.provider)?.price(&model.name));
        price.map(|price| price.nano_usd(usage))
    }

    /// Makes one try, and prices it.
    pub async fn complete(&self, name: &str, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let mut completion = self.resolve(name)?.complete(request, on_text).await?;
        if completion.turn.model.is_empty() {
            completion.turn.model = name.into();
        }
        if let Some(usage) = &mut completion.usage {
            usage.cost_nano_usd = self.cost(&completion.turn.model, usage).or(usage.cost_nano_usd);
        }
        Ok(completion)
    }

    fn resolve(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let mut resolved = self.resolved.lock();
        if let Some(model) = resolved.get(name) {
            return Ok(model.clone());
        }
        let model = self.single(name.parse()?)?;
        resolved.insert(name.into(), model.clone());
        Ok(model)
    }

    fn single(&self, model: ModelName) -> Result<Arc<dyn Model>, ModelError> {
        match self.providers.get(&model.provider) {
            Some(provider) => provider.model(&model.name),
            None if model.provider == "local" => {
                let message =
                    "this build has no `local` provider; name another model, or build with the `local` feature";
                Err(ModelError::new(Class::Invalid, message))
            }
            None => {
                let address = provider::address(&model, None, None, &self.env)?;
                Ok(Arc::new(Remote { model, address, client: self.client.clone(), patience: self.stall_timeout }))
            }
        }
    }
}
