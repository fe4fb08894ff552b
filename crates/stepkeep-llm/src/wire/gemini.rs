//! Gemini's generateContent.

use serde_json::{Value, json};
use stepkeep_core::Usage;

use super::history::{AnsweredCall, Exchange, History, Media, RESULTS_MEDIA};
use super::strict::native_schema;
use super::tool_schema::portable;
use super::{Decoder, Wire, arguments, count, drop_unset, items, non_empty, text, thinking_budget};
use crate::family::Quirk;
use crate::profile::Profile;
use crate::{Class, ModelError, ModelReply, OnText, Request, ToolCall};

/// Google's documented stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) fn encode(request: &Request, history: &History<'_>, profile: &Profile) -> Value {
    let mut contents: Vec<_> = history.opening().map(|text| from_user(text, &[])).into_iter().collect();
    for exchange in &history.0 {
        let (said, calls, native) = match exchange {
            Exchange::User(text, media) => {
                contents.push(from_user(text, media));
                continue;
            }
            Exchange::Assistant { text, calls, native } => (text, calls, native),
        };
        // An id goes back only if the model itself sent it.
        let with_id = |mut value: Value, call: &AnsweredCall<'_>| {
            if call.id == call.call.id {
                value["id"] = call.id.as_str().into();
            }
            value
        };
        let function =
            |call: &AnsweredCall<'_>| with_id(json!({"name": call.name(), "args": call.call.echoed()}), call);
        let mut parts: Vec<_> = match native {
            Some(native) => items(native).iter().filter(|part| part.is_object()).cloned().collect(),
            None => {
                let slots = (0..calls.len()).map(|at| match at {
                    0 => json!({"functionCall": {}, "thoughtSignature": UNSIGNED}),
                    _ => json!({"functionCall": {}}),
                });
                non_empty(said).map(|text| json!({"text": text})).into_iter().chain(slots).collect()
            }
        };
        let slots = parts.iter_mut().filter_map(|part| part.get_mut("functionCall")).filter(|slot| !slot.is_null());
        for (slot, call) in slots.zip(calls) {
            *slot = function(call);
        }
        let results = calls.iter().map(|call| {
            let field = if call.result.failed { "error" } else { "output" };
            json!({"functionResponse": with_id(json!({"name": call.name(), "response": {field: call.result.text}}), call)})
        });
        let both = [("model", parts), ("user", results.collect())].into_iter().filter(|(_, parts)| !parts.is_empty());
        contents.extend(both.map(|(role, parts)| json!({"role": role, "parts": parts})));
        // Only the newest models take attachments inside a result.
        let media = Media::of_results(calls);
        if !media.is_empty() {
            contents.push(from_user(RESULTS_MEDIA, &media));
        }
    }
    let declare = |tool: &crate::ToolSpec| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": portable(&tool.parameters)});
    let declarations: Vec<_> = request.tools.iter().map(declare).collect();
    let (sampling, schema) = (&request.sampling, native_schema(request));
    let thinking = sampling.reasoning_effort.as_deref().map(|effort| {
        if profile.has(Quirk::ThinkingBudget) {
            json!({"thinkingBudget": thinking_budget(effort)})
        } else {
            let level = match effort {
                "none" => "minimal",
                "xhigh" | "max" => "high",
                level => level,
            };
            json!({"thinkingLevel": level.to_uppercase()})
        }
    });
    let mut config = json!({
        "maxOutputTokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "topP": sampling.top_p,
        "frequencyPenalty": sampling.frequency_penalty,
        "presencePenalty": sampling.presence_penalty,
        "responseMimeType": schema.map(|_| "application/json"),
        "responseJsonSchema": schema,
        "thinkingConfig": thinking,
    });
    drop_unset(&mut config);
    json!({
        "systemInstruction": non_empty(&request.system).map(|text| json!({"parts": [{"text": text}]})),
        "contents": contents,
        "tools": (!declarations.is_empty()).then(|| json!([{"functionDeclarations": declarations}])),
        "generationConfig": config,
    })
}

fn from_user(text: &str, media: &[Media<'_>]) -> Value {
    let part =
        |media: &Media<'_>| json!({"inlineData": {"mimeType": media.attachment.media_type, "data": media.base64}});
    json!({"role": "user", "parts": media.iter().map(part).chain([json!({"text": text})]).collect::<Value>()})
}

#[derive(Default)]
pub(super) struct GeminiDecoder {
    reply: ModelReply,
    parts: Vec<Value>,
    finish: String,
    explanation: String,
    usage: Option<Usage>,
    continuation: Option<String>,
    /// The usage of the requests before this one, in an answer that has been continued.
    earlier_usage: Option<Usage>,
}

impl Decoder for GeminiDecoder {
    fn take(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        let usage = &payload["usageMetadata"];
        if usage["promptTokenCount"].is_number() {
            let sum = |a: &str, b: &str| count(&usage[a]).saturating_add(count(&usage[b]));
            self.usage = Some(Usage {
                input_tokens: sum("promptTokenCount", "toolUsePromptTokenCount"),
                output_tokens: sum("candidatesTokenCount", "thoughtsTokenCount"),
                cached_tokens: count(&usage["cachedContentTokenCount"]),
                reasoning_tokens: count(&usage["thoughtsTokenCount"]),
                ..Usage::default()
            });
        }
        let feedback = &payload["promptFeedback"];
        if let Some(reason) = non_empty(text(&feedback["blockReason"])) {
            let message = format!("the prompt was blocked: {reason} {}", text(&feedback["blockReasonMessage"]));
            return Err(ModelError::new(Class::Refusal, message.trim_end()));
        }
        let candidate = &payload["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            self.take_part(part, on_text);
        }
        if let Some(reason) = non_empty(text(&candidate["finishReason"])) {
            (self.finish, self.explanation) = (reason.into(), text(&candidate["finishMessage"]).into());
        }
        if let Some(token) = non_empty(text(&candidate["continuationToken"])) {
            self.continuation = Some(token.into());
        }
        Ok(())
    }

    fn continuation(&mut self) -> Option<String> {
        if self.finish != "CONTINUATION" {
            return None;
        }
        let token = self.continuation.take()?;
        self.finish.clear();
        self.earlier_usage = self.usage();
        self.usage = None;
        Some(token)
    }

    fn usage(&self) -> Option<Usage> {
        self.earlier_usage.into_iter().chain(self.usage).reduce(|earlier, last| earlier + last)
    }

    fn finish(mut self: Box<Self>, _: OnText<'_>) -> Result<Option<ModelReply>, ModelError> {
        let ended = |class| Err(ModelError::new(class, format!("{} {}", self.finish, self.explanation).trim_end()));
        self.reply.cut = match self.finish.as_str() {
            "" => return Ok(None),
            "STOP" => false,
            "MAX_TOKENS" | "CONTINUATION" => true,
            "SAFETY"
            | "RECITATION"
            | "BLOCKLIST"
            | "PROHIBITED_CONTENT"
            | "SPII"
            | "LANGUAGE"
            | "ESCALATION"
            | "MODEL_ARMOR"
            | "IMAGE_SAFETY"
            | "IMAGE_PROHIBITED_CONTENT"
            | "IMAGE_RECITATION" => {
                return ended(Class::Refusal);
            }
            "MISSING_THOUGHT_SIGNATURE" | "PUP_LIMITED_DISABLED" => return ended(Class::Invalid),
            _ => return ended(Class::Transient),
        };
        let is_plain = self.reply.calls.is_empty() && self.parts.iter().all(|part| part["thoughtSignature"].is_null());
        let Self { reply, parts, .. } = *self;
        let native = (!is_plain).then(|| Wire::Gemini.native(parts.into()));
        Ok(Some(ModelReply { native, ..reply }))
    }
}

impl GeminiDecoder {
    fn take_part(&mut self, part: &Value, on_text: OnText<'_>) {
        if let Some(call) = part.get("functionCall").filter(|call| !call.is_null()) {
            // A part with no name has more of the last call's arguments.
            if text(&call["name"]).is_empty()
                && let Some(last) = self.reply.calls.last_mut()
            {
                let mut all = last.echoed();
                for (name, value) in call["args"].as_object().into_iter().flatten() {
                    all[name] = value.clone();
                }
                last.arguments = all.to_string();
                return;
            }
            let (id, name) = (text(&call["id"]).into(), text(&call["name"]).into());
            self.reply.calls.push(ToolCall { id, name, arguments: arguments(&call["args"]) });
        } else if part["thought"] != true
            && let Some(more) = non_empty(text(&part["text"]))
        {
            self.reply.text += more;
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
