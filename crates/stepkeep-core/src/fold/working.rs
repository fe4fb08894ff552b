//! Working time: how long calls were under way in a part of a visit, or in a child run of it.

use std::time::Duration;

use super::{EffectState, Progress, Run};
use crate::{EffectId, Timestamp, VisitId};

/// The key, within its part, of the timeout that counts working time.
pub const WORKING_TIMEOUT: &str = "working";

impl EffectState {
    /// A call in doubt has been started too, but what it waits for is a person.
    fn under_way_since(&self) -> Option<Timestamp> {
        (self.progress == Progress::Started && self.gate.is_none() && self.decision.is_none()).then_some(self.sent)
    }
}

impl Run {
    /// What a working timeout has counted by `now`, and whether it is counting. A call that was sent
    /// before `awake` was cut off with its process.
    pub fn worked(&self, timeout: &EffectId, awake: Timestamp, now: Timestamp) -> (Duration, bool) {
        let mut spans = self.effect(timeout).map(|timeout| timeout.worked.clone()).unwrap_or_default();
        let since = self.busy_since(timeout.visit, timeout.part(), awake);
        if let Some(since) = since {
            add_span(&mut spans, since, now);
        }
        (spans.iter().map(|(from, to)| to.since(*from)).sum(), since.is_some())
    }

    fn busy_since(&self, visit: VisitId, part: &str, awake: Timestamp) -> Option<Timestamp> {
        let since = |effect: &EffectState| match effect.child {
            Some(child) => self.scope(child)?.visits().filter_map(|visit| self.busy_since(visit, "", awake)).min(),
            None => effect.under_way_since().filter(|sent| *sent >= awake),
        };
        self.visit(visit)?.effects_in(part).filter_map(|(_, effect)| since(effect)).min()
    }

    /// Counts a try that ends now against each working timeout around it.
    pub(super) fn count_work(&mut self, id: &EffectId, now: Timestamp) {
        if !self.counts_work {
            return;
        }
        let Some(sent) = self.effect(id).and_then(|effect| effect.under_way_since()) else { return };
        for id in [id].into_iter().chain(self.parents(id.visit)).cloned().collect::<Vec<_>>() {
            let Some(visit) = self.visits.get_mut(&id.visit) else { continue };
            // One buffer for all, since together these keys are quadratic in the length of this one.
            let mut key = String::new();
            for segment in id.part().split_inclusive('/') {
                key.extend([segment, WORKING_TIMEOUT]);
                if let Some(timeout) = visit.effects.get_mut(&key) {
                    add_span(&mut timeout.worked, sent, now);
                }
                key.truncate(key.len() - WORKING_TIMEOUT.len());
            }
        }
    }
}

/// Adds a span that ends no earlier than the others, and merges those that it overlaps, so that parallel calls count once.
fn add_span(spans: &mut Vec<(Timestamp, Timestamp)>, mut from: Timestamp, to: Timestamp) {
    while let Some((earlier, _)) = spans.pop_if(|(_, end)| *end >= from) {
        from = from.min(earlier);
    }
    spans.push((from, to));
}
