//! Why a value does not fit: in one line for a person or a model, and field by field for a form.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use stepkeep_core::json;

/// How many faults the line names.
const IN_MESSAGE: usize = 5;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SchemaError {
    message: String,
    pub faults: Vec<FieldFault>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldFault {
    /// A JSON Pointer into the value.
    pub pointer: String,
    pub message: String,
}

impl SchemaError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), faults: Vec::new() }
    }

    pub(crate) fn of(errors: &[ValidationError<'_>]) -> Self {
        let lines = errors.iter().take(IN_MESSAGE).map(|error| match error.instance_path().as_str() {
            "" => describe(error),
            path => format!("at {path}: {}", describe(error)),
        });
        Self { message: lines.collect::<Vec<_>>().join("; "), faults: errors.iter().flat_map(at_fields).collect() }
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    let shown = json::excerpt(&error.instance().to_string(), 80);
    json::excerpt(&error.masked_with(shown).to_string(), 300)
}

fn at_fields(error: &ValidationError<'_>) -> Vec<FieldFault> {
    let mut pointer = error.instance_path().clone();
    match error.kind() {
        Kind::Required { property } => pointer = pointer.join(property.as_str().unwrap_or_default()),
        // As for a value that may also be null: where only one alternative has its type, that one was meant.
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let is_other_type = |own: &ValidationError<'_>| {
                matches!(own.kind(), Kind::Type { .. }) && own.instance_path().as_str() == pointer.as_str()
            };
            let meant: Vec<_> = context.iter().filter(|errors| !errors.iter().any(is_other_type)).collect();
            if let [errors] = meant[..] {
                return errors.iter().flat_map(at_fields).collect();
            }
        }
        _ => {}
    }
    vec![FieldFault { pointer: pointer.as_str().into(), message: describe(error) }]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Schema;

    #[test]
    fn each_fault_is_at_its_own_field() {
        let line = json!({"type": "object", "required": ["a/b"], "properties": {"n": {"maximum": 1}}});
        let schema = json!({"properties": {"lines": {"items": {"anyOf": [line, {"type": "null"}]}}}});
        let error = Schema::new(schema).unwrap().check(&json!({"lines": [null, {"n": 2}, 3]})).unwrap_err();
        let mut pointers: Vec<_> = error.faults.iter().map(|fault| fault.pointer.as_str()).collect();
        pointers.sort();
        assert_eq!(pointers, ["/lines/1/a~1b", "/lines/1/n", "/lines/2"]);
    }
}
