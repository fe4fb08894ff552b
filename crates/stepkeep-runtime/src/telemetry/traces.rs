//! OpenTelemetry spans, with the GenAI conventions.
//!
//! Ids derive from the journal, so a run is one trace however many processes drive it.

use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_agent::Host;
use stepkeep_core::{Data, EffectKind, Env, Timestamp, Usage, json};
use stepkeep_llm::{Message, ModelName, ModelReply};

use super::exporter::{Exporter, attributes};
use super::span::{Span, Subject};

pub(super) struct Traces {
    pub(super) exporter: Exporter,
    with_content: bool,
}

impl Traces {
    /// `None` unless the environment names a collector.
    pub(super) fn new(host: &Host) -> Option<Self> {
        if is_on(&host.env, "OTEL_SDK_DISABLED") {
            return None;
        }
        let with_content = is_on(&host.env, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Some(Self { exporter: Exporter::new(host)?, with_content })
    }

    pub(super) fn observe_span(&self, span: &Span<'_>) {
        const INTERNAL: u8 = 1;
        const CLIENT: u8 = 3;
        const ERROR: u8 = 2;
        let (name, mut facts) = self.describe(span);
        facts["stepkeep.run.id"] = json!(span.run.id);
        facts["error.type"] = json!(span.error.map(|error| error.kind));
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
        self.exporter.push(&encoded);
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
                let reply = output.and_then(|output| ModelReply::deserialize(&**output).ok());
                let answered = reply.as_ref().and_then(|reply| reply.model.parse::<ModelName>().ok());
                let version = reply.as_ref().map(|reply| reply.version.clone()).filter(|version| !version.is_empty());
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
                    "gen_ai.output.messages": content(reply.map(|reply| json!([message(&Message::Assistant(reply))]))),
                });
                (format!("chat {model}"), facts)
            }
        }
    }
}

fn is_on(env: &Env, variable: &str) -> bool {
    env.filled(variable).is_some_and(|value| ["true", "span_only", "span_and_event"].contains(&&*value.to_lowercase()))
}

/// A provider's name in the conventions.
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
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| json!({"type": "tool_call", "name": call.name, "arguments": call.echoed()}));
            let parts: Value = (!reply.text.is_empty()).then(|| text(&reply.text)).into_iter().chain(calls).collect();
            let reason = if reply.cut {
                "length"
            } else if reply.calls.is_empty() {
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
