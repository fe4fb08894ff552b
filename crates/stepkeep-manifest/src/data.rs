//! A file of plain data, such as an input or `.mcp.json`: JSON, with or without comments, or YAML.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use stepkeep_core::json;

use crate::yaml::{Documents, Kind, Node};

/// The error names the line.
///
/// What begins as JSON must be JSON throughout, since YAML would take a mistake in it for text.
pub fn parse_data(text: &str) -> Result<Value, String> {
    parse(text, Documents::new(text))
}

/// For a document that a program has written, which may be far larger and is not checked for repeated JSON keys.
pub(crate) fn parse_large_data(text: &str) -> Result<Value, String> {
    json::parse(text).or_else(|_| parse(text, Documents::new(text).with_limit(json::MAX_VALUES)))
}

fn parse(text: &str, mut as_yaml: Documents<'_>) -> Result<Value, String> {
    let bare = without_comments(text);
    match json::parse(&bare) {
        Ok(value) => serde_json::from_str::<UniqueKeys>(&bare).map(|_| value).map_err(|error| error.to_string()),
        Err(error) if bare.trim_start().starts_with(['{', '[', '"']) => Err(error.to_string()),
        Err(error) => match as_yaml.next() {
            Ok(Some(node)) if node.text().is_none() => Ok(value_of(&node)),
            Ok(_) => Err(error.to_string()),
            Err(fault) => Err(format!(
                "{} at line {}",
                fault.message,
                text.get(..fault.span.start).unwrap_or_default().split('\n').count()
            )),
        },
    }
}

/// Every line stays, so that an error has the right one. A JSON string cannot span two.
fn without_comments(text: &str) -> String {
    let lines = text.split('\n').map(|line| {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let comment = line.bytes().enumerate().position(|(at, byte)| {
            is_quoted ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            !is_quoted && (byte == b'#' || line.as_bytes()[at..].starts_with(b"//"))
        });
        let code = &line[..comment.unwrap_or(line.len())];
        if code.trim_end() == "---" { "" } else { code }
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub(crate) fn value_of(node: &Node) -> Value {
    match &node.kind {
        Kind::Scalar { text, .. } => node.unquoted().unwrap_or_else(|| (**text).into()),
        Kind::List(items) => items.iter().map(value_of).collect(),
        Kind::Map(entries) => entries.iter().map(|entry| (entry.name.to_string(), value_of(&entry.value))).collect(),
    }
}

/// Reads any JSON in which no object has a key twice.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Self)
    }
}

macro_rules! scalars {
    ($($method:ident($($kind:ty)?))*) => { $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })* };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some(key) = fields.next_key::<String>()? {
            if let Some(twice) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key `{}` is given twice", json::excerpt(&twice, 80))));
            }
            fields.next_value::<Self>()?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_is_json_with_comments_or_yaml_and_never_a_guess() {
        for text in ["---\n# a\n{\"u\": \"http://h/#\\\"#\", // b\n\"n\": [1]}", "u: 'http://h/#\"#'\nn: [1]"] {
            assert_eq!(parse_data(text).unwrap(), json!({"u": "http://h/#\"#", "n": [1]}));
        }
        for (text, cause) in [
            ("{\n\"a\": tru}", "line 2"),
            ("[{\"a\": 1,\n\"a\": 2}]", "twice at line 2"),
            ("a: 1\na: 2", "line 2"),
            ("yes", "line 1"),
        ] {
            assert!(parse_data(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
