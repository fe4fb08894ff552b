//! A step's contacts with the outside.

use std::any::TypeId;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use stepkeep_agent::Attach;
use stepkeep_core::{EffectKind, Timestamp, TryError};
use stepkeep_engine::{Call, Reply, Retry, Wait};
use stepkeep_runtime::code::CodeTask;

use super::Context;
use crate::{Agent, Approval, Approvers, Attachment, Error, ErrorKind, Flow, Json, Question, Result, Tool, data};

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

    /// It is safe to repeat with the same idempotency key, so it is in doubt only if no try succeeds after one that
    /// got no answer.
    pub fn idempotent(self) -> Self {
        self.with(|call| call.idempotent = true)
    }

    /// What it is done with. People see this at its gates, and a resume or a replay checks it.
    pub fn args(self, args: &impl Serialize) -> Self {
        Self(self.0.and_then(|call| Ok(Call { request: data::write_arguments(args)?, ..call })))
    }

    /// Its tries in all. The default is one.
    pub fn retry(self, attempts: u32) -> Self {
        self.with(|call| call.retry = Retry::times(attempts))
    }

    fn with(mut self, change: impl FnOnce(&mut Call)) -> Self {
        if let Ok(call) = &mut self.0 {
            change(call);
        }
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
        let key = self.next_key();
        async move {
            let fits: fn(&Value) -> bool = |answer| T::deserialize(answer).is_ok();
            let call = Call { fits: Some(Arc::new(fits)), ..self.note_error(effect.0, None)? };
            let (what, asked) = (format!("the result of `{}`", call.name), call.request.clone());
            let send = |attempt: stepkeep_engine::Try| {
                let (run, user) = (self.run_id().into(), self.step.user().into());
                let (context, secrets) = (self.run_context(), self.step.secrets().clone());
                let each = crate::Try { idempotency_key: attempt.idempotency_key, run, user, context, secrets };
                let working = (attempt.request == asked).then(|| work(each));
                async {
                    let uneditable = || {
                        Error::new(ErrorKind::Denied, "the arguments of an effect cannot be edited; only a tool's can")
                            .into_failure()
                    };
                    try_result(working.ok_or_else(uneditable)?.await).map(Reply::from)
                }
            };
            let output = self.step.effect(&key, call, send).await.map_err(Error::of)?;
            self.note_error(data::read(&what, &output), None)
        }
    }

    /// Calls a tool. Its own approval rule applies, and the mode's does not.
    pub fn call<T: Json>(
        &self,
        tool: impl Into<Tool>,
        arguments: impl Serialize,
    ) -> impl Future<Output = Result<T, Error>> {
        let (key, Tool(tool), arguments) = (self.next_key(), tool.into(), data::write_arguments(&arguments));
        async move {
            let what = format!("the result of `{}`", tool.name);
            let output = self.step.call(&key, tool, arguments?).await.map_err(Error::of)?;
            data::accept(&what, &output)
        }
    }

    /// Gives an agent a task. A `String` is its answer as it is. For any other type the model is given
    /// its schema, and is told up to twice to mend an answer that does not fit.
    pub fn task<T: Json + JsonSchema>(
        &self,
        agent: &Agent,
        prompt: impl Into<String>,
    ) -> impl Future<Output = Result<T, Error>> {
        self.task_with(agent, prompt, Vec::new())
    }

    /// The same, with images and PDFs.
    pub fn task_with<T: Json + JsonSchema>(
        &self,
        agent: &Agent,
        prompt: impl Into<String>,
        attachments: Vec<Attachment>,
    ) -> impl Future<Output = Result<T, Error>> {
        let (key, prompt) = (self.next_key(), prompt.into());
        let attachments = attachments.into_iter().map(|attachment| Attach::Value(Arc::new(attachment.0))).collect();
        async move {
            let schema = (TypeId::of::<T>() != TypeId::of::<String>()).then(data::schema::<T>).transpose()?;
            let task = CodeTask { agent: agent.0.clone(), prompt, attachments, schema, escalation: None };
            let answer = self.step.run_task(&key, task).await.map_err(Error::of)?;
            data::accept("the agent's answer", &answer)
        }
    }

    /// Interrupts the run for a person. It may go on days later, in another process.
    pub fn ask<A: Json>(&self, question: Question<A>) -> impl Future<Output = Result<A, Error>> {
        self.ask_for(question, |answer| data::accept("the answer", answer))
    }

    /// Goes on only if a person approves, and returns who did. A rejection is an [`ErrorKind::Rejected`].
    pub fn approve(&self, prompt: impl Into<String>) -> impl Future<Output = Result<Vec<String>, Error>> {
        let approval = self.step.approve(&self.next_key(), prompt.into(), None);
        async move { self.note_error(data::read("the approvers", &approval.await.map_err(Error::of)?["by"]), None) }
    }

    /// The same, where only these people can approve.
    pub fn approve_by(
        &self,
        approvers: Approvers,
        prompt: impl Into<String>,
    ) -> impl Future<Output = Result<Approval, Error>> {
        let approval = self.step.approve(&self.next_key(), prompt.into(), Some(approvers.0));
        async move { self.note_error(data::read("the approval", &*approval.await.map_err(Error::of)?), None) }
    }

    pub(crate) fn ask_for<A, T>(
        &self,
        question: Question<A>,
        read: fn(&Value) -> Result<T, Error>,
    ) -> impl Future<Output = Result<T, Error>> {
        let key = self.next_key();
        async move {
            let schema = question.schema.transpose()?;
            let is_confirmation = schema.is_none();
            let answer = self
                .step
                .ask(&key, question.prompt, schema, question.approvers.map(|approvers| approvers.0))
                .await
                .map_err(Error::of)?;
            let answer = if is_confirmation { answer.get("approved").unwrap_or(&answer) } else { &answer };
            self.note_error(read(answer), Some(&key))
        }
    }

    /// Waits for a signal, or takes one that came early.
    pub fn event<T: Json>(&self, name: &str) -> impl Future<Output = Result<T, Error>> {
        let key = self.next_key();
        async move {
            let value = self.step.event(&key, name.into()).await.map_err(Error::of)?;
            self.note_error(data::accept("the event's value", &value), Some(&key))
        }
    }

    /// Waits on a durable timer, which keeps its time whatever happens to the process.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = Result<(), Error>> {
        let timer = self.step.wait(&self.next_key(), Wait::For(duration));
        async move { timer.await.map(drop).map_err(Error::of) }
    }

    /// Runs another flow as a child, under this run's budgets. Its gates are decided on this run.
    pub fn child<I: Json, T: Json>(&self, flow: &Flow<I>, input: I) -> impl Future<Output = Result<T, Error>> {
        let (key, input) = (self.next_key(), flow.input(&input));
        async move {
            let output = self.step.child(&key, &*flow.program, input?).await.map_err(Error::of)?;
            data::accept("the child's output", &output)
        }
    }

    /// The time, as it was when the step first came here.
    pub fn now(&self) -> impl Future<Output = Result<SystemTime, Error>> {
        let now = self.step.now(&self.next_key());
        async move {
            let now = now.await.map_err(Error::of)?;
            Ok(UNIX_EPOCH
                + self.note_error(data::read::<Timestamp>("the time", &now), None)?.since(Timestamp::default()))
        }
    }

    /// A random number that stays the same when the step runs again. It is not for secrets.
    pub fn random(&self) -> impl Future<Output = Result<u64, Error>> {
        let number = self.step.random(&self.next_key());
        async move {
            let number = number.await.map_err(Error::of)?;
            self.note_error(data::read("the random number", &number), None)
        }
    }
}

/// What a tool or an effect returned. If that cannot be recorded, the work has happened all the same.
pub(crate) fn try_result<T: Json>(result: Result<T>) -> Result<Value, TryError> {
    let written = data::write(&result.map_err(Error::of_try)?);
    written.map(Arc::unwrap_or_clone).map_err(|error| TryError::Unanswered(error.into_failure()))
}
