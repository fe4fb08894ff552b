//! From a streamed completion to a reply, past the slips that gpt-oss is known for.

use serde_json::Value;
use stepkeep_core::Usage;

use super::{CHANNEL, CONSTRAIN, MESSAGE, START, TOKENS};
use crate::wire::chat::{is_cut, read_usage};
use crate::wire::{Decoder, Wire, non_empty, text};
use crate::{Class, ModelError, ModelReply, OnText, Request, ToolCall};

#[derive(Default)]
pub(in crate::wire) struct Parser {
    /// The names of the request's tools.
    declared: Vec<String>,
    /// The start of what may be a control token.
    held: String,
    /// The header of the message that is being read. A completion begins in the middle of a header.
    header: String,
    body: Option<(MessageKind, String)>,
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

enum MessageKind {
    Analysis,
    Preamble,
    Answer,
    Function(String),
}

impl Decoder for Parser {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        if payload["usage"].is_object() {
            self.usage = Some(read_usage(&payload["usage"]));
        }
        let choice = &payload["choices"][0];
        if let Some(reason) = non_empty(text(&choice["finish_reason"])) {
            self.finish = Some(reason.into());
        }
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

    fn finish(mut self: Box<Self>, on_text: OnText<'_>) -> Result<Option<ModelReply>, ModelError> {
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
        Ok(Some(ModelReply { text, calls, cut, native, ..ModelReply::default() }))
    }
}

impl Parser {
    pub(in crate::wire) fn new(request: &Request) -> Self {
        Self { declared: request.tools.iter().map(|tool| tool.name.clone()).collect(), ..Self::default() }
    }

    fn text(&mut self, text: &str, on_text: OnText<'_>) {
        match &mut self.body {
            _ if self.has_overrun || text.is_empty() => {}
            Some((kind, body)) => {
                *body += text;
                if matches!(kind, MessageKind::Answer | MessageKind::Preamble) {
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
                let kind = self.message_kind();
                self.has_overrun = !self.calls.is_empty() && !matches!(kind, MessageKind::Function(_));
                self.header.clear();
                if !self.has_overrun {
                    self.body = Some((kind, String::new()));
                }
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
            Some((MessageKind::Analysis, body)) => self.analysis.push(body),
            Some((MessageKind::Preamble, body)) => self.preamble += &body,
            Some((MessageKind::Answer, body)) => *self.answer.get_or_insert_default() += &body,
            Some((MessageKind::Function(name), arguments)) => {
                self.calls.push(ToolCall { id: String::new(), name, arguments })
            }
            None if !header.contains("<|") => self.stray += header.trim(),
            None => {}
        }
    }

    /// A recipient makes a message a call, on any channel.
    fn message_kind(&self) -> MessageKind {
        let words =
            || self.header.split(|c: char| c.is_whitespace() || "<|>".contains(c)).filter(|word| !word.is_empty());
        // The model has made up a tool's result.
        let is_from_tool = words().any(|word| word.starts_with("functions."));
        let channel = self.header.split_once(CHANNEL).and_then(|(_, rest)| rest.split([' ', '<']).next());
        match (words().find_map(|word| word.strip_prefix("to=")), channel) {
            _ if is_from_tool => MessageKind::Analysis,
            (Some(recipient), _) => {
                let name = recipient.strip_prefix("functions.").unwrap_or(recipient);
                let is_declared = |name: &str| self.declared.iter().any(|declared| declared == name);
                // The content type may be run together with the name, as in `lookjson`.
                match name.strip_suffix("json") {
                    Some(shorter) if !is_declared(name) && is_declared(shorter) => {
                        MessageKind::Function(shorter.into())
                    }
                    _ => MessageKind::Function(name.into()),
                }
            }
            (None, Some("final")) => MessageKind::Answer,
            (None, Some("commentary")) => MessageKind::Preamble,
            (None, _) => MessageKind::Analysis,
        }
    }
}
