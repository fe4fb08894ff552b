//! Function tools: those that the host program implements, and those that nothing does.

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_core::{Data, Failure, Impact, TryError};
use stepkeep_tools::Output;

use super::{Action, Destination, Invocation, SimpleAction, ToolContext};

type Code = dyn Fn(&ToolContext<'_>) -> BoxFuture<'static, Result<Value, TryError>> + Send + Sync;

pub struct Function(Box<Code>);

impl Function {
    pub fn new(
        code: impl Fn(&ToolContext<'_>) -> BoxFuture<'static, Result<Value, TryError>> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(code))
    }
}

#[async_trait]
impl SimpleAction for Function {
    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let value = cx.keep_attachments(cx.bounds.in_time(self.0(cx)).await?).await;
        Ok(cx.read_value(Output::of_text(&value.to_string(), cx.bounds.max_output)))
    }
}

/// It has no implementation, so whoever runs the flow gives its result at a gate.
pub struct Unbound;

#[async_trait]
impl Action for Unbound {
    fn is_self_contained(&self) -> bool {
        true
    }

    fn has_calls_inside(&self) -> bool {
        false
    }

    fn default_effect(&self) -> Impact {
        Impact::Destructive
    }

    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        invocation.cx.await_external_result(invocation.key, invocation.to_call(|| Some(Destination::default()))).await
    }
}
