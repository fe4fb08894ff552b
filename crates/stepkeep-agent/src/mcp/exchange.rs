//! One call of a server's tool, with the rounds of questions that it leads to.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{Either, select};
use serde_json::{Value, json};
use stepkeep_core::{Data, Failure, FailureKind, TryError, json};
use stepkeep_engine::{Approval, Call, Context, Reply, Try};
use stepkeep_schema::fill_defaults;
use stepkeep_tools::{McpReply, McpResult, Output};

use super::{DeclaredServer, server_for};
use crate::tool::shortened;
use crate::{Action, Caller, Destination, Invocation, attachments};

/// How often one call may come back for more input.
const MAX_ROUNDS: usize = 10;

/// These mark a recorded result as a server's request for input, and as a task.
const NEEDS_INPUT: &str = "$input_required";
pub(super) const TASK: &str = "$task";

pub(super) struct McpTool {
    pub(super) server: Option<Arc<DeclaredServer>>,
    /// The name that its server was declared under.
    pub(super) declared_as: String,
    /// What its server calls it.
    pub(super) name: String,
}

#[async_trait]
impl Action for McpTool {
    fn has_calls_inside(&self) -> bool {
        false
    }

    fn open_files(&self) -> u32 {
        1
    }

    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let mut call = invocation.to_call(|| {
            let place = format!("{} {}", self.name, server_for(self.server.as_deref(), invocation.cx).ok()?.identity());
            Some(Destination { place, details: Vec::new() })
        });
        call.is_result = is_result;
        let exchange = Exchange { cx: invocation.cx, invocation: &invocation, tool: self };
        exchange.run(invocation.key, call).await.map(|output| invocation.read_result(output))
    }
}

/// Whether a recorded output is the call's result, rather than a request for input or a task to wait for.
pub fn is_result(output: &Value) -> bool {
    output.get(NEEDS_INPUT).is_none() && output.get(TASK).is_none()
}

pub(super) struct Exchange<'a> {
    pub(super) cx: &'a Context,
    pub(super) invocation: &'a Invocation<'a>,
    pub(super) tool: &'a McpTool,
}

/// People's answers, by a digest of their questions, so that nobody answers twice when a server repeats a question.
pub(super) type Answers = HashMap<String, Value>;

impl Exchange<'_> {
    async fn run(&self, key: &str, first: Call) -> Result<Data, Failure> {
        let output = self.cx.call(key, first.clone(), |attempt| self.send(key, attempt, json!({}))).await?;
        if is_result(&output) {
            return Ok(output);
        }
        let result = self.run_rounds(key, &first, output).await;
        self.cx.conclude(key, &first, &result).await;
        result
    }

    async fn run_rounds(&self, key: &str, first: &Call, mut output: Data) -> Result<Data, Failure> {
        // The first call has been approved and holds the business key, so later rounds need neither.
        let request = self.cx.rewritten(key).unwrap_or(first.request.clone());
        let again =
            Call { request, approval: Approval::Never, cache: None, undo: None, business_key: None, ..first.clone() };
        let mut answers = Answers::new();
        for round in 1..=MAX_ROUNDS {
            let key = format!("{key}.{round}");
            output = if let Some(task) = output.get(TASK) {
                self.await_task(&key, task, &again).await?
            } else if let Some(needs) = output.get(NEEDS_INPUT) {
                let mut more = json!({});
                if let Some(state) = needs.get("requestState") {
                    more["requestState"] = state.clone();
                }
                if let responses @ Value::Object(_) = self.answer_all(&key, needs, &mut answers).await? {
                    more["inputResponses"] = responses;
                }
                let call = Call { context: more.clone(), ..again.clone() };
                self.cx.call(&key, call, |attempt| self.send(&key, attempt, more.clone())).await?
            } else {
                return Ok(output);
            };
        }
        let too_many = format!("`{}` passed the limit of {MAX_ROUNDS} rounds of questions", self.invocation.tool.name);
        if is_result(&output) { Ok(output) } else { Err(Failure::new(FailureKind::Tool, too_many)) }
    }

    pub(super) async fn send(&self, key: &str, attempt: Try, mut params: Value) -> Result<Reply, TryError> {
        (params["name"], params["arguments"]) = (self.tool.name.as_str().into(), Value::clone(&attempt.request));
        let (questions, mut asked) = tokio::sync::mpsc::unbounded_channel();
        let server = server_for(self.tool.server.as_deref(), self.cx)?;
        let call = self.invocation.host.mcp.call(&server, params, questions, self.invocation.bounds());
        let answering = async {
            for number in 0.. {
                let Some((question, answer)) = asked.recv().await else { break };
                let result = self.ask(&format!("{key}.live.{number}.{}", json::digest(&question)), &question).await;
                if let Ok(result) = result {
                    let _ = answer.send(result);
                }
            }
            std::future::pending::<()>().await;
        };
        let call = Box::pin(self.invocation.unless_interrupted(call));
        // `answering` never ends, so the call always comes first.
        let Either::Left((reply, _)) = select(call, Box::pin(answering)).await else {
            return std::future::pending().await;
        };
        self.to_record(reply).await
    }

    pub(super) async fn to_record(&self, reply: Result<McpReply, TryError>) -> Result<Reply, TryError> {
        Ok(Reply::from(match reply.map_err(|error| shortened(self.cx, error))? {
            McpReply::Done(result) => match self.output_with_media(result).await {
                output if is_result(&output) => output,
                // A result must not pass for one of the marks.
                output => output.to_string().into(),
            },
            McpReply::NeedsInput(needs) => json!({NEEDS_INPUT: needs}),
            McpReply::Task(task) => json!({TASK: task}),
        }))
    }

    /// A step gets attachments only in place of a result that has nothing else, since it may rely on getting text.
    async fn output_with_media(&self, mut result: McpResult) -> Value {
        let takes_media = self.invocation.caller == Caller::Model || result.is_only_media();
        let mut parts = if takes_media && self.cx.run().settings.edition.attaches_results() {
            result.take_media()
        } else {
            Vec::new()
        };
        let output = self.output_of(&result);
        if parts.is_empty() {
            return output;
        }
        if output != "" {
            parts.insert(0, output);
        }
        let mut output = if parts.len() == 1 { parts.remove(0) } else { parts.into() };
        attachments::store_all_in(self.cx, &mut output).await;
        output
    }

    fn output_of(&self, result: &McpResult) -> Value {
        let (text, parse) = match result.value() {
            _ if self.invocation.caller == Caller::Model => (result.for_model(), false),
            Some(value) if self.cx.run().settings.edition.follows_mcp_schemas() => {
                (json::to_text(value), self.invocation.parses() || !value.is_string())
            }
            _ => (result.text(), self.invocation.parses()),
        };
        self.invocation.read(Output::of_text(&text, self.invocation.bounds().max_output), parse)
    }

    /// The responses to the `inputRequests` in `needs`, or null if it has none.
    pub(super) async fn answer_all(&self, key: &str, needs: &Value, answers: &mut Answers) -> Result<Value, Failure> {
        let mut responses = Value::Null;
        for (at, (id, asked)) in needs["inputRequests"].as_object().into_iter().flatten().enumerate() {
            responses[id] = match answers.entry(json::digest(&json!([id, asked]))) {
                // A task asks until the answer has reached it. A server that refuses an answer asks again too.
                Entry::Occupied(known) if needs.get("taskId").is_some() => known.get().clone(),
                Entry::Occupied(known) => known.remove(),
                Entry::Vacant(new) => new.insert(self.ask(&format!("{key}.ask.{at}"), &asked["params"]).await?).clone(),
            };
        }
        Ok(responses)
    }

    /// Puts a server's question to a person, and returns the protocol's form of their decision.
    async fn ask(&self, key: &str, question: &Value) -> Result<Value, Failure> {
        let (Some(message), Some(schema)) = (question["message"].as_str(), question.get("requestedSchema")) else {
            return Ok(json!({"action": "decline"}));
        };
        let prompt = format!("`{}` asks: {message}", self.invocation.tool.name);
        match self.cx.ask_for_value(key, prompt, Arc::new(schema.clone()), None).await {
            Ok(mut content) => {
                if self.cx.run().settings.edition.follows_mcp_schemas() {
                    fill_defaults(schema, Arc::make_mut(&mut content));
                }
                Ok(json!({"action": "accept", "content": content}))
            }
            Err(failure) if failure.kind == FailureKind::Rejected => Ok(json!({"action": "decline"})),
            Err(failure) => Err(failure),
        }
    }
}
