//! Calls that may or may not have happened.

use std::sync::Arc;

use futures::future::pending;
use stepkeep_core::{
    Approvers, Decision, EffectId, EffectState, Failure, FailureKind, GateKind, Progress, Question, Run, verify_part,
};

use super::Context;
use super::gate::refusal;
use crate::drive::MAX_CRASHES;
use crate::{Call, Finding, Try, Verify};

/// Whether it is an idempotent write that has had a try with no answer, and no success since.
pub(super) fn awaits_resend(effect: &EffectState) -> bool {
    effect.purpose.idempotent_write && effect.may_have_written() && !matches!(effect.progress, Progress::Done(_))
}

/// What a model is told in place of `null`, at which it might make the call again.
const HAPPENED: &str = "The answer to this call was lost. A person has checked, and it did happen.";

impl Context {
    /// Whether only a person can settle it.
    pub(super) fn is_in_doubt(&self, id: &EffectId, effect: &EffectState, is_out_of_tries: bool) -> bool {
        if effect.purpose.once {
            return effect.progress == Progress::Started;
        }
        let was_put_to_a_person = effect.gate.is_some() || effect.decision.is_some();
        // An undo cannot fail its run, so only this stops one that keeps crashing its process.
        let is_given_up =
            || self.with_run(|run| run.is_stopped(id) || (self.is_in_undo() && run.crashes() >= MAX_CRASHES));
        awaits_resend(effect) && (is_out_of_tries || was_put_to_a_person || is_given_up())
    }

    /// Returns whether it is to be sent again. `why` is known if the last try was made in this process.
    pub(super) async fn settle_doubt(
        &self,
        id: &EffectId,
        effect: &EffectState,
        call: &Call,
        why: Option<&str>,
    ) -> bool {
        let why = match why {
            Some(why) => why,
            None if effect.purpose.once => "its process ended before the answer was recorded",
            None => "its step was stopped before it had an answer",
        };
        let prompt = format!("`{}` may or may not have run: {why}", effect.purpose.name);
        if call.business_key.is_some() && effect.gate.is_none() && self.take_settled_key(id, effect, call).await {
            return false;
        }
        // A user cannot look into the other system.
        let approvers = call.approvers.clone().filter(|approvers| *approvers != Approvers::User);
        let idempotency_key = match &call.own_key {
            Some(rule) => rule(&effect.request).ok(),
            None => Some(self.idempotency_key(id, effect)),
        };
        let description = call.description.clone();
        let mut question =
            Question { approvers, description, idempotency_key, ..Question::new(GateKind::InDoubt, prompt) };
        match (&effect.decision, &call.verify) {
            (Some(Decision::Approve { .. }), _) => return true,
            (Some(Decision::Answer { value }), _) if call.fits.as_ref().is_some_and(|fits| !fits(value)) => {
                question.prompt += ". The last answer does not have the type of its result";
            }
            (Some(Decision::Answer { value }), _) => {
                let result =
                    if call.chosen_by_model && value.is_null() { Arc::new(HAPPENED.into()) } else { value.clone() };
                self.succeed(id, call, Ok(result), None).await;
                return false;
            }
            (Some(decision), _) => {
                self.end(id, Err(refusal("the call did not happen", decision)), None);
                return false;
            }
            (None, _) if self.can_ask() && self.with_run(Run::is_ending) => self.park(pending()).await,
            (None, Some(verify)) if effect.gate.is_none() => match self.verify(id, effect, verify).await {
                Ok((Finding { output, has_happened: true }, _))
                    if call.fits.as_ref().is_none_or(|fits| fits(&output)) =>
                {
                    self.succeed(id, call, self.after_call(call, Ok(output)).await, None).await;
                    return false;
                }
                Ok((Finding { has_happened: false, .. }, true)) if verify.resends && !self.is_stopped(id) => {
                    return true;
                }
                Ok((Finding { output, has_happened }, _)) => {
                    question.prompt += if has_happened {
                        ". What its `verify` found does not have the type of its result"
                    } else {
                        ". Its `verify` did not find it"
                    };
                    question.found = Some(output);
                }
                Err(failure) => question.prompt += &format!(". Its `verify` failed: {failure}"),
            },
            (None, _) => {}
        }
        if self.can_ask() {
            self.await_gate(id, question).await;
        } else {
            self.end(id, Err(Failure::new(FailureKind::Tool, question.prompt)), None);
        }
        false
    }

    /// Also returns whether this is the call's first doubt. The read belongs to no step, since the call's own may
    /// have been stopped.
    async fn verify(&self, id: &EffectId, effect: &EffectState, verify: &Verify) -> Result<(Finding, bool), Failure> {
        let cx = Self::of_scope(&self.shared, &self.shared.lock(), self.visit.scope, self.step());
        let Some(cx) = cx else { return self.park(pending()).await };
        let cx = Self { branch: self.current_branch(), ..cx }.part(&verify_part(effect.seq));
        // Each try has a part of its own, so an effect in another part is from an earlier doubt.
        let own = effect.tries.to_string();
        let mut is_first = true;
        cx.read_effects(|key, _| is_first &= key.split('/').next() == Some(&own));
        let attempt = Try { request: effect.request.clone(), idempotency_key: self.idempotency_key(id, effect) };
        Ok(((verify.look)(cx.part(&own), attempt).await?, is_first))
    }

    pub(super) fn is_in_verify(&self) -> bool {
        !self.is_in_step() && self.part.starts_with("verify.")
    }

    /// Whether a stop waits a little for the answer to a try. An idempotent write is aborted where it has run out of
    /// time itself, or where a resume would send it again.
    pub(super) fn gets_grace(&self, effect: &EffectState) -> bool {
        effect.purpose.once || (effect.purpose.idempotent_write && !self.is_late() && !self.shared.lock().is_leaving())
    }

    /// For a call that has been stopped. It resolves only if that puts the call in doubt.
    pub(super) async fn await_doubt(&self, id: &EffectId, effect: &EffectState) {
        if awaits_resend(effect) && !self.shared.lock().is_leaving() {
            self.await_stop(id).await;
        } else {
            self.park(pending()).await
        }
    }

    pub(super) async fn await_stop(&self, id: &EffectId) {
        self.park(self.shared.until(|live| live.run.is_stopped(id).then_some(()))).await;
    }
}
