//! Which schemas a provider can be asked to enforce.

use serde_json::Value;

/// Whether a schema keeps to the subset that strict modes share: closed objects, all required.
pub(super) fn is_strict(schema: &Value) -> bool {
    const KEYWORDS: &[&str] =
        &["type", "properties", "required", "additionalProperties", "items", "enum", "description", "title"];
    let Some(fields) = schema.as_object() else { return false };
    let is_required = |name: &String| super::items(&schema["required"]).iter().any(|required| required == name);
    fields.keys().all(|keyword| KEYWORDS.contains(&keyword.as_str()))
        && match schema["type"].as_str() {
            Some("object") => {
                let mut properties = schema["properties"].as_object().into_iter().flatten();
                schema["additionalProperties"] == false
                    && properties.all(|(name, field)| is_required(name) && is_strict(field))
            }
            Some("array") => is_strict(&schema["items"]),
            kind => kind.is_some(),
        }
}

/// The schema to send natively. Many servers let it rule out tool calls, so it goes only without tools.
pub(super) fn native_schema(request: &crate::Request) -> Option<&Value> {
    request.schema.as_deref().filter(|schema| request.tools.is_empty() && schema["type"] == "object")
}
