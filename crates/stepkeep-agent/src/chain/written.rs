//! A chain as a model writes it. Its `{{ }}` can hold a path into earlier results and nothing else.

use serde_json::{Value, json};
use stepkeep_core::{Failure, FailureKind, json};

use super::{Arguments, Link};

const MAX_LINKS: usize = 64;

/// The most bytes that the references in one link's arguments may bring in.
const MAX_FILLED: usize = 16 << 20;

/// What a model is told to write.
pub fn parameters() -> Value {
    let mut link = json!({"type": "object", "properties": {
        "id": {"type": "string", "description": "Names this call's result."},
        "tool": {"type": "string"},
        "args": {"type": "object", "description": "A text may hold {{ calls.ID.field }}, from an earlier call's result."},
    }});
    link["properties"]["parallel"] =
        json!({"type": "array", "items": link, "description": "In place of one call: calls to make at once."});
    json!({"type": "object", "required": ["calls"], "properties": {"calls": {"type": "array", "items": link}}})
}

fn invalid(why: String) -> Failure {
    Failure::new(FailureKind::Schema, why)
}

/// Finds every fault that can be found before any link runs.
pub(super) fn stages(calls: &Value) -> Result<Vec<Vec<Link>>, Failure> {
    let mut stages = Vec::<Vec<Link>>::new();
    for call in calls.as_array().into_iter().flatten() {
        let mut stage = Vec::<Link>::new();
        for link in call["parallel"].as_array().map_or(std::slice::from_ref(call), Vec::as_slice) {
            let (Some(id), Some(tool)) = (link["id"].as_str(), link["tool"].as_str()) else {
                return Err(invalid("each call needs an `id` and a `tool`".into()));
            };
            let earlier = || stages.iter().flatten();
            if earlier().chain(&stage).any(|old| old.id == id) || earlier().count() + stage.len() == MAX_LINKS {
                return Err(invalid(format!(
                    "at `{id}`: a chain has up to {MAX_LINKS} calls, each with an id of its own"
                )));
            }
            let args = link.get("args").cloned().unwrap_or(json!({}));
            replace(&args, &mut |path| {
                if earlier().any(|old| Some(&old.id.as_str()) == path.first()) {
                    Ok(Value::Null)
                } else {
                    Err(invalid(format!("`{id}` reads `calls.{}`, which does not come before it", path.join("."))))
                }
            })?;
            stage.push(Link { id: id.into(), tool: tool.into(), args: Arguments::Written(args) });
        }
        stages.push(stage);
    }
    Ok(stages)
}

pub(super) fn fill(args: &Value, results: &Value) -> Result<Value, Failure> {
    let mut room = MAX_FILLED;
    let filled = replace(args, &mut |path| {
        let found = path
            .iter()
            .try_fold(results, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)));
        let found = found.ok_or_else(|| invalid(format!("there is no `calls.{}`", path.join("."))))?;
        room = room
            .checked_sub(found.to_string().len())
            .ok_or_else(|| invalid(format!("its arguments pass the limit of {} MiB", MAX_FILLED >> 20)))?;
        Ok(found.clone())
    })?;
    if json::too_deep(&filled) { Err(invalid(json::BadJson::TooDeep.to_string())) } else { Ok(filled) }
}

/// Replaces each `{{ calls.PATH }}` by what `find` gives for the path. One that is a whole text keeps its value's type.
fn replace(value: &Value, find: &mut impl FnMut(&[&str]) -> Result<Value, Failure>) -> Result<Value, Failure> {
    let text = match value {
        Value::String(text) => text,
        Value::Array(items) => return items.iter().map(|item| replace(item, find)).collect(),
        Value::Object(fields) => {
            return fields.iter().map(|(key, field)| Ok((key.clone(), replace(field, find)?))).collect();
        }
        other => return Ok(other.clone()),
    };
    let (mut filled, mut rest) = (String::new(), text.as_str());
    while let Some((before, tag)) = rest.split_once("{{")
        && let Some((inside, after)) = tag.split_once("}}")
    {
        let path = inside
            .trim()
            .strip_prefix("calls.")
            .filter(|path| path.chars().all(|c| c.is_alphanumeric() || "_-.[]".contains(c)));
        let path = path.ok_or_else(|| {
            invalid(format!(
                "`{{{{{}}}}}` is not a path into `calls`, and nothing else may stand there",
                json::excerpt(inside, 60)
            ))
        })?;
        let found = find(&path.split(['.', '[', ']']).filter(|key| !key.is_empty()).collect::<Vec<_>>())?;
        if rest.len() == text.len() && before.is_empty() && after.is_empty() {
            return Ok(found);
        }
        filled.extend([before, &json::to_text(&found)]);
        rest = after;
    }
    Ok((filled + rest).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_into_an_earlier_result_is_filled() {
        let filled = fill(
            &json!(["{{ calls.a.b[0] }}", "<{{calls.a.b.1}}> ${HOME}"]),
            &json!({"a": {"b": [1, "{{ calls.a }}"]}}),
        );
        assert_eq!(filled, Ok(json!([1, "<{{ calls.a }}> ${HOME}"])));
        let link = |id: &str, text: &str| json!({"id": id, "tool": "t", "args": {"x": text}});
        for (calls, fault) in [
            (json!([link("a", "{{ 7*7 }}")]), "not a path"),
            (json!([link("a", "{{ calls.b }}"), link("b", "")]), "does not come before"),
            (json!([{"parallel": [link("a", ""), link("b", "{{ calls.a }}")]}]), "does not come before"),
            (json!([link("a", ""), link("a", "")]), "id of its own"),
        ] {
            assert!(stages(&calls).err().unwrap().message.contains(fault), "{calls}");
        }
    }
}
