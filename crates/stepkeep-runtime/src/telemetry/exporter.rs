//! Sending spans to a collector in batches, as OTLP over HTTP in JSON.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use stepkeep_agent::Host;
use stepkeep_core::{Env, json};
use stepkeep_http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use stepkeep_http::{Client, Method, Request, SendError, Url, retry_after};
use tokio::sync::Notify;
use tracing::{error, warn};

const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// A batch is sent this often before it is dropped. The first pause is a second, and each later one twice as long.
const MAX_TRIES: u32 = 5;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Past this many unsent spans, new ones are dropped.
const MAX_UNSENT: usize = 8192;
const MAX_BATCH: usize = 1024;

pub(super) struct Exporter {
    client: Arc<Client>,
    url: Url,
    headers: HeaderMap,
    resource: Value,
    unsent: Mutex<Unsent>,
    closed: Notify,
}

#[derive(Default)]
struct Unsent {
    /// As JSON.
    spans: Vec<String>,
    dropped: u64,
}

impl Exporter {
    /// `None` unless the environment names a collector.
    pub(super) fn new(host: &Host) -> Option<Self> {
        let env = &host.env;
        let url = collector_url(env)?;
        if env.filled("OTEL_EXPORTER_OTLP_PROTOCOL").is_some_and(|protocol| protocol != "http/json") {
            warn!("traces are sent as http/json, whatever OTEL_EXPORTER_OTLP_PROTOCOL says");
        }
        Some(Self {
            client: host.client.clone(),
            url,
            headers: headers(env),
            resource: resource(env),
            unsent: Mutex::default(),
            closed: Notify::new(),
        })
    }

    pub(super) fn push(&self, span: &Value) {
        let mut unsent = self.unsent.lock();
        if unsent.spans.len() < MAX_UNSENT {
            unsent.spans.push(span.to_string());
        } else {
            unsent.dropped += 1;
        }
    }

    pub(super) fn close(&self) {
        self.closed.notify_one();
    }

    /// Sends spans as they gather. After [`Exporter::close`] it sends those that are left, and returns.
    pub(super) async fn export(&self) {
        let (mut is_last, mut was_failing) = (false, false);
        while !is_last {
            is_last = tokio::time::timeout(EXPORT_INTERVAL, self.closed.notified()).await.is_ok();
            let Unsent { spans, dropped } = std::mem::take(&mut *self.unsent.lock());
            if dropped > 0 {
                warn!(spans = dropped, "dropped spans that came too fast to send");
            }
            for spans in spans.chunks(MAX_BATCH) {
                let sent = self.send_with_retries(spans, is_last).await;
                let was_failing = std::mem::replace(&mut was_failing, sent.is_err());
                if let Err(error) = sent {
                    if !was_failing {
                        warn!(error, "cannot send traces, and drops them");
                    }
                    break;
                }
            }
        }
    }

    /// Once the process is closing, it pauses no more.
    async fn send_with_retries(&self, spans: &[String], is_closing: bool) -> Result<(), String> {
        let mut tries = 0;
        loop {
            let late = |_| Err(SendFault { why: "it gave no answer".into(), retry_after: Some(Duration::ZERO) });
            let Err(fault) = tokio::time::timeout(SEND_TIMEOUT, self.send(spans)).await.unwrap_or_else(late) else {
                return Ok(());
            };
            tries += 1;
            if tries >= MAX_TRIES || is_closing {
                return Err(fault.why);
            }
            let Some(asked) = fault.retry_after else { return Err(fault.why) };
            let pause = asked.max(Duration::from_secs(1 << (tries - 1))).min(MAX_PAUSE);
            if tokio::time::timeout(pause, self.closed.notified()).await.is_ok() {
                // Pass the close on to `export`, which then sends the spans that have gathered meanwhile.
                self.closed.notify_one();
                return Err(fault.why);
            }
        }
    }

    async fn send(&self, spans: &[String]) -> Result<(), SendFault> {
        let resource = &self.resource;
        let scope = json!({"name": "stepkeep", "version": env!("CARGO_PKG_VERSION")});
        let body = format!(
            r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":[{}]}}]}}]}}"#,
            spans.join(",")
        );
        let mut request = Request::new(Method::POST, self.url.clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = Some(body.into());
        let unreached = |error: SendError| SendFault { why: error.to_string(), retry_after: Some(Duration::ZERO) };
        let response = self.client.send(request).await.map_err(unreached)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let may_retry = matches!(status.as_u16(), 429 | 502..=504);
        let retry_after = may_retry.then(|| retry_after(response.headers()).unwrap_or_default());
        Err(SendFault { why: format!("HTTP {status}"), retry_after })
    }
}

struct SendFault {
    why: String,
    /// The shortest pause before another try, if one may succeed.
    retry_after: Option<Duration>,
}

fn collector_url(env: &Env) -> Option<Url> {
    let url = match env.filled("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
        Some(url) => url.to_owned(),
        None => format!("{}/v1/traces", env.filled("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')),
    };
    Url::parse(&url).inspect_err(|error| error!(%error, "the OTLP endpoint is not a URL, so no traces are sent")).ok()
}

fn headers(env: &Env) -> HeaderMap {
    let for_traces = "OTEL_EXPORTER_OTLP_TRACES_HEADERS";
    let variable = if env.filled(for_traces).is_some() { for_traces } else { "OTEL_EXPORTER_OTLP_HEADERS" };
    pairs_in(env, variable)
        .filter_map(|(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()))
        .chain([(CONTENT_TYPE, HeaderValue::from_static("application/json"))])
        .collect()
}

fn resource(env: &Env) -> Value {
    let mut resource = json!({"service.name": "stepkeep"});
    for (name, value) in pairs_in(env, "OTEL_RESOURCE_ATTRIBUTES") {
        resource[name] = value.into();
    }
    if let Some(name) = env.filled("OTEL_SERVICE_NAME") {
        resource["service.name"] = name.into();
    }
    json!({"attributes": attributes(&resource)})
}

/// Reads `a=1,b=2`, whose values are percent-encoded.
fn pairs_in<'a>(env: &'a Env, variable: &str) -> impl Iterator<Item = (&'a str, String)> + use<'a> {
    let pairs = env.get(variable).unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| {
        (name.trim(), percent_encoding::percent_decode_str(value.trim()).decode_utf8_lossy().into())
    })
}

/// An object's fields as OTLP attributes, without those that are null.
pub(super) fn attributes(facts: &Value) -> Value {
    let facts = facts.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let kind = |value: &Value| if value.is_number() { "intValue" } else { "stringValue" };
    facts.map(|(key, value)| json!({"key": key, "value": {kind(value): json::to_text(value)}})).collect()
}
