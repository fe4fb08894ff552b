//! Chat Completions, as OpenAI defined it and as other servers bend it.

mod encode;

use serde_json::{Map, Value, json};
use stepkeep_core::{Usage, to_nano_usd};

pub(super) use self::encode::{fields, messages};
use super::{Decoder, Dialect, Wire, append, arguments, count, items, non_empty, text};
use crate::{Class, ModelError, ModelReply, OnText, ToolCall};

#[derive(Default)]
pub(super) struct ChatDecoder {
    text: String,
    refusal: String,
    calls: Vec<PartialCall>,
    /// What must go back with the message, under the names that it came by.
    fields: Map<String, Value>,
    details: Vec<Map<String, Value>>,
    finish: Option<String>,
    complete: bool,
    usage: Option<Usage>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    call: ToolCall,
    extra: Value,
}

impl Decoder for ChatDecoder {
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
        for more in parts.chain([&delta["content"]]).filter_map(|part| non_empty(text(part))) {
            self.text += more;
            on_text(more);
        }
        self.refusal += text(&delta["refusal"]);
        self.take_reasoning(delta);
        for fragment in items(&delta["tool_calls"]) {
            self.take_call(fragment, is_whole);
        }
        if let Some(reason) = non_empty(text(&choice["finish_reason"])) {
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

    fn finish(mut self: Box<Self>, _: OnText<'_>) -> Result<Option<ModelReply>, ModelError> {
        if !self.complete {
            return Ok(None);
        }
        if !self.refusal.is_empty() {
            return Err(ModelError::new(Class::Refusal, self.refusal));
        }
        let cut = is_cut(self.finish.as_deref().unwrap_or_default())?;
        if !self.details.is_empty() {
            self.fields.insert("reasoning_details".into(), self.details.into());
        }
        let (calls, extras): (Vec<_>, Vec<_>) =
            self.calls.into_iter().map(|partial| (partial.call, partial.extra)).unzip();
        let has_native = !self.fields.is_empty() || extras.iter().any(|extra| !extra.is_null());
        let native =
            has_native.then(|| Wire::Chat(Dialect::Common).native(json!({"fields": self.fields, "calls": extras})));
        Ok(Some(ModelReply { text: self.text, calls, cut, native, ..ModelReply::default() }))
    }
}

impl ChatDecoder {
    fn take_reasoning(&mut self, delta: &Value) {
        for name in ["reasoning", "reasoning_content"] {
            if let Some(more) = non_empty(text(&delta[name])) {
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
                    _ => {
                        last.insert(name.clone(), field.clone());
                    }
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
            self.calls.push(PartialCall { index, ..PartialCall::default() });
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

/// Whether a finish reason means that the reply ended at the token limit. Some reasons are errors.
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
        cost_nano_usd: charged_usd(usage).map(to_nano_usd),
    }
}

/// With the user's own key, OpenRouter's `cost` is only its fee, and the provider bills the rest.
fn charged_usd(usage: &Value) -> Option<f64> {
    let upstream =
        if usage["is_byok"] == true { usage["cost_details"]["upstream_inference_cost"].as_f64()? } else { 0.0 };
    Some(usage["cost"].as_f64()? + upstream)
}
