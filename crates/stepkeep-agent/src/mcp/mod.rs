//! The tools of MCP servers. Their lists are recorded, so a resume or a replay offers the same ones.

mod exchange;
mod server;
mod task;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Impact, did_you_mean};
use stepkeep_engine::{Approval, Call, Context, Reply};
use stepkeep_schema::{Schema, modernize};
use stepkeep_tools::Bounds;

use self::exchange::McpTool;
pub use self::exchange::is_result;
pub use self::server::DeclaredServer;
use self::server::server_for;
use crate::tool::{find, shortened};
use crate::{Action, Host, Invocation, Tool, portable};

/// With a server's name after it, this names the call that lists its tools.
const LIST_CALL_PREFIX: &str = "tools of ";

/// A server as its declaration has it. The declaration's other settings pass to each of its tools.
#[derive(Clone, Default)]
pub struct Mcp {
    /// `None` if this process does not know where it is, which a replay does not need to.
    pub server: Option<Arc<DeclaredServer>>,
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
    let declared = || tools.iter().filter(|tool| !tool.is::<Mcp>());
    // An operation is known by its own id too, such as `repos/get`.
    match declared().find(|tool| tool.name == name).or_else(|| declared().find(|tool| tool.name == portable(name))) {
        Some(tool) => Some(tool.clone()),
        None if tools.iter().any(Tool::is::<Mcp>) => Some(Tool::new(name, FindAndCall(tools.to_vec()))),
        None => None,
    }
}

impl Tool {
    /// Whether it only finds a server's tool of its own name, and calls that.
    pub fn is_lookup(&self) -> bool {
        self.is::<FindAndCall>()
    }

    /// The name of the MCP server that has listed it, if one has.
    pub fn server(&self) -> Option<&str> {
        self.action::<McpTool>().map(|tool| tool.declared_as.as_str())
    }
}

/// The server whose tools are listed by a call of this name.
pub fn listed_server(call: &str) -> Option<&str> {
    call.strip_prefix(LIST_CALL_PREFIX)
}

/// Asks the servers among these tools for theirs, and calls the one with this tool's name.
struct FindAndCall(Vec<Tool>);

#[async_trait]
impl Action for FindAndCall {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let Invocation { tool, cx, host, key, arguments, caller } = invocation;
        let cx = cx.part(key);
        let tools = expand(&cx, host, &self.0).await?;
        let mut found = find(&tools, &tool.name)?.clone();
        if let Some(of_step) = &tool.approvers {
            found = found.with_step_approvers(of_step.clone())?;
        }
        found.call(&cx, host, "call", arguments, caller).await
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
            let effect = mcp.effect.unwrap_or_else(|| hinted_impact(hints));
            all.push(Tool {
                name: names.find(|name| taken.insert(name.clone())).unwrap_or_default(),
                description: listed["description"].as_str().unwrap_or_default().into(),
                parameters: parameters(cx, own, &listed["inputSchema"]),
                action: Arc::new(McpTool {
                    server: mcp.server.clone(),
                    declared_as: declared.name.clone(),
                    name: own.into(),
                }),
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

/// What a server's annotations say of a tool. With none, it counts as destructive.
fn hinted_impact(hints: &Value) -> Impact {
    if hints["readOnlyHint"] == true {
        Impact::Read
    } else if hints["destructiveHint"] == false {
        Impact::Write
    } else {
        Impact::Destructive
    }
}

async fn list(cx: &Context, host: &Arc<Host>, position: usize, declared: &Tool, mcp: &Mcp) -> Result<Data, Failure> {
    let call = Call {
        retry: declared.retry,
        ..Call::new(EffectKind::Tool, format!("{LIST_CALL_PREFIX}{}", declared.name), json!({}))
    };
    let bounds = Bounds::new(declared.timeout, 0);
    let send = |_| async {
        if let Some(tools) = host.stand_ins.as_ref().and_then(|stand_ins| stand_ins.tools_of_server(cx, &declared.name))
        {
            return Ok(Reply::from(tools));
        }
        let server = server_for(mcp.server.as_deref(), cx)?;
        host.mcp.list(&server, bounds).await.map(Reply::from).map_err(|error| shortened(cx, error))
    };
    cx.call(&format!("mcp.{position}"), call, send).await
}

/// A schema that cannot be compiled is still shown to the model, and the server checks the arguments.
fn parameters(cx: &Context, tool: &str, written: &Value) -> Option<Schema> {
    let as_written = Schema::new(written.clone());
    if as_written.is_ok() || written.is_null() || !cx.run().settings.edition.follows_mcp_schemas() {
        return as_written.ok();
    }
    let mut schema = written.clone();
    modernize(&mut schema);
    Some(Schema::new(schema.clone()).unwrap_or_else(|fault| {
        cx.warn(format!(
            "the schema of the MCP tool `{tool}` cannot be compiled, so only its server checks calls: {fault}"
        ));
        Schema::unchecked(Arc::new(schema))
    }))
}
