//! JSON Schema checks. A `$ref` never reaches a file or the network.
//!
//! This is a crate of its own so that the store does not wait for `jsonschema` to compile.

use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::{Data, json};

#[derive(Clone, Debug)]
pub struct Schema {
    source: Data,
    validator: Arc<jsonschema::Validator>,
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
        Ok(Self { source, validator: Arc::new(validator) })
    }

    pub fn source(&self) -> &Data {
        &self.source
    }

    /// Names the first few faults, each with its path.
    pub fn check(&self, value: &Value) -> Result<(), SchemaError> {
        let faults: Vec<_> = self.validator.iter_errors(value).take(5).map(|error| describe(&error)).collect();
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
