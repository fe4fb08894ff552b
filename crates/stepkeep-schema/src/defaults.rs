//! Filling in a schema's `default` values.

use serde_json::Value;

use crate::walk::Parts;

/// Adds the fields that are left out and have a default, also in the objects inside.
pub fn fill_defaults(schema: &Value, value: &mut Value) {
    fill(&Parts::of_root(schema), value);
}

fn fill(schema: &Parts<'_>, value: &mut Value) {
    if schema.is_empty() {
        return;
    }
    let Some(schema) = schema.branch_for(value) else { return };
    match value {
        Value::Array(items) => {
            let of_item = schema.item();
            for item in items {
                fill(&of_item, item);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut() {
                fill(&schema.property(name), field);
            }
            // A default is taken as it is. Filling that in too would never end in a schema that refers to itself.
            for name in schema.property_names() {
                if fields.contains_key(name) {
                    continue;
                }
                // Schemas made from code often give null as the default of a field that may only be left out.
                if let Some(default) = schema.property(name).keyword("default").find(|default| !default.is_null()) {
                    fields.insert(name.clone(), default.clone());
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_left_out_is_filled_and_a_cycle_ends() {
        let node = json!({"properties": {"size": {"default": 1}, "note": {"default": null}, "next": {"$ref": "#"}}});
        let mut value = json!({"size": 5, "next": {"next": {}}});
        fill_defaults(&node, &mut value);
        assert_eq!(value, json!({"size": 5, "next": {"size": 1, "next": {"size": 1}}}));
    }

    #[test]
    fn a_recursive_default_is_filled_once_though_its_field_is_declared_twice() {
        let node = json!({
            "properties": {"next": {"$ref": "#", "default": {}}},
            "allOf": [{"properties": {"next": {"type": "object"}}}],
        });
        let mut value = json!({});
        fill_defaults(&node, &mut value);
        assert_eq!(value, json!({"next": {}}));
    }
}
