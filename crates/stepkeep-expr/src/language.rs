//! MiniJinja as it is set up here, with the filters that rewritten source calls.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use stepkeep_core::{did_you_mean, json};

use crate::values::{check_size, to_data, too_large};
use crate::{MAX_RESULT, MAX_WORK, Unset};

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

/// Prints each value as text of an element or an attribute.
pub(crate) static XML: LazyLock<Environment<'static>> = LazyLock::new(|| {
    language(|text| {
        if text.contains(|c: char| c < ' ' && !"\t\n\r".contains(c)) {
            return Err(invalid("a value holds a control character, which XML cannot".into()));
        }
        Ok(text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;")
            .replace('\'', "&apos;"))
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
    language.add_filter("_maybe", |root: Value, path: Rest<Value>| {
        path.iter().skip(1).try_fold(root, |parent, key| child(&parent, key)).unwrap_or_default()
    });
    language.add_filter("_compare", crate::compare::compare);
    language.add_filter("_shallow", |state: &State, value: Value| check_size(state, &value, json::MAX_DEPTH));
    language.add_filter("_product", |state: &State, value: Value| {
        check_size(state, &value, json::MAX_DEPTH).map(|()| value)
    });
    language.add_filter("_unset", |name: String| Err::<Value, _>(invalid(Unset(name).to_string())));
    language.add_filter("_typed", |text: &str| match json::parse(text) {
        Ok(value) if value.is_number() || value.is_boolean() => Value::from(minijinja::value::Serde(value)),
        _ => Value::from(text),
    });
    // The built-in `tojson` escapes for HTML, and its result would not be encoded in a URL.
    language.add_filter("tojson", |value: Value| to_data(&value).map(|data| data.to_string()));
    language.add_filter("string", |value: Value| to_text(&value));
    language.add_filter("flatten", flatten);
    language.add_filter("pprint", pprint);
    crate::dates::add_to(&mut language);
    language
}

/// Joins a list of lists into one.
fn flatten(state: &State, lists: Value) -> Result<Value, Error> {
    let is_list = |value: &Value| matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    if !is_list(&lists) {
        return Err(invalid("`flatten` needs a list".into()));
    }
    let mut all = Vec::new();
    for (at, list) in lists.try_iter()?.enumerate() {
        // About half a unit for each item that is visited, as MiniJinja's own filters charge.
        let inner_items = if is_list(&list) { list.len().unwrap_or(0) } else { 0 };
        state.consume_fuel(u64::from(at % 2 == 0) + inner_items as u64 / 2)?;
        if is_list(&list) {
            all.extend(list.try_iter()?);
        } else {
            all.push(list);
        }
    }
    Ok(all.into())
}

/// The built-in one charges for its text only once it has made all of it.
fn pprint(value: Value) -> Result<String, Error> {
    let mut text = BoundedText(String::new());
    write!(text, "{value:#?}").map_err(|_| too_large())?;
    Ok(text.0)
}

struct BoundedText(String);

impl Write for BoundedText {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.0.len() + more.len() > MAX_RESULT {
            return Err(fmt::Error);
        }
        self.0.write_str(more)
    }
}

fn to_text(value: &Value) -> Result<String, Error> {
    match value.as_str() {
        Some(text) => Ok(text.into()),
        None => to_data(value).map(|data| json::to_text(&data)),
    }
}

fn child(parent: &Value, key: &Value) -> Option<Value> {
    parent.get_item(key).ok().filter(|child| !child.is_undefined())
}

/// The value at `path`, or else a message that says which part of it is missing. `path` begins with the name of `root`.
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
        child(&parent, key).ok_or_else(|| {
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
