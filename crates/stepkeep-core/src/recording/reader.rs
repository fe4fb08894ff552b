//! Reading a recording out of a journal.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{RecordedEffect, RecordedEnd, RecordedVisit};
use crate::{
    Corrupt, Data, EffectId, EffectInfo, Ending, Entry, Failure, FailureKind, Progress, Record, Run, ScopeId, VisitId,
};

/// A [`Recording`](super::Recording) with its visits by their ids, and its effects by the positions of their requests.
pub(crate) struct IndexedRecording {
    pub(crate) visits: BTreeMap<VisitId, RecordedVisit>,
    pub(crate) effects: BTreeMap<u64, RecordedEffect>,
    pub(super) wrote: BTreeSet<String>,
}

impl IndexedRecording {
    pub(crate) fn of(records: &[Record]) -> Result<Self, Corrupt> {
        let (first, rest) = records.split_first().ok_or(Corrupt::NoStart)?;
        let mut run = Run::begin(first)?;
        let mut reader = Reader::default();
        for record in rest {
            reader.read(&mut run, record)?;
        }
        let Reader { visits, mut effects, .. } = reader;
        for call in run.undos_due() {
            if let Some(recorded) = effects.get_mut(&call.requested) {
                recorded.undone = true;
            }
        }
        let wrote = run.start().past.as_ref().map(|past| past.recording.wrote.clone()).unwrap_or_default();
        Ok(Self { visits, effects, wrote })
    }
}

#[derive(Default)]
struct Reader {
    visits: BTreeMap<VisitId, RecordedVisit>,
    effects: BTreeMap<u64, RecordedEffect>,
    /// The position of the latest request at each key.
    latest: HashMap<EffectId, u64>,
    /// The visits that have failed, each with the `ended` that it had before. A resume puts that back.
    failed: HashMap<VisitId, Option<u64>>,
}

impl Reader {
    /// Applies the record to `run`, and notes what it has changed.
    fn read(&mut self, run: &mut Run, record: &Record) -> Result<(), Corrupt> {
        // These three need the run as it is before the record.
        let may_be_forgotten = self.effects_that_may_be_forgotten(run, &record.entry);
        let may_be_stopped = scope_that_may_be_stopped(run, &record.entry);
        self.rename_places(run, &record.entry);

        run.apply(record)?;

        if let Some(scope) = may_be_stopped {
            self.note_stop_by_limit(run, scope, record.seq);
        }
        for id in may_be_forgotten {
            if run.effect(&id).is_none()
                && let Some(seq) = self.latest.remove(&id)
            {
                self.effects.remove(&seq);
            }
        }
        self.update_visits(run, record);
        self.update_effects(run, record);
        Ok(())
    }

    /// The effects that leave the recording if this entry makes the run forget them.
    fn effects_that_may_be_forgotten(&self, run: &Run, entry: &Entry) -> Vec<EffectId> {
        let all_open = || self.latest.keys().filter(|id| run.effect(id).is_some()).cloned().collect::<Vec<_>>();
        match entry {
            Entry::RunResumed => all_open(),
            Entry::EffectDropped { id } => match run.effect(id) {
                // A child run takes its own effects with it.
                Some(effect) if effect.child.is_some() => all_open(),
                // A call that may have written stays, so that it is never made again.
                Some(effect) if !effect.may_have_written() => vec![id.clone()],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    fn rename_places(&mut self, run: &Run, entry: &Entry) {
        let Some((path, shape)) = run.reshaped_by(entry) else { return };
        for visit in self.visits.values_mut() {
            visit.place.rename(path, shape);
        }
        for effect in self.effects.values_mut() {
            effect.place.rename(path, shape);
        }
    }

    /// If a limit has failed this scope, its oldest open visit keeps that failure.
    fn note_stop_by_limit(&mut self, run: &Run, scope: ScopeId, seq: u64) {
        if let Some(scope) = run.scope(scope)
            && let Some(Ending::Failed(failure @ Failure { kind: FailureKind::Limit, .. })) = &scope.ending
            && let Some(visit) = scope.visits().next().and_then(|id| self.visits.get_mut(&id))
        {
            visit.stopped.get_or_insert(RecordedEnd::new(seq, Err(failure.clone())));
        }
    }

    fn update_visits(&mut self, run: &Run, record: &Record) {
        match &record.entry {
            Entry::VisitStarted { visit: id, .. } => {
                let (place, began) = (run.place(*id), record.time);
                self.visits.insert(*id, RecordedVisit { place, began, ended: None, outcome: None, stopped: None });
            }
            Entry::RunResumed => {
                let running = run.scopes().filter(|(_, scope)| scope.ending.is_none());
                for id in running.flat_map(|(_, scope)| scope.visits()) {
                    let Some(visit) = self.visits.get_mut(&id) else { continue };
                    visit.stopped = None;
                    if let Some(ended_before) = self.failed.remove(&id) {
                        visit.ended = ended_before;
                    }
                }
            }
            Entry::VisitRetried { .. } => {
                // A failure that the retry has gone past stays in the recording.
                self.failed.retain(|id, _| run.visit(*id).is_some_and(|visit| visit.failure.is_some()));
            }
            Entry::VisitFailed { visit: id, .. } => {
                let Some(visit) = self.visits.get_mut(id) else { return };
                self.failed.insert(*id, visit.ended.replace(record.seq));
            }
            Entry::VisitFinished { visit: id, outcome } => {
                let Some(visit) = self.visits.get_mut(id) else { return };
                visit.ended = Some(record.seq);
                visit.outcome = Some(outcome.digest());
            }
            Entry::VisitWithdrawn { visit: id } => {
                let Some(visit) = self.visits.get_mut(id) else { return };
                visit.ended = Some(record.seq);
            }
            _ => {}
        }
    }

    fn update_effects(&mut self, run: &Run, record: &Record) {
        match &record.entry {
            Entry::EffectRequested { id, purpose, request } if purpose.is_recorded() && id.visit != VisitId::RUN => {
                self.add_effect(run, id, purpose, request, record.seq);
            }
            Entry::EffectStarted { id, .. } | Entry::EffectFinished { id, .. } | Entry::EffectFailed { id, .. } => {
                self.copy_progress(run, id, record.seq);
            }
            Entry::EffectKept { id, purpose } => {
                let Some(recorded) = self.latest_at(id) else { return };
                recorded.purpose = purpose.clone();
            }
            Entry::EffectRetried { id, .. } => {
                let Some(recorded) = self.latest_at(id) else { return };
                recorded.sent = run.effect(id).is_some_and(|effect| effect.lost_answer);
            }
            Entry::UndoRegistered(call) => {
                let Some(recorded) = self.effects.get_mut(&call.requested) else { return };
                recorded.undoable = Some(run.start().call_id(call.requested));
                recorded.has_undo = true;
            }
            Entry::UndoEnded { call, undone } => {
                let Some(recorded) = self.effects.get_mut(call) else { return };
                recorded.undone = *undone;
                recorded.undone_at = undone.then_some(record.seq);
            }
            _ => {}
        }
    }

    fn add_effect(&mut self, run: &Run, id: &EffectId, purpose: &EffectInfo, request: &Data, seq: u64) {
        let effect = RecordedEffect {
            place: run.place(id.visit),
            purpose: purpose.clone(),
            request: request.clone(),
            rewritten: None,
            end: None,
            decided: false,
            decided_by: Vec::new(),
            wrote: false,
            sent: false,
            undoable: None,
            has_undo: false,
            undone: false,
            undone_at: None,
        };
        self.latest.insert(id.clone(), seq);
        self.effects.insert(seq, effect);
    }

    /// For an effect that has just been sent, or has just ended, at position `seq`.
    fn copy_progress(&mut self, run: &Run, id: &EffectId, seq: u64) {
        let (Some(recorded), Some(effect)) = (self.latest_at(id), run.effect(id)) else { return };
        recorded.rewritten = effect.rewritten.then(|| effect.request.clone());
        recorded.decided = effect.decided;
        recorded.decided_by.clone_from(&effect.decided_by);
        recorded.undoable = match run.recorded(id) {
            Some(original) if effect.is_taken => original.undoable.clone(),
            _ => None,
        };
        if let Progress::Done(result) = &effect.progress {
            recorded.end = Some(RecordedEnd::new(seq, result.clone()));
            recorded.wrote = effect.wrote;
        } else {
            recorded.sent = true;
            recorded.wrote = !effect.purpose.effect.is_read();
        }
    }

    fn latest_at(&mut self, id: &EffectId) -> Option<&mut RecordedEffect> {
        self.effects.get_mut(self.latest.get(id)?)
    }
}

/// The scope that this entry stops, or whose budget gate it decides.
fn scope_that_may_be_stopped(run: &Run, entry: &Entry) -> Option<ScopeId> {
    match entry {
        Entry::RunStopping { scope, .. } => Some(*scope),
        Entry::GateDecided { gate, .. } => run.gate(*gate).filter(|gate| gate.limit.is_some()).map(|gate| gate.scope),
        _ => None,
    }
}
