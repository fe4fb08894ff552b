//! How one model is asked: at first by its family's quirks, and then by what its server has refused. No I/O.

use serde_json::Value;
use stepkeep_core::Attachment;

use crate::family::{Quirk, quirks_of};
use crate::wire::{Dialect, Encoded, Wire};
use crate::{Class, Message, ModelError, ModelName, Request, Sampling, Takes};

/// A field that a request can do without.
#[derive(Debug, PartialEq, Eq)]
struct Optional {
    /// What a warning calls it.
    name: &'static str,
    /// JSON pointers to where the formats have it.
    places: &'static [&'static str],
    /// What refusals call it, in lower case and with no `_`.
    words: &'static [&'static str],
}

const TOP_P: Optional = Optional { name: "top_p", places: &["/top_p", "/generationConfig/topP"], words: &["topp"] };
const TEMPERATURE: Optional = Optional {
    name: "temperature",
    places: &["/temperature", "/generationConfig/temperature"],
    words: &["temperature"],
};
const FREQUENCY_PENALTY: Optional = Optional {
    name: "frequency_penalty",
    places: &["/frequency_penalty", "/generationConfig/frequencyPenalty"],
    words: &["frequencypenalty", "penalty"],
};
const PRESENCE_PENALTY: Optional = Optional {
    name: "presence_penalty",
    places: &["/presence_penalty", "/generationConfig/presencePenalty"],
    words: &["presencepenalty", "penalty"],
};

/// If a refusal names several, the first is dropped. A limit on tokens is not here: budgets count on it.
const OPTIONAL: &[Optional] = &[
    TOP_P,
    TEMPERATURE,
    FREQUENCY_PENALTY,
    PRESENCE_PENALTY,
    Optional {
        name: "reasoning_effort",
        places: &["/reasoning_effort", "/reasoning", "/output_config/effort", "/generationConfig/thinkingConfig"],
        words: &[
            "reasoningeffort",
            "effort",
            "reasoning",
            "thinkingconfig",
            "thinkinglevel",
            "thinkingbudget",
            "think",
            "thinking",
        ],
    },
    Optional { name: "thinking", places: &["/thinking"], words: &["thinking"] },
    Optional { name: "stream_options", places: &["/stream_options"], words: &["streamoptions", "includeusage"] },
    Optional { name: "cache_control", places: &["/cache_control"], words: &["cachecontrol"] },
    Optional { name: "include", places: &["/include"], words: &["include", "encrypted"] },
    Optional { name: "preserved_tokens", places: &["/preserved_tokens"], words: &["preservedtokens"] },
    Optional { name: "skip_special_tokens", places: &["/skip_special_tokens"], words: &["skipspecialtokens"] },
];

/// What Chat Completions does with a model's reasoning on later requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Echo {
    AsItCame,
    Never,
    OnEveryCall,
}

#[derive(Clone, Debug)]
pub(crate) struct Profile {
    pub(crate) wire: Wire,
    quirks: &'static [Quirk],
    refused: Vec<&'static Optional>,
    /// What Chat Completions calls the limit on tokens.
    pub(crate) limit_field: &'static str,
    /// Its server has refused the default limit on tokens, which is sent when the agent sets none.
    refuses_default_limit: bool,
    pub(crate) echo: Echo,
    /// Its chat template refuses two messages in a row from the user.
    pub(crate) alternates: bool,
    /// These three hold for one request, and are not remembered.
    pub(crate) takes: Takes,
    pub(crate) omits_schema: bool,
    pub(crate) omits_native: bool,
    /// The other changes that refusals have led to, in words. None is made twice.
    changes: Vec<&'static str>,
}

impl Profile {
    pub(crate) fn new(wire: Wire, model: &ModelName) -> Self {
        let quirks = quirks_of(&model.name);
        let has = |quirk| quirks.contains(&quirk);
        let has_openai_limit = wire == Wire::Chat(Dialect::OpenAi) || has(Quirk::PrefersResponses);
        Self {
            wire,
            quirks,
            refused: Vec::new(),
            limit_field: if has_openai_limit { "max_completion_tokens" } else { "max_tokens" },
            refuses_default_limit: false,
            echo: match wire {
                Wire::Chat(Dialect::Common) if has(Quirk::NeedsReasoningBack) => Echo::OnEveryCall,
                Wire::Chat(Dialect::Common) => Echo::AsItCame,
                _ => Echo::Never,
            },
            alternates: false,
            takes: usually_takes(wire),
            omits_schema: false,
            omits_native: false,
            changes: Vec::new(),
        }
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The limit on tokens for a format that demands one. `thinking` is how many the model may spend on thinking.
    pub(crate) fn default_limit(&self, thinking: u64) -> u64 {
        if self.refuses_default_limit || self.has(Quirk::ShortAnswers) {
            4096
        } else if self.has(Quirk::AlwaysThinks) {
            64_000
        } else {
            8192 + thinking
        }
    }

    /// The body of a request, and warnings of what was changed or left out.
    pub(crate) fn encode(&self, request: &Request, model: &ModelName) -> (Encoded, Vec<String>) {
        let mut body = self.wire.encode_all(request, model, self);
        let mut warnings: Vec<_> = self.changes.iter().map(|change| format!("`{model}` {change}")).collect();
        let mut left_out = self.not_encoded(&request.sampling, &body.fields);
        for field in self.known_refusals(&request.sampling).iter().chain(&self.refused) {
            if remove(&mut body.fields, field) {
                left_out.push(field.name);
            }
        }
        warnings
            .extend(left_out.iter().map(|name| format!("`{model}` does not take this `{name}`, so it was left out")));
        (body, warnings)
    }

    /// The settings for which its format has no place.
    fn not_encoded(&self, sampling: &Sampling, body: &Value) -> Vec<&'static str> {
        let mut names = Vec::new();
        for (value, field) in
            [(sampling.frequency_penalty, &FREQUENCY_PENALTY), (sampling.presence_penalty, &PRESENCE_PENALTY)]
        {
            if value.is_some() && !is_in(body, field) {
                names.push(field.name);
            }
        }
        if self.is_claude_thinking(sampling) && body.get("thinking").is_none() {
            names.push("reasoning_effort");
        }
        names
    }

    fn is_claude_thinking(&self, sampling: &Sampling) -> bool {
        self.wire == Wire::Anthropic && sampling.reasoning_effort.as_deref().is_some_and(|effort| effort != "none")
    }

    fn known_refusals(&self, sampling: &Sampling) -> &'static [&'static Optional] {
        let effort = sampling.reasoning_effort.as_deref();
        let is_gpt_not_reasoning = self.has(Quirk::PrefersResponses) && effort == Some("none");
        if self.is_claude_thinking(sampling) || (self.has(Quirk::NoSampling) && !is_gpt_not_reasoning) {
            &[&TEMPERATURE, &TOP_P, &FREQUENCY_PENALTY, &PRESENCE_PENALTY]
        } else if self.has(Quirk::TemperatureOrTopP) && sampling.temperature.is_some() {
            &[&TOP_P]
        } else if self.has(Quirk::NoPenalties) {
            &[&FREQUENCY_PENALTY, &PRESENCE_PENALTY]
        } else {
            &[]
        }
    }

    /// Changes the one thing that a refusal of `sent` names. Returns `false` if it names nothing that can be changed.
    pub(crate) fn learn(&mut self, error: &ModelError, request: &Request, sent: &Value) -> bool {
        if error.class != Class::Invalid || error.is_key_refused || !matches!(error.status, None | Some(400 | 422)) {
            return false;
        }
        let refusal = Refusal::new(&error.message);
        let has_schema = request.schema.is_some() && request.tools.is_empty() && !self.omits_schema;
        if has_schema && refusal.says(&["schema", "response_format"]) {
            self.omits_schema = true;
        } else if !self.omits_native && has_native(request) && refusal.says(&["encrypted", "signature"]) {
            self.omits_native = true;
        } else if self.learn_form(&refusal, request) {
            return true;
        } else if let Some(field) = OPTIONAL.iter().find(|field| refusal.names(field.words) && is_in(sent, field)) {
            self.refused.push(field);
        } else if has_schema && refusal.says(&["output_config"]) {
            self.omits_schema = true;
        } else {
            return false;
        }
        true
    }

    /// Changes how the request is written, and keeps all its settings. Returns whether it has.
    fn learn_form(&mut self, refusal: &Refusal, request: &Request) -> bool {
        let mut next = self.clone();
        let (is_chat, has_limit) = (matches!(self.wire, Wire::Chat(_)), request.sampling.max_tokens.is_some());
        let names_limit = refusal.names(&[&self.limit_field.replace('_', "")]);
        let change = if is_chat && refusal.says(&["/v1/responses"]) {
            next.wire = Wire::Responses;
            "refuses this request in Chat Completions, so it was sent to Responses"
        } else if is_chat && has_limit && names_limit && refusal.says(UNKNOWN) {
            next.limit_field = if self.limit_field == "max_tokens" { "max_completion_tokens" } else { "max_tokens" };
            "has another name for its limit on tokens, so that was used"
        } else if self.wire == Wire::Anthropic && !has_limit && names_limit {
            next.refuses_default_limit = true;
            "refuses the default limit on tokens, so 4096 was used; set `maxTokens`"
        } else if is_chat && refusal.names(&["reasoningcontent", "reasoningdetails"]) {
            next.echo = if refusal.says(UNKNOWN) { Echo::Never } else { Echo::OnEveryCall };
            "has a rule of its own for earlier reasoning, so that was followed"
        } else if is_chat && refusal.says(&["must alternate"]) {
            next.alternates = true;
            "refuses two messages in a row from the user, so they were joined"
        } else {
            return false;
        };
        if self.changes.contains(&change) {
            return false;
        }
        next.changes.push(change);
        *self = next;
        true
    }

    /// Gives up a kind of attachment that a refusal may be about. The fault may lie with one file, so this is not kept.
    pub(crate) fn learn_attachments(&mut self, error: &ModelError, request: &Request) -> bool {
        // llama.cpp refuses them with 500.
        let is_refusal = error.class == Class::Invalid || error.status == Some(500);
        if !is_refusal || error.is_key_refused {
            return false;
        }
        let refusal = Refusal::new(&error.message);
        let wants_text = refusal.says(&["content", "message format"]);
        let (has_pdf, has_image) =
            (request.attachments().any(Attachment::is_pdf), request.attachments().any(|file| !file.is_pdf()));
        if has_pdf && (wants_text || refusal.says(&["file", "pdf", "document", "modal"])) {
            self.takes.pdfs = false;
        } else if has_image && (wants_text || refusal.says(&["image", "vision", "modal"])) {
            self.takes.images = false;
        } else {
            return false;
        }
        true
    }

    pub(crate) fn for_later_requests(&self) -> Self {
        Self { takes: usually_takes(self.wire), omits_schema: false, omits_native: false, ..self.clone() }
    }
}

fn usually_takes(wire: Wire) -> Takes {
    match wire {
        Wire::Harmony => Takes::TEXT_ONLY,
        Wire::Chat(Dialect::Groq | Dialect::Mistral) => Takes { pdfs: false, ..Takes::ALL },
        Wire::Chat(_) | Wire::Responses | Wire::Anthropic | Wire::Gemini => Takes::ALL,
    }
}

/// How servers say that they do not know a field.
const UNKNOWN: &[&str] =
    &["unsupported", "not supported", "unknown", "unrecognized", "not permitted", "extra", "unexpected"];

struct Refusal(String);

impl Refusal {
    fn new(message: &str) -> Self {
        Self(message.to_lowercase())
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    /// As a whole word, in snake case or camel case.
    fn names(&self, fields: &[&str]) -> bool {
        let text = self.0.replace('_', "");
        text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| fields.contains(&word))
    }
}

fn has_native(request: &Request) -> bool {
    request.messages.iter().any(|message| matches!(&**message, Message::Assistant(reply) if reply.native.is_some()))
}

fn is_in(body: &Value, field: &Optional) -> bool {
    field.places.iter().any(|place| body.pointer(place).is_some())
}

/// Returns whether it was there.
fn remove(body: &mut Value, field: &Optional) -> bool {
    let mut was_there = false;
    for (holder, name) in field.places.iter().filter_map(|place| place.rsplit_once('/')) {
        if let Some(Value::Object(fields)) = body.pointer_mut(holder) {
            was_there |= fields.shift_remove(name).is_some();
        }
    }
    was_there
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CHAT: Wire = Wire::Chat(Dialect::Common);

    fn request() -> Request {
        let sampling = json!({"temperature": 0.2, "top_p": 0.9, "max_tokens": 50, "presence_penalty": 0.1});
        Request { sampling: serde_json::from_value(sampling).unwrap(), ..Request::default() }
    }

    /// The fields that are sent after these refusals, or `None` if one of them ends the call.
    fn sent_after(wire: Wire, model: &str, refusals: &[&str]) -> Option<String> {
        let (model, request) = (model.parse().unwrap(), request());
        let mut profile = Profile::new(wire, &model);
        for refusal in refusals {
            let sent = profile.encode(&request, &model).0.fields;
            if !profile.learn(&ModelError::of_answer(400, refusal.as_bytes()), &request, &sent) {
                return None;
            }
        }
        let body = profile.encode(&request, &model).0.to_value().to_string();
        let fields = ["temperature", "top_p", "presence", "max_tokens", "max_completion_tokens", "max_output_tokens"];
        Some(fields.into_iter().filter(|field| body.contains(field)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_family_is_not_sent_what_it_is_known_to_refuse() {
        assert_eq!(sent_after(Wire::Anthropic, "a:claude-opus-5-6", &[]).unwrap(), "max_tokens");
        assert_eq!(sent_after(Wire::Anthropic, "a:claude-haiku-4-5", &[]).unwrap(), "temperature max_tokens");
        assert_eq!(sent_after(CHAT, "a:gpt-6-astra", &[]).unwrap(), "max_completion_tokens");
        assert_eq!(sent_after(Wire::Gemini, "a:gemini-3-pro", &[]).unwrap(), "temperature");
    }

    #[test]
    fn a_refused_field_is_dropped_or_renamed_and_no_other() {
        for (refusal, left) in [
            ("`temperature` and `top_p` cannot both be specified", "temperature presence max_tokens"),
            ("Argument not supported on this model: presencePenalty", "temperature top_p max_tokens"),
            (r#"{"error": {"message": "Bad value.", "param": "temperature"}}"#, "top_p presence max_tokens"),
            ("Unsupported parameter: 'max_tokens'", "temperature top_p presence max_completion_tokens"),
            ("To use reasoning_effort, use /v1/responses", "temperature top_p max_output_tokens"),
        ] {
            assert_eq!(sent_after(CHAT, "a:m", &[refusal]).as_deref(), Some(left), "{refusal}");
        }
    }

    #[test]
    fn any_other_refusal_ends_the_call() {
        for refusals in [
            &["generation was stopped"][..],
            &["max_tokens is too large"],
            &["`frequency_penalty` is not allowed"],
            &["bad temperature", "bad temperature"],
            &["unknown max_tokens", "unknown max_completion_tokens"],
        ] {
            assert_eq!(sent_after(CHAT, "a:m", refusals), None, "{refusals:?}");
        }
    }
}
