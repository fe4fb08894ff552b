//! The engine's hooks, in types that can be promised.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_core::{Data, EffectKind, Failure};
use stepkeep_engine as engine;

use crate::{Error, ErrorKind, Result};

/// A rule that cuts across flows. Hooks run in the order added, and the run's mode and budgets follow
/// as two more, so they judge a call as yours have left it. None runs for a call that the journal answers.
///
/// Write the methods that you need as `async fn`.
pub trait Hook: Send + Sync + 'static {
    /// It may be asked again when a visit is resumed. A rewrite changes nothing here.
    fn before_step(&self, visit: Visit<'_>) -> impl Future<Output = Verdict> + Send {
        let _ = visit;
        async { Verdict::Continue }
    }

    /// What this returns is the step's result.
    fn after_step(&self, visit: Visit<'_>, result: Result<Value>) -> impl Future<Output = Result<Value>> + Send {
        let _ = visit;
        async { result }
    }

    /// For each model call, tool call and effect.
    fn before_call(&self, call: Call<'_>) -> impl Future<Output = Verdict> + Send {
        let _ = call;
        async { Verdict::Continue }
    }

    /// What this returns is what is recorded.
    fn after_call(&self, call: Call<'_>, result: Result<Value>) -> impl Future<Output = Result<Value>> + Send {
        let _ = call;
        async { result }
    }
}

/// One execution of a step, as a [`Hook`] sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Visit<'a> {
    /// The run's id.
    pub run: &'a str,
    /// The step's name.
    pub step: &'a str,
}

/// A call, as a [`Hook`] sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// Where it is made.
    pub visit: Visit<'a>,
    /// Otherwise it is a tool or an effect.
    pub is_model: bool,
    /// Whether it changes anything.
    pub is_write: bool,
    /// The model's, the tool's or the effect's.
    pub name: &'a str,
    /// A tool's arguments, or what this call adds to a model's conversation, as the journal holds it.
    pub request: &'a Value,
}

/// What a [`Hook`] says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// Go ahead.
    Continue,
    /// Go ahead with this request. It is recorded, and is what any approval is asked for.
    Rewrite(Value),
    /// Fail, for this reason.
    Deny(String),
    /// Wait for a person's approval, with this prompt.
    Ask(String),
}

pub(crate) struct Adapter<H>(pub(crate) H);

#[async_trait]
impl<H: Hook> engine::Hook for Adapter<H> {
    async fn before_step(&self, cx: &engine::Context) -> engine::Verdict {
        verdict(self.0.before_step(visit(cx)).await)
    }

    async fn after_step(&self, cx: &engine::Context, result: Result<Data, Failure>) -> Result<Data, Failure> {
        to_engine(self.0.after_step(visit(cx), to_public(result)).await)
    }

    async fn before_call(&self, cx: &engine::Context, made: &engine::Call) -> engine::Verdict {
        verdict(self.0.before_call(call(cx, made)).await)
    }

    async fn after_call(
        &self,
        cx: &engine::Context,
        made: &engine::Call,
        result: Result<Data, Failure>,
    ) -> Result<Data, Failure> {
        to_engine(self.0.after_call(call(cx, made), to_public(result)).await)
    }
}

fn visit(cx: &engine::Context) -> Visit<'_> {
    Visit { run: &cx.run().id, step: cx.step() }
}

fn call<'a>(cx: &'a engine::Context, call: &'a engine::Call) -> Call<'a> {
    Call {
        visit: visit(cx),
        is_model: call.kind == EffectKind::Model,
        is_write: !call.effect.is_read(),
        name: &call.name,
        request: &call.request,
    }
}

fn verdict(verdict: Verdict) -> engine::Verdict {
    match verdict {
        Verdict::Continue => engine::Verdict::Continue,
        Verdict::Rewrite(request) => crate::data::write(&request)
            .map_or_else(|error| engine::Verdict::Deny(error.to_string()), engine::Verdict::Rewrite),
        Verdict::Deny(reason) => engine::Verdict::Deny(reason),
        Verdict::Ask(prompt) => engine::Verdict::Ask(prompt),
    }
}

fn to_public(result: Result<Data, Failure>) -> Result<Value> {
    Ok(Arc::unwrap_or_clone(result.map_err(Error::of)?))
}

fn to_engine(result: Result<Value>) -> Result<Data, Failure> {
    result
        .map_err(|error| Error::of_user(error, ErrorKind::Denied))
        .and_then(|value| crate::data::write(&value))
        .map_err(Error::into_failure)
}
