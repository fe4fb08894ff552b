//! The one seam for rules that cut across flows.

use async_trait::async_trait;
use stepkeep_core::{AccountId, Data, Failure, ScopeId};

use crate::{Call, Context, Limits};

/// Hooks run in the order given to the engine, each on the request as rewritten so far. None runs
/// for an effect that the journal already answers.
#[async_trait]
pub trait Hook: Send + Sync {
    /// A step has no request, so a rewrite changes nothing.
    async fn before_step(&self, _cx: &Context) -> Verdict {
        Verdict::Continue
    }

    async fn after_step(&self, _cx: &Context, result: Result<Data, Failure>) -> Result<Data, Failure> {
        result
    }

    /// When the last hook continues without waiting, the call starts before any other is looked at.
    async fn before_call(&self, _cx: &Context, _call: &Call) -> Verdict {
        Verdict::Continue
    }

    /// What this returns is what is recorded.
    async fn after_call(&self, _cx: &Context, _call: &Call, result: Result<Data, Failure>) -> Result<Data, Failure> {
        result
    }
}

#[derive(Debug)]
pub enum Verdict {
    Continue,
    Rewrite(Data),
    Deny(String),
    /// Opens an approval with this prompt, once every hook has had its say.
    Ask(String),
    /// Holds the work behind the budget's one gate, and asks the hooks again once that is granted.
    OverBudget {
        budget: Budget,
        limit: &'static str,
        message: String,
    },
}

/// Limits, and the account that is counted against them.
#[derive(Clone, Debug)]
pub struct Budget {
    pub account: AccountId,
    pub limits: Limits,
    /// The run or child run that fails if the budget is refused.
    pub(crate) scope: ScopeId,
}
