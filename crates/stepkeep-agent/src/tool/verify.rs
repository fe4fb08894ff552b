//! A tool's `verify`.

use std::sync::Arc;

use futures::FutureExt;
use stepkeep_core::Failure;
use stepkeep_engine::{self as engine, Approval, Context, Finding, Try};
use stepkeep_expr::Names;

use super::{Function, Tool};
use crate::names::call_names;
use crate::{Host, PlannedCall, Rule};

/// A read that tells whether a call in doubt has happened.
#[derive(Clone)]
pub struct Verify {
    /// Its arguments see `args`, `idempotency_key` and `run`.
    pub call: PlannedCall,
    /// It also sees `output`.
    pub has_happened: Rule<bool>,
    pub resends: bool,
}

impl Verify {
    /// For code. The read gives the call's result, or null if there has been no such call.
    pub fn by_name(read: Tool, write: &Tool, resends: bool) -> Self {
        let has_happened = Arc::new(|names: &Names| Ok(!names.get("output").is_null()));
        Self { call: PlannedCall::by_name(read, write), has_happened, resends }
    }

    /// `own_key` is the tool's rule for its idempotency key.
    pub(super) fn bind(self: &Arc<Self>, host: &Arc<Host>, own_key: Option<Rule<String>>) -> engine::Verify {
        let bound = Arc::new((self.clone(), host.clone(), own_key));
        let look = move |cx: Context, attempt: Try| {
            let bound = bound.clone();
            async move {
                let (verify, host, own_key) = &*bound;
                verify.look(&cx, host, own_key.as_ref(), attempt).await
            }
            .boxed()
        };
        engine::Verify { look: Arc::new(look), resends: self.resends }
    }

    async fn look(
        &self,
        cx: &Context,
        host: &Arc<Host>,
        own_key: Option<&Rule<String>>,
        attempt: Try,
    ) -> Result<Finding, Failure> {
        let names = call_names(cx, &attempt.request);
        let key = match own_key {
            Some(rule) => rule(&names)?,
            None => attempt.idempotency_key,
        };
        let names = names.with("idempotency_key", &Arc::new(key.as_str().into()));
        let mut call = self.call.clone();
        call.tool.approval = Approval::Never;
        // A function has no other way to learn the key of the call that it looks for.
        if call.tool.is::<Function>() {
            call.tool.idempotency_key = Some(Arc::new(move |_| Ok(key.clone())));
        }
        let output = call.make(cx, host, "call", &names).await?;
        Ok(Finding { has_happened: (self.has_happened)(&names.with("output", &output))?, output })
    }
}
