//! OpenAI's Responses, with the whole history in each request and nothing stored on the server.

use serde_json::{Value, json};
use stepkeep_core::Usage;

use super::history::{AnsweredCall, Exchange, History, Media};
use super::strict::{is_strict, native_schema};
use super::tool_schema::portable;
use super::{Decoder, Wire, arguments, count, items, non_empty, text};
use crate::{Class, ModelError, ModelReply, OnText, Request, ToolCall};

pub(super) fn encode(request: &Request, history: &History<'_>, model: &str) -> Value {
    let mut input = Vec::new();
    for exchange in &history.0 {
        match exchange {
            Exchange::User(text, media) => input.push(json!({"role": "user", "content": content(text, media)})),
            Exchange::Assistant { text, calls, native } => {
                match native {
                    Some(native) => input.extend(echo(items(native), calls)),
                    None => {
                        input.extend(non_empty(text).map(|text| json!({"role": "assistant", "content": text})));
                        input.extend(calls.iter().map(|call| with_call(json!({"type": "function_call"}), call)));
                    }
                }
                for call in calls {
                    let output = content(&call.result.marked(), &call.media);
                    input.push(json!({"type": "function_call_output", "call_id": call.id, "output": output}));
                }
            }
        }
    }
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": portable(&tool.parameters), "strict": false})
    });
    let format = native_schema(request).map(|schema| {
        json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": is_strict(schema)}})
    });
    let sampling = &request.sampling;
    let cannot_reason = ["gpt-3", "gpt-4", "chatgpt"].iter().any(|family| model.starts_with(family));
    json!({
        "model": model,
        "instructions": non_empty(&request.system),
        "input": input,
        "tools": tools.collect::<Value>(),
        "text": format,
        "stream": true,
        "store": false,
        "include": (!cannot_reason).then_some(["reasoning.encrypted_content"]),
        "max_output_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "reasoning": sampling.reasoning_effort.as_ref().map(|effort| json!({"effort": effort})),
    })
}

fn content(text: &str, media: &[Media<'_>]) -> Value {
    if media.is_empty() {
        return text.into();
    }
    let part = |media: &Media<'_>| {
        if media.attachment.is_pdf() {
            json!({"type": "input_file", "filename": media.attachment.name, "file_data": media.uri()})
        } else {
            json!({"type": "input_image", "image_url": media.uri(), "detail": "high"})
        }
    };
    media.iter().map(part).chain([json!({"type": "input_text", "text": text})]).collect()
}

fn with_call(mut item: Value, call: &AnsweredCall<'_>) -> Value {
    item["call_id"] = call.id.as_str().into();
    item["name"] = call.name().into();
    item["arguments"] = call.call.echoed().to_string().into();
    item
}

/// A reply's own items, to send back. The server refuses reasoning that it cannot read back or that nothing follows,
/// so that is left out. It would then refuse the ids of the other items, so those go too.
fn echo(native: &[Value], calls: &[AnsweredCall<'_>]) -> Vec<Value> {
    let is_lost = |at: usize| {
        let is_readable =
            non_empty(text(&native[at]["encrypted_content"])).is_some() || !items(&native[at]["content"]).is_empty();
        native[at]["type"] == "reasoning"
            && (!is_readable || native[at..].iter().all(|item| item["type"] == "reasoning"))
    };
    let (any_lost, mut calls) = ((0..native.len()).any(is_lost), calls.iter());
    let kept = (0..native.len()).filter(|&at| !is_lost(at)).filter_map(|at| {
        let mut item = native[at].as_object()?.clone();
        if any_lost && native[at]["type"] != "reasoning" {
            item.shift_remove("id");
        }
        Some(if native[at]["type"] == "function_call" { with_call(item.into(), calls.next()?) } else { item.into() })
    });
    kept.collect()
}

#[derive(Default)]
pub(super) struct ResponsesDecoder {
    items: Vec<Value>,
    /// The item that is being written. A reply cut at the limit may never finish it.
    open: Option<Value>,
    streamed: String,
    response: Option<Value>,
}

impl Decoder for ResponsesDecoder {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        match text(&payload["type"]) {
            "response.output_text.delta" => {
                self.streamed += text(&payload["delta"]);
                on_text(text(&payload["delta"]));
            }
            "response.output_item.added" => self.open = Some(payload["item"].clone()),
            "response.output_item.done" => {
                self.open = None;
                self.items.push(payload["item"].clone());
            }
            "response.completed" | "response.incomplete" => self.response = Some(payload["response"].clone()),
            "response.failed" => {
                self.response = Some(payload["response"].clone());
                return Err(ModelError::of_payload(None, &payload["response"]));
            }
            "" if payload["output"].is_array() => self.response = Some(payload.clone()),
            _ => {}
        }
        Ok(())
    }

    fn usage(&self) -> Option<Usage> {
        let usage = self.response.as_ref()?.get("usage").filter(|usage| usage.is_object())?;
        Some(Usage {
            input_tokens: count(&usage["input_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
            cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            reasoning_tokens: count(&usage["output_tokens_details"]["reasoning_tokens"]),
            cost_nano_usd: None,
        })
    }

    fn finish(self: Box<Self>, _: OnText<'_>) -> Result<Option<ModelReply>, ModelError> {
        let Self { items: mut output, open, streamed, response: Some(response) } = *self else { return Ok(None) };
        if items(&response["output"]).len() > output.len() {
            output = items(&response["output"]).into();
        } else {
            output.extend(open.filter(|item| item["type"] == "function_call"));
        }
        let parts = || output.iter().filter(|item| item["type"] == "message").flat_map(|item| items(&item["content"]));
        let refusal: String = parts().map(|part| text(&part["refusal"])).collect();
        if !refusal.is_empty() {
            return Err(ModelError::new(Class::Refusal, refusal));
        }
        if response["incomplete_details"]["reason"] == "content_filter" {
            return Err(ModelError::new(Class::Refusal, "content_filter"));
        }
        let cut = response["status"] == "incomplete";
        let calls = output.iter().filter(|item| item["type"] == "function_call").map(|item| ToolCall {
            id: text(&item["call_id"]).into(),
            name: text(&item["name"]).into(),
            arguments: arguments(&item["arguments"]),
        });
        let said: String = parts().map(|part| text(&part["text"])).collect();
        let is_plain = output
            .iter()
            .all(|item| item["type"] == "function_call" || (item["type"] == "message" && item["phase"].is_null()));
        let reply = ModelReply {
            text: if said.is_empty() { streamed } else { said },
            calls: calls.collect(),
            cut,
            native: (!is_plain).then(|| Wire::Responses.native(output.into())),
            ..ModelReply::default()
        };
        Ok(Some(reply))
    }
}
