//! JSON Schema checks. A `$ref` never reaches a file or the network.
//!
//! This is a crate of its own so that the store does not wait for `jsonschema` to compile.

mod defaults;
mod dialects;
mod error;
mod flatten;
mod mend;
mod walk;

use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::Data;

pub use self::defaults::fill_defaults;
pub use self::dialects::{modernize, subschemas};
pub use self::error::{FieldFault, SchemaError};
pub use self::flatten::flatten;
pub use self::mend::mend;

const MAX_FAULTS: usize = 50;

#[derive(Clone, Debug)]
pub struct Schema {
    source: Data,
    validator: Option<Arc<jsonschema::Validator>>,
}

impl Schema {
    pub fn new(source: impl Into<Data>) -> Result<Self, SchemaError> {
        Self::compile(source.into())
    }

    /// Kept apart from the generic `new`, or every calling crate would compile `jsonschema`'s builder again.
    fn compile(source: Data) -> Result<Self, SchemaError> {
        let validator = jsonschema::options().offline().build(&source).map_err(|e| SchemaError::of(&[e]))?;
        Ok(Self { source, validator: Some(Arc::new(validator)) })
    }

    /// A schema that only describes values: its [`Schema::check`] accepts them all.
    pub fn unchecked(source: Data) -> Self {
        Self { source, validator: None }
    }

    pub fn source(&self) -> &Data {
        &self.source
    }

    /// Names the first few faults, each with its path.
    pub fn check(&self, value: &Value) -> Result<(), SchemaError> {
        let Some(validator) = &self.validator else { return Ok(()) };
        let faults: Vec<_> = validator.iter_errors(value).take(MAX_FAULTS).collect();
        if faults.is_empty() { Ok(()) } else { Err(SchemaError::of(&faults)) }
    }
}
