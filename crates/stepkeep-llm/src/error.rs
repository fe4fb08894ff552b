//! What went wrong with a call, in the provider's own words and in a class that says what to do.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep_core::{Failure, FailureKind, ModelFault, TryError, Usage, json, parse_duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Another try may succeed.
    Transient,
    /// Another try may succeed, later.
    RateLimit,
    /// The account has run out, and waiting a minute will not help.
    Quota,
    /// The conversation is too long for the model.
    Overflow,
    /// The model or a filter declined.
    Refusal,
    /// The request, the key or the set-up is wrong.
    Invalid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{}{message}", class.prefix())]
pub struct ModelError {
    pub class: Class,
    pub message: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    #[serde(default)]
    pub is_key_refused: bool,
    /// What was charged for answers that could not be used, each with its model.
    #[serde(default)]
    pub wasted: Vec<(String, Usage)>,
}

impl Class {
    fn prefix(self) -> &'static str {
        match self {
            Self::Transient | Self::Invalid => "",
            Self::RateLimit => "rate limit: ",
            Self::Quota => "quota exhausted: ",
            Self::Overflow => "context overflow: ",
            Self::Refusal => "the model refused: ",
        }
    }

    pub fn is_transient(self) -> bool {
        matches!(self, Self::Transient | Self::RateLimit)
    }
}

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance is too low",
    "specified api usage limits",
    "enforced_spend_limit_reached",
    "perday",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "credit_balance_exhausted",
    "billing_hard_limit_reached",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "request_too_large",
    "input token count",
    "exceed_context_size",
    "reduce the length of the messages",
    "maximum prompt length",
    "prompt too long",
    "max context length",
    "input is too long",
    "exceed context limit",
    "exceeds the available context size",
];
const RATE_LIMIT: &[&str] = &["rate_limit", "resource_exhausted"];
/// The model wrote a call that its server could not parse. The next sample may be fine.
const RESAMPLE: &[&str] = &["tool_use_failed", "error parsing tool call"];
const INVALID: &[&str] = &["invalid_request", "authentication", "permission", "not_found", "--jinja"];
const BAD_KEY: &[&str] =
    &["api_key_invalid", "invalid_api_key", "api key not valid", "api key expired", "incorrect api key"];

impl ModelError {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            status: None,
            retry_after: None,
            is_key_refused: false,
            wasted: Vec::new(),
        }
    }

    /// Whether the fault lies with where the call went, so that another endpoint may do better.
    pub(crate) fn is_endpoint_fault(&self) -> bool {
        self.class.is_transient()
            || self.class == Class::Quota
            || self.is_key_refused
            || matches!(self.status, Some(401 | 403 | 404 | 429 | 500..))
    }

    /// Of this and an earlier error of the same try, keeps the one that allows the soonest retry, with what both have
    /// wasted.
    pub(crate) fn merged_with(self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        let wasted = [&earlier.wasted[..], &self.wasted].concat();
        let best = std::cmp::min_by_key(earlier, self, |error| (!error.class.is_transient(), error.retry_after));
        Self { wasted, ..best }
    }

    /// Adds what an earlier error of the same try has wasted.
    pub(crate) fn with_waste_of(mut self, earlier: Option<Self>) -> Self {
        self.wasted.extend(earlier.into_iter().flat_map(|earlier| earlier.wasted));
        self
    }

    /// From the body of an answer whose status is not success.
    pub(crate) fn of_answer(status: u16, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let mut error =
            Self::of_payload(Some(status), &json::parse(&body).unwrap_or_else(|_| words_of_page(&body).into()));
        error.message = format!("HTTP {status}: {}", error.message);
        error
    }

    /// An error inside a stream has no status, though it may carry one as its `code`.
    pub(crate) fn of_payload(status: Option<u16>, payload: &Value) -> Self {
        let payload = payload.get(0).unwrap_or(payload);
        let error = payload.get("error").filter(|error| !error.is_null()).unwrap_or(payload);
        let code =
            [&error["code"], &error["status_code"]].into_iter().find_map(|code| u16::try_from(code.as_u64()?).ok());
        let status = status.or(code.filter(|code| (400..600).contains(code)));
        let explanation = [&error["message"], &error["detail"]].into_iter().find(|field| !field.is_null());
        let mut message = json::to_text(explanation.unwrap_or(error));
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message} ({upstream})");
        }
        if let Some(field) = error["param"].as_str().filter(|field| !message.contains(field)) {
            message = format!("{message} (at `{field}`)");
        }
        let named = error["code"].as_str().unwrap_or_default();
        let all = error.to_string().to_lowercase();
        let says = |markers: &[&str]| markers.iter().any(|marker| all.contains(marker));
        let class = match status {
            _ if status == Some(402) || says(QUOTA) => Class::Quota,
            // Rate limits speak of tokens too, so they are ruled out before overflow.
            Some(429) => Class::RateLimit,
            None if says(RATE_LIMIT) => Class::RateLimit,
            _ if status == Some(413) || says(OVERFLOW) => Class::Overflow,
            _ if says(RESAMPLE) => Class::Transient,
            _ if is_policy(named) => Class::Refusal,
            None if is_about_request(named) => Class::Invalid,
            None | Some(500) if says(INVALID) => Class::Invalid,
            Some(status) if !stepkeep_http::is_transient(status) => Class::Invalid,
            _ => Class::Transient,
        };
        let details = error["details"].as_array().into_iter().flatten();
        let retry_after = details.filter_map(|detail| parse_duration(detail["retryDelay"].as_str()?).ok()).next();
        let is_key_refused = status == Some(401) || (class == Class::Invalid && says(BAD_KEY));
        Self { status, retry_after, is_key_refused, ..Self::new(class, json::excerpt(&message, 2000)) }
    }

    /// The sum of what has been wasted, if anything has.
    pub fn usage(&self) -> Option<Usage> {
        self.wasted.iter().map(|(_, usage)| *usage).reduce(|sum, usage| sum + usage)
    }
}

fn is_policy(code: &str) -> bool {
    matches!(code, "content_filter" | "invalid_prompt") || code.split('_').any(|word| word == "policy")
}

/// For an error inside a stream, where nothing but its code says whose fault it is.
fn is_about_request(code: &str) -> bool {
    code.split('_').any(|word| ["invalid", "unsupported", "mismatch", "image"].contains(&word))
}

/// The text of an HTML page, such as a proxy's.
pub(crate) fn words_of_page(page: &str) -> String {
    let mut parts = page.split('<');
    let first = parts.next();
    let is_code = |tag: &str| ["style", "script"].iter().any(|name| tag.to_lowercase().starts_with(name));
    let texts = parts.filter_map(|part| part.split_once('>')).filter(|(tag, _)| !is_code(tag)).map(|(_, text)| text);
    json::excerpt(&first.into_iter().chain(texts).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "), 400)
}

impl From<ModelError> for TryError {
    fn from(error: ModelError) -> Self {
        let fault = match error.class {
            Class::Overflow => Some(ModelFault::Overflow),
            Class::Transient | Class::RateLimit => Some(ModelFault::Unreachable),
            // A wrong key or request is for someone to mend, and must not be papered over.
            _ => error.status.filter(|status| stepkeep_http::is_transient(*status)).map(|_| ModelFault::Unreachable),
        };
        let usage = error.usage().map(Box::new);
        let failure =
            Failure { fault, usage, ..Failure::new(FailureKind::Model, error.to_string()).with_status(error.status) };
        if error.class.is_transient() {
            Self::Transient { failure, after: error.retry_after }
        } else {
            Self::Final(failure)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn overflow_rate_limits_and_quota_are_told_apart() {
        let quota_words = "You exceeded your current quota";
        let violation =
            |id: &str| json!({"error": {"message": quota_words, "details": [{"violations": [{"quotaId": id}]}]}});
        for (status, body, class) in [
            (429, json!({"error": {"message": quota_words, "code": "insufficient_quota"}}), Class::Quota),
            (429, violation("RequestsPerMinute"), Class::RateLimit),
            (429, violation("RequestsPerDay"), Class::Quota),
            (
                429,
                json!({"error": {"message": "too many tokens; reduce the length of the messages"}}),
                Class::RateLimit,
            ),
            (400, json!([{"error": {"message": "The input token count (9) exceeds the maximum"}}]), Class::Overflow),
            (400, json!({"message": "Your credit balance is too low"}), Class::Quota),
            (400, json!({"error": {"code": "tool_use_failed", "type": "invalid_request_error"}}), Class::Transient),
            (401, json!({"error": "bad key"}), Class::Invalid),
            (429, json!({"error": {"code": "project_spend_limit_exceeded"}}), Class::Quota),
            (400, json!({"error": "prompt too long; exceeded max context length by 9 tokens"}), Class::Overflow),
            (400, json!({"error": {"code": "cyber_policy", "type": "invalid_request_error"}}), Class::Refusal),
            (529, json!({"error": {"type": "overloaded_error"}}), Class::Transient),
        ] {
            assert_eq!(ModelError::of_answer(status, body.to_string().as_bytes()).class, class, "{body}");
        }
    }

    #[test]
    fn an_error_in_a_stream_is_classed_by_its_code() {
        for (code, class) in [
            ("bio_policy", Class::Refusal),
            ("invalid_prompt", Class::Refusal),
            ("data_residency_mismatch", Class::Invalid),
            ("rate_limit_exceeded", Class::RateLimit),
            ("server_error", Class::Transient),
        ] {
            assert_eq!(ModelError::of_payload(None, &json!({"error": {"code": code}})).class, class, "{code}");
        }
    }

    #[test]
    fn a_bad_key_fails_over_whatever_its_status() {
        let body = json!({"error": {"code": 400, "message": "no", "details": [{"reason": "API_KEY_INVALID"}]}});
        assert!(ModelError::of_answer(400, body.to_string().as_bytes()).is_endpoint_fault());
        assert!(!ModelError::of_answer(400, b"no").is_endpoint_fault());
    }

    #[test]
    fn a_null_message_does_not_hide_the_detail() {
        let body = json!({"message": null, "detail": "No such model."});
        assert_eq!(ModelError::of_answer(404, body.to_string().as_bytes()).to_string(), "HTTP 404: No such model.");
    }

    #[test]
    fn a_proxys_page_is_reduced_to_its_words() {
        let page = b"<html><style>p {color: red}</style>\n<h1>Bad gateway</h1><p>nginx</p></html>";
        assert_eq!(ModelError::of_answer(502, page).to_string(), "HTTP 502: Bad gateway nginx");
    }
}
