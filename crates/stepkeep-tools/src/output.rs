use serde_json::Value;
use stepkeep_core::{Secrets, json, text};

const MAX_TAIL: usize = 16 << 10;

/// The end of what a process has printed.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Tail(pub(crate) Vec<u8>);

impl Tail {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(MAX_TAIL)..]);
        self.0.drain(..self.0.len().saturating_sub(MAX_TAIL));
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim().into()
    }
}

/// What a tool wrote, up to its limit.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub bytes: Vec<u8>,
    pub cut: bool,
    /// The last of what came after the limit, if it was read to its end.
    pub(crate) end: Tail,
}

impl Output {
    pub fn push(&mut self, bytes: &[u8], limit: usize) {
        let room = limit.saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.cut |= bytes.len() > room;
    }

    pub(crate) fn push_keeping_end(&mut self, bytes: &[u8], limit: usize) {
        let before = self.bytes.len();
        self.push(bytes, limit);
        self.end.push(&bytes[self.bytes.len() - before..]);
    }

    pub fn of_text(text: &str, limit: usize) -> Self {
        let mut output = Self::default();
        output.push_keeping_end(text.as_bytes(), limit);
        output
    }

    pub fn redacted(self, secrets: &Secrets) -> Self {
        let mut text = String::from_utf8_lossy(&self.bytes).into_owned();
        if self.cut {
            secrets.trim_cut(&mut text);
        }
        secrets.redact_text(&mut text);
        Self { bytes: text.into(), ..self }
    }

    /// The text as it is, with a note if it was cut.
    pub fn into_text(self, secrets: &Secrets) -> String {
        let mut text = String::from_utf8_lossy(&self.bytes).into_owned();
        if self.cut {
            text.truncate(text.trim_end_matches(char::REPLACEMENT_CHARACTER).len());
            secrets.trim_cut(&mut text);
            text += &format!("\n[The output was cut here, at its limit of {} bytes.]", self.bytes.len());
        }
        text
    }

    /// The same, followed by at most so many bytes of its end, where errors and summaries tend to be.
    pub fn into_text_with_end(self, bytes: usize, secrets: &Secrets) -> String {
        let mut end = self.end.text();
        secrets.redact_text(&mut end);
        // What stands before the first gap may be the rest of a credential.
        let end = text::end(&end, bytes).split_once(char::is_whitespace).map(|(_, whole)| whole.to_owned());
        let start = self.into_text(secrets);
        match end {
            Some(end) => format!("{start}\n[It ends with:]\n{end}"),
            None => start,
        }
    }

    /// JSON if it may be parsed and does parse, and otherwise text without its final newline.
    pub fn into_value(self, parse: bool, secrets: &Secrets) -> Value {
        let text = self.into_text(secrets);
        if parse && let Ok(value) = json::parse(&text) {
            return value;
        }
        text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn output_is_json_where_that_loses_nothing() {
        let value = |text: &str, parse| Output::of_text(text, 100).into_value(parse, &Secrets::default());
        assert_eq!(value("{\"a\": 1}\n", true), json!({"a": 1}));
        assert_eq!(value("7\n", false), json!("7"));
        assert_eq!(value("two\n\n", true), json!("two\n"));
        assert_eq!(value("[123456789012345678901234567890]\n", true), json!(["123456789012345678901234567890"]));
    }
}
