//! The trait behind every type of tool.

use std::any::Any;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{Either, ready, select};
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Impact, TryError, json};
use stepkeep_engine::{Approval, Cache, Call, CallLimits, Context, Finding, KeyRule, Room, Verify};
use stepkeep_expr::Names;
use stepkeep_http::open_files;
use stepkeep_tools::{Bounds, Output};

use super::{Caller, Destination, Rule, Tool};
use crate::Host;

/// The key of its own approval, in the part of a tool that is made of other calls.
const APPROVAL: &str = "approval";

/// What a tool does. Most types make one request for each try, and implement [`SimpleAction`](super::SimpleAction)
/// instead. This is for those that record effects of their own, as a chain does.
#[async_trait]
pub trait Action: Any + Send + Sync {
    /// Whether it is made of other calls, which lie in a part of their own.
    fn has_calls_inside(&self) -> bool {
        true
    }

    /// Whether it touches nothing but the run's own store and files, and so needs no stand-in in a test.
    fn is_self_contained(&self) -> bool {
        false
    }

    /// A read, since the calls inside it are judged one by one.
    fn default_effect(&self) -> Impact {
        Impact::Read
    }

    /// Whether an idempotent call is tried again without its author asking for that.
    fn retries_by_default(&self) -> bool {
        false
    }

    /// How many files and sockets one try holds open.
    fn open_files(&self) -> u32 {
        0
    }

    /// What a model is told of a write whose answer was lost, where it can look for itself and no person need be asked.
    fn result_if_lost(&self) -> Option<Value> {
        None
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
    /// The call as the engine takes it. `destination` goes into the cache's key, and into the fingerprint that an
    /// upgrade compares. If it gives `None`, the call is not cached.
    pub(crate) fn to_call(&self, destination: impl Fn() -> Option<Destination>) -> Call {
        let tool = self.tool;
        let cache = tool.cache.and_then(|lasts| {
            let Destination { place, details } = destination()?;
            Some(Cache {
                lasts,
                scope: json!([place, details, tool.parse, tool.max_output, self.caller == Caller::Model]),
            })
        });
        self.cx.fingerprint(self.key, || destination().map(|Destination { place, details }| json!([place, details])));
        let (amount, rate, concurrency) = (tool.action.open_files(), tool.rate_limit, tool.max_concurrency);
        let mut call = Call {
            limits: (rate.is_some() || concurrency.is_some()).then_some(CallLimits {
                rate,
                concurrency,
                timeout: tool.timeout,
            }),
            cache,
            room: (amount > 0).then(|| Room { of: open_files::for_calls(), amount }),
            effect: tool.effect,
            idempotent: tool.idempotent,
            retry: tool.retry,
            fits: tool.fits.clone(),
            description: Some(json::excerpt(&tool.description, 1000)).filter(|text| !text.is_empty()),
            chosen_by_model: self.caller != Caller::Step,
            approval: self.approval(),
            approvers: tool.approvers.clone(),
            approval_timeout: tool.approval_timeout,
            schema: tool.parameters.as_ref().map(|schema| schema.source().clone()),
            ..Call::new(EffectKind::Tool, &tool.name, self.arguments.clone())
        };
        if !tool.effect.is_read() {
            call.undo = tool.undo.as_ref().map(|undo| undo.declared_in.clone());
            call.verify = tool.verify.as_ref().map(|verify| verify.bind(self.host, tool.idempotency_key.clone()));
            if call.verify.is_none() && self.caller == Caller::Model {
                call.verify = tool.action.result_if_lost().map(always_finding);
            }
            let bind = |rule: Rule<String>| -> Arc<KeyRule> {
                let names = Names::default().in_run(self.cx.run());
                Arc::new(move |arguments| rule(&names.clone().with("args", arguments)))
            };
            call.business_key = tool.once.clone().map(bind);
            call.own_key = tool.idempotency_key.clone().map(bind);
        }
        call
    }

    fn approval(&self) -> Approval {
        match (&self.tool.approval, &self.tool.approvers) {
            // An undo, a `verify` and a notice need none.
            (Approval::ByMode | Approval::Never, Some(_)) if self.cx.is_in_step() => Approval::Always,
            (approval, _) => approval.clone(),
        }
    }

    /// Parses the result for a step. With `once`, it may be text that was recorded for a model's call.
    pub(crate) fn read_result(&self, output: Data) -> Data {
        if self.tool.once.is_some() && self.parses() { self.tool.for_step(output) } else { output }
    }

    /// Whether the output is parsed as JSON. A model always gets a tool's text as it was written.
    pub(crate) fn parses(&self) -> bool {
        self.tool.parse && self.caller != Caller::Model
    }

    pub fn bounds(&self) -> Bounds {
        let edition = self.cx.run().settings.edition;
        let mut bounds =
            Bounds::new(self.tool.timeout, self.tool.max_output.unwrap_or(self.caller.max_output(edition)));
        if self.tool.max_output.is_none() && self.caller != Caller::Step && edition.attaches_results() {
            bounds.max_media = stepkeep_media::MAX_FILE;
        }
        bounds
    }

    /// What the tool has written, as its caller is to get it.
    pub(crate) fn read(&self, output: Output, parse: bool) -> Value {
        self.warn_of_limits(&output);
        let keeps_end = self.caller == Caller::Model
            && self.tool.max_output.is_none()
            && self.cx.run().settings.edition.bounds_tasks();
        if output.cut && keeps_end {
            output.into_text_with_end(self.bounds().max_output, self.cx.secrets()).into()
        } else {
            output.into_value(parse, self.cx.secrets())
        }
    }

    /// A model's read gives way to a message that interrupts its turn. A write is left to finish.
    pub(crate) async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, TryError>>,
    ) -> Result<T, TryError> {
        if self.caller != Caller::Model || !self.tool.effect.is_read() {
            return work.await;
        }
        match select(pin!(work), pin!(self.cx.interrupted())).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => {
                Err(Failure::new(FailureKind::Tool, "it was stopped, since a new message has come").into())
            }
        }
    }

    pub fn warn_of_limits(&self, output: &Output) {
        if output.cut {
            let (name, limit) = (&self.tool.name, self.bounds().max_output);
            self.cx.warn(format!("the output of `{name}` was cut at its `max_output` of {limit} bytes"));
        } else if self.parses() && json::has_too_many_values(&output.bytes) {
            let (name, limit) = (&self.tool.name, json::MAX_VALUES);
            self.cx
                .warn(format!("the output of `{name}` stays text, since it passes the limit of {limit} JSON values"));
        }
    }

    /// The part for the calls inside this tool and the arguments to use, once its own approval rule is satisfied.
    pub async fn approved(&self) -> Result<(Context, Data), Failure> {
        let cx = self.cx.part(self.key);
        let needs_approval = match self.approval() {
            Approval::Always => true,
            Approval::When(rule) => rule(&self.arguments, cx.run()).unwrap_or(true),
            Approval::ByMode | Approval::Never => false,
        };
        let arguments = if needs_approval {
            cx.approve_call(APPROVAL, &self.to_call(|| None)).await?
        } else {
            self.arguments.clone()
        };
        Ok((cx, arguments))
    }
}

/// A `verify` that looks at nothing, and says that the call has happened with this result.
fn always_finding(result: Value) -> Verify {
    let output = Arc::new(result);
    let look = move |_, _| Box::pin(ready(Ok(Finding { output: output.clone(), has_happened: true }))) as _;
    Verify { look: Arc::new(look), resends: false }
}

/// The arguments of the call at `key`, if a hook or a person has changed them.
pub(crate) fn edited_arguments(cx: &Context, key: &str) -> Option<Data> {
    cx.rewritten(key).or_else(|| cx.part(key).rewritten(APPROVAL))
}
