//! Credential values, and their replacement by name.

mod spelling;

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::json::Data;

/// A value as it stands in a URL, which is a form that redaction must know.
pub fn percent_encoded(value: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(value, RESERVED).to_string()
}

#[derive(Clone, Default)]
pub struct Secrets {
    /// Each value with what replaces it, longest first so that none is left half replaced.
    known: Arc<Vec<(String, String)>>,
    skips_other_spellings: bool,
}

impl Secrets {
    /// A shorter value would match ordinary text.
    pub const MIN_LEN: usize = 8;

    /// Whether a variable, a header or a query parameter of this name holds a credential.
    pub fn is_named_like_one(name: &str) -> bool {
        const WORDS: &[&str] =
            &["key", "apikey", "token", "secret", "pass", "pat", "credentials", "authorization", "cookie"];
        let name = name.to_lowercase();
        let mut words = name.split(['_', '-']);
        let is_reference =
            words.clone().next_back().is_some_and(|last| ["file", "path", "dir", "id", "name"].contains(&last));
        !is_reference
            && words.any(|word| WORDS.contains(&word) || word.ends_with("password") || word.ends_with("passwd"))
    }

    pub fn add(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if value.len() < Self::MIN_LEN {
            return;
        }
        let quoted = Value::from(value).to_string();
        let known = Arc::make_mut(&mut self.known);
        for form in [value, &percent_encoded(value), &quoted[1..quoted.len() - 1]] {
            if known.iter().all(|(known, _)| known != form) {
                known.push((form.into(), format!("${{{name}}}")));
            }
        }
        known.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn redact_text(&self, text: &mut String) {
        for (value, name) in self.known.iter() {
            if text.contains(value) {
                *text = text.replace(value, name);
            }
        }
        for (value, name) in self.known.iter() {
            let (mut redacted, mut rest) = (String::new(), text.as_str());
            while let Some(found) = self.find_other_spelling(rest, value) {
                redacted.extend([&rest[..found.start], name]);
                rest = &rest[found.end..];
            }
            if !redacted.is_empty() {
                *text = redacted + rest;
            }
        }
    }

    /// The same credentials, in only the three forms that [`Secrets::add`] lists. Journals hold digests of requests that were
    /// redacted by these, so they must never change.
    pub fn for_digests(&self) -> Self {
        Self { skips_other_spellings: true, ..self.clone() }
    }

    fn find_other_spelling(&self, text: &str, value: &str) -> Option<std::ops::Range<usize>> {
        if self.skips_other_spellings { None } else { spelling::find(text, value) }
    }

    pub fn redact(&self, data: &mut Data) {
        if !self.known.is_empty() && self.appear_in(data) {
            self.redact_value(Arc::make_mut(data));
        }
    }

    /// The first `${NAME}` in a value that stands for a credential.
    pub fn name_in(&self, value: &Value) -> Option<&str> {
        if self.known.is_empty() {
            return None;
        }
        let text = value.to_string();
        self.known.iter().map(|(_, name)| name.as_str()).find(|name| text.contains(name))
    }

    /// Drops the end of a text that was cut in the middle of a credential.
    pub fn trim_cut(&self, text: &mut String) {
        for (value, _) in self.known.iter() {
            let cut = (1..value.len()).rev().find(|&len| value.get(..len).is_some_and(|start| text.ends_with(start)));
            text.truncate(text.len() - cut.unwrap_or(0));
            if let Some(start) = spelling::find_cut(text, value) {
                text.truncate(start);
            }
        }
    }

    fn appear_in(&self, value: &Value) -> bool {
        let holds = |text: &str| {
            self.known.iter().any(|(value, _)| text.contains(value) || self.find_other_spelling(text, value).is_some())
        };
        match value {
            Value::String(text) => holds(text),
            Value::Number(number) => holds(&number.to_string()),
            Value::Array(items) => items.iter().any(|item| self.appear_in(item)),
            Value::Object(fields) => fields.iter().any(|(key, field)| holds(key) || self.appear_in(field)),
            _ => false,
        }
    }

    fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact_text(text),
            Value::Number(number) => {
                let digits = number.to_string();
                if let Some((_, name)) = self.known.iter().find(|(value, _)| *value == digits) {
                    *value = name.as_str().into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    self.redact_text(&mut key);
                    self.redact_value(&mut field);
                    fields.insert(key, field);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_credential_is_replaced_wherever_and_however_it_is_written() {
        let mut secrets = Secrets::default();
        secrets.add("KEY", "s3cret/\"value");
        secrets.add("SHORT", "a");
        let mut data = Arc::new(json!({"s3cret/\"value": ["?k=s3cret%2F%22value", r#"{"a":"s3cret/\"value"}"#]}));
        secrets.redact(&mut data);
        assert_eq!(*data, json!({"${KEY}": ["?k=${KEY}", r#"{"a":"${KEY}"}"#]}));

        let mut cut = String::from("token: s3cret/");
        secrets.trim_cut(&mut cut);
        assert_eq!(cut, "token: ");
    }

    #[test]
    fn any_mix_of_escapes_is_found_whole_or_cut() {
        const VALUE: &str = "s3cr3t/a b+é😀=\"9876";
        let mut secrets = Secrets::default();
        secrets.add("KEY", VALUE);
        let url = |c: char| c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect::<String>();
        let json =
            |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect::<String>();
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let spelled: String = VALUE
                .chars()
                .map(|c| match (random.u8(..7), c) {
                    (0, _) => url(c),
                    (1, _) => url(c).to_uppercase().replace('%', "%25"),
                    (2, _) => json(c),
                    (3, _) => json(c).replace('\\', r"\\"),
                    (4, '/' | '"') => format!("\\{c}"),
                    (4, ' ') => "+".into(),
                    _ => c.into(),
                })
                .collect();
            let mut data = Arc::new(json!(format!("100% é {spelled}{spelled} \\")));
            secrets.redact(&mut data);
            assert_eq!(*data, json!("100% é ${KEY}${KEY} \\"), "{spelled}");

            let count = spelled.chars().count();
            let mut cut: String = "key: ".chars().chain(spelled.chars().take(random.usize(count / 2..count))).collect();
            secrets.trim_cut(&mut cut);
            assert_eq!(cut, "key: ", "{spelled}");
        }
    }

    #[test]
    fn a_digest_sees_a_request_as_it_always_has() {
        let mut secrets = Secrets::default();
        secrets.add("KEY", "s3cret/value");
        let mut text = String::from(r"s3cret%2Fvalue s3cret\/value");
        secrets.for_digests().redact_text(&mut text);
        assert_eq!(text, r"${KEY} s3cret\/value");
    }
}
