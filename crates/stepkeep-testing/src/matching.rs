//! Comparing what a test says with what a run has.

use serde_json::Value;
use stepkeep_core::json;

/// A map is compared only in the fields that `wanted` has, at any depth.
pub(crate) fn fits(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => {
            wanted.iter().all(|(name, wanted)| actual.get(name).is_some_and(|actual| fits(actual, wanted)))
        }
        (Value::Array(actual), Value::Array(wanted)) => {
            actual.len() == wanted.len() && actual.iter().zip(wanted).all(|(actual, wanted)| fits(actual, wanted))
        }
        // 5 is 5.0, but two large integers are not the same for having one nearest float.
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        _ => actual == wanted,
    }
}

pub(crate) fn equals(one: &Value, other: &Value) -> bool {
    fits(one, other) && fits(other, one)
}

/// A map is looked for in a map or among a list's items, and anything else in the text.
pub(crate) fn contains(actual: &Value, part: &Value) -> bool {
    match (actual, part) {
        (Value::Array(items), Value::Object(_) | Value::Array(_)) => items.iter().any(|item| fits(item, part)),
        (_, Value::Object(_) | Value::Array(_)) => fits(actual, part),
        (Value::Array(items), _) => items.iter().any(|item| contains(item, part)),
        (Value::Object(fields), _) => fields.values().any(|field| contains(field, part)),
        (Value::String(text), _) => text.contains(&json::to_text(part)),
        _ => fits(actual, part),
    }
}

/// `place` is a step with the path to its child run, as in `each[2]/pay`. It is named by that, or by the step alone.
pub(crate) fn names_place(name: &str, place: &str) -> bool {
    name == place || place.rsplit('/').next() == Some(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_fields_that_are_given_are_compared() {
        let actual = json!({"sum": 5.0, "to": {"name": "Ann", "id": 9007199254740993u64}, "tags": ["a", "b"]});
        for (wanted, is_fit) in [
            (json!({"sum": 5}), true),
            (json!({"to": {"name": "Ann"}}), true),
            (json!({"to": {"id": 9007199254740992u64}}), false),
            (json!({"tags": ["a"]}), false),
            (json!({"sum": "5"}), false),
            (json!({"other": null}), false),
        ] {
            assert_eq!(fits(&actual, &wanted), is_fit, "{wanted}");
            assert!(!equals(&actual, &wanted));
        }
    }

    #[test]
    fn text_is_found_in_values_as_it_is_written_and_never_in_their_names() {
        let actual = json!({"said": ["a \"quoted\"\nline"], "count": 25});
        for (part, is_found) in [
            (json!("\"quoted\"\nline"), true),
            (json!("said"), false),
            (json!(25), true),
            (json!(2), false),
            (json!({"count": 25}), true),
        ] {
            assert_eq!(contains(&actual, &part), is_found, "{part}");
        }
    }
}
