//! Helpers for the JSON values that runs pass around.

use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

/// A value shared between the journal, the fold and the visits that read it.
pub type Data = Arc<Value>;

/// The deepest nesting that may enter a journal. It leaves room, under the JSON parser's limit of
/// 128, for the entry around the value.
pub const MAX_DEPTH: usize = 100;

/// The most values that one JSON text may hold. Each takes a hundred bytes of memory or more, in each of its copies.
pub const MAX_VALUES: usize = 1_000_000;

/// Whether a JSON text passes [`MAX_VALUES`]. It counts without parsing, and so needs no memory.
pub fn has_too_many_values(json: &[u8]) -> bool {
    if json.len() < 2 * MAX_VALUES || !matches!(json.trim_ascii_start().first(), Some(b'[' | b'{')) {
        return false;
    }
    let (mut values, mut is_quoted, mut is_escaped) = (1, false, false);
    for byte in json {
        is_quoted ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        values += usize::from(!is_quoted && matches!(byte, b',' | b'[' | b'{'));
        if values > MAX_VALUES {
            return true;
        }
    }
    false
}

pub fn too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room == 0 || items.iter().any(|item| exceeds(item, room - 1)),
            Value::Object(fields) => room == 0 || fields.values().any(|field| exceeds(field, room - 1)),
            _ => false,
        }
    }
    exceeds(value, MAX_DEPTH)
}

/// About the length of its JSON, found without writing that.
pub fn size(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() + size(field)).sum(),
        _ => 0,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadJson {
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it passes the limit of {MAX_VALUES} values; split it, or pass the name of a file that a tool reads")]
    TooManyValues,
}

/// Parses JSON from outside into a value that a journal can hold.
pub fn parse(text: &str) -> Result<Value, BadJson> {
    if has_too_many_values(text.as_bytes()) {
        return Err(BadJson::TooManyValues);
    }
    let mut value: Value = serde_json::from_str(text)?;
    if let Some(quoted) = quote_long_integers(text) {
        value = serde_json::from_str(&quoted)?;
    }
    if too_deep(&value) { Err(BadJson::TooDeep) } else { Ok(value) }
}

/// A whole number too long for 64 bits, such as an id, would lose digits, so it becomes text. `json` must be valid.
/// Returns `None` if it has no such number.
fn quote_long_integers(json: &str) -> Option<String> {
    let bytes = json.as_bytes();
    let mut quoted = String::new();
    let (mut copied, mut at) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        let start = at;
        at += 1;
        if *byte == b'"' {
            while *bytes.get(at)? != b'"' {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            at += 1;
        } else if matches!(byte, b'-' | b'0'..=b'9') {
            at += bytes[at..].iter().take_while(|byte| b"0123456789.eE+-".contains(byte)).count();
            let number = &json[start..at];
            if !number.contains(['.', 'e', 'E']) && number.parse::<i64>().is_err() && number.parse::<u64>().is_err() {
                quoted.extend([&json[copied..start], "\"", number, "\""]);
                copied = at;
            }
        }
    }
    (copied > 0).then(|| quoted + &json[copied..])
}

/// Text as it is, and any other value as JSON.
pub fn to_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// What kind of value this is, for an error message.
pub fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// The start of a text on one line, at most `chars` long before the ellipsis.
pub fn excerpt(text: &str, chars: usize) -> String {
    let mut flat = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let mut start: String = flat.by_ref().take(chars).collect();
    if flat.next().is_some() {
        start.push('…');
    }
    start
}

/// A name for a tool's parameter that every provider takes.
pub fn portable_key(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' }).take(64).collect()
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut text = String::with_capacity(2 * bytes.len());
    for byte in bytes {
        text.extend([digit(byte >> 4), digit(byte & 15)]);
    }
    text
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// A 128-bit digest that ignores the order of keys. Journals hold these, so it must never change.
pub fn digest(value: &Value) -> String {
    digest_of(|bytes| write_canonical(bytes, value))
}

/// The digest of a list of these, with no copy of them made.
pub fn digest_list(items: &[&Value]) -> String {
    digest_of(|bytes| write_list(bytes, items.iter().copied()))
}

fn digest_of(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = Vec::with_capacity(256);
    write(&mut bytes);
    hex(&Sha256::digest(bytes)[..16])
}

fn write_canonical(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Array(items) => write_list(bytes, items.iter()),
        Value::Object(fields) => {
            let mut sorted: Vec<_> = fields.iter().collect();
            sorted.sort_by_key(|(key, _)| *key);
            bytes.push(b'{');
            for (key, field) in sorted {
                write_text(bytes, key);
                write_canonical(bytes, field);
            }
            bytes.push(b'}');
        }
        Value::String(text) => write_text(bytes, text),
        // By its bits, since versions of serde_json differ in how they write a float.
        Value::Number(number) if number.is_f64() => {
            bytes.extend(format!("f{:016x};", number.as_f64().unwrap_or_default().to_bits()).bytes());
        }
        scalar => {
            let _ = serde_json::to_writer(&mut *bytes, scalar);
            bytes.push(b';');
        }
    }
}

fn write_list<'a>(bytes: &mut Vec<u8>, items: impl Iterator<Item = &'a Value>) {
    bytes.push(b'[');
    for item in items {
        write_canonical(bytes, item);
    }
    bytes.push(b']');
}

fn write_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.push(b'"');
    let _ = serde_json::to_writer(&mut *bytes, &text.len());
    bytes.push(b':');
    bytes.extend_from_slice(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_digest_ignores_key_order_and_nothing_else() {
        assert_eq!(digest(&json!({"a": 1, "b": [2]})), digest(&json!({"b": [2], "a": 1})));
        assert_ne!(digest(&json!(["ab", "c"])), digest(&json!(["a", "bc"])));
        assert_ne!(digest(&json!([1, 23])), digest(&json!([12, 3])));
        assert_ne!(digest(&json!("1")), digest(&json!(1)));
        assert_eq!(digest(&json!({"a": 1})), sha256(b"{\"1:a1;}")[..32]);
        let spelled = "[null;[f3fe0000000000000;\"2:é]]";
        assert_eq!(digest_list(&[&json!(null), &json!([0.5, "é"])]), sha256(spelled.as_bytes())[..32]);
    }

    #[test]
    fn no_whole_number_loses_a_digit() {
        let text = r#"{"a\"99999999999999999999": [-99999999999999999999, 18446744073709551615, 1e30]}"#;
        assert_eq!(parse(text).unwrap(), json!({"a\"99999999999999999999": ["-99999999999999999999", u64::MAX, 1e30]}));
    }

    #[test]
    fn values_are_refused_just_past_the_limit_and_text_counts_as_one() {
        let list = |items: usize| format!("[{}10]", "10,".repeat(items - 1));
        assert!(!has_too_many_values(list(MAX_VALUES - 1).as_bytes()));
        assert!(matches!(parse(&list(MAX_VALUES)), Err(BadJson::TooManyValues)));
        assert!(!has_too_many_values(json!([format!("\"{}", list(MAX_VALUES))]).to_string().as_bytes()));
    }

    #[test]
    fn nesting_is_refused_just_past_the_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse(&nested(MAX_DEPTH)).is_ok());
        assert!(matches!(parse(&nested(MAX_DEPTH + 1)), Err(BadJson::TooDeep)));
    }
}
