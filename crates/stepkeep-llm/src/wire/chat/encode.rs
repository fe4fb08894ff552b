//! A request in Chat Completions. Its messages borrow their text, since a long conversation is written for each call.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::Request;
use crate::profile::{Echo, Profile};
use crate::wire::history::{AnsweredCall, Exchange, History, Media, RESULTS_MEDIA};
use crate::wire::strict::{is_strict, native_schema};
use crate::wire::tool_schema::portable;
use crate::wire::{Dialect, non_empty};

#[derive(Default, Serialize)]
struct ChatMessage<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: Content<'a>,
    /// What came with the model's answer, and goes back under the same names.
    #[serde(flatten)]
    native: Option<&'a Map<String, Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'static str>,
}

#[derive(Default, Serialize)]
#[serde(untagged)]
enum Content<'a> {
    #[default]
    Null,
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
struct ChatCall<'a> {
    id: &'a str,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: &'a Value,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

/// All but the messages.
pub(in crate::wire) fn fields(request: &Request, model: &str, dialect: Dialect, profile: &Profile) -> Value {
    let tools = request.tools.iter().map(|tool| {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": portable(&tool.parameters)});
        json!({"type": "function", "function": function})
    });
    let format = native_schema(request).map(|schema| {
        json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": is_strict(schema)}})
    });
    let limit = profile.limit_field;
    let sampling = &request.sampling;
    json!({
        "model": model,
        "tools": tools.collect::<Value>(),
        "response_format": format,
        "stream": true,
        "stream_options": (dialect != Dialect::Mistral).then(|| json!({"include_usage": true})),
        limit: sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "frequency_penalty": sampling.frequency_penalty,
        "presence_penalty": sampling.presence_penalty,
        "reasoning_effort": sampling.reasoning_effort,
    })
}

pub(in crate::wire) fn messages(
    request: &Request,
    history: &History<'_>,
    model: &str,
    dialect: Dialect,
    profile: &Profile,
) -> Option<Box<RawValue>> {
    let mut messages = Vec::from_iter(non_empty(&request.system).map(|text| ChatMessage::new("system", text)));
    let alternates = profile.alternates || dialect == Dialect::Mistral;
    // The chat template of gpt-oss shows only the first call of a message.
    let calls_per_message = if model.contains("gpt-oss") { 1 } else { usize::MAX };
    for exchange in &history.0 {
        let (text, calls, native) = match exchange {
            Exchange::User(text, media) => {
                add_from_user(&mut messages, text, media, alternates);
                continue;
            }
            Exchange::Assistant { text, calls, native } => (*text, calls, *native),
        };
        let native = native.filter(|_| profile.echo != Echo::Never).unwrap_or(&Value::Null);
        let mut said = ChatMessage { native: native["fields"].as_object(), ..ChatMessage::new("assistant", text) };
        if calls.is_empty() {
            messages.push(said);
            continue;
        }
        if text.is_empty() {
            said.content = Content::Null;
        }
        for (at, group) in calls.chunks(calls_per_message).enumerate() {
            let extras = (at * group.len()..).map(|position| &native["calls"][position]);
            said.tool_calls = group.iter().zip(extras).map(|(call, extra)| ChatCall::new(call, extra)).collect();
            let has_reasoning = said.native.is_some_and(|fields| fields.contains_key("reasoning_content"));
            if profile.echo == Echo::OnEveryCall && !has_reasoning {
                // Some versions take empty text for a missing field.
                said.reasoning_content = Some(" ");
            }
            messages.push(said);
            for call in group {
                messages.push(ChatMessage {
                    tool_call_id: Some(&call.id),
                    ..ChatMessage::new("tool", call.result.marked())
                });
            }
            said = ChatMessage { role: "assistant", ..ChatMessage::default() };
        }
        let media = Media::of_results(calls);
        if !media.is_empty() {
            add_from_user(&mut messages, RESULTS_MEDIA, &media, alternates);
        }
    }
    to_raw_value(&messages).ok()
}

impl<'a> ChatMessage<'a> {
    fn new(role: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, content: Content::Text(text.into()), ..Self::default() }
    }
}

impl<'a> ChatCall<'a> {
    fn new(answered: &'a AnsweredCall<'_>, extra_content: &'a Value) -> Self {
        let function = Function { name: answered.name(), arguments: answered.call.echoed().to_string() };
        Self { id: &answered.id, r#type: "function", function, extra_content }
    }
}

impl Content<'_> {
    fn into_parts(self) -> Vec<Value> {
        match self {
            Self::Null => Vec::new(),
            Self::Text(text) => vec![json!({"type": "text", "text": text})],
            Self::Parts(parts) => parts,
        }
    }
}

fn add_from_user<'a>(messages: &mut Vec<ChatMessage<'a>>, more: &'a str, media: &[Media<'_>], alternates: bool) {
    let mut content = Content::Text(more.into());
    if !media.is_empty() {
        content = Content::Parts(media.iter().map(media_part).chain(content.into_parts()).collect());
    }
    match messages.last_mut() {
        Some(last) if alternates && last.role == "user" => {
            last.content = match (std::mem::take(&mut last.content), content) {
                (Content::Text(earlier), Content::Text(more)) => Content::Text(format!("{earlier}\n\n{more}").into()),
                (earlier, more) => Content::Parts([earlier.into_parts(), more.into_parts()].concat()),
            };
            return;
        }
        Some(last) if alternates && last.role == "tool" => {
            messages.push(ChatMessage::new("assistant", "I have the results."));
        }
        _ => {}
    }
    messages.push(ChatMessage { role: "user", content, ..ChatMessage::default() });
}

fn media_part(media: &Media<'_>) -> Value {
    if media.attachment.is_pdf() {
        json!({"type": "file", "file": {"filename": media.attachment.name, "file_data": media.uri()}})
    } else {
        // With no `detail`, some models take an image at its full size, and charge for that.
        json!({"type": "image_url", "image_url": {"url": media.uri(), "detail": "high"}})
    }
}
