//! What becomes of an effect that was requested before an upgrade, when its step now asks for something else.
//!
//! One that nothing has come of is dropped, and requested anew. Any other is kept, and answers the new request.

use stepkeep_core::{
    Data, EffectId, EffectInfo, EffectKind, EffectState, Entry, Failure, FailureKind, Progress, Run, json,
};

use super::Context;
use super::effect::described;
use crate::Call;

impl Context {
    /// Says what the call or the part at `key` stands for besides its request, such as its address. An upgrade compares
    /// that under the old definition and the new one.
    pub fn fingerprint(&self, key: &str, fingerprint: impl FnOnce() -> Option<serde_json::Value>) {
        if self.shared.is_rehearsal
            && let Some(fingerprint) = fingerprint()
        {
            self.shared.lock().rehearsal.fingerprints.insert(self.id(key), json::digest(&fingerprint));
        }
    }

    /// Whether the effect that was requested at this position is from before the run's last upgrade.
    pub fn predates_upgrade(&self, requested: u64) -> bool {
        self.with_run(|run| run.predates_upgrade(requested))
    }

    /// A visit that has come to its end in a rehearsal stays open.
    pub(crate) async fn end_rehearsal(&self, result: Option<Result<Data, Failure>>) {
        if let Some(Err(failure)) = result {
            self.shared.lock().rehearsal.failures.push(failure.at_step(self.step()));
        }
        self.park(std::future::pending()).await
    }

    /// Drops all effects in this part, unless something has come of one. Returns whether it has.
    pub fn drop_outdated(&self) -> bool {
        let live = &mut *self.shared.lock();
        let effects = live.run.visit(self.visit.id).into_iter().flat_map(|visit| visit.effects_in(&self.part));
        let ids: Vec<_> = effects.map(|(key, _)| EffectId::new(self.visit.id, key)).collect();
        if ids.iter().any(|id| live.run.effect(id).is_some_and(|effect| must_stay(&live.run, id, effect))) {
            return false;
        }
        for id in ids {
            live.drop_effect(id);
        }
        true
    }

    /// `purpose` is that of `call`, which differs from the effect's. Afterwards the effect either matches or is gone.
    pub(super) fn reconcile(
        &self,
        id: &EffectId,
        old: &EffectState,
        purpose: EffectInfo,
        call: &Call,
    ) -> Result<(), Failure> {
        let live = &mut *self.shared.lock();
        // A value that a person has given holds, however the question is worded. A yes holds only for what was asked.
        let is_answer = old.purpose.kind == EffectKind::Question
            && matches!(old.progress, Progress::Done(Ok(_)))
            && !old.request["schema"].is_null()
            && old.request["schema"] == call.request["schema"];
        let is_kept = old.purpose.hash == purpose.hash || must_stay(&live.run, id, old) || is_answer;
        if !is_kept {
            live.drop_effect(id.clone());
            return Ok(());
        }
        if (old.purpose.kind, &old.purpose.name) != (purpose.kind, &purpose.name) {
            let message = format!(
                "step `{}` has acted on {}, and the new definition has {} in its place",
                self.step(),
                described(old.purpose.kind, &old.purpose.name),
                described(purpose.kind, &purpose.name),
            );
            return Err(Failure::new(FailureKind::Changed, message));
        }
        // What has been sent is in doubt, or not, by the rules that it was sent under.
        let is_unsent = old.progress == Progress::Requested;
        let kept = if is_unsent {
            purpose
        } else {
            EffectInfo { hash: purpose.hash, has_undo: purpose.has_undo, ..old.purpose.clone() }
        };
        let is_settled = matches!(old.progress, Progress::Done(_)) && kept.hash == old.purpose.hash;
        if kept != old.purpose && !is_settled {
            live.record(Entry::EffectKept { id: id.clone(), purpose: kept });
        }
        Ok(())
    }
}

/// Whether it has written, has used a signal up, or has given a result that a write has followed.
fn must_stay(run: &Run, id: &EffectId, effect: &EffectState) -> bool {
    let has_written = |key: &str, effect: &EffectState| {
        effect.wrote || effect.may_have_written() || (effect.child.is_some() && run.has_unanswered(id.visit, key))
    };
    // The items of a `for_each` do not depend on each other.
    let item = effect.purpose.item.map(|item| format!("{item}/")).filter(|part| id.key.starts_with(part));
    let led_to_a_write = || {
        let mut others =
            run.visit(id.visit).into_iter().flat_map(|visit| visit.effects_in(item.as_deref().unwrap_or("")));
        effect.ended.is_some_and(|ended| others.any(|(key, later)| later.seq > ended && has_written(key, later)))
    };
    has_written(&id.key, effect) || effect.took_signal || led_to_a_write()
}
