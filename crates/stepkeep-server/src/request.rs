//! What many routes read from a request.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode, header};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use stepkeep_core::{Data, Timestamp, json};

use crate::problem::{Problem, Result};

pub(crate) const MAX_BODY: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct RawBody(pub(crate) Bytes);

impl<S: Send + Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        match tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, state)).await {
            Ok(Ok(bytes)) => Ok(Self(bytes)),
            Ok(Err(refusal)) if refusal.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(Problem::new(refusal.status(), format!("the body passes the limit of {} MiB", MAX_BODY >> 20)))
            }
            Ok(Err(refusal)) => Err(Problem::new(StatusCode::BAD_REQUEST, refusal.body_text())),
            Err(_) => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took more than {} s", BODY_TIMEOUT.as_secs()),
            )),
        }
    }
}

impl RawBody {
    /// `None` if it is empty.
    pub(crate) fn json(&self) -> Result<Option<Value>> {
        let bad = |why: &dyn ToString| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not valid JSON: {}", why.to_string()))
        };
        let text = str::from_utf8(&self.0).map_err(|error| bad(&error))?.trim_start_matches('\u{FEFF}');
        if text.trim().is_empty() {
            return Ok(None);
        }
        json::parse(text).map(Some).map_err(|error| bad(&error))
    }
}

/// A JSON object. No body at all is one with no fields.
pub(crate) struct JsonBody<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        from_object(RawBody::from_request(request, state).await?.json()?.unwrap_or(json!({}))).map(Self)
    }
}

pub(crate) fn from_object<T: DeserializeOwned>(body: Value) -> Result<T> {
    if !body.is_object() {
        return Err(Problem::invalid(format!("the body is {}, and must be a JSON object", json::kind(&body))));
    }
    T::deserialize(body).map_err(|error| Problem::invalid(json::excerpt(&error.to_string(), 300)))
}

/// For a field where null is a value, and not the same as leaving it out.
pub(crate) fn given<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Data>, D::Error> {
    Data::deserialize(field).map(Some)
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Limit(#[schemars(range(min = 1, max = 500))] usize);

/// How many a page holds.
pub(crate) fn page_size(limit: Option<Limit>) -> Result<usize> {
    match limit {
        None => Ok(50),
        Some(Limit(limit @ 1..=500)) => Ok(limit),
        Some(_) => Err(Problem::invalid("`limit` must be from 1 to 500")),
    }
}

/// A time, or a date in UTC.
pub(crate) fn parse_time(given: Option<&str>) -> Result<Option<Timestamp>> {
    given.map(Timestamp::parse_time_or_date).transpose().map_err(Problem::invalid)
}

/// Where the page before ended.
pub(crate) fn parse_cursor(cursor: Option<&str>) -> Result<Option<u64>> {
    let Some(cursor) = cursor else { return Ok(None) };
    // The stores' numbers are signed.
    match cursor.parse::<i64>().map(u64::try_from) {
        Ok(Ok(number)) => Ok(Some(number)),
        _ => Err(Problem::invalid("`cursor` must be the `next` of an earlier page")),
    }
}

/// Cuts `found`, which was fetched with a limit of `size + 1`, to a page. Returns the cursor of the next page, if any.
pub(crate) fn cut_page<T>(found: &mut Vec<T>, size: usize, number: impl Fn(&T) -> u64) -> Option<String> {
    let has_more = found.len() > size;
    found.truncate(size);
    found.last().filter(|_| has_more).map(|last| number(last).to_string())
}

/// What tells a repeat of a request from a new one, as a short digest.
pub(crate) fn delivery(headers: &HeaderMap, scope: &str) -> Option<String> {
    let key = ["x-github-delivery", "idempotency-key"]
        .iter()
        .find_map(|name| headers.get(*name).filter(|key| !key.is_empty()))?;
    Some(delivery_of(key.as_bytes(), scope))
}

pub(crate) fn delivery_of(key: &[u8], scope: &str) -> String {
    json::sha256(&[scope.as_bytes(), b"\n", key].concat())[..24].into()
}

/// Where the client has reached this server, with any prefix that a proxy gives it.
pub(crate) fn origin(headers: &HeaderMap) -> String {
    let is_plain = |host: &&str| host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(is_plain);
    let scheme =
        if headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") { "https" } else { "http" };
    let is_path =
        |path: &&str| path.starts_with('/') && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    let prefix =
        headers.get("x-forwarded-prefix").and_then(|path| path.to_str().ok()).filter(is_path).unwrap_or_default();
    host.map(|host| format!("{scheme}://{host}{}", prefix.trim_end_matches('/'))).unwrap_or_default()
}
