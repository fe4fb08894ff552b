//! A step's contacts with the outside.

use std::any::TypeId;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use stepkeep_agent::{Caller, Task};
use stepkeep_core::{EffectKind, Timestamp, TryError};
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
        Self::read(name).with(|call| (call.effect, call.idempotent) = (stepkeep_core::Impact::Write, false))
    }

    /// It is safe to repeat with the same idempotency key, so it is never in doubt.
    pub fn idempotent(self) -> Self {
        self.with(|call| call.idempotent = true)
    }

    /// What it is done with. People see this at its gates, and a resume or a replay checks it.
    pub fn args(self, args: &impl Serialize) -> Self {
        Self(self.0.and_then(|call| Ok(Call { request: data::show(args)?, ..call })))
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

/// Each takes its position when it is called, not when it is first polled, so `select!` may race them.
impl<S> Context<S> {
    /// Does `work`, unless the journal has its result. Its error means that nothing happened, unless it is an
    /// [`Error::unanswered`].
    pub fn effect<T: Json, F>(
        &self,
        effect: Effect,
        work: impl Fn(crate::Try) -> F,
    ) -> impl Future<Output = Result<T, Error>>
    where
        F: Future<Output = Result<T>>,
    {
        self.at_next(false, move |key| async move {
            let call = Call { fits: |answer| T::deserialize(answer).is_ok(), ..effect.0? };
            let (what, asked) = (format!("the result of `{}`", call.name), call.request.clone());
            let send = |attempt: stepkeep_engine::Try| {
                let working = (attempt.request == asked).then(|| {
                    work(crate::Try {
                        idempotency_key: attempt.idempotency_key,
                        run: self.run_id().into(),
                        user: self.engine.run().settings.user().into(),
                    })
                });
                async {
                    let uneditable = || {
                        Error::new(ErrorKind::Denied, "the arguments of an effect cannot be edited; only a tool's can")
                            .into_failure()
                    };
                    written(working.ok_or_else(uneditable)?.await).map(Reply::from)
                }
            };
            data::read(&what, &*self.engine.call(&key, call, send).await.map_err(Error::of)?)
        })
    }

    /// Calls a tool. Its own approval rule applies, and the mode's does not.
    pub fn call<T: Json>(
        &self,
        tool: impl Into<Tool>,
        arguments: impl Serialize,
    ) -> impl Future<Output = Result<T, Error>> {
        let (Tool(tool), arguments) = (tool.into(), data::show(&arguments));
        self.at_next(false, move |key| async move {
            let output = tool.call(&self.engine, &self.attempt.host, &key, arguments?, Caller::Step).await;
            data::accept(&format!("the result of `{}`", tool.name), &*output.map_err(Error::of)?)
        })
    }

    /// Gives an agent a task. A `String` is its answer as it is. For any other type the model is given
    /// its schema, and is told up to twice to mend an answer that does not fit.
    pub fn task<T: Json + JsonSchema>(
        &self,
        agent: &Agent,
        prompt: impl Into<String>,
    ) -> impl Future<Output = Result<T, Error>> {
        let prompt = prompt.into();
        self.at_next(true, move |key| async move {
            let schema = (TypeId::of::<T>() != TypeId::of::<String>()).then(data::schema::<T>).transpose()?;
            let task = Task { schema: schema.as_ref(), ..Task::new(&agent.0, prompt) };
            let answer = Box::pin(task.run(&self.engine.part(&key), &self.attempt.host)).await;
            data::accept("the agent's answer", &*answer.map_err(Error::of)?)
        })
    }

    /// Interrupts the run for a person. It may go on days later, in another process.
    pub fn ask<A: Json>(&self, question: Question<A>) -> impl Future<Output = Result<A, Error>> {
        self.ask_for(question, |answer| data::accept("the answer", answer))
    }

    pub(crate) fn ask_for<A, T>(
        &self,
        question: Question<A>,
        read: fn(&Value) -> Result<T, Error>,
    ) -> impl Future<Output = Result<T, Error>> {
        self.at_next(false, move |key| async move {
            let answer = match question.schema.transpose()? {
                Some(schema) => self.engine.ask_for_value(&key, question.prompt, schema).await,
                None => self
                    .engine
                    .ask(&key, question.prompt, None)
                    .await
                    .map(|decision| Arc::new(decision.get("approved").unwrap_or(&decision).clone())),
            };
            read(&*answer.map_err(Error::of)?).map_err(|error| self.caused_by(error, &key))
        })
    }

    /// Waits for a signal, or takes one that came early.
    pub fn event<T: Json>(&self, name: &str) -> impl Future<Output = Result<T, Error>> {
        self.at_next(false, move |key| async move {
            let value = self.engine.event(&key, name).await.map_err(Error::of)?;
            data::accept("the event's value", &value).map_err(|error| self.caused_by(error, &key))
        })
    }

    /// Waits on a durable timer, which keeps its time whatever happens to the process.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = Result<(), Error>> {
        self.at_next(
            false,
            move |key| async move { self.engine.wait(&key, Wait::For(duration)).await.map_err(Error::of) },
        )
    }

    /// Runs another flow as a child, under this run's budgets. Its gates are decided on this run.
    pub fn child<I: Json, T: Json>(&self, flow: &Flow<I>, input: I) -> impl Future<Output = Result<T, Error>> {
        let (input, code) = (flow.input(&input), flow.code.bind(&self.attempt.host));
        self.at_next(false, move |key| async move {
            data::accept("the child's output", &*self.engine.child(&key, code, input?).await.map_err(Error::of)?)
        })
    }

    /// The time, as it was when the step first came here.
    pub fn now(&self) -> impl Future<Output = Result<SystemTime, Error>> {
        self.at_next(false, move |key| async move {
            let now = self.engine.note(&key, "now", |now| now.to_string().into()).await.map_err(Error::of)?;
            Ok(UNIX_EPOCH + data::read::<Timestamp>("the time", &now)?.since(Timestamp::default()))
        })
    }

    /// A random number that stays the same when the step runs again. It is not for secrets.
    pub fn random(&self) -> impl Future<Output = Result<u64, Error>> {
        self.at_next(false, move |key| async move {
            let number = self.engine.note(&key, "random", |_| fastrand::u64(..).into()).await.map_err(Error::of)?;
            data::read("the random number", &number)
        })
    }

    /// A value from outside that cannot be used is asked for again by a new try.
    fn caused_by(&self, error: Error, key: &str) -> Error {
        Error::of(error.into_failure().caused_by(self.engine.key(key)))
    }
}

/// What a tool or an effect returned. If that cannot be recorded, the work has happened all the same.
pub(crate) fn written<T: Json>(result: Result<T>) -> Result<Value, TryError> {
    let written = data::write(&result.map_err(Error::of_try)?);
    written.map(Arc::unwrap_or_clone).map_err(|error| TryError::Unanswered(error.into_failure()))
}
