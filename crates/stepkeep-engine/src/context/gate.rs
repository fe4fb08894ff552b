//! Waiting at a gate, and the effects that are nothing else: questions and events.

use std::pin::pin;
use std::sync::Arc;

use futures::future::{BoxFuture, Either, pending, select};
use serde_json::json;
use stepkeep_core::{
    Data, Decision, EffectId, EffectKind, Entry, Failure, FailureKind, Gate, GateId, GateKind, Progress, Question,
    Timestamp,
};
use stepkeep_store::{Mail, Request};

use super::Context;
use super::effect::outcome;
use crate::Call;
use crate::live::Activity;

impl Context {
    /// Asks a person. The result is their value, or `{"approved": …}` if they approve or reject.
    pub async fn ask(&self, key: &str, prompt: String, schema: Option<Data>) -> Result<Data, Failure> {
        self.question(key, prompt, schema, false).await
    }

    /// The same, but a rejection is a failure, and so cannot be taken for a value.
    pub async fn ask_for_value(&self, key: &str, prompt: String, schema: Data) -> Result<Data, Failure> {
        self.question(key, prompt, Some(schema), true).await
    }

    async fn question(
        &self,
        key: &str,
        prompt: String,
        schema: Option<Data>,
        needs_value: bool,
    ) -> Result<Data, Failure> {
        let request = json!({"prompt": prompt, "schema": schema});
        let question = Question { schema, ..Question::new(GateKind::Question, prompt) };
        self.await_decision(key, Call::new(EffectKind::Question, "", request), question, needs_value).await
    }

    /// Waits for a signal, or takes one that came early.
    pub async fn event(&self, key: &str, name: &str) -> Result<Data, Failure> {
        let question = Question::new(GateKind::Event, format!("Waiting for the event `{name}`"));
        self.await_decision(key, Call::new(EffectKind::Event, name, Data::default()), question, true).await
    }

    fn await_decision<'a>(
        &'a self,
        key: &'a str,
        call: Call,
        question: Question,
        needs_value: bool,
    ) -> BoxFuture<'a, Result<Data, Failure>> {
        Box::pin(async move {
            let id = self.request(key, &call).await?;
            loop {
                let effect = self.effect_state(&id).await;
                let output = match (effect.progress, effect.decision) {
                    (Progress::Done(result), _) => return outcome(&id, result),
                    (_, Some(Decision::Answer { value })) => Ok(value),
                    (_, Some(Decision::Approve { .. })) => Ok(Arc::new(json!({"approved": true}))),
                    (_, Some(rejection @ Decision::Reject { .. })) if needs_value => {
                        Err(refusal("the question was rejected", &rejection))
                    }
                    (_, Some(Decision::Reject { reason })) => {
                        Ok(Arc::new(json!({"approved": false, "reason": reason})))
                    }
                    (_, Some(Decision::Expire) | None) => {
                        self.await_gate(&id, question.clone()).await;
                        continue;
                    }
                };
                self.await_arrival(effect.decided_at).await;
                self.end(&id, output, None);
            }
        })
    }

    /// Opens the effect's gate, unless it has one, and resolves when that closes.
    pub(super) async fn await_gate(&self, id: &EffectId, mut question: Question) {
        let gate = match self.effect_state(id).await.gate {
            Some(open) => open,
            None => {
                if question.kind != GateKind::InDoubt {
                    self.park_if_stopped(id).await;
                    question.expires = question.deadline.is_some_and(|own| self.deadline.is_none_or(|step| own < step));
                    question.deadline = question.deadline.into_iter().chain(self.deadline).min();
                }
                self.open_gate(Gate { effect: Some(id.clone()), ..self.new_gate(question) })
            }
        };
        self.await_closing(gate).await;
    }

    pub(super) fn new_gate(&self, question: Question) -> Gate {
        let (id, step) = (self.with_run(|run| run.next_gate()), self.step().into());
        Gate { id, scope: self.visit.scope, step, question, effect: None, limit: None }
    }

    pub(super) fn open_gate(&self, gate: Gate) -> GateId {
        let id = gate.id;
        self.shared.record(Entry::GateOpened { gate });
        id
    }

    pub(super) async fn await_closing(&self, gate: GateId) {
        let mut closed = pin!(self.park(self.shared.until(|live| live.run.gate(gate).is_none().then_some(()))));
        if let Some(deadline) = self.with_run(|run| run.gate(gate)?.question.deadline) {
            match select(closed.as_mut(), pin!(self.await_deadline(deadline))).await {
                Either::Left(_) => return,
                Either::Right(_) => self.expire(gate, deadline).await,
            }
        }
        closed.await;
    }

    /// A deadline competes for the gate like any decision, and may lose to one made just in time.
    async fn expire(&self, gate: GateId, at: Timestamp) {
        let busy = self.shared.begin(Activity::InCall);
        self.shared.durable().await;
        let (store, run) = (&self.shared.engine.store, &self.run().id);
        let mail = Mail { by: "deadline".into(), at, request: Request::Decide { gate, decision: Decision::Expire } };
        match async { store.post(run, mail).await.and(store.inbox(run).await) }.await {
            Ok(inbox) => self.shared.lock().take_mail(inbox),
            Err(error) => {
                self.shared.lock().fault = Some(error.into());
                drop(busy);
                pending::<()>().await;
            }
        }
    }
}

/// The failure of a call that a person turned down, or left undecided for too long.
pub(super) fn refusal(what: &str, decision: &Decision) -> Failure {
    match decision {
        Decision::Reject { reason: Some(reason) } => Failure::new(FailureKind::Rejected, format!("{what}: {reason}")),
        Decision::Expire => Failure::new(FailureKind::Rejected, format!("{what}: its approval timed out")),
        _ => Failure::new(FailureKind::Rejected, what),
    }
}
