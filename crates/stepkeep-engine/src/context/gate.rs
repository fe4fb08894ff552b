//! Waiting at a gate, and the effects that are nothing else: questions and events.

use std::pin::pin;
use std::sync::Arc;

use futures::future::{BoxFuture, Either, select};
use serde_json::json;
use stepkeep_core::{
    Approvers, Data, Decider, Decision, EffectId, EffectKind, Entry, Failure, FailureKind, Gate, GateId, GateKind,
    Progress, Question, Timestamp, ToolCall,
};
use stepkeep_store::{Mail, Request};

use super::Context;
use super::effect::outcome;
use crate::Call;
use crate::live::Activity;

impl Context {
    /// Asks a person. The result is their value, or `{"approved": …}` if they approve or reject.
    pub async fn ask(
        &self,
        key: &str,
        prompt: String,
        schema: Option<Data>,
        approvers: Option<Approvers>,
    ) -> Result<Data, Failure> {
        let call = Call { approvers, ..question_call(&prompt, schema.as_ref()) };
        self.await_decision(key, call, Question { schema, ..Question::new(GateKind::Question, prompt) }, as_answer)
            .await
    }

    /// The same, for a flow that reads only whether it was approved.
    pub async fn confirm(&self, key: &str, prompt: String, approvers: Option<Approvers>) -> Result<Data, Failure> {
        let call = Call { approvers, ..question_call(&prompt, None) };
        let question = Question { yes_or_no: true, ..Question::new(GateKind::Question, prompt) };
        self.await_decision(key, call, question, as_answer).await
    }

    /// As [`Context::ask`], but a rejection is a failure, and so cannot be taken for a value.
    pub async fn ask_for_value(
        &self,
        key: &str,
        prompt: String,
        schema: Data,
        approvers: Option<Approvers>,
    ) -> Result<Data, Failure> {
        let call = Call { approvers, ..question_call(&prompt, Some(&schema)) };
        let question = Question { schema: Some(schema), ..Question::new(GateKind::Question, prompt) };
        self.await_decision(key, call, question, as_value).await
    }

    /// Goes on only if a person approves. The result is `{"by": [NAME, …]}`.
    pub async fn approve(&self, key: &str, prompt: String, approvers: Option<Approvers>) -> Result<Data, Failure> {
        let call = Call { approvers, ..Call::new(EffectKind::Question, "", json!({"approve": prompt})) };
        self.await_decision(key, call, Question::new(GateKind::Approval, prompt), as_approval).await
    }

    /// Asks for the approval of a call that is made of other calls, and so has no effect of its own to wait in.
    /// Returns its arguments, as the person has left them.
    pub async fn approve_call(&self, key: &str, call: &Call) -> Result<Data, Failure> {
        // Journals match this request by its wording, so that must stay.
        let request = question_call(&format!("Run `{}` with {}?", call.name, call.request), None);
        let request = Call { approvers: call.approvers.clone(), ..request };
        let question = Question {
            call: Some(ToolCall { tool: call.name.clone(), arguments: call.request.clone() }),
            ..self.approval_question(format!("Run `{}`?", call.name), call)
        };
        let (asked, _) = self.as_recorded(&request);
        let answer = self.await_decision(key, request, question, as_answer).await?;
        let effect = self.effect_state(&self.id(key)).await;
        if !effect.rewritten && effect.request != asked {
            let message =
                format!("`{}` is under way with the arguments that were approved, and would now get others", call.name);
            return Err(Failure::new(FailureKind::Changed, message));
        }
        if answer["approved"] == true {
            return Ok(self.rewritten(key).unwrap_or_else(|| call.request.clone()));
        }
        let rejection = Decision::Reject { reason: answer["reason"].as_str().map(String::from) };
        Err(refusal("the call was rejected", &rejection).caused_by(self.key(key)))
    }

    /// Waits for a signal, or takes one that came early.
    pub async fn event(&self, key: &str, name: &str) -> Result<Data, Failure> {
        let question = Question::new(GateKind::Event, format!("Waiting for the event `{name}`"));
        self.await_decision(key, Call::new(EffectKind::Event, name, Data::default()), question, as_value).await
    }

    /// `read` makes the result from the decision, and from who made it.
    pub(super) fn await_decision<'a>(
        &'a self,
        key: &'a str,
        call: Call,
        question: Question,
        read: fn(Decision, &[Decider]) -> Result<Data, Failure>,
    ) -> BoxFuture<'a, Result<Data, Failure>> {
        Box::pin(async move {
            let id = self.request(key, &call).await?;
            let question = Question { approvers: call.approvers, ..question };
            loop {
                let effect = self.effect_state(&id).await;
                match (effect.progress, effect.decision) {
                    (Progress::Done(result), _) => return outcome(&id, result),
                    (_, None) => self.await_gate(&id, question.clone()).await,
                    (_, Some(decision)) => {
                        self.await_arrival(effect.decided_at).await;
                        self.end(&id, read(decision, &effect.decided_by), None);
                    }
                }
            }
        })
    }

    pub(super) fn approval_question(&self, prompt: String, call: &Call) -> Question {
        let deadline = call.approval_timeout.map(|timeout| self.now().plus(timeout));
        Question {
            schema: call.schema.clone(),
            deadline,
            approvers: call.approvers.clone(),
            description: call.description.clone(),
            ..Question::new(GateKind::Approval, prompt)
        }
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
        let id = self.with_run(|run| run.next_gate());
        let step = self.step().into();
        Gate { id, scope: self.visit.scope, step, question, effect: None, limit: None }
    }

    pub(super) fn open_gate(&self, gate: Gate) -> GateId {
        let id = gate.id;
        self.shared.record(Entry::GateOpened { gate });
        id
    }

    pub(super) async fn await_closing(&self, gate: GateId) {
        let reminding = async {
            if !self.reminders.is_empty() {
                Box::pin(self.remind(gate)).await;
            }
            std::future::pending::<()>().await;
        };
        let mut closed = pin!(self.park(async {
            select(pin!(self.shared.until(|live| live.run.gate(gate).is_none().then_some(()))), pin!(reminding)).await;
        }));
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
        let in_call = self.shared.begin(Activity::InCall);
        self.shared.durable().await;
        drop(in_call);
        let (store, run) = (&self.shared.engine.store, &self.run().id);
        let mail = Mail {
            by: "deadline".into(),
            verified: false,
            at,
            request: Request::Decide { gate, decision: Decision::Expire },
        };
        let inbox = self.ask_store(async { store.post(run, mail).await.and(store.inbox(run).await) }).await;
        self.shared.lock().take_mail(inbox);
    }
}

fn question_call(prompt: &str, schema: Option<&Data>) -> Call {
    Call::new(EffectKind::Question, "", json!({"prompt": prompt, "schema": schema}))
}

fn as_answer(decision: Decision, _: &[Decider]) -> Result<Data, Failure> {
    match decision {
        Decision::Answer { value } => Ok(value),
        Decision::Approve { .. } => Ok(Arc::new(json!({"approved": true}))),
        Decision::Reject { reason } => Ok(Arc::new(json!({"approved": false, "reason": reason}))),
        Decision::Expire => Err(refusal("the call was rejected", &decision)),
    }
}

fn as_value(decision: Decision, by: &[Decider]) -> Result<Data, Failure> {
    match decision {
        Decision::Reject { .. } => Err(refusal("the question was rejected", &decision)),
        _ => as_answer(decision, by),
    }
}

fn as_approval(decision: Decision, deciders: &[Decider]) -> Result<Data, Failure> {
    let by: Vec<_> = deciders.iter().map(|decider| decider.by.as_str()).collect();
    match decision {
        Decision::Approve { .. } => Ok(Arc::new(json!({"by": by}))),
        _ => Err(refusal(&format!("{} rejected it", by.last().unwrap_or(&"deadline")), &decision)),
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
