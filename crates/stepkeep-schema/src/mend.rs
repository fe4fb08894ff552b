//! Correcting a model's arguments where there is only one thing that it can have meant.

use serde_json::{Map, Value};
use stepkeep_core::json;

use crate::walk::{Parts, list};

/// Gives a value the types that its schema wants, wherever it has only one reading: `"5"` for an integer, a list
/// written as text, null for a field that can only be left out. A value that fits is not changed.
pub fn mend(schema: &Value, value: &mut Value) {
    mend_value(&Parts::of_root(schema), value, json::MAX_DEPTH);
}

fn mend_value(schema: &Parts<'_>, value: &mut Value, depth: usize) {
    if schema.branch_for(value).is_none()
        && let Some(reading) = other_reading(value)
        && schema.branch_for(&reading).is_some()
    {
        *value = reading;
    }
    let (Some(schema), Some(depth)) = (schema.branch_for(value), depth.checked_sub(1)) else { return };
    match value {
        Value::String(text) => mend_case(&schema, text),
        Value::Array(items) => {
            let of_item = schema.item();
            for item in items {
                mend_value(&of_item, item, depth);
            }
        }
        Value::Object(fields) => mend_fields(&schema, fields, depth),
        _ => {}
    }
}

fn other_reading(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if text == "True" || text == "False" => Some((text == "True").into()),
        // A number too long for 64 bits would come back as text.
        Value::String(text) => json::parse(text).ok().filter(|parsed| !parsed.is_string()),
        // A fraction has lost its spelling: 3.1 may have been 3.10.
        Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
        _ => None,
    }
}

fn mend_case(schema: &Parts<'_>, text: &mut String) {
    let choices = schema.keyword("enum").take(1).flat_map(list).filter_map(Value::as_str);
    let alike: Vec<_> = choices.filter(|choice| choice.eq_ignore_ascii_case(text)).collect();
    if let [only] = alike[..] {
        *text = only.into();
    }
}

fn mend_fields(schema: &Parts<'_>, fields: &mut Map<String, Value>, depth: usize) {
    // A provider may have been given another spelling of a name.
    for name in schema.property_names().filter(|name| json::portable_key(name) != **name) {
        let spelling = json::portable_key(name);
        if !fields.contains_key(name)
            && schema.property_names().all(|other| *other != spelling)
            && let Some(field) = fields.shift_remove(&spelling)
        {
            fields.insert(name.clone(), field);
        }
    }
    fields.retain(|name, field| {
        let property = schema.property(name);
        mend_value(&property, field, depth);
        !field.is_null() || schema.requires(name) || property.branch_for(field).is_some()
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mended(property: Value, written: Value) -> Value {
        let schema = json!({"properties": {"x": property}, "$defs": {"Row": {"type": "object", "properties": {"n": {"type": "integer"}}}}});
        let mut value = json!({"x": written});
        mend(&schema, &mut value);
        value.get("x").cloned().unwrap_or("left out".into())
    }

    #[test]
    fn a_value_with_one_reading_gets_it() {
        let rows = json!({"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Row"}}, {"type": "null"}]});
        for (property, written, meant) in [
            (json!({"type": "integer"}), json!("5"), json!(5)),
            (json!({"type": "number"}), json!(" 1.5"), json!(1.5)),
            (json!({"type": "boolean"}), json!("False"), json!(false)),
            (json!({"type": "string"}), json!(42), json!("42")),
            (json!({"type": "integer"}), json!(null), json!("left out")),
            (json!({"enum": ["Open", "Closed"]}), json!("open"), json!("Open")),
            (json!({"enum": ["Open"]}), json!(null), json!("left out")),
            (rows, json!(r#"[{"n": "1"}]"#), json!([{"n": 1}])),
        ] {
            assert_eq!(mended(property, written.clone()), meant, "{written}");
        }
    }

    #[test]
    fn any_other_value_stays_as_it_was_written() {
        for (property, written) in [
            (json!({"type": ["string", "integer"]}), json!("5")),
            (json!({"type": ["integer", "null"]}), json!(null)),
            (json!({}), json!("[1]")),
            (json!({"type": "integer"}), json!("007")),
            (json!({"type": "integer"}), json!("1.5")),
            (json!({"type": "number"}), json!("1,000")),
            (json!({"type": "string"}), json!(3.1)),
            (json!({"type": "array"}), json!("a, b")),
            (json!({"enum": ["mb", "MB"]}), json!("Mb")),
            (json!({"$ref": "#/properties/x"}), json!("5")),
        ] {
            assert_eq!(mended(property, written.clone()), written);
        }
    }

    #[test]
    fn a_name_that_was_respelled_for_a_provider_is_restored() {
        let mut value = json!({"page_size_": "2"});
        mend(&json!({"properties": {"page[size]": {"type": "integer"}}}), &mut value);
        assert_eq!(value, json!({"page[size]": 2}));
    }
}
