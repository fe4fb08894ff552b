//! A step's contacts with the outside.

use std::any::TypeId;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use stepkeep_agent::{Caller, Task};
use stepkeep_core::{Data, EffectKind, Timestamp, TryError};
use stepkeep_engine::{Call, Reply, Retry, Wait};

use super::Context;
use crate::{Agent, Error, ErrorKind, Flow, Json, Question, Result, Tool, data};

/// What [`Context::effect`] is about to do.
pub struct Effect(Result<Call, Error>);

impl Effect {
    /// It changes nothing, so after a crash it is simply done again.
    pub fn read(name: &str) -> Self {
        Self(Ok(Call::new(EffectKind::Tool, name, serde_json::json!({}))))
    }

    /// It changes something. If it is cut off it is in doubt, and a person says whether it happened.
    pub fn write(name: &str) -> Self {
        Self::read(name).with(|call| (call.effect, call.idempotent) = (stepkeep_core::Effect::Write, false))
    }

    /// It is safe to repeat with the same idempotency key, so it is never in doubt.
    pub fn idempotent(self) -> Self {
        self.with(|call| call.idempotent = true)
    }

    /// What it is done with. People see this at its gates, and a resume or a replay checks it.
    pub fn args(self, args: &impl Serialize) -> Self {
        let args = serde_json::to_value(args)
            .map_err(|error| Error::new(ErrorKind::Schema, error))
            .and_then(|args| data::write(&args));
        Self(self.0.and_then(|call| Ok(Call { request: args?, ..call })))
    }

    /// Its tries in all. The default is one.
    pub fn retry(self, attempts: u32) -> Self {
        self.with(|call| call.retry = Retry::times(attempts))
    }

    fn with(mut self, change: impl FnOnce(&mut Call)) -> Self {
        self.0.as_mut().map(change).ok();
        self
    }
}

impl<S> Context<S> {
    /// Does `work`, unless the journal has its result. `work` gets an idempotency key that is the same
    /// on each try. Its error means that nothing happened, unless it is an [`Error::unanswered`].
    pub async fn effect<T: Json, F>(&self, effect: Effect, work: impl Fn(String) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T>>,
    {
        let call = effect.0?;
        let (what, asked) = (format!("the result of `{}`", call.name), call.request.clone());
        let send = |attempt: stepkeep_engine::Try| {
            let working = (attempt.request == asked).then(|| work(attempt.idempotency_key));
            async {
                let uneditable = || {
                    Error::new(ErrorKind::Denied, "the arguments of an effect cannot be edited; only a tool's can")
                        .into_failure()
                };
                written(working.ok_or_else(uneditable)?.await).map(Reply::from)
            }
        };
        self.at_next(
            false,
            |key| async move { self.engine.call(&key, call, send).await },
            |output| data::read(&what, output),
        )
        .await
    }

    /// Calls a tool. Its own approval rule applies, and the mode's does not.
    pub async fn call<T: Json>(&self, tool: impl Into<Tool>, arguments: impl Serialize) -> Result<T, Error> {
        let Tool(tool) = tool.into();
        let arguments = serde_json::to_value(arguments).map_err(|error| Error::new(ErrorKind::Schema, error))?;
        let (arguments, what) = (data::write(&arguments)?, format!("the result of `{}`", tool.name));
        let call = |key: String| async move {
            tool.call(&self.engine, &self.attempt.host, &key, arguments, Caller::Step).await
        };
        self.at_next(false, call, |output| data::accept(&what, output)).await
    }

    /// Gives an agent a task. A `String` is its answer as it is. For any other type the model is given
    /// its schema, and is told up to twice to mend an answer that does not fit.
    pub async fn task<T: Json + JsonSchema>(&self, agent: &Agent, prompt: impl Into<String>) -> Result<T, Error> {
        let schema = (TypeId::of::<T>() != TypeId::of::<String>()).then(data::schema::<T>).transpose()?;
        let task = Task { agent: &agent.0, prompt: prompt.into(), schema: schema.as_ref(), escalation: None };
        let run = |key: String| async move { Box::pin(task.run(&self.engine.part(&key), &self.attempt.host)).await };
        self.at_next(true, run, |output| data::accept("the agent's answer", output)).await
    }

    /// Interrupts the run for a person. It may go on days later, in another process.
    pub async fn ask<A: Json>(&self, question: Question<A>) -> Result<A, Error> {
        let (prompt, schema) = (question.prompt, question.schema.transpose()?);
        let is_yes_or_no = schema.is_none();
        let read = |output: &Data| match output.get("approved") {
            Some(approved) if is_yes_or_no => data::accept("the answer", approved),
            Some(Value::Bool(false))
                if output.get("reason").is_some() && output.as_object().is_some_and(|fields| fields.len() == 2) =>
            {
                let reason = output["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
                Err(Error::new(ErrorKind::Rejected, format!("the question was rejected{reason}")))
            }
            _ => data::accept("the answer", output),
        };
        self.asked(|key| async move { self.engine.ask(&key, prompt, schema).await }, read).await
    }

    /// Waits for a signal, or takes one that came early.
    pub async fn event<T: Json>(&self, name: &str) -> Result<T, Error> {
        self.asked(
            |key| async move { self.engine.event(&key, name).await },
            |value| data::accept("the event's value", value),
        )
        .await
    }

    /// A value from outside that cannot be used is asked for again by a new try.
    async fn asked<T, F>(
        &self,
        effect: impl FnOnce(String) -> F,
        read: impl Fn(&Data) -> Result<T, Error>,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Data, stepkeep_core::Failure>>,
    {
        let checked = |key: String| async {
            let cause = self.engine.key(&key);
            let output = effect(key).await?;
            read(&output).map_err(|error| error.into_failure().caused_by(cause))?;
            Ok(output)
        };
        self.at_next(false, checked, &read).await
    }

    /// Waits on a durable timer, which keeps its time whatever happens to the process.
    pub async fn sleep(&self, duration: Duration) -> Result<(), Error> {
        let wait =
            |key: String| async move { self.engine.wait(&key, Wait::For(duration)).await.map(|()| Data::default()) };
        self.at_next(false, wait, |_| Ok(())).await
    }

    /// Runs another flow as a child, under this run's budgets. Its gates are decided on this run.
    pub async fn child<I: Json, T: Json>(&self, flow: &Flow<I>, input: I) -> Result<T, Error> {
        let (input, code) = (flow.input(&input)?, flow.code.bind(&self.attempt.host));
        let run = |key: String| async move { self.engine.child(&key, code, input).await };
        self.at_next(false, run, |output| data::accept("the child's output", output)).await
    }

    /// The time, as it was when the step first came here.
    pub async fn now(&self) -> Result<SystemTime, Error> {
        let note = |key: String| async move { self.engine.note(&key, "now", |now| now.to_string().into()).await };
        let now: Timestamp = self.at_next(false, note, |now| data::read("the time", now)).await?;
        Ok(UNIX_EPOCH + now.since(Timestamp::default()))
    }

    /// A random number that stays the same when the step runs again. It is not for secrets.
    pub async fn random(&self) -> Result<u64, Error> {
        let note = |key: String| async move { self.engine.note(&key, "random", |_| fastrand::u64(..).into()).await };
        self.at_next(false, note, |number| data::read("the random number", number)).await
    }
}

/// What a tool or an effect returned. If that cannot be recorded, the work has happened all the same.
pub(crate) fn written<T: Json>(result: Result<T>) -> Result<Value, TryError> {
    let written = data::write(&result.map_err(Error::of_try)?);
    written.map(Arc::unwrap_or_clone).map_err(|error| TryError::Unanswered(error.into_failure()))
}
