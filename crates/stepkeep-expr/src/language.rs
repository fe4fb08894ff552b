//! MiniJinja as it is set up here, with the filters that rewritten source calls.

use std::sync::{Arc, LazyLock};

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use stepkeep_core::{did_you_mean, json};

use crate::values::{check_depth, from_data, to_data};
use crate::{MAX_WORK, Unset};

pub(crate) static TEXT: LazyLock<Environment<'static>> = LazyLock::new(|| language(Ok));

/// Marks where an empty value stands in a URL, until [`finish_url`]. Unicode keeps it for such uses.
const EMPTY: char = '\u{FDD0}';

/// Prints each value as one segment or parameter of a URL.
pub(crate) static URL: LazyLock<Environment<'static>> = LazyLock::new(|| {
    language(|text| match text.replace(EMPTY, "").as_str() {
        "" => Ok(EMPTY.into()),
        // Even when encoded, these would move the URL to another path.
        "." | ".." => Err(invalid(format!("`{text}` cannot be put in a URL"))),
        text => Ok(stepkeep_core::percent_encoded(text)),
    })
});

/// Refuses a URL in which an empty value takes a segment out of the path, as `/orders/7` would become `/orders/`.
pub(crate) fn finish_url(url: &str) -> Result<String, Error> {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    for segment in path.split('/').filter(|segment| segment.contains(EMPTY)) {
        if matches!(segment.replace(EMPTY, "").as_str(), "" | "." | "..") {
            return Err(invalid("an empty value cannot be a whole segment of a URL's path".into()));
        }
    }
    Ok(url.replace(EMPTY, ""))
}

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

fn language(escape: fn(String) -> Result<String, Error>) -> Environment<'static> {
    let mut language = Environment::new();
    language.set_debug(false);
    language.set_fuel(Some(MAX_WORK));
    language.set_recursion_limit(100);
    language.set_undefined_behavior(UndefinedBehavior::Strict);
    language.set_formatter(move |out, _, value| {
        let text = match value.as_str() {
            Some(text) if value.is_safe() => text.to_owned(),
            _ => escape(to_text(value)?)?,
        };
        Ok(out.write_str(&text)?)
    });
    language.remove_global("debug");
    language.add_filter("_at", |root: Value, path: Rest<Value>| follow(root, &path).map_err(invalid));
    language.add_filter("_maybe", |root: Value, path: Rest<Value>| follow(root, &path).unwrap_or_default());
    language.add_filter("_compare", crate::compare::compare);
    language.add_filter("_shallow", |state: &State, value: Value| check_depth(state, &value, json::MAX_DEPTH));
    language.add_filter("_unset", |name: String| Err::<Value, _>(invalid(Unset(name).to_string())));
    language.add_filter("_typed", |text: &str| match json::parse(text) {
        Ok(value) if value.is_number() || value.is_boolean() => Value::from(minijinja::value::Serde(value)),
        _ => Value::from(text),
    });
    // The built-in `tojson` escapes for HTML, and its result would not be encoded in a URL.
    language.add_filter("tojson", |value: Value| to_data(&value).map(|data| data.to_string()));
    language.add_filter("string", |value: Value| to_text(&value));
    language.add_filter("flatten", flatten);
    language
}

/// Joins a list of lists into one.
fn flatten(lists: Value) -> Result<Value, Error> {
    let mut all = Vec::new();
    let serde_json::Value::Array(lists) = Arc::unwrap_or_clone(to_data(&lists)?) else {
        return Err(invalid("`flatten` needs a list".into()));
    };
    for list in lists {
        match list {
            serde_json::Value::Array(items) => all.extend(items),
            item => all.push(item),
        }
    }
    Ok(from_data(&Arc::new(all.into())))
}

fn to_text(value: &Value) -> Result<String, Error> {
    value.as_str().map_or_else(|| to_data(value).map(|data| json::to_text(&data)), |text| Ok(text.into()))
}

/// `path` begins with the name of `root`.
fn follow(root: Value, path: &[Value]) -> Result<Value, String> {
    let shown = |len: usize| {
        let keys = path[..len].iter().enumerate().map(|(at, key)| match key.as_str() {
            Some(name) if at == 0 => name.to_owned(),
            Some(name) => format!(".{}", json::excerpt(name, 60)),
            None => format!("[{key}]"),
        });
        keys.collect::<String>()
    };
    if root.is_undefined() {
        return Err(format!("`{}` is not defined here", shown(path.len().min(1))));
    }
    path.iter().enumerate().skip(1).try_fold(root, |parent, (at, key)| {
        parent.get_item(key).ok().filter(|child| !child.is_undefined()).ok_or_else(|| {
            let holder = shown(at);
            let why = match parent.kind() {
                _ if holder == "steps" => "that step has not finished yet; allow for this with `| default(…)`".into(),
                ValueKind::Map if parent.len() == Some(0) => format!("`{holder}` is empty"),
                ValueKind::Map => {
                    let keys: Vec<_> = parent.try_iter().into_iter().flatten().take(200).collect();
                    did_you_mean(&key.to_string(), keys.iter().filter_map(Value::as_str))
                }
                ValueKind::Seq => format!("`{holder}` is a list of {}", parent.len().unwrap_or(0)),
                _ => format!("`{holder}` is {}", to_data(&parent).map_or("not a map", |data| json::kind(&data))),
            };
            format!("`{}` is not defined: {why}", shown(at + 1))
        })
    })
}
