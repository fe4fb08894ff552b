//! The trait behind every type of tool.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Impact};
use stepkeep_engine::{Approval, Cache, Call, Context};
use stepkeep_tools::{Bounds, Output};

use super::{Caller, Destination, Tool};
use crate::Host;

/// What a tool does. Most types make one request for each try, and implement [`SimpleAction`](super::SimpleAction)
/// instead. This is for those that record effects of their own, as a chain does.
#[async_trait]
pub trait Action: Any + Send + Sync {
    /// Whether it is made of other calls, which lie in a part of their own.
    fn has_calls_inside(&self) -> bool {
        true
    }

    /// A read, since the calls inside it are judged one by one.
    fn default_effect(&self) -> Impact {
        Impact::Read
    }

    /// Whether an idempotent call is tried again without its author asking for that.
    fn retries_by_default(&self) -> bool {
        false
    }

    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure>;
}

/// One call of a tool, whose arguments fit its schema.
pub struct Invocation<'a> {
    pub tool: &'a Tool,
    pub cx: &'a Context,
    pub host: &'a Arc<Host>,
    /// Its effects go at this key, or in the part of this name.
    pub key: &'a str,
    pub arguments: Data,
    pub caller: Caller,
}

impl Invocation<'_> {
    /// The call as the engine takes it. `destination` is asked only if the tool has a cache, and skips it with `None`.
    pub(crate) fn to_call(&self, destination: impl FnOnce() -> Option<Destination>) -> Call {
        let tool = self.tool;
        let cache = tool.cache.and_then(|lasts| {
            let Destination { place, details } = destination()?;
            Some(Cache { lasts, scope: json!([place, details, tool.parse, tool.max_output]), keeps: |_| true })
        });
        Call {
            cache,
            effect: tool.effect,
            idempotent: tool.idempotent,
            retry: tool.retry,
            chosen_by_model: self.caller == Caller::Model,
            approval: tool.approval.clone(),
            approval_timeout: tool.approval_timeout,
            schema: tool.parameters.as_ref().map(|schema| schema.source().clone()),
            ..Call::new(EffectKind::Tool, &tool.name, self.arguments.clone())
        }
    }

    pub(crate) fn bounds(&self) -> Bounds {
        Bounds { timeout: self.tool.timeout, max_output: self.tool.max_output.unwrap_or(self.caller.max_output()) }
    }

    pub(crate) fn warn_if_cut(&self, output: &Output) {
        if output.cut {
            let (name, limit) = (&self.tool.name, self.bounds().max_output);
            self.cx.warn(format!("the output of `{name}` was cut at its `max_output` of {limit} bytes"));
        }
    }

    /// The part for the calls inside this tool, once the tool's own approval rule is satisfied.
    pub async fn approved_part(&self) -> Result<Context, Failure> {
        let cx = self.cx.part(self.key);
        let needs_approval = match &self.tool.approval {
            Approval::Always => true,
            Approval::When(rule) => rule(&self.arguments).unwrap_or(true),
            Approval::ByMode | Approval::Never => false,
        };
        if !needs_approval {
            return Ok(cx);
        }
        let decision = cx.ask("approval", format!("Run `{}` with {}?", self.tool.name, self.arguments), None).await?;
        if decision["approved"] == true {
            return Ok(cx);
        }
        let reason = decision["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        Err(Failure::new(FailureKind::Rejected, format!("the call was rejected{reason}")).caused_by(cx.key("approval")))
    }
}
