//! What went wrong with a call, in the provider's own words and in a class that says what to do.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep_core::{Failure, FailureKind, ModelFault, TryError, json, parse_duration};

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
#[error("{}{message}", class.lead())]
pub struct ModelError {
    pub class: Class,
    pub message: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl Class {
    fn lead(self) -> &'static str {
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
];
const RATE_LIMIT: &[&str] = &["rate_limit", "resource_exhausted"];
/// The model wrote a call that its server could not parse. The next sample may be fine.
const RESAMPLE: &[&str] = &["tool_use_failed", "error parsing tool call"];
const INVALID: &[&str] = &["invalid_request", "authentication", "permission", "not_found", "--jinja"];

impl ModelError {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, message: message.into(), status: None, retry_after: None }
    }

    /// Whether the fault lies with where the call went, so that another endpoint may do better.
    pub(crate) fn is_the_endpoints(&self) -> bool {
        self.class.is_transient()
            || self.class == Class::Quota
            || matches!(self.status, Some(401 | 403 | 404 | 429 | 500..))
    }

    /// Of two errors of one try, the one that gives most hope for the next.
    pub(crate) fn or(self, later: Self) -> Self {
        std::cmp::min_by_key(self, later, |error| (!error.class.is_transient(), error.retry_after))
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
        let mut message = json::to_text(error.get("message").or(error.get("detail")).unwrap_or(error));
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message} ({upstream})");
        }
        let all = error.to_string().to_lowercase();
        let says = |markers: &[&str]| markers.iter().any(|marker| all.contains(marker));
        let class = match status {
            _ if status == Some(402) || says(QUOTA) => Class::Quota,
            // Rate limits speak of tokens too, so they are ruled out before overflow.
            Some(429) => Class::RateLimit,
            None if says(RATE_LIMIT) => Class::RateLimit,
            _ if status == Some(413) || says(OVERFLOW) => Class::Overflow,
            _ if says(RESAMPLE) => Class::Transient,
            _ if error["code"] == "content_filter" => Class::Refusal,
            None | Some(500) if says(INVALID) => Class::Invalid,
            Some(status) if !stepkeep_http::is_transient(status) => Class::Invalid,
            _ => Class::Transient,
        };
        let details = error["details"].as_array().into_iter().flatten();
        let retry_after = details.filter_map(|detail| parse_duration(detail["retryDelay"].as_str()?).ok()).next();
        Self { class, message: json::excerpt(&message, 2000), status, retry_after }
    }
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
        let failure =
            Failure { fault, ..Failure::new(FailureKind::Model, error.to_string()).with_status(error.status) };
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
            (529, json!({"error": {"type": "overloaded_error"}}), Class::Transient),
        ] {
            assert_eq!(ModelError::of_answer(status, body.to_string().as_bytes()).class, class, "{body}");
        }
    }

    #[test]
    fn a_proxys_page_is_reduced_to_its_words() {
        let page = b"<html><style>p {color: red}</style>\n<h1>Bad gateway</h1><p>nginx</p></html>";
        assert_eq!(ModelError::of_answer(502, page).to_string(), "HTTP 502: Bad gateway nginx");
    }
}
