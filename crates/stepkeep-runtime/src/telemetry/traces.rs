//! OpenTelemetry traces, as OTLP over HTTP in JSON, with the GenAI conventions.
//!
//! Ids derive from the journal, so a run is one trace however many processes drive it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_agent::Host;
use stepkeep_core::{Data, EffectKind, Timestamp, json};
use stepkeep_http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use stepkeep_http::{Client, Method, Request, Url};
use stepkeep_llm::{Message, ModelName, Turn};
use tokio::sync::Notify;
use tracing::{error, warn};

use super::span::{Span, Subject};

const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// Past this many unsent spans, new ones are dropped.
const MAX_UNSENT: usize = 8192;

pub(super) struct Traces {
    client: Arc<Client>,
    url: Url,
    headers: HeaderMap,
    service: String,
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
        let pairs = env.get("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default().split(',').filter_map(|pair| {
            let (name, value) = pair.split_once('=')?;
            let value: Vec<_> = percent_encoding::percent_decode_str(value.trim()).collect();
            HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value).ok())
        });
        Some(Self {
            client: host.client.clone(),
            url,
            headers: pairs.chain([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]).collect(),
            service: env.filled("OTEL_SERVICE_NAME").unwrap_or("stepkeep").into(),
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
                let asked = purpose.name.parse::<ModelName>().ok();
                let model =
                    asked.as_ref().map(|asked| &asked.name).filter(|name| !name.is_empty()).unwrap_or(&purpose.name);
                let facts = json!({
                    "gen_ai.operation.name": "chat",
                    "gen_ai.provider.name": answered.as_ref().or(asked.as_ref()).map(|model| provider(&model.provider)),
                    "gen_ai.request.model": model,
                    "gen_ai.response.model": answered.as_ref().map(|model| &model.name),
                    "gen_ai.usage.input_tokens": usage.map(|usage| usage.input_tokens),
                    "gen_ai.usage.output_tokens": usage.map(|usage| usage.output_tokens),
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
                let sent = tokio::time::timeout(SEND_TIMEOUT, self.send(spans))
                    .await
                    .unwrap_or(Err("it gave no answer".into()));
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

    async fn send(&self, spans: &[String]) -> Result<(), String> {
        let resource = json!({"attributes": attributes(&json!({"service.name": self.service}))});
        let scope = json!({"name": "stepkeep", "version": env!("CARGO_PKG_VERSION")});
        let body = format!(
            r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":[{}]}}]}}]}}"#,
            spans.join(",")
        );
        let mut request = Request::new(Method::POST, self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (self.headers.clone(), Some(body.into()));
        let status = self.client.send(request).await.map_err(|error| error.to_string())?.status();
        if status.is_success() { Ok(()) } else { Err(format!("HTTP {status}")) }
    }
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
        Message::User { text: said } => json!({"role": "user", "parts": [text(said)]}),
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
