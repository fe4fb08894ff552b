//! JSON Schema checks. A `$ref` never reaches a file or the network.
//!
//! This is a crate of its own so that the store does not wait for `jsonschema` to compile.

mod defaults;
mod dialects;
mod flatten;
mod mend;
mod walk;

use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::{Data, json};

pub use self::defaults::fill_defaults;
pub use self::dialects::{modernize, subschemas};
pub use self::flatten::flatten;
pub use self::mend::mend;

#[derive(Clone, Debug)]
pub struct Schema {
    source: Data,
    validator: Option<Arc<jsonschema::Validator>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(pub String);

impl Schema {
    pub fn new(source: impl Into<Data>) -> Result<Self, SchemaError> {
        Self::compile(source.into())
    }

    /// Kept apart from the generic `new`, or every calling crate would compile `jsonschema`'s builder again.
    fn compile(source: Data) -> Result<Self, SchemaError> {
        let validator = jsonschema::options().offline().build(&source).map_err(|e| SchemaError(describe(&e)))?;
        Ok(Self { source, validator: Some(Arc::new(validator)) })
    }

    /// One that describes a value, and lets any pass.
    pub fn unchecked(source: Data) -> Self {
        Self { source, validator: None }
    }

    pub fn source(&self) -> &Data {
        &self.source
    }

    /// Names the first few faults, each with its path.
    pub fn check(&self, value: &Value) -> Result<(), SchemaError> {
        let Some(validator) = &self.validator else { return Ok(()) };
        let faults: Vec<_> = validator.iter_errors(value).take(5).map(|error| describe(&error)).collect();
        if faults.is_empty() { Ok(()) } else { Err(SchemaError(faults.join("; "))) }
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let shown = json::excerpt(&error.instance().to_string(), 80);
    let message = json::excerpt(&error.masked_with(shown).to_string(), 300);
    match error.instance_path().as_str() {
        "" => message,
        path => format!("at {path}: {message}"),
    }
}
