//! Chat Completions, as OpenAI defined it and as other servers bend it.

use serde_json::{Map, Value, json};
use stepkeep_core::Usage;

use super::history::{Exchange, History, Media, RESULTS_MEDIA};
use super::strict::{is_strict, native_schema};
use super::tool_schema::portable;
use super::{Decoder, Dialect, Wire, append, arguments, count, filled, items, text};
use crate::profile::{Echo, Profile};
use crate::{Class, ModelError, OnText, Request, ToolCall, Turn};

pub(super) fn encode(
    request: &Request,
    history: &History<'_>,
    model: &str,
    dialect: Dialect,
    profile: &Profile,
) -> Value {
    let mut messages: Vec<_> =
        filled(&request.system).map(|text| json!({"role": "system", "content": text})).into_iter().collect();
    let alternates = profile.alternates || dialect == Dialect::Mistral;
    for exchange in &history.0 {
        let (text, calls, native) = match exchange {
            Exchange::User(text, media) => {
                add_from_user(&mut messages, text, media, alternates);
                continue;
            }
            Exchange::Turn { text, calls, native } => (*text, calls, *native),
        };
        let native = if profile.echo == Echo::Never { None } else { native }.unwrap_or(&Value::Null);
        let numbered: Vec<_> = calls.iter().enumerate().collect();
        // The chat template of gpt-oss shows only the first call of a message.
        let groups = numbered.chunks(if model.contains("gpt-oss") { 1 } else { usize::MAX });
        for (at, group) in groups.chain(calls.is_empty().then_some(&[][..])).enumerate() {
            let content = if group.is_empty() { Some(text) } else { filled(text).filter(|_| at == 0) };
            let mut message = json!({"role": "assistant", "content": content});
            for (name, field) in native["fields"].as_object().into_iter().flatten().filter(|_| at == 0) {
                message[name] = field.clone();
            }
            let sent = group.iter().map(|(position, answered)| {
                let function = json!({"name": answered.name(), "arguments": answered.call.echoed().to_string()});
                let mut call = json!({"id": answered.id, "type": "function"});
                call["function"] = function;
                if let Some(extra) = native["calls"].get(position).filter(|extra| !extra.is_null()) {
                    call["extra_content"] = extra.clone();
                }
                call
            });
            if !group.is_empty() {
                message["tool_calls"] = sent.collect();
                if profile.echo == Echo::OnEveryCall && message.get("reasoning_content").is_none() {
                    // Some versions take empty text for a missing field.
                    message["reasoning_content"] = " ".into();
                }
            }
            messages.push(message);
            let results = group
                .iter()
                .map(|(_, call)| json!({"role": "tool", "tool_call_id": call.id, "content": call.result.marked()}));
            messages.extend(results);
        }
        let media = Media::of_results(calls);
        if !media.is_empty() {
            add_from_user(&mut messages, RESULTS_MEDIA, &media, alternates);
        }
    }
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
    let mut body = json!({
        "model": model,
        "messages": null,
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
    });
    // `json!` would copy them all.
    body["messages"] = messages.into();
    body
}

fn add_from_user(messages: &mut Vec<Value>, more: &str, media: &[Media<'_>], alternates: bool) {
    let mut content = Value::from(more);
    if !media.is_empty() {
        content = media.iter().map(media_part).chain(parts(content)).collect();
    }
    match messages.last_mut() {
        Some(last) if alternates && last["role"] == "user" => {
            last["content"] = match (last["content"].take(), content) {
                (Value::String(earlier), Value::String(more)) => format!("{earlier}\n\n{more}").into(),
                (earlier, more) => [parts(earlier), parts(more)].concat().into(),
            };
            return;
        }
        Some(last) if alternates && last["role"] == "tool" => {
            messages.push(json!({"role": "assistant", "content": "I have the results."}));
        }
        _ => {}
    }
    messages.push(json!({"role": "user", "content": content}));
}

/// A message's content as a list.
fn parts(content: Value) -> Vec<Value> {
    match content {
        Value::Array(parts) => parts,
        text => vec![json!({"type": "text", "text": text})],
    }
}

fn media_part(media: &Media<'_>) -> Value {
    if media.attachment.is_pdf() {
        json!({"type": "file", "file": {"filename": media.attachment.name, "file_data": media.uri()}})
    } else {
        // With no `detail`, some models take an image at its full size, and charge for that.
        json!({"type": "image_url", "image_url": {"url": media.uri(), "detail": "high"}})
    }
}

#[derive(Default)]
pub(super) struct Assembly {
    text: String,
    refusal: String,
    calls: Vec<Partial>,
    /// What must go back with the message, under the names that it came by.
    fields: Map<String, Value>,
    details: Vec<Map<String, Value>>,
    finish: Option<String>,
    complete: bool,
    usage: Option<Usage>,
}

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    call: ToolCall,
    extra: Value,
}

impl Decoder for Assembly {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        if let Some(usage) =
            [&payload["usage"], &payload["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object())
        {
            self.usage = Some(read_usage(usage));
        }
        let choice = &payload["choices"][0];
        if !choice["error"].is_null() {
            return Err(ModelError::of_payload(None, choice));
        }
        let is_whole = !choice["delta"].is_object() && choice["message"].is_object();
        let delta = if is_whole { &choice["message"] } else { &choice["delta"] };
        let parts = items(&delta["content"]).iter().filter(|part| part["type"] == "text").map(|part| &part["text"]);
        for more in parts.chain([&delta["content"]]).filter_map(|part| filled(text(part))) {
            self.text += more;
            on_text(more);
        }
        self.refusal += text(&delta["refusal"]);
        self.take_reasoning(delta);
        items(&delta["tool_calls"]).iter().for_each(|fragment| self.take_call(fragment, is_whole));
        if let Some(reason) = filled(text(&choice["finish_reason"])) {
            self.finish = Some(reason.into());
        }
        self.complete |= is_whole || self.finish.is_some();
        Ok(())
    }

    fn done(&mut self) {
        self.complete = true;
    }

    fn may_begin_in_thought(&self) -> bool {
        true
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(mut self: Box<Self>, _: OnText<'_>) -> Result<Option<Turn>, ModelError> {
        let cut = match self.finish.as_deref() {
            _ if !self.complete => return Ok(None),
            _ if !self.refusal.is_empty() => return Err(ModelError::new(Class::Refusal, self.refusal)),

            reason => is_cut(reason.unwrap_or_default())?,
        };
        if !self.details.is_empty() {
            self.fields.insert("reasoning_details".into(), self.details.into());
        }
        let (calls, extras): (Vec<_>, Vec<_>) =
            self.calls.into_iter().map(|partial| (partial.call, partial.extra)).unzip();
        let has_native = !self.fields.is_empty() || extras.iter().any(|extra| !extra.is_null());
        let native =
            has_native.then(|| Wire::Chat(Dialect::Common).native(json!({"fields": self.fields, "calls": extras})));
        Ok(Some(Turn { text: self.text, calls, cut, native, ..Turn::default() }))
    }
}

impl Assembly {
    fn take_reasoning(&mut self, delta: &Value) {
        for name in ["reasoning", "reasoning_content"] {
            if let Some(more) = filled(text(&delta[name])) {
                append(&mut self.fields, name, more);
            }
        }
        if delta["extra_content"].is_object() {
            self.fields.insert("extra_content".into(), delta["extra_content"].clone());
        }
        for piece in items(&delta["reasoning_details"]).iter().filter_map(Value::as_object) {
            let continues = |last: &&mut Map<_, _>| {
                ["index", "type"].iter().all(|key| last.get(*key) == piece.get(*key)) && !piece.contains_key("data")
            };
            let Some(last) = self.details.last_mut().filter(continues) else {
                self.details.push(piece.clone());
                continue;
            };
            for (name, field) in piece {
                match field {
                    Value::String(more) if ["text", "summary", "signature"].contains(&name.as_str()) => {
                        append(last, name, more)
                    }
                    Value::Null => {}
                    _ => drop(last.insert(name.clone(), field.clone())),
                }
            }
        }
    }

    fn take_call(&mut self, fragment: &Value, is_whole: bool) {
        let (index, id, name) =
            (fragment["index"].as_u64(), text(&fragment["id"]), text(&fragment["function"]["name"]));
        let more = arguments(&fragment["function"]["arguments"]);
        let found = self.calls.iter().rposition(|old| match index {
            Some(_) => old.index == index,
            None => id.is_empty() || old.call.id == id,
        });
        let continued = found.filter(|&at| {
            let old = &self.calls[at].call;
            let has_other_id = !id.is_empty() && !old.id.is_empty() && old.id != id;
            // Some servers give every call one id and one index. A name after whole arguments is a new call.
            let begins_anew = !name.is_empty()
                && (name != old.name || !more.is_empty() || index.is_none())
                && old.arguments.trim_end().ends_with('}')
                && old.parsed().is_ok();
            let has_other_name = !name.is_empty() && !old.name.is_empty() && name.split("<|").next() != Some(&old.name);
            !(is_whole || has_other_id || has_other_name || begins_anew)
        });
        let at = continued.unwrap_or_else(|| {
            self.calls.push(Partial { index, ..Partial::default() });
            self.calls.len() - 1
        });
        let partial = &mut self.calls[at];
        for (field, value) in [(&mut partial.call.id, id), (&mut partial.call.name, name)] {
            if field.is_empty() {
                // Servers for gpt-oss leak control tokens into names.
                *field = value.split("<|").next().unwrap_or_default().into();
            }
        }
        partial.call.arguments += &more;
        if fragment["extra_content"].is_object() {
            partial.extra = fragment["extra_content"].clone();
        }
    }
}

/// What a finish reason says of its turn.
pub(super) fn is_cut(reason: &str) -> Result<bool, ModelError> {
    match reason {
        "content_filter" => Err(ModelError::new(Class::Refusal, reason)),
        "error" | "abort" | "insufficient_system_resource" => {
            Err(ModelError::new(Class::Transient, format!("the answer ended with `{reason}`")))
        }
        _ => Ok(matches!(reason, "length" | "model_length")),
    }
}

pub(super) fn read_usage(usage: &Value) -> Usage {
    let (input_tokens, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
    Usage {
        input_tokens,
        // Some count reasoning only in the total.
        output_tokens: count(&usage["completion_tokens"])
            .max(count(&usage["total_tokens"]).saturating_sub(input_tokens)),
        cached_tokens: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        reasoning_tokens: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        cost_nano_usd: charged_usd(usage).map(|usd| (usd * 1e9).round() as u64),
    }
}

/// With the user's own key, OpenRouter's `cost` is only its fee, and the provider bills the rest.
fn charged_usd(usage: &Value) -> Option<f64> {
    let upstream =
        if usage["is_byok"] == true { usage["cost_details"]["upstream_inference_cost"].as_f64()? } else { 0.0 };
    Some(usage["cost"].as_f64()? + upstream)
}
