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
        // 5 equals 5.0. Two integers are compared exactly, since large ones can round to the same float.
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

/// Pairs as many expectations as possible with a call each, so that no call serves two. `candidates` has, for each
/// expectation, the positions of the calls that fit it. Returns, for each call, the position of its expectation.
///
/// Where there are too few calls, it is the later expectations that go without.
pub(crate) fn pair_up(candidates: &[Vec<usize>], calls: usize) -> Vec<Option<usize>> {
    let mut taken_by = vec![None; calls];
    for expectation in 0..candidates.len() {
        find_call(expectation, candidates, &mut taken_by, &mut vec![false; calls]);
    }
    taken_by
}

/// Gives an expectation a call that is free, or else one whose expectation can move to another call.
fn find_call(
    expectation: usize,
    candidates: &[Vec<usize>],
    taken_by: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    if let Some(&free) = candidates[expectation].iter().find(|&&call| taken_by[call].is_none()) {
        taken_by[free] = Some(expectation);
        return true;
    }
    for &call in &candidates[expectation] {
        if tried[call] {
            continue;
        }
        tried[call] = true;
        if let Some(other) = taken_by[call]
            && find_call(other, candidates, taken_by, tried)
        {
            taken_by[call] = Some(expectation);
            return true;
        }
    }
    false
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
    fn an_expectation_moves_to_another_call_to_make_room() {
        assert_eq!(pair_up(&[vec![0, 1], vec![1, 2], vec![0]], 3), [Some(2), Some(0), Some(1)]);
        assert_eq!(pair_up(&[vec![0], vec![0]], 2), [Some(0), None]);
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
