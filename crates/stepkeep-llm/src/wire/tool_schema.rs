//! A tool's schema in a form that every provider takes. It may allow more than the original, which checks each call.

use serde_json::{Value, json};
use stepkeep_core::json::portable_key;
use stepkeep_schema::{flatten, modernize, subschemas};

use super::items;

pub(super) fn portable(original: &Value) -> Value {
    let mut schema = original.clone();
    modernize(&mut schema);
    // Anthropic and OpenAI refuse combinators at the root.
    schema = flatten(&schema);
    type_all_items(&mut schema);
    if let Value::Object(keywords) = &mut schema {
        keywords.insert("type".into(), "object".into());
    }
    schema
}

/// Anthropic limits the characters in a parameter's name. A call that uses the new spelling gets the old one back.
pub(super) fn with_portable_names(mut schema: Value) -> Value {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return schema };
    let odd: Vec<_> = properties.keys().filter(|name| portable_key(name) != **name).cloned().collect();
    for name in &odd {
        if let Some(property) = properties.shift_remove(name) {
            properties.entry(portable_key(name)).or_insert(property);
        }
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        for name in required {
            *name = portable_key(name.as_str().unwrap_or_default()).into();
        }
    }
    schema
}

/// OpenAI refuses an array with no `items`.
fn type_all_items(schema: &mut Value) {
    let is_array = schema["type"] == "array" || items(&schema["type"]).iter().any(|kind| kind == "array");
    let Value::Object(keywords) = schema else { return };
    if is_array && !keywords.get("items").is_some_and(Value::is_object) {
        keywords.insert("items".into(), json!({}));
    }
    for inner in subschemas(keywords) {
        type_all_items(inner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_branches_at_the_root_become_one_object() {
        let shape =
            |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {"type": "array"}}, "required": [kind]});
        let original = json!({
            "allOf": [{"$ref": "#/$defs/Base"}], "oneOf": [shape("a"), shape("b"), {"$ref": "#"}], "not": {"required": ["z"]},
            "$defs": {"Base": {"properties": {"id": {"type": "string"}}, "required": ["id"]}},
        });
        let sent = portable(&original);
        assert!(["allOf", "oneOf", "not"].iter().all(|keyword| sent.get(keyword).is_none()), "{sent}");
        assert_eq!((&sent["type"], &sent["required"]), (&json!("object"), &json!(["id"])));
        assert_eq!(sent["properties"]["a"], json!({"type": "array", "items": {}}));
        let sent = stepkeep_schema::Schema::new(sent).unwrap();
        for kind in ["a", "b"] {
            sent.check(&json!({"id": "1", "kind": kind, kind: []})).unwrap();
        }
        assert!(sent.check(&json!({"id": "1", "kind": "c"})).is_err());
    }

    #[test]
    fn a_plain_schema_is_sent_as_it_is() {
        let plain =
            json!({"type": "object", "properties": {"enum": {"default": {"type": "array"}}}, "required": ["enum"]});
        assert_eq!(with_portable_names(portable(&plain)), plain);
    }
}
