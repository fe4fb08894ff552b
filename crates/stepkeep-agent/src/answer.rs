//! Reading a model's final answer as JSON that fits a schema.

use serde_json::Value;
use stepkeep_core::json;
use stepkeep_schema::Schema;

/// The error says what is wrong, in words for the model.
pub(crate) fn checked(text: &str, schema: &Schema) -> Result<Value, String> {
    let value = json::parse(text).or_else(|error| fenced(text).map_or(Err(error), json::parse));
    let bare = Value::from(text.trim());
    match value {
        Ok(value) => schema.check(&value).map(|()| value).map_err(|fault| fault.to_string()),
        // Asked for a string, models often leave the quotes off.
        Err(_)
            if (schema.source()["type"] == "string" || schema.source()["enum"].is_array())
                && schema.check(&bare).is_ok() =>
        {
            Ok(bare)
        }
        Err(error) => Err(format!("it is not valid JSON ({error})")),
    }
}

fn fenced(text: &str) -> Option<&str> {
    let (inside, _) = text.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.strip_prefix("json").or(inside.strip_prefix("JSON")).unwrap_or(inside))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fences_and_the_words_around_them_are_dropped() {
        let schema = Schema::new(json!({"type": "object", "required": ["a"]})).unwrap();
        for text in ["{\"a\": \"```\"}", "Sure:\n```json\n{\"a\": \"```\"}\n```\nDone.", "```{\"a\": \"```\"}```"] {
            assert_eq!(checked(text, &schema), Ok(json!({"a": "```"})), "{text}");
        }
        assert!(checked("{}", &schema).unwrap_err().contains("required"));
        assert!(checked("a: 1", &schema).unwrap_err().contains("not valid JSON"));
        assert_eq!(checked(" spam\n", &Schema::new(json!({"enum": ["spam"]})).unwrap()), Ok(json!("spam")));
    }
}
