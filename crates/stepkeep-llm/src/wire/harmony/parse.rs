//! From a streamed completion to a turn, past the slips that gpt-oss is known for.

use serde_json::Value;
use stepkeep_core::Usage;

use super::{CHANNEL, CONSTRAIN, MESSAGE, START, TOKENS};
use crate::wire::chat::{is_cut, read_usage};
use crate::wire::{Decoder, Wire, filled, text};
use crate::{Class, ModelError, OnText, Request, ToolCall, Turn};

#[derive(Default)]
pub(in crate::wire) struct Parser {
    declared: Vec<String>,
    /// The start of what may be a control token.
    held: String,
    /// A completion begins in the middle of one.
    header: String,
    body: Option<(Address, String)>,
    analysis: Vec<String>,
    preamble: String,
    answer: Option<String>,
    /// Text that came with no header, as refusals do.
    stray: String,
    calls: Vec<ToolCall>,
    /// After its calls the model went on, and what it wrote there is made up.
    has_overrun: bool,
    finish: Option<String>,
    usage: Option<Usage>,
}

enum Address {
    Analysis,
    Preamble,
    Answer,
    Function(String),
}

impl Decoder for Parser {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        self.usage = Some(&payload["usage"]).filter(|usage| usage.is_object()).map(read_usage).or(self.usage);
        let choice = &payload["choices"][0];
        self.finish = filled(text(&choice["finish_reason"])).map(String::from).or(self.finish.take());
        let unread = std::mem::take(&mut self.held) + text(&choice["text"]);
        let mut rest = unread.as_str();
        while let Some(at) = rest.find('<') {
            self.text(&rest[..at], on_text);
            rest = &rest[at..];
            match TOKENS.into_iter().find(|token| rest.starts_with(token) || token.starts_with(rest)) {
                Some(token) if token.len() > rest.len() => {
                    self.held = rest.into();
                    return Ok(());
                }
                Some(token) => {
                    self.token(token);
                    rest = &rest[token.len()..];
                }
                None => {
                    self.text("<", on_text);
                    rest = &rest[1..];
                }
            }
        }
        self.text(rest, on_text);
        Ok(())
    }

    fn done(&mut self) {
        self.finish.get_or_insert_default();
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(mut self: Box<Self>, on_text: OnText<'_>) -> Result<Option<Turn>, ModelError> {
        let Some(finish) = self.finish.take() else { return Ok(None) };
        let held = std::mem::take(&mut self.held);
        self.text(&held, on_text);
        self.end_message();
        let Self { analysis, preamble, answer, stray, calls, has_overrun, .. } = *self;
        let cut = is_cut(&finish)? && !has_overrun;
        let text = match answer {
            Some(answer) => answer,
            None if !calls.is_empty() => preamble,
            None if !stray.is_empty() || cut => stray,
            None => return Err(ModelError::new(Class::Transient, "the model wrote neither an answer nor a call")),
        };
        let native = (!analysis.is_empty()).then(|| Wire::Harmony.native(analysis.into()));
        Ok(Some(Turn { text, calls, cut, native, ..Turn::default() }))
    }
}

impl Parser {
    pub(in crate::wire) fn new(request: &Request) -> Self {
        Self { declared: request.tools.iter().map(|tool| tool.name.clone()).collect(), ..Self::default() }
    }

    fn text(&mut self, text: &str, on_text: OnText<'_>) {
        match &mut self.body {
            _ if self.has_overrun || text.is_empty() => {}
            Some((address, body)) => {
                *body += text;
                if matches!(address, Address::Answer | Address::Preamble) {
                    on_text(text);
                }
            }
            None => self.header += text,
        }
    }

    fn token(&mut self, token: &str) {
        match (token, &self.body) {
            _ if self.has_overrun => {}
            (CONSTRAIN | CHANNEL, None) => self.header += token,
            (CONSTRAIN | MESSAGE, Some(_)) => {}
            (MESSAGE, None) => {
                let address = self.address();
                self.has_overrun = !self.calls.is_empty() && !matches!(address, Address::Function(_));
                (self.header, self.body) =
                    (String::new(), Some((address, String::new())).filter(|_| !self.has_overrun));
            }
            _ => {
                self.end_message();
                self.header = if [START, CHANNEL].contains(&token) { token.into() } else { String::new() };
            }
        }
    }

    fn end_message(&mut self) {
        let header = std::mem::take(&mut self.header);
        match self.body.take() {
            Some((Address::Analysis, body)) => self.analysis.push(body),
            Some((Address::Preamble, body)) => self.preamble += &body,
            Some((Address::Answer, body)) => *self.answer.get_or_insert_default() += &body,
            Some((Address::Function(name), arguments)) => {
                self.calls.push(ToolCall { id: String::new(), name, arguments })
            }
            None if !header.contains("<|") => self.stray += header.trim(),
            None => {}
        }
    }

    /// A recipient makes a message a call, on any channel.
    fn address(&self) -> Address {
        let words =
            || self.header.split(|c: char| c.is_whitespace() || "<|>".contains(c)).filter(|word| !word.is_empty());
        let is_a_tools = words().any(|word| word.starts_with("functions."));
        let channel = self.header.split_once(CHANNEL).and_then(|(_, rest)| rest.split([' ', '<']).next());
        match (words().find_map(|word| word.strip_prefix("to=")), channel) {
            _ if is_a_tools => Address::Analysis,
            (Some(recipient), _) => {
                let name = recipient.strip_prefix("functions.").unwrap_or(recipient);
                let is_declared = |name: &&str| self.declared.iter().any(|declared| declared == name);
                Address::Function(
                    Some(name)
                        .filter(is_declared)
                        .or(name.strip_suffix("json").filter(is_declared))
                        .unwrap_or(name)
                        .into(),
                )
            }
            (None, Some("final")) => Address::Answer,
            (None, Some("commentary")) => Address::Preamble,
            (None, _) => Address::Analysis,
        }
    }
}
