//! Another agent, flow or team as a tool.

use std::sync::Arc;

use async_trait::async_trait;
use stepkeep_core::{Data, Failure};
use stepkeep_engine::Flow;

use super::{Action, Invocation};

/// Runs this flow as a child run, with the call's arguments as its input.
pub struct ChildRun(pub Arc<dyn Flow>);

#[async_trait]
impl Action for ChildRun {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let (cx, arguments) = invocation.approved().await?;
        cx.child("flow", self.0.clone(), arguments).await
    }
}
