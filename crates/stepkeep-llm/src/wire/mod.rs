//! Wire formats. Encoding and decoding are pure functions of their input.

mod anthropic;
mod chat;
mod gemini;
mod harmony;
mod history;
mod responses;
mod strict;
#[cfg(test)]
mod tests;
mod tool_schema;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use stepkeep_core::Usage;

use self::history::History;
use crate::answer::Answer;
use crate::profile::Profile;
use crate::{Completion, ModelError, ModelName, ModelReply, Native, OnText, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Chat(Dialect),
    Responses,
    Anthropic,
    Gemini,
    Harmony,
}

/// How a server departs from Chat Completions as most speak it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Common,
    /// Knows only `max_completion_tokens`.
    OpenAi,
    /// Refuses its own reasoning when that is sent back.
    Groq,
    /// Refuses unknown fields, and a user's message straight after a tool's.
    Mistral,
}

/// A request's body.
#[derive(Serialize)]
pub(crate) struct Encoded {
    /// An object, from which a profile takes what a server has refused.
    #[serde(flatten)]
    pub(crate) fields: Value,
    /// Nothing changes these, so a format may write them straight as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Box<RawValue>>,
}

impl Encoded {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("its fields are an object")
    }

    pub(crate) fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

pub(crate) trait Decoder: Send {
    /// Takes one event of a stream, or a whole answer.
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError>;

    /// The stream said `[DONE]`.
    fn done(&mut self) {}

    /// Takes the token with which to ask for the rest of the answer, if the provider has given one.
    fn continuation(&mut self) -> Option<String> {
        None
    }

    /// Whether a chat template may have put `<think>` at the end of the prompt.
    fn may_begin_in_thought(&self) -> bool {
        false
    }

    /// What the provider has said that it charges.
    fn usage(&self) -> Option<Usage>;

    /// `None` if the answer never said that it was complete.
    fn finish(self: Box<Self>, on_text: OnText<'_>) -> Result<Option<ModelReply>, ModelError>;
}

impl Wire {
    /// Stored with native items, so it must never change.
    fn name(self) -> &'static str {
        match self {
            Self::Chat(_) => "chat",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Harmony => "harmony",
        }
    }

    /// The body as it is first sent to this model, before any refusal has changed it.
    pub fn encode(self, request: &Request, model: &ModelName) -> Value {
        Profile::new(self, model).encode(request, model).0.to_value()
    }

    /// With every optional field that the format has.
    pub(crate) fn encode_all(self, request: &Request, model: &ModelName, profile: &Profile) -> Encoded {
        let request = if profile.omits_schema { &Request { schema: None, ..request.clone() } } else { request };
        let history = History::new(request, model, (!profile.omits_native).then_some(self.name()));
        let (mut fields, messages) = match self {
            Self::Chat(dialect) => (
                chat::fields(request, &model.name, dialect, profile),
                chat::messages(request, &history, &model.name, dialect, profile),
            ),
            Self::Responses => (responses::encode(request, &history, &model.name), None),
            Self::Anthropic => (anthropic::encode(request, &history, &model.name, profile), None),
            Self::Gemini => (gemini::encode(request, &history, profile), None),
            Self::Harmony => (harmony::encode(request, &history, &model.name), None),
        };
        drop_unset(&mut fields);
        Encoded { fields, messages }
    }

    /// Decodes an answer whose bytes have all arrived.
    pub fn decode<'a>(
        self,
        request: &Request,
        chunks: impl IntoIterator<Item = &'a [u8]>,
        on_text: OnText<'_>,
    ) -> Result<Completion, ModelError> {
        let mut answer = Answer::new(self.decoder(request));
        chunks.into_iter().try_for_each(|chunk| answer.feed(chunk, on_text))?;
        answer.finish(on_text)
    }

    pub(crate) fn decoder(self, request: &Request) -> Box<dyn Decoder> {
        match self {
            Self::Chat(_) => Box::<chat::ChatDecoder>::default(),
            Self::Responses => Box::<responses::ResponsesDecoder>::default(),
            Self::Anthropic => Box::<anthropic::AnthropicDecoder>::default(),
            Self::Gemini => Box::<gemini::GeminiDecoder>::default(),
            Self::Harmony => Box::new(harmony::Parser::new(request)),
        }
    }

    fn native(self, items: Value) -> Native {
        Native { wire: self.name().into(), items }
    }
}

/// For a model that takes a number of tokens to think with, in place of a level.
fn thinking_budget(effort: &str) -> u64 {
    match effort {
        "none" => 0,
        "minimal" => 1024,
        "low" => 2048,
        "medium" => 8192,
        _ => 16_384,
    }
}

/// Takes the fields that are null or an empty list out of an object.
fn drop_unset(object: &mut Value) {
    if let Value::Object(fields) = object {
        fields.retain(|_, field| !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty()));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn non_empty(text: &str) -> Option<&str> {
    if text.is_empty() { None } else { Some(text) }
}

/// Adds streamed text to a field.
fn append(fields: &mut Map<String, Value>, name: &str, more: &str) {
    match fields.get_mut(name) {
        Some(Value::String(text)) => text.push_str(more),
        _ => {
            fields.insert(name.into(), more.into());
        }
    }
}

/// Arguments come as JSON text, or from some servers as an object.
fn arguments(value: &Value) -> String {
    if value.is_null() { String::new() } else { stepkeep_core::json::to_text(value) }
}
