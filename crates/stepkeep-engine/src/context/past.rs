//! In a replay or a fork: taking the past run's results, in the order in which they came there.

use futures::channel::oneshot;
use futures::future::pending;
use stepkeep_core::{EffectId, EffectKind, Ending, Entry, FailureKind, Progress, RecordedEffect, RecordedEnd, Spend};

use super::Context;
use super::effect::result_entry;
use crate::Limits;
use crate::fate::Fate;

impl Context {
    /// Ends the effect with its recorded result, if it may use one. With none, a fork goes on live, and a replay parks.
    pub(super) async fn take_from_past(&self, id: &EffectId) {
        let effect = self.effect_state(id).await;
        if effect.progress != Progress::Requested || effect.gate.is_some() || effect.decision.is_some() {
            return;
        }
        let is_replay = self.shared.is_replay;
        let recorded = self.with_run(|run| run.recorded(id).cloned());
        // A stop must wait for a replayed write, as it did for the original.
        if is_replay && recorded.as_ref().is_some_and(|recorded| recorded.sent && recorded.purpose.can_be_in_doubt()) {
            self.shared.record(Entry::EffectStarted {
                id: id.clone(),
                reserved: Spend::default(),
                accounts: Vec::new(),
            });
        }
        let position = recorded.as_ref().and_then(|recorded| recorded.end.as_ref()).map(|end| end.seq);
        self.await_recorded_order(position).await;
        let mut usable = recorded.filter(|recorded| is_replay || self.fork_may_reuse(id, recorded));
        if !is_replay && let Some(call) = usable.as_ref().and_then(|recorded| recorded.undoable.as_ref()) {
            let taken = Fate::Taken { by: self.run().id.clone() };
            if self.ask_store(self.shared.engine.propose_fate(call, taken)).await == Fate::Undone {
                usable = None;
            }
            // This parks if the effect has gone while the store was asked.
            self.effect_state(id).await;
        }
        match usable.and_then(|recorded| Some((recorded.end?.into_result(), recorded.rewritten, recorded.wrote))) {
            Some((result, rewritten, wrote)) => {
                if let Some(request) = rewritten {
                    self.shared.record(Entry::EffectRewritten { id: id.clone(), request });
                }
                let mut entry = result_entry(id, result, None, true);
                if let Entry::EffectFailed { happened, .. } = &mut entry {
                    *happened = wrote;
                }
                self.shared.record(entry);
            }
            None if is_replay => self.park(pending()).await,
            None => {}
        }
    }

    fn fork_may_reuse(&self, id: &EffectId, recorded: &RecordedEffect) -> bool {
        let lineage = self.with_run(|run| run.visit(id.visit).map(|visit| visit.lineage.clone())).unwrap_or_default();
        // A fork may have another mode, so its hooks are asked again.
        let was_denied =
            recorded.end.iter().flat_map(|end| &end.error).any(|failure| failure.kind == FailureKind::Denied);
        if lineage.after_fork_point || recorded.undone || was_denied {
            return false;
        }
        if !lineage.diverged {
            return true;
        }
        // Something before it was not as recorded, so a result that depends on what came before no longer holds.
        !(recorded.decided || recorded.purpose.kind == EffectKind::History || self.may_rest_on_undone(recorded))
    }

    /// Whether this write was made between another call and that call's undo. The undo may have reversed it too, as
    /// deleting an account also removes the rights that it was given.
    fn may_rest_on_undone(&self, recorded: &RecordedEffect) -> bool {
        let spans = self.shared.undone_spans.get_or_init(|| {
            let effects = self.run().past.iter().flat_map(|past| &past.recording.effects);
            let span = |call: &RecordedEffect| Some(call.end.as_ref()?.seq..call.undone_at.unwrap_or(u64::MAX));
            effects.filter(|call| call.undone).filter_map(span).collect()
        });
        recorded.wrote && recorded.end.as_ref().is_some_and(|end| spans.iter().any(|span| span.contains(&end.seq)))
    }

    /// Makes visits end in the order in which they ended in the past run.
    pub(crate) async fn await_recorded_end(&self, is_stopped: bool) {
        let Some(past) = &self.run().past else { return };
        let recorded = self.with_run(|run| run.recorded_visit(self.visit.id).map(|visit| visit.ended));
        let runaway = self.visit.id.0 > past.recording.visits.len() as u64 + Limits::DEFAULT_VISITS;
        if self.shared.is_replay && !is_stopped && (recorded == Some(None) || runaway) {
            self.park(pending::<()>()).await;
        }
        self.await_recorded_order(recorded.flatten()).await;
    }

    /// In a replay, stops the visit's scope where a limit stopped it in the past run.
    pub(crate) async fn repeat_stop(&self) {
        let stop = self.with_run(|run| run.recorded_visit(self.visit.id)?.stopped.clone());
        if self.shared.is_replay
            && let Some(RecordedEnd { seq, error: Some(failure), .. }) = stop
        {
            self.await_recorded_order(Some(seq)).await;
            self.shared.record(Entry::RunStopping { scope: self.visit.scope, ending: Ending::Failed(failure) });
        }
    }

    /// Waits until all that came earlier in the past run has happened. With no position, it goes last.
    async fn await_recorded_order(&self, position: Option<u64>) {
        let (waiter, resumed) = oneshot::channel();
        {
            let live = &mut *self.shared.lock();
            live.next_waiter += 1;
            live.recorded_results.insert((position.unwrap_or(u64::MAX), live.next_waiter), waiter);
        }
        let _ = resumed.await;
    }
}
