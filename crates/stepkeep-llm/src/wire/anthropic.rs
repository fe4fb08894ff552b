//! Anthropic's Messages.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use stepkeep_core::Usage;

use super::history::{AnsweredCall, Exchange, History, Media};
use super::strict::{is_strict, native_schema};
use super::tool_schema::{portable, with_portable_names};
use super::{Decoder, Wire, append, arguments, count, drop_unset, items, non_empty, text, thinking_budget};
use crate::family::Quirk;
use crate::profile::Profile;
use crate::{Class, ModelError, ModelReply, OnText, Request, ToolCall};

const MIN_THINKING_BUDGET: u64 = 1024;

pub(super) fn encode(request: &Request, history: &History<'_>, model: &str, profile: &Profile) -> Value {
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    // Roles must alternate, and no message may be empty.
    let mut add = |role, blocks: Vec<Value>| match messages.last_mut() {
        Some((last, earlier)) if *last == role => earlier.extend(blocks),
        _ if blocks.is_empty() => {}
        _ => messages.push((role, blocks)),
    };
    let text_block = |text: &str| non_empty(text.trim()).map(|_| json!({"type": "text", "text": text}));
    add("user", history.opening().and_then(text_block).into_iter().collect());
    for exchange in &history.0 {
        match exchange {
            Exchange::User(text, media) => add("user", media.iter().map(media_block).chain(text_block(text)).collect()),
            Exchange::Assistant { text: said, calls, native } => {
                let mut unsent = calls.iter();
                let echoed =
                    native.iter().flat_map(|native| items(native)).filter_map(|block| match text(&block["type"]) {
                        "tool_use" => unsent.next().map(call_block),
                        "text" if text(&block["text"]).trim().is_empty() => None,
                        "thinking" if text(&block["signature"]).is_empty() => None,
                        _ => Some(block.clone()),
                    });
                let plain = text_block(said).into_iter().chain(calls.iter().map(call_block));
                add("assistant", if native.is_some() { echoed.collect() } else { plain.collect() });
                let results = calls.iter().map(|AnsweredCall { id, result, media, .. }| {
                    let content: Value = if media.is_empty() {
                        result.text.as_str().into()
                    } else {
                        media.iter().map(media_block).chain(text_block(&result.text)).collect()
                    };
                    json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.failed})
                });
                add("user", results.collect());
            }
        }
    }
    let tools = request.tools.iter().map(|tool| {
        let schema = with_portable_names(portable(&tool.parameters));
        json!({"name": tool.name, "description": tool.description, "input_schema": schema})
    });
    let sampling = &request.sampling;
    let format = native_schema(request)
        .filter(|schema| is_strict(schema))
        .map(|schema| json!({"type": "json_schema", "schema": schema}));
    let effort = sampling.reasoning_effort.as_deref().filter(|effort| *effort != "none");
    // Thinking counts towards the limit, and must leave room for an answer.
    let budget = effort.map_or(0, thinking_budget);
    let max_tokens = sampling.max_tokens.unwrap_or(profile.default_limit(budget));
    let (thinking, effort) = match effort {
        None => (None, None),
        Some(_) if profile.has(Quirk::ThinkingBudget) && max_tokens <= MIN_THINKING_BUDGET => (None, None),
        Some(_) if profile.has(Quirk::ThinkingBudget) => {
            let budget = budget.min(max_tokens / 2).max(MIN_THINKING_BUDGET);
            (Some(json!({"type": "enabled", "budget_tokens": budget})), None)
        }
        Some(effort) => (Some(json!({"type": "adaptive"})), Some(if effort == "minimal" { "low" } else { effort })),
    };
    let mut output = json!({"format": format, "effort": effort});
    drop_unset(&mut output);
    json!({
        "model": model,
        "max_tokens": max_tokens,
        "system": non_empty(&request.system),
        "messages": messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect::<Value>(),
        "tools": tools.collect::<Value>(),
        "stream": true,
        // A write to the cache costs extra, so it is asked for only where another request is likely to follow.
        "cache_control": (!request.tools.is_empty() || history.0.len() > 1).then(|| json!({"type": "ephemeral"})),
        "thinking": thinking,
        "output_config": (output != json!({})).then_some(output),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
    })
}

fn call_block(call: &AnsweredCall<'_>) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name(), "input": call.call.echoed()})
}

fn media_block(media: &Media<'_>) -> Value {
    let kind = if media.attachment.is_pdf() { "document" } else { "image" };
    json!({"type": kind, "source": {"type": "base64", "media_type": media.attachment.media_type, "data": media.base64}})
}

#[derive(Default)]
pub(super) struct AnthropicDecoder {
    /// Each block, with the JSON of its input so far.
    blocks: BTreeMap<u64, (Map<String, Value>, String)>,
    usage: Map<String, Value>,
    stop: String,
    explanation: String,
}

impl AnthropicDecoder {
    fn take_message(&mut self, message: &Value, usage: &Value) {
        // Later counts are totals, not increments.
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        self.usage.extend(counts.map(|(name, count)| (name.clone(), count.clone())));
        if let Some(stop) = non_empty(text(&message["stop_reason"])) {
            (self.stop, self.explanation) = (stop.into(), text(&message["stop_details"]["explanation"]).into());
        }
        for (index, block) in (0..).zip(items(&message["content"])) {
            self.start_block(index, block);
        }
    }

    fn start_block(&mut self, index: u64, block: &Value) {
        self.blocks.insert(index, (block.as_object().cloned().unwrap_or_default(), String::new()));
    }
}

impl Decoder for AnthropicDecoder {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        let (index, delta) = (count(&payload["index"]), &payload["delta"]);
        match text(&payload["type"]) {
            "message" => self.take_message(payload, &payload["usage"]),
            "message_start" => self.take_message(&payload["message"], &payload["message"]["usage"]),
            "message_delta" => self.take_message(delta, &payload["usage"]),
            "content_block_start" => self.start_block(index, &payload["content_block"]),
            "content_block_delta" => {
                let Some((block, input)) = self.blocks.get_mut(&index) else { return Ok(()) };
                *input += text(&delta["partial_json"]);
                for name in ["text", "thinking", "signature"].into_iter().filter(|name| delta[name].is_string()) {
                    append(block, name, text(&delta[name]));
                }
                if let Some(more) = non_empty(text(&delta["text"])) {
                    on_text(more);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn usage(&self) -> Option<Usage> {
        let tokens = |name: &str| self.usage.get(name).map_or(0, count);
        let (cached_tokens, cache_write_tokens) =
            (tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens"));
        let usage = Usage {
            input_tokens: tokens("input_tokens").saturating_add(cached_tokens).saturating_add(cache_write_tokens),
            output_tokens: tokens("output_tokens"),
            cached_tokens,
            cache_write_tokens,
            reasoning_tokens: self
                .usage
                .get("output_tokens_details")
                .map_or(0, |details| count(&details["thinking_tokens"])),
            cost_nano_usd: None,
        };
        (!self.usage.is_empty()).then_some(usage)
    }

    fn finish(self: Box<Self>, _: OnText<'_>) -> Result<Option<ModelReply>, ModelError> {
        let cut = match self.stop.as_str() {
            "" => return Ok(None),
            "refusal" => {
                return Err(ModelError::new(Class::Refusal, non_empty(&self.explanation).unwrap_or("refusal")));
            }
            "schema_enforcement_failed" => return Err(ModelError::new(Class::Transient, self.stop)),
            stop => matches!(stop, "max_tokens" | "model_context_window_exceeded" | "pause_turn"),
        };
        let (mut reply, mut blocks) = (ModelReply { cut, ..ModelReply::default() }, Vec::new());
        for (mut block, input) in self.blocks.into_values() {
            if let Ok(input) = stepkeep_core::json::parse(&input) {
                block.insert("input".into(), input);
            }
            let block = Value::from(block);
            match text(&block["type"]) {
                "text" => reply.text += text(&block["text"]),
                "tool_use" => reply.calls.push(ToolCall {
                    id: text(&block["id"]).into(),
                    name: text(&block["name"]).into(),
                    arguments: if input.is_empty() { arguments(&block["input"]) } else { input },
                }),
                _ => {}
            }
            blocks.push(block);
        }
        let is_plain = blocks.iter().all(|block| block["type"] == "text" || block["type"] == "tool_use");
        reply.native = (!is_plain).then(|| Wire::Anthropic.native(blocks.into()));
        Ok(Some(reply))
    }
}
