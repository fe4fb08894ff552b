//! Where a replay begins.

use std::sync::Arc;

use super::{Corrupt, EffectState, Progress, Run};
use crate::recording::{IndexedRecording, Unmatched};
use crate::{Entry, Past, Record, Recording, VisitId};

impl Run {
    /// The run as its last upgrade left it, with all that came later as its past. What came before ran under other
    /// definitions, and is taken as it is. `None` if it was never upgraded.
    pub fn at_last_upgrade(records: &[Record]) -> Result<Option<Self>, Corrupt> {
        let Some(at) = records.iter().rposition(|record| matches!(record.entry, Entry::RunUpgraded(_))) else {
            return Ok(None);
        };
        let belongs_to_upgrade = |record: &&Record| {
            use Entry::{ChildUpgraded, EffectDropped, EffectKept, GateWithdrawn, UndoRegistered};
            matches!(
                record.entry,
                ChildUpgraded { .. }
                    | EffectKept { .. }
                    | EffectDropped { .. }
                    | GateWithdrawn { .. }
                    | UndoRegistered(_)
            )
        };
        let end_of_upgrade = at + 1 + records[at + 1..].iter().take_while(belongs_to_upgrade).count();
        let (before, after) = records.split_at(end_of_upgrade);
        let mut run = Self::of(before)?;
        let is_resumed = after.iter().any(|record| record.entry == Entry::RunResumed);
        if is_resumed && (run.ended.is_some() || run.root().ending.is_some()) {
            run.revive();
        }
        run.begin_replay(IndexedRecording::of(records)?);
        Ok(Some(run))
    }

    /// Whatever is unfinished goes back to being only requested, so that the recording answers it.
    fn begin_replay(&mut self, mut later: IndexedRecording) {
        self.forget_what_was_made_again(&later);
        let mut recording = Recording::default();
        for (id, visit) in self.visits.iter_mut().filter(|(id, _)| **id != VisitId::RUN) {
            visit.recorded = later.visits.remove(id).map(|recorded| push(&mut recording.visits, recorded));
            for effect in visit.effects.values_mut() {
                effect.recorded = None;
                if !matches!(effect.progress, Progress::Done(_)) {
                    effect.progress = Progress::Requested;
                    effect.gate = None;
                    effect.decision = None;
                    effect.lost_answer = false;
                    effect.recorded = later.effects.remove(&effect.seq).map(|it| push(&mut recording.effects, it));
                }
            }
        }
        let (matched_visits, matched_effects) = (recording.visits.len(), recording.effects.len());
        recording.visits.extend(later.visits.split_off(&self.next_visit()).into_values());
        recording.effects.extend(later.effects.split_off(&self.seq).into_values());
        self.unmatched = Unmatched::after(&recording, matched_visits, matched_effects);
        self.gates.clear();
        self.votes.clear();
        // A stop still waits for the calls that the recording is to answer.
        for (id, calls) in &mut self.unanswered {
            match self.visits.get(id) {
                Some(visit) if *id != VisitId::RUN => calls.retain(|key, _| visit.effects.contains_key(key)),
                _ => calls.clear(),
            }
        }
        self.unanswered.retain(|_, calls| !calls.is_empty());
        self.signals.clear();
        let start = Arc::make_mut(&mut self.start);
        start.past = Some(Past { run: start.id.clone(), from: None, recording, gates: Vec::new() });
    }

    /// A recording leaves out the failures that a resume has gone past, and has the later request in their place.
    fn forget_what_was_made_again(&mut self, later: &IndexedRecording) {
        let mut gone = Vec::new();
        for (id, visit) in self.visits.iter().filter(|(id, _)| **id != VisitId::RUN) {
            let is_gone =
                |effect: &EffectState| effect.purpose.is_recorded() && !later.effects.contains_key(&effect.seq);
            gone.extend(visit.effects.iter().filter(|(_, effect)| is_gone(effect)).map(|(key, _)| (*id, key.clone())));
        }
        for (visit, key) in gone {
            self.forget_effect(visit, &key);
        }
    }
}

/// Returns its position.
fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
