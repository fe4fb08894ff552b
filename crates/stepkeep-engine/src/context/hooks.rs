//! Asking the hooks, and acting on their verdicts.

use futures::future::pending;
use stepkeep_core::{
    Data, Decision, EffectId, EffectKind, EffectState, Ending, Entry, Failure, FailureKind, Gate, GateKind, Question,
    ReachedLimit,
};

use super::Context;
use super::gate::refusal;
use super::once::{Intent, KeyCheck};
use crate::live::Activity;
use crate::{Budget, Call, Hook, Verdict};

impl Context {
    fn hooks(&self) -> impl Iterator<Item = &dyn Hook> {
        let hooks =
            if self.is_in_step() && !self.shared.is_rehearsal { self.shared.engine.hooks.as_slice() } else { &[] };
        hooks.iter().map(|hook| &**hook)
    }

    /// Returns the question, if a hook wants a person's approval.
    async fn run_hooks_before_step(&self) -> Result<Option<String>, Failure> {
        let mut prompt = None;
        for hook in self.hooks() {
            loop {
                match hook.before_step(self).await {
                    Verdict::Continue | Verdict::Rewrite(_) => break,
                    Verdict::Deny(reason) => return Err(Failure::new(FailureKind::Denied, reason)),
                    Verdict::Ask(question) => {
                        prompt = Some(question);
                        break;
                    }
                    Verdict::OverBudget { budget, limit, message } => self.await_budget(&budget, limit, message).await,
                }
            }
        }
        Ok(prompt)
    }

    pub(crate) async fn authorize_step(&self) -> Result<(), Failure> {
        const KEY: &str = "hook.approval";
        let begun =
            self.with_run(|run| run.visit(self.visit.id).is_some_and(|v| v.effects.keys().any(|key| key != KEY)));
        let prompt = if begun { None } else { self.run_hooks_before_step().await? };
        // A question on record stands, whatever the hooks say now.
        let asked = self.with_run(|run| Some(run.effect(&self.id(KEY))?.request["prompt"].as_str()?.to_owned()));
        let Some(prompt) = asked.or(prompt) else { return Ok(()) };
        match self.confirm(KEY, prompt, None).await?["approved"].as_bool() {
            Some(true) => Ok(()),
            _ => Err(Failure::new(FailureKind::Rejected, "a person rejected this step").caused_by(KEY)),
        }
    }

    pub(crate) async fn after_step(&self, mut result: Result<Data, Failure>) -> Result<Data, Failure> {
        for hook in self.hooks() {
            result = hook.after_step(self, result).await;
        }
        result
    }

    /// Returns whether the call may be sent now. If not, it has ended or waited at a gate, and its state must be read
    /// again.
    pub(super) async fn authorize_call(&self, id: &EffectId, effect: &EffectState, call: &Call) -> bool {
        if !self.pass_hooks(id, effect, call).await {
            return false;
        }
        let Some(question) = self.inherited_question(id, call) else { return true };
        Box::pin(self.await_approval(id, call, question)).await;
        false
    }

    /// Nobody is asked to approve a call that its business key answers.
    async fn await_approval(&self, id: &EffectId, call: &Call, question: Question) {
        if call.business_key.is_none()
            || matches!(Box::pin(self.check_key(id, call, Intent::Look)).await, KeyCheck::Free)
        {
            self.await_gate(id, question).await;
        }
    }

    async fn pass_hooks(&self, id: &EffectId, effect: &EffectState, call: &Call) -> bool {
        match (effect.gate, &effect.decision) {
            (Some(gate), _) => self.await_closing(gate).await,
            (_, Some(decision @ (Decision::Reject { .. } | Decision::Expire))) => {
                self.end(id, Err(refusal("the call was rejected", decision)), None);
            }
            // What was approved is what runs, so a tool call is not shown to the hooks again.
            (_, Some(_)) if call.kind != EffectKind::Model => return true,
            (_, approved) => {
                self.park_if_stopped(id).await;
                match self.ask_hooks(id, effect, call).await {
                    Verdict::Deny(reason) => self.end(id, Err(Failure::new(FailureKind::Denied, reason)), None),
                    Verdict::OverBudget { budget, limit, message } => self.await_budget(&budget, limit, message).await,
                    verdict => {
                        let question = match (self.question_of_repeat(id, call).await, verdict) {
                            (Some(question), _) => question,
                            (None, Verdict::Ask(prompt)) if approved.is_none() => self.approval_question(prompt, call),
                            (None, _) => return true,
                        };
                        Box::pin(self.await_approval(id, call, question)).await;
                    }
                }
            }
        }
        false
    }

    /// The verdict of all hooks together. A rewrite is recorded, and made only once.
    async fn ask_hooks(&self, id: &EffectId, effect: &EffectState, call: &Call) -> Verdict {
        let _in_call = self.shared.begin(Activity::InCall);
        let settled = effect.rewritten || effect.decision.is_some();
        let mut call = call.clone();
        if effect.rewritten {
            call.request = effect.request.clone();
        }
        let mut prompt = self
            .repeats_a_write(&call)
            .then(|| format!("This step already wrote in the run that was forked. Run `{}` as well?", call.name));
        for hook in self.hooks() {
            match hook.before_call(self, &call).await {
                Verdict::Rewrite(request) if !settled => {
                    // This parks if the effect has gone while the hook was at work.
                    self.effect_state(id).await;
                    self.shared.record(Entry::EffectRewritten { id: id.clone(), request: request.clone() });
                    call.request = request;
                }
                Verdict::Continue | Verdict::Rewrite(_) => {}
                Verdict::Ask(question) => {
                    prompt.get_or_insert(question);
                }
                final_verdict => return final_verdict,
            }
        }
        prompt.map_or(Verdict::Continue, Verdict::Ask)
    }

    /// Only for the descendants of a fork of journal version 1, whose original may be gone with no trace but this.
    fn repeats_a_write(&self, call: &Call) -> bool {
        let Some(past) = &self.run().past else { return false };
        if call.effect.is_read() {
            return false;
        }
        self.with_run(|run| {
            run.visit(self.visit.id).is_some_and(|visit| !visit.lineage.after_fork_point)
                && past.recording.wrote.contains(&run.place(self.visit.id).without_items())
        })
    }

    pub(super) async fn after_call(&self, call: &Call, mut result: Result<Data, Failure>) -> Result<Data, Failure> {
        for hook in self.hooks() {
            result = hook.after_call(self, call, result).await;
        }
        result
    }

    /// Waits at the budget's one gate, or fails its run.
    async fn await_budget(&self, budget: &Budget, limit: &str, message: String) {
        self.park_if_stopped(&self.id("")).await;
        if budget.limits.fail {
            let ending = Ending::Failed(Failure::new(FailureKind::Limit, message).at_step(self.step()));
            self.shared.record(Entry::RunStopping { scope: budget.scope, ending });
            return self.park(pending()).await;
        }
        let gate = self.account(budget).gate.unwrap_or_else(|| {
            let question = Question::new(GateKind::Budget, format!("{message}. Grant as much again?"));
            let limit = Some(ReachedLimit { account: budget.account.clone(), name: limit.into() });
            self.open_gate(Gate { scope: budget.scope, limit, ..self.new_gate(question) })
        });
        self.await_closing(gate).await;
    }
}
