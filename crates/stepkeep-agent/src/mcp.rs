//! The tools of MCP servers. Their lists are recorded, so a resume or a replay offers the same ones.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{Either, join_all, select};
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Impact, TryError, did_you_mean, json};
use stepkeep_engine::{Approval, Call, Context, Reply, Try};
use stepkeep_schema::Schema;
use stepkeep_tools::{Bounds, McpReply, McpServer};

use crate::tool::{find, shortened};
use crate::{Action, Destination, Host, Invocation, Tool, portable};

/// How often one call may come back for more input.
const MAX_ROUNDS: usize = 10;

/// Marks a recorded result as a server's request for input.
const NEEDS_INPUT: &str = "$input_required";

/// A server as its declaration has it. The declaration's other settings pass to each of its tools.
#[derive(Clone, Default)]
pub struct Mcp {
    /// `None` if this process does not know where it is, which a replay does not need to.
    pub server: Option<Arc<McpServer>>,
    /// With none, all of its tools.
    pub include: Vec<String>,
    pub blocked: Vec<String>,
    pub approved: Vec<String>,
    /// These replace what the server says of its tools.
    pub effect: Option<Impact>,
    pub idempotent: Option<bool>,
}

/// It stands for all the tools of its server until `expand` has asked for them, and is itself never called.
#[async_trait]
impl Action for Mcp {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let message = format!("`{}` is an MCP server; call one of its tools", invocation.tool.name);
        Err(Failure::new(FailureKind::Tool, message))
    }
}

/// The tool that a step names among these. With an MCP server among them any name may be right, since only a run
/// can ask a server for its tools.
pub fn tool_for_step(tools: &[Tool], name: &str) -> Option<Tool> {
    match tools.iter().find(|tool| tool.name == name && !tool.is::<Mcp>()) {
        Some(tool) => Some(tool.clone()),
        None if tools.iter().any(Tool::is::<Mcp>) => Some(Tool::new(name, FindAndCall(tools.to_vec()))),
        None => None,
    }
}

/// Asks the servers among these tools for theirs, and calls the one with this tool's name.
struct FindAndCall(Vec<Tool>);

#[async_trait]
impl Action for FindAndCall {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let Invocation { tool, cx, host, key, arguments, caller } = invocation;
        let cx = cx.part(key);
        let tools = expand(&cx, host, &self.0).await?;
        find(&tools, &tool.name)?.call(&cx, host, "call", arguments, caller).await
    }
}

/// Replaces each server by its tools, under their own names where those are free and legal.
pub(crate) async fn expand(cx: &Context, host: &Arc<Host>, tools: &[Tool]) -> Result<Vec<Tool>, Failure> {
    let servers = tools.iter().filter_map(|tool| Some((tool, tool.action::<Mcp>()?)));
    let lists = join_all(servers.clone().enumerate().map(|(at, (tool, mcp))| list(cx, host, at, tool, mcp))).await;
    let mut all: Vec<_> = tools.iter().filter(|tool| !tool.is::<Mcp>()).cloned().collect();
    let mut taken: HashSet<_> = all.iter().map(|tool| tool.name.clone()).collect();
    for ((declared, mcp), listed) in servers.zip(lists) {
        let listed = listed?;
        let listed: Vec<_> =
            listed.as_array().into_iter().flatten().filter_map(|tool| Some((tool["name"].as_str()?, tool))).collect();
        for missing in mcp.include.iter().filter(|wanted| listed.iter().all(|(name, _)| name != wanted)) {
            cx.warn(format!(
                "the MCP server `{}` has no tool `{missing}`; {}",
                declared.name,
                did_you_mean(missing, listed.iter().map(|(name, _)| *name))
            ));
        }
        for (own, listed) in listed {
            let is_in = |names: &[String]| names.iter().any(|name| portable(name) == portable(own));
            if is_in(&mcp.blocked) || !(mcp.include.is_empty() || is_in(&mcp.include)) {
                continue;
            }
            let prefixed = portable(&format!("{}_{own}", declared.name));
            let mut names = [portable(own), prefixed.clone()]
                .into_iter()
                .chain((2..).map(|number| format!("{prefixed:.56}_{number}")));
            let hints = &listed["annotations"];
            let hinted = match (hints["readOnlyHint"] == true, hints["destructiveHint"] == false) {
                (true, _) => Impact::Read,
                (_, true) => Impact::Write,
                _ => Impact::Destructive,
            };
            let effect = mcp.effect.unwrap_or(hinted);
            all.push(Tool {
                name: names.find(|name| taken.insert(name.clone())).unwrap_or_default(),
                description: listed["description"].as_str().unwrap_or_default().into(),
                parameters: Schema::new(listed["inputSchema"].clone()).ok(),
                action: Arc::new(McpTool { server: mcp.server.clone(), name: own.into() }),
                effect,
                idempotent: mcp
                    .idempotent
                    .unwrap_or(effect.is_read() || (mcp.effect.is_none() && hints["idempotentHint"] == true)),
                approval: if is_in(&mcp.approved) { Approval::Always } else { declared.approval.clone() },
                cache: if effect.is_read() { declared.cache } else { None },
                ..declared.clone()
            });
        }
    }
    Ok(all)
}

async fn list(cx: &Context, host: &Arc<Host>, position: usize, declared: &Tool, mcp: &Mcp) -> Result<Data, Failure> {
    let call =
        Call { retry: declared.retry, ..Call::new(EffectKind::Tool, format!("tools of {}", declared.name), json!({})) };
    let bounds = Bounds { timeout: declared.timeout, max_output: 0 };
    let send = |_| async {
        host.mcp
            .list(known(&mcp.server)?, &host.client, bounds)
            .await
            .map(Reply::from)
            .map_err(|error| shortened(cx, error))
    };
    cx.call(&format!("mcp.{position}"), call, send).await
}

fn known(server: &Option<Arc<McpServer>>) -> Result<&McpServer, Failure> {
    server.as_deref().ok_or_else(|| Failure::new(FailureKind::Tool, "its MCP server is not in .mcp.json"))
}

struct McpTool {
    server: Option<Arc<McpServer>>,
    /// What its server calls it.
    name: String,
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
            Some(Destination {
                place: format!("{} {}", self.name, self.server.as_ref()?.identity()),
                details: Vec::new(),
            })
        });
        if let Some(cache) = &mut call.cache {
            cache.keeps = |output| output.get(NEEDS_INPUT).is_none();
        }
        Exchange { cx: invocation.cx, invocation: &invocation, tool: self }.run(invocation.key, call).await
    }
}

/// One call of a server's tool, with the rounds of questions that it leads to.
struct Exchange<'a> {
    cx: &'a Context,
    invocation: &'a Invocation<'a>,
    tool: &'a McpTool,
}

impl Exchange<'_> {
    async fn run(&self, key: &str, first: Call) -> Result<Data, Failure> {
        let mut output = self.cx.call(key, first.clone(), |attempt| self.send(key, attempt, json!({}))).await?;
        let request = self.cx.rewritten(key).unwrap_or(first.request.clone());
        let mut answers = HashMap::new();
        for round in 1..=MAX_ROUNDS {
            let Some(needs) = output.get(NEEDS_INPUT) else { return Ok(output) };
            let (key, mut more) = (format!("{key}.{round}"), json!({}));
            if let Some(state) = needs.get("requestState") {
                more["requestState"] = state.clone();
            }
            for (at, (id, asked)) in needs["inputRequests"].as_object().into_iter().flatten().enumerate() {
                // A server that begins again asks again, and nobody need answer twice.
                more["inputResponses"][id] = match answers.entry(json::digest(&json!([id, asked]))) {
                    Entry::Occupied(known) => known.remove(),
                    Entry::Vacant(new) => {
                        new.insert(self.ask(&format!("{key}.ask.{at}"), &asked["params"]).await?).clone()
                    }
                };
            }
            // It is the call that has already been let through.
            let again = Call {
                request: request.clone(),
                context: more.clone(),
                approval: Approval::Never,
                cache: None,
                ..first.clone()
            };
            output = self.cx.call(&key, again, |attempt| self.send(&key, attempt, more.clone())).await?;
        }
        let too_many =
            || format!("`{}` passed the limit of {MAX_ROUNDS} rounds of questions", self.invocation.tool.name);
        if output.get(NEEDS_INPUT).is_none() { Ok(output) } else { Err(Failure::new(FailureKind::Tool, too_many())) }
    }

    async fn send(&self, key: &str, attempt: Try, mut params: Value) -> Result<Reply, TryError> {
        (params["name"], params["arguments"]) = (self.tool.name.as_str().into(), Value::clone(&attempt.request));
        let (questions, mut asked) = tokio::sync::mpsc::unbounded_channel();
        let host = self.invocation.host;
        let call = host.mcp.call(known(&self.tool.server)?, &host.client, params, questions, self.invocation.bounds());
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
        let Either::Left((reply, _)) = select(call, Box::pin(answering)).await else {
            return std::future::pending().await;
        };
        Ok(Reply::from(match reply.map_err(|error| shortened(self.cx, error))? {
            McpReply::Done(output) => {
                self.invocation.warn_of_limits(&output);
                output.into_value(self.invocation.tool.parse, self.cx.secrets())
            }
            McpReply::NeedsInput(needs) => json!({NEEDS_INPUT: needs}),
        }))
    }

    /// Puts a server's question to a person, and returns the protocol's form of their decision.
    async fn ask(&self, key: &str, question: &Value) -> Result<Value, Failure> {
        let (Some(message), Some(schema)) = (question["message"].as_str(), question.get("requestedSchema")) else {
            return Ok(json!({"action": "decline"}));
        };
        match self
            .cx
            .ask_for_value(key, format!("`{}` asks: {message}", self.invocation.tool.name), Arc::new(schema.clone()))
            .await
        {
            Ok(content) => Ok(json!({"action": "accept", "content": content})),
            Err(failure) if failure.kind == FailureKind::Rejected => Ok(json!({"action": "decline"})),
            Err(failure) => Err(failure),
        }
    }
}
