//! OpenTelemetry traces, as OTLP over HTTP in JSON, with the GenAI conventions.
//!
//! Ids derive from the journal, so a run is one trace however many processes drive it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_agent::Host;
use stepkeep_core::{Data, EffectKind, Env, Timestamp, Usage, json};
use stepkeep_http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use stepkeep_http::{Client, Method, Request, SendError, Url, retry_after};
use stepkeep_llm::{Message, ModelName, Turn};
use tokio::sync::Notify;
use tracing::{error, warn};

use super::span::{Span, Subject};

const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// A batch is sent this often before it is dropped. The first pause is a second, and each later one twice as long.
const MAX_TRIES: u32 = 5;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Past this many unsent spans, new ones are dropped.
const MAX_UNSENT: usize = 8192;

pub(super) struct Traces {
    client: Arc<Client>,
    url: Url,
    headers: HeaderMap,
    resource: Value,
    with_content: bool,
    /// As JSON, with how many were dropped.
    unsent: Mutex<(Vec<String>, u64)>,
    closed: Notify,
}

impl Traces {
    pub(super) fn new(host: &Host) -> Option<Self> {
        let env = &host.env;
        let is_on = |name| {
            env.filled(name)
                .is_some_and(|value| ["true", "span_only", "span_and_event"].contains(&&*value.to_lowercase()))
        };
        let general =
            env.filled("OTEL_EXPORTER_OTLP_ENDPOINT").map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let url = env
            .filled("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .map(String::from)
            .or(general)
            .filter(|_| !is_on("OTEL_SDK_DISABLED"))?;
        let url = url
            .parse::<Url>()
            .map_err(|error| error!(%error, "the OTLP endpoint is not a URL, so no traces are sent"))
            .ok()?;
        if env.filled("OTEL_EXPORTER_OTLP_PROTOCOL").is_some_and(|protocol| protocol != "http/json") {
            warn!("traces are sent as http/json, whatever OTEL_EXPORTER_OTLP_PROTOCOL says");
        }
        let own_headers = "OTEL_EXPORTER_OTLP_TRACES_HEADERS";
        let pairs =
            pairs_in(env, if env.filled(own_headers).is_some() { own_headers } else { "OTEL_EXPORTER_OTLP_HEADERS" })
                .filter_map(|(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()));
        let mut resource = json!({"service.name": "stepkeep"});
        let service = env.filled("OTEL_SERVICE_NAME").map(|name| ("service.name", name.into()));
        for (name, value) in pairs_in(env, "OTEL_RESOURCE_ATTRIBUTES").chain(service) {
            resource[name] = value.into();
        }
        Some(Self {
            client: host.client.clone(),
            url,
            headers: pairs.chain([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]).collect(),
            resource: json!({"attributes": attributes(&resource)}),
            with_content: is_on("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
            unsent: Mutex::default(),
            closed: Notify::new(),
        })
    }

    pub(super) fn note(&self, span: &Span<'_>) {
        const INTERNAL: u8 = 1;
        const CLIENT: u8 = 3;
        const ERROR: u8 = 2;
        let (name, mut facts) = self.describe(span);
        (facts["stepkeep.run.id"], facts["error.type"]) =
            (json!(span.run.id), json!(span.error.map(|error| error.kind)));
        facts["gen_ai.conversation.id"] = json!(span.run.settings.topic().map(|topic| json::digest(&json!(topic))));
        let id = |seq: u64| json::digest(&json!([span.run.nonce, "span", span.revivals, seq]))[..16].to_owned();
        let nanos = |time: Timestamp| format!("{}000000", time.millis());
        let message =
            |error: &stepkeep_core::Failure| if self.with_content { error.message.clone() } else { String::new() };
        let encoded = json!({
            "traceId": json::digest(&json!([span.run.nonce, "trace"])),
            "spanId": id(span.seq),
            "parentSpanId": span.parent.map(id).unwrap_or_default(),
            "name": name,
            "kind": if facts["gen_ai.operation.name"] == "chat" { CLIENT } else { INTERNAL },
            "startTimeUnixNano": nanos(span.began),
            "endTimeUnixNano": nanos(span.ended),
            "attributes": attributes(&facts),
            "status": span.error.map_or(json!({}), |error| json!({"code": ERROR, "message": message(error)})),
        });
        let (unsent, dropped) = &mut *self.unsent.lock();
        if unsent.len() < MAX_UNSENT { unsent.push(encoded.to_string()) } else { *dropped += 1 }
    }

    fn describe(&self, span: &Span<'_>) -> (String, Value) {
        let content = |value: Option<Value>| value.filter(|_| self.with_content).map(|value| value.to_string());
        match &span.subject {
            Subject::Run(status) => {
                let is_agent = matches!(span.run.graph.steps(), [only] if only.action == "agent");
                let (operation, key) = if is_agent {
                    ("invoke_agent", "gen_ai.agent.name")
                } else {
                    ("invoke_workflow", "gen_ai.workflow.name")
                };
                let facts =
                    json!({"gen_ai.operation.name": operation, key: span.run.flow, "stepkeep.run.status": status});
                (format!("{operation} {}", span.run.flow), facts)
            }
            Subject::Visit(step) => (format!("step {step}"), json!({"stepkeep.step": step})),
            Subject::Call { purpose, request, output, .. } if purpose.kind == EffectKind::Tool => {
                let facts = json!({
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": purpose.name,
                    "gen_ai.tool.call.arguments": content(Some(json!(request))),
                    "gen_ai.tool.call.result": content(output.map(|output| json!(output))),
                });
                (format!("execute_tool {}", purpose.name), facts)
            }
            Subject::Call { purpose, request, output, usage } => {
                let turn = output.and_then(|output| Turn::deserialize(&**output).ok());
                let answered = turn.as_ref().and_then(|turn| turn.model.parse::<ModelName>().ok());
                let version = turn.as_ref().map(|turn| turn.version.clone()).filter(|version| !version.is_empty());
                let counted = |count: fn(&Usage) -> u64| usage.as_ref().map(count).filter(|count| *count > 0);
                let asked = purpose.name.parse::<ModelName>().ok();
                let model =
                    asked.as_ref().map(|asked| &asked.name).filter(|name| !name.is_empty()).unwrap_or(&purpose.name);
                let facts = json!({
                    "gen_ai.operation.name": "chat",
                    "gen_ai.provider.name": answered.as_ref().or(asked.as_ref()).map(|model| provider(&model.provider)),
                    "gen_ai.request.model": model,
                    "gen_ai.response.model": version.or(answered.as_ref().map(|model| model.name.clone())),
                    "gen_ai.usage.input_tokens": usage.map(|usage| usage.input_tokens),
                    "gen_ai.usage.output_tokens": usage.map(|usage| usage.output_tokens),
                    "gen_ai.usage.cache_read.input_tokens": counted(|usage| usage.cached_tokens),
                    "gen_ai.usage.cache_creation.input_tokens": counted(|usage| usage.cache_write_tokens),
                    "gen_ai.usage.reasoning.output_tokens": counted(|usage| usage.reasoning_tokens),
                    "gen_ai.system_instructions": content(request.get("system").map(|text| json!([{"type": "text", "content": text}]))),
                    "gen_ai.input.messages": content(self.with_content.then(|| new_messages(request))),
                    "gen_ai.output.messages": content(turn.map(|turn| json!([message(&Message::Assistant(turn))]))),
                });
                (format!("chat {model}"), facts)
            }
        }
    }

    pub(super) fn close(&self) {
        self.closed.notify_one();
    }

    pub(super) async fn export(&self) {
        let (mut is_last, mut was_failing) = (false, false);
        while !is_last {
            is_last = tokio::time::timeout(EXPORT_INTERVAL, self.closed.notified()).await.is_ok();
            let (spans, dropped) = std::mem::take(&mut *self.unsent.lock());
            if dropped > 0 {
                warn!(spans = dropped, "dropped spans that came too fast to send");
            }
            for spans in spans.chunks(1024) {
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
            let (Some(asked), true) = (fault.retry_after, tries < MAX_TRIES && !is_closing) else {
                return Err(fault.why);
            };
            let pause = asked.max(Duration::from_secs(1 << (tries - 1))).min(MAX_PAUSE);
            if tokio::time::timeout(pause, self.closed.notified()).await.is_ok() {
                // For the spans that have gathered meanwhile.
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
        (*request.headers_mut(), *request.body_mut()) = (self.headers.clone(), Some(body.into()));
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

/// Reads `a=1,b=2`, whose values are percent-encoded.
fn pairs_in<'a>(env: &'a Env, variable: &str) -> impl Iterator<Item = (&'a str, String)> + use<'a> {
    let pairs = env.get(variable).unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| {
        (name.trim(), percent_encoding::percent_decode_str(value.trim()).decode_utf8_lossy().into())
    })
}

fn attributes(facts: &Value) -> Value {
    let facts = facts.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let kind = |value: &Value| if value.is_number() { "intValue" } else { "stringValue" };
    facts.map(|(key, value)| json!({"key": key, "value": {kind(value): json::to_text(value)}})).collect()
}

/// Where the conventions have a name of their own.
fn provider(name: &str) -> &str {
    match name {
        "openai-chat" | "openai-responses" => "openai",
        "google" => "gcp.gemini",
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "vertex" => "gcp.vertex_ai",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    }
}

/// A journal has only what each call adds.
fn new_messages(request: &Data) -> Value {
    Vec::<Message>::deserialize(&request["messages"]).unwrap_or_default().iter().map(message).collect()
}

fn message(message: &Message) -> Value {
    let text = |text: &str| json!({"type": "text", "content": text});
    match message {
        Message::User { text: said, .. } => json!({"role": "user", "parts": [text(said)]}),
        Message::Assistant(turn) => {
            let calls = turn
                .calls
                .iter()
                .map(|call| json!({"type": "tool_call", "name": call.name, "arguments": call.echoed()}));
            let parts: Value = (!turn.text.is_empty()).then(|| text(&turn.text)).into_iter().chain(calls).collect();
            let reason = if turn.cut {
                "length"
            } else if turn.calls.is_empty() {
                "stop"
            } else {
                "tool_call"
            };
            json!({"role": "assistant", "parts": parts, "finish_reason": reason})
        }
        Message::Tool { results } => {
            let parts: Value = results
                .iter()
                .map(|result| json!({"type": "tool_call_response", "response": result.marked()}))
                .collect();
            json!({"role": "tool", "parts": parts})
        }
    }
}
