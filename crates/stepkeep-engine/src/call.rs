//! A call to a model or a tool, as the engine sees it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_core::{Approvers, Data, EffectKind, Failure, Impact, Spend, Start, Usage};
use tokio::sync::Semaphore;

use crate::{CallLimits, Context};

#[derive(Clone)]
pub struct Call {
    pub kind: EffectKind,
    pub name: String,
    /// What its tool does, for whoever is asked about it.
    pub description: Option<String>,
    /// A tool's arguments, or what is new in a model's request.
    pub request: Data,
    /// Whatever else decides the result, such as a digest of the earlier messages.
    pub context: Value,
    pub effect: Impact,
    pub idempotent: bool,
    pub retry: Retry,
    /// A model chose this call; the flow's author did not.
    pub chosen_by_model: bool,
    pub approval: Approval,
    pub approval_timeout: Option<Duration>,
    /// They decide its approval, and settle it if it is in doubt.
    pub approvers: Option<Approvers>,
    /// What edited arguments must fit.
    pub schema: Option<Data>,
    pub estimate: Spend,
    /// Whether `estimate` includes a cost.
    pub priced: bool,
    pub cache: Option<Cache>,
    /// Whether a result that a person gives for a call in doubt can be used.
    pub fits: Option<Arc<Fits>>,
    pub room: Option<Room>,
    /// Why it may have happened already. A person then decides whether it is sent.
    pub doubt: Option<String>,
    /// `false` for an answer that only says how the call goes on. Its maker then [concludes](Context::conclude) it.
    pub is_result: fn(&Value) -> bool,
    /// Where its tool was declared, if that has an undo.
    pub undo: Option<String>,
    pub business_key: Option<Arc<KeyRule>>,
    /// The idempotency key that its tool sends in place of the engine's.
    pub own_key: Option<Arc<KeyRule>>,
    pub verify: Option<Verify>,
    pub limits: Option<CallLimits>,
}

/// The key of a call with these arguments.
pub type KeyRule = dyn Fn(&Data) -> Result<String, Failure> + Send + Sync;

/// A read that tells whether a call in doubt has happened.
#[derive(Clone)]
pub struct Verify {
    pub look: Arc<Look>,
    /// A call that it does not find is sent again, once.
    pub resends: bool,
}

type Look = dyn Fn(Context, Try) -> BoxFuture<'static, Result<Finding, Failure>> + Send + Sync;

pub struct Finding {
    pub output: Data,
    pub has_happened: bool,
}

/// Whether a value has the type of a call's result.
pub type Fits = dyn Fn(&Value) -> bool + Send + Sync;

/// A share of something that the whole process has only so much of. A try waits for it before its intent is recorded,
/// so that a call which is only waiting is never in doubt.
#[derive(Clone, Copy)]
pub struct Room {
    pub of: &'static Semaphore,
    pub amount: u32,
}

/// Lets equal calls, in this run and in later ones, reuse the result of a call.
#[derive(Clone, Debug)]
pub struct Cache {
    pub lasts: Duration,
    /// What else must be equal, besides the request and the run's user.
    pub scope: Value,
}

impl Call {
    /// An idempotent read, tried once.
    pub fn new(kind: EffectKind, name: impl Into<String>, request: impl Into<Data>) -> Self {
        Self {
            kind,
            name: name.into(),
            description: None,
            request: request.into(),
            context: Value::Null,
            effect: Impact::Read,
            idempotent: true,
            retry: Retry::ONCE,
            chosen_by_model: false,
            approval: Approval::ByMode,
            approval_timeout: None,
            approvers: None,
            schema: None,
            estimate: Spend::default(),
            priced: false,
            cache: None,
            fits: None,
            room: None,
            doubt: None,
            is_result: |_| true,
            undo: None,
            business_key: None,
            own_key: None,
            verify: None,
            limits: None,
        }
    }
}

/// Whether arguments need approval in this run, or why that could not be worked out.
type Rule = dyn Fn(&Data, &Arc<Start>) -> Result<bool, String> + Send + Sync;

/// When the author wants a person asked.
#[derive(Clone)]
pub enum Approval {
    ByMode,
    Always,
    Never,
    When(Arc<Rule>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// In all, the first included.
    pub attempts: u32,
    /// The first pause. Each later one is twice as long.
    pub backoff: Duration,
}

impl Retry {
    pub const ONCE: Self = Self::times(1);

    pub const fn times(attempts: u32) -> Self {
        Self { attempts, backoff: Duration::from_millis(500) }
    }

    /// Doubling stops at a minute, or at once if the first pause is longer than that.
    pub(crate) fn pause_after(&self, failures: u32) -> Duration {
        let doubled = self.backoff.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(self.backoff.max(Duration::from_secs(60)))
    }
}

/// One try at a call.
pub struct Try {
    /// The request to send, as hooks and people have left it.
    pub request: Data,
    /// The same on each try.
    pub idempotency_key: String,
}

pub struct Reply {
    pub output: Value,
    pub usage: Option<Usage>,
}

impl From<Value> for Reply {
    fn from(output: Value) -> Self {
        Self { output, usage: None }
    }
}
