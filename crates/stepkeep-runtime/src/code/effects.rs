//! A step's contacts with the outside. Each future owns all that it needs, so it can move to any task.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::json;
use stepkeep_agent::{Agent, Attach, Caller, Escalation, Host, Task, Tool};
use stepkeep_core::{Approvers, Data, Failure, FailureKind, TryError};
use stepkeep_engine::{Call, Context, Reply, Try, Wait};
use stepkeep_schema::Schema;

use super::StepContext;
use crate::Program;

pub type EffectFuture = BoxFuture<'static, Result<Data, Failure>>;

type IsTooWeak = dyn Fn(&Data) -> Result<bool, Failure> + Send + Sync;

pub struct CodeTask {
    pub agent: Arc<Agent>,
    pub prompt: String,
    pub attachments: Vec<Attach>,
    pub schema: Option<Schema>,
    /// Who takes over if the agent fails, or if its answer is too weak.
    pub escalation: Option<(Arc<Agent>, Box<IsTooWeak>)>,
}

/// Where an effect's records lie.
#[derive(Clone, Copy)]
enum Layout {
    AtKey,
    /// In the part that its key names, as the calls of a task do.
    UnderKey,
}

impl StepContext {
    /// Makes a call, unless the journal has its result. `send` makes one try, and may borrow.
    pub fn effect<S, F>(
        &self,
        key: &str,
        call: Call,
        send: S,
    ) -> impl Future<Output = Result<Data, Failure>> + use<S, F>
    where
        S: Fn(Try) -> F,
        F: Future<Output = Result<Reply, TryError>>,
    {
        self.make(key, Layout::AtKey, |cx, key, _| async move { cx.call_generic(&key, call, send).await })
    }

    /// Calls a tool. Its own approval rule applies, and the mode's does not.
    pub fn call(&self, key: &str, tool: Tool, arguments: Data) -> EffectFuture {
        let layout = if tool.action.has_calls_inside() { Layout::UnderKey } else { Layout::AtKey };
        Box::pin(self.make(key, layout, |cx, key, host| async move {
            tool.call(&cx, &host, &key, arguments, Caller::Step).await
        }))
    }

    /// Gives an agent a task. With a schema, its answer is JSON that fits.
    pub fn task(&self, key: &str, agent: Arc<Agent>, prompt: String, schema: Option<Schema>) -> EffectFuture {
        self.run_task(key, CodeTask { agent, prompt, attachments: Vec::new(), schema, escalation: None })
    }

    pub fn run_task(&self, key: &str, task: CodeTask) -> EffectFuture {
        Box::pin(self.make(key, Layout::UnderKey, |cx, key, host| async move {
            let CodeTask { agent, prompt, attachments, schema, escalation } = task;
            let escalation = escalation.as_ref().map(|(to, when)| Escalation { to, when: Box::new(when) });
            Task { schema: schema.as_ref(), escalation, attachments, ..Task::new(&agent, prompt) }
                .run(&cx.part(&key), &host)
                .await
        }))
    }

    /// Asks a person. With a schema the result is their value, and a rejection fails. With none it is `{"approved": …}`.
    pub fn ask(&self, key: &str, prompt: String, schema: Option<Data>, approvers: Option<Approvers>) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, |cx, key, _| async move {
            match schema {
                Some(schema) => cx.ask_for_value(&key, prompt, schema, approvers).await,
                None => cx.confirm(&key, prompt, approvers).await,
            }
        }))
    }

    /// Fails unless a person approves. The result is `{"by": [NAME, …], "verified": BOOL}`.
    pub fn approve(&self, key: &str, prompt: String, approvers: Option<Approvers>) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, |cx, key, _| async move {
            let approval = cx.approve(&key, prompt, approvers).await?;
            let deciders = cx.deciders_at(&key);
            let verified = !deciders.is_empty() && deciders.iter().all(|decider| decider.verified);
            Ok(Arc::new(json!({"by": approval["by"], "verified": verified})))
        }))
    }

    /// Waits for a signal, or takes one that came early.
    pub fn event(&self, key: &str, name: String) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, |cx, key, _| async move { cx.event(&key, &name).await }))
    }

    pub fn wait(&self, key: &str, wait: Wait) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, move |cx, key, _| async move {
            cx.wait(&key, wait).await.map(|()| Data::default())
        }))
    }

    /// A timer that bounds other waits, and so is no reason for a process to stay.
    pub fn deadline(&self, key: &str, after: Duration) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, move |cx, key, _| async move {
            cx.deadline(&key, after).await.map(|()| Data::default())
        }))
    }

    /// `input` is one that the program has accepted.
    pub fn child(&self, key: &str, program: &dyn Program, input: Data) -> EffectFuture {
        let flow = program.flow(&self.attempt.host);
        Box::pin(self.make(key, Layout::AtKey, |cx, key, _| async move { cx.child(&key, flow, input).await }))
    }

    /// The time in RFC 3339, as it was when the step first came here.
    pub fn now(&self, key: &str) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, |cx, key, _| async move {
            cx.note(&key, "now", |now| now.to_string().into()).await
        }))
    }

    /// A number of 64 bits that stays the same when the step runs again. It is not for secrets.
    pub fn random(&self, key: &str) -> EffectFuture {
        Box::pin(self.make(key, Layout::AtKey, |cx, key, _| async move {
            cx.note(&key, "random", |_| fastrand::u64(..).into()).await
        }))
    }

    fn make<M, F>(
        &self,
        key: &str,
        layout: Layout,
        effect: M,
    ) -> impl Future<Output = Result<Data, Failure>> + use<M, F>
    where
        M: FnOnce(Context, String, Arc<Host>) -> F,
        F: Future<Output = Result<Data, Failure>>,
    {
        let (step, key) = (self.clone(), key.to_owned());
        let guarded = self.attempt.access.run(async move {
            let result = match step.check_key(&key, layout) {
                Ok(()) => effect(step.engine.clone(), key, step.attempt.host.clone()).await,
                Err(failure) => Err(failure),
            };
            result.inspect_err(|failure| step.note_failure(failure.clone(), None))
        });
        async move { guarded.await.unwrap_or_else(|| Err(context_closed())) }
    }

    fn check_key(&self, key: &str, layout: Layout) -> Result<(), Failure> {
        self.take_key(key)?;
        let holds_another_kind = match layout {
            Layout::AtKey => self.engine.has(&format!("{key}/")),
            Layout::UnderKey => self.engine.has(key),
        };
        if holds_another_kind {
            let message =
                "it now makes another kind of effect than its journal has; restore the code that the run began with";
            return Err(Failure::new(FailureKind::Changed, message));
        }
        Ok(())
    }
}

pub(super) fn context_closed() -> Failure {
    let message = "this step has ended, or has been suspended to wait, so its context makes no more effects; \
                   await a task before the step returns, and start it with `spawn`";
    Failure::new(FailureKind::Denied, message)
}
