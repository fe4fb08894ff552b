//! Calls that may or may not have happened.

use futures::future::pending;
use stepkeep_core::{Decision, EffectId, EffectState, Failure, FailureKind, GateKind, Progress, Question, ScopeId};

use super::Context;
use super::gate::refusal;
use crate::Call;

/// Whether it is an idempotent write that has had a try with no answer, and no success since.
pub(super) fn awaits_resend(effect: &EffectState) -> bool {
    effect.purpose.idempotent_write && effect.may_have_written() && !matches!(effect.progress, Progress::Done(_))
}

impl Context {
    /// Whether only a person can settle it.
    pub(super) fn is_in_doubt(&self, id: &EffectId, effect: &EffectState, is_out_of_tries: bool) -> bool {
        if effect.purpose.once {
            return effect.progress == Progress::Started;
        }
        let was_put_to_a_person = effect.gate.is_some() || effect.decision.is_some();
        awaits_resend(effect) && (is_out_of_tries || was_put_to_a_person || self.with_run(|run| run.is_stopped(id)))
    }

    /// Returns whether they want it sent again. `why` is known if the last try was made in this process.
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
        match &effect.decision {
            Some(Decision::Approve { .. }) => return true,
            Some(Decision::Answer { value }) if call.fits.as_ref().is_some_and(|fits| !fits(value)) => {
                let prompt = format!("{prompt}. The last answer does not have the type of its result");
                self.await_gate(id, Question::new(GateKind::InDoubt, prompt)).await;
            }
            Some(Decision::Answer { value }) => self.end(id, Ok(value.clone()), None),
            Some(decision) => self.end(id, Err(refusal("the call did not happen", decision)), None),
            None if !self.is_in_step() => self.end(id, Err(Failure::new(FailureKind::Tool, prompt)), None),
            None if self.with_run(|run| run.scope_is_stopped(ScopeId::ROOT)) => self.park(pending()).await,
            None => self.await_gate(id, Question::new(GateKind::InDoubt, prompt)).await,
        }
        false
    }

    /// Whether a stop waits a little for the answer to a try. An idempotent write is aborted where it has run out of time
    /// itself, or where a resume would send it again.
    pub(super) fn gets_grace(&self, effect: &EffectState) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| self.now() >= deadline);
        effect.purpose.once || (effect.purpose.idempotent_write && !is_late && !self.shared.lock().is_leaving())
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
