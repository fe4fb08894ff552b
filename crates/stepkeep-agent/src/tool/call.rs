//! One call of a tool, from its arguments to its recorded result.

use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_core::{Data, EffectKind, Failure, FailureKind};
use stepkeep_engine::{Approval, Cache, Call, Context, Reply};
use stepkeep_tools::Bounds;

use super::{Action, Caller, Tool, find, shortened};
use crate::mcp::{self, Exchange};
use crate::{Chain, Host};

impl Tool {
    pub async fn call(
        &self,
        cx: &Context,
        host: &Host,
        key: &str,
        arguments: Data,
        caller: Caller,
    ) -> Result<Data, Failure> {
        self.check(&arguments)?;
        match &self.action {
            Action::Chain(chain) => {
                let cx = self.approved(cx, key, &arguments).await?;
                return run_chain(chain, &cx, host, &arguments, caller).await;
            }
            Action::Child(flow) => {
                return self.approved(cx, key, &arguments).await?.child("flow", flow.clone(), arguments).await;
            }
            Action::Message(messenger) => {
                return Box::pin(messenger.send(&self.approved(cx, key, &arguments).await?, &arguments)).await;
            }
            Action::Listed(tools) => {
                return call_listed(tools, &self.name, cx.part(key), host, arguments, caller).await;
            }
            _ => {}
        }
        let call = Call {
            cache: self.cache.and_then(|lasts| {
                Some(Cache {
                    lasts,
                    scope: self.destination(cx, &arguments)?,
                    keeps: |output| output.get(mcp::NEEDS_INPUT).is_none(),
                })
            }),
            effect: self.effect,
            idempotent: self.idempotent,
            retry: self.retry,
            chosen_by_model: caller == Caller::Model,
            approval: self.approval.clone(),
            approval_timeout: self.approval_timeout,
            schema: self.parameters.as_ref().map(|schema| schema.source().clone()),
            ..Call::new(EffectKind::Tool, &self.name, arguments)
        };
        if let Action::Unbound = self.action {
            return Box::pin(cx.call_caller(key, call)).await;
        }
        let bounds = Bounds { timeout: self.timeout, max_output: self.max_output.unwrap_or(caller.max_output()) };
        if let Action::McpTool { server, name } = &self.action {
            return Box::pin(Exchange { cx, host, tool: self, server, name, bounds }.run(key, call)).await;
        }
        cx.call(key, call, |attempt| async move {
            let output = self.send(cx, host, attempt, bounds).await.map_err(|error| shortened(cx, error))?;
            Ok(Reply::from(self.value_of(cx, output, bounds)))
        })
        .await
    }

    /// The part that the calls inside this tool are made in, once its author's own rule is satisfied.
    async fn approved(&self, cx: &Context, key: &str, arguments: &Data) -> Result<Context, Failure> {
        let cx = cx.part(key);
        let asks = match &self.approval {
            Approval::Always => true,
            Approval::When(rule) => rule(arguments).unwrap_or(true),
            Approval::ByMode | Approval::Never => false,
        };
        if !asks {
            return Ok(cx);
        }
        let decision = cx.ask("approval", format!("Run `{}` with {arguments}?", self.name), None).await?;
        let reason = decision["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        let rejected =
            Failure::new(FailureKind::Rejected, format!("the call was rejected{reason}")).caused_by(cx.key("approval"));
        if decision["approved"] == true { Ok(cx) } else { Err(rejected) }
    }

    pub(super) fn check(&self, arguments: &Value) -> Result<(), Failure> {
        let checked = self.parameters.as_ref().map_or(Ok(()), |schema| schema.check(arguments));
        checked.map_err(|fault| {
            Failure::new(FailureKind::Schema, format!("the arguments do not fit `{}`: {fault}", self.name))
        })
    }
}

/// Boxed, since a chain calls tools in its turn.
fn run_chain<'a>(
    chain: &'a Chain,
    cx: &'a Context,
    host: &'a Host,
    arguments: &'a Data,
    caller: Caller,
) -> BoxFuture<'a, Result<Data, Failure>> {
    Box::pin(chain.run(cx, host, arguments, caller))
}

fn call_listed<'a>(
    tools: &'a [Tool],
    name: &'a str,
    cx: Context,
    host: &'a Host,
    arguments: Data,
    caller: Caller,
) -> BoxFuture<'a, Result<Data, Failure>> {
    Box::pin(async move {
        find(&mcp::expand(&cx, host, tools).await?, name)?.call(&cx, host, "call", arguments, caller).await
    })
}
