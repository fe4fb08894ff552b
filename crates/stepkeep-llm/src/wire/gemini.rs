//! Gemini's generateContent.

use serde_json::{Value, json};
use stepkeep_core::Usage;

use super::history::{Answered, Exchange, History};
use super::strict::native_schema;
use super::{Decoder, Wire, arguments, count, drop_unset, filled, items, text};
use crate::{Class, Completion, ModelError, OnText, Request, ToolCall, Turn};

/// Google's documented stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) fn encode(request: &Request, history: &History<'_>) -> Value {
    let mut contents = Vec::new();
    for exchange in &history.0 {
        let (said, calls, native) = match exchange {
            Exchange::User(text) => {
                contents.push(json!({"role": "user", "parts": [{"text": filled(text).unwrap_or("(empty)")}]}));
                continue;
            }
            Exchange::Turn { text, calls, native } => (text, calls, native),
        };
        // An id goes back only if the model itself sent it.
        let with_id = |mut value: Value, call: &Answered<'_>| {
            if call.id == call.call.id {
                value["id"] = call.id.as_str().into();
            }
            value
        };
        let function = |call: &Answered<'_>| with_id(json!({"name": call.name(), "args": call.call.echoed()}), call);
        let mut parts: Vec<_> = match native {
            Some(native) => items(native).iter().filter(|part| part.is_object()).cloned().collect(),
            None => {
                let slots = (0..calls.len()).map(|at| match at {
                    0 => json!({"functionCall": {}, "thoughtSignature": UNSIGNED}),
                    _ => json!({"functionCall": {}}),
                });
                filled(said).map(|text| json!({"text": text})).into_iter().chain(slots).collect()
            }
        };
        for (slot, call) in parts.iter_mut().filter_map(|part| part.get_mut("functionCall")).zip(calls) {
            *slot = function(call);
        }
        let results = calls.iter().map(|call| {
            let field = if call.result.failed { "error" } else { "output" };
            json!({"functionResponse": with_id(json!({"name": call.name(), "response": {field: call.result.text}}), call)})
        });
        let both = [("model", parts), ("user", results.collect())].into_iter().filter(|(_, parts)| !parts.is_empty());
        contents.extend(both.map(|(role, parts)| json!({"role": role, "parts": parts})));
    }
    let declare = |tool: &crate::ToolSpec| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters});
    let declarations: Vec<_> = request.tools.iter().map(declare).collect();
    let (sampling, schema) = (&request.sampling, native_schema(request));
    let mut config = json!({
        "maxOutputTokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "topP": sampling.top_p,
        "frequencyPenalty": sampling.frequency_penalty,
        "presencePenalty": sampling.presence_penalty,
        "responseMimeType": schema.map(|_| "application/json"),
        "responseJsonSchema": schema,
        "thinkingConfig": sampling.reasoning_effort.as_ref().map(|effort| json!({"thinkingLevel": effort.to_uppercase()})),
    });
    drop_unset(&mut config);
    json!({
        "systemInstruction": filled(&request.system).map(|text| json!({"parts": [{"text": text}]})),
        "contents": contents,
        "tools": (!declarations.is_empty()).then(|| json!([{"functionDeclarations": declarations}])),
        "generationConfig": config,
    })
}

#[derive(Default)]
pub(super) struct Assembly {
    turn: Turn,
    parts: Vec<Value>,
    finish: String,
    explanation: String,
    usage: Option<Usage>,
}

impl Decoder for Assembly {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        let feedback = &payload["promptFeedback"];
        if let Some(reason) = filled(text(&feedback["blockReason"])) {
            let message = format!("the prompt was blocked: {reason} {}", text(&feedback["blockReasonMessage"]));
            return Err(ModelError::new(Class::Refusal, message.trim_end()));
        }
        if let Some(usage) = Some(&payload["usageMetadata"]).filter(|usage| usage["promptTokenCount"].is_number()) {
            let sum = |a: &str, b: &str| count(&usage[a]).saturating_add(count(&usage[b]));
            self.usage = Some(Usage {
                input_tokens: sum("promptTokenCount", "toolUsePromptTokenCount"),
                output_tokens: sum("candidatesTokenCount", "thoughtsTokenCount"),
                cached_tokens: count(&usage["cachedContentTokenCount"]),
                reasoning_tokens: count(&usage["thoughtsTokenCount"]),
                ..Usage::default()
            });
        }
        let candidate = &payload["candidates"][0];
        items(&candidate["content"]["parts"]).iter().for_each(|part| self.take_part(part, on_text));
        if let Some(reason) = filled(text(&candidate["finishReason"])) {
            (self.finish, self.explanation) = (reason.into(), text(&candidate["finishMessage"]).into());
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: OnText<'_>) -> Result<Option<Completion>, ModelError> {
        let ended = |class| Err(ModelError::new(class, format!("{} {}", self.finish, self.explanation).trim_end()));
        self.turn.cut = match self.finish.as_str() {
            "" => return Ok(None),
            "STOP" => false,
            "MAX_TOKENS" => true,
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "LANGUAGE" => {
                return ended(Class::Refusal);
            }
            "MISSING_THOUGHT_SIGNATURE" => return ended(Class::Invalid),
            _ => return ended(Class::Transient),
        };
        let is_plain = self.turn.calls.is_empty() && self.parts.iter().all(|part| part["thoughtSignature"].is_null());
        let Self { turn, parts, usage, .. } = *self;
        let native = (!is_plain).then(|| Wire::Gemini.native(parts.into()));
        Ok(Some(Completion { turn: Turn { native, ..turn }, usage }))
    }
}

impl Assembly {
    fn take_part(&mut self, part: &Value, on_text: OnText<'_>) {
        if let Some(call) = part.get("functionCall") {
            let (id, name) = (text(&call["id"]).into(), text(&call["name"]).into());
            self.turn.calls.push(ToolCall { id, name, arguments: arguments(&call["args"]) });
        } else if let Some(more) = filled(text(&part["text"])).filter(|_| part["thought"] != true) {
            self.turn.text += more;
            on_text(more);
        }
        let is_bare =
            |part: &Value| part["text"].is_string() && part.as_object().is_some_and(|fields| fields.len() == 1);
        match self.parts.last_mut().filter(|last| is_bare(last) && is_bare(part)).and_then(Value::as_object_mut) {
            Some(last) => super::append(last, "text", text(&part["text"])),
            None if is_bare(part) && part["text"] == "" => {}
            None => self.parts.push(part.clone()),
        }
    }
}
