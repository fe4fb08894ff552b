//! From the older dialects of JSON Schema, and OpenAPI 3.0's, to that of 2020.

use serde_json::{Map, Value, json};

const HOLD_SCHEMAS: [&str; 15] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const HOLD_NAMED_SCHEMAS: [&str; 5] = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];

/// The schemas directly inside one. Its examples and defaults are data, whatever they look like.
pub fn subschemas(schema: &mut Map<String, Value>) -> Vec<&mut Value> {
    let mut inside = Vec::new();
    for (keyword, value) in schema {
        if HOLD_NAMED_SCHEMAS.contains(&keyword.as_str()) {
            inside.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
        } else if HOLD_SCHEMAS.contains(&keyword.as_str()) {
            match value {
                Value::Array(listed) => inside.extend(listed),
                one => inside.push(one),
            }
        }
    }
    inside
}

/// Rewrites what a validator of 2020 would refuse or misread. A schema of that dialect means the same afterwards.
pub fn modernize(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.shift_remove("$schema");
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = keywords.get(flag).and_then(Value::as_bool) {
            keywords.shift_remove(flag);
            if is_exclusive && let Some(limit) = keywords.shift_remove(bound) {
                keywords.insert(flag.into(), limit);
            }
        }
    }
    if keywords.get("items").is_some_and(Value::is_array) {
        rename(keywords, "items", "prefixItems");
        rename(keywords, "additionalItems", "items");
    }
    gather_required(keywords);
    for inner in subschemas(keywords) {
        modernize(inner);
    }
    if keywords.shift_remove("nullable") == Some(true.into()) {
        allow_null(schema);
    }
}

fn rename(keywords: &mut Map<String, Value>, old: &str, new: &str) {
    if let Some(value) = keywords.shift_remove(old) {
        keywords.insert(new.into(), value);
    }
}

/// Draft 3 marks each property by itself, and many people still do.
fn gather_required(keywords: &mut Map<String, Value>) {
    if keywords.get("required").is_some_and(|required| !required.is_array()) {
        keywords.shift_remove("required");
    }
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let marked: Vec<_> = properties.filter(|(_, one)| one["required"] == true).map(|(name, _)| json!(name)).collect();
    for name in marked {
        if let Value::Array(required) = keywords.entry("required").or_insert(json!([]))
            && !required.contains(&name)
        {
            required.push(name);
        }
    }
}

fn allow_null(schema: &mut Value) {
    let is_combined = ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|keyword| schema.get(keyword).is_some());
    if is_combined {
        *schema = json!({"anyOf": [schema.take(), {"type": "null"}]});
        return;
    }
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string() && **kind != "null") {
        *kind = json!([kind, "null"]);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Schema;

    #[test]
    fn older_dialects_keep_their_meaning() {
        let mut schema = json!({"$schema": "http://json-schema.org/draft-04/schema#", "properties": {
            "size": {"type": "integer", "minimum": 0, "exclusiveMinimum": true, "required": true},
            "pair": {"items": [{"type": "string"}], "additionalItems": false},
            "nullable": {"type": "string", "enum": ["a"], "nullable": true},
        }});
        modernize(&mut schema);
        let schema = Schema::new(schema).unwrap();
        schema.check(&json!({"size": 1, "pair": ["a"], "nullable": null})).unwrap();
        for wrong in
            [json!({}), json!({"size": 0}), json!({"size": 1, "pair": ["a", 2]}), json!({"size": 1, "nullable": 1})]
        {
            assert!(schema.check(&wrong).is_err(), "{wrong}");
        }
    }
}
