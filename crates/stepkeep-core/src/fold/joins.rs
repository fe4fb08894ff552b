//! When a listening step fires.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scope::DueVisit;
use super::{Lineage, Scope, Visit};
use crate::{Data, Listen, VisitId};

/// What has reached an `all` or `settled` join since it last fired.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Round {
    pub(super) arrivals: BTreeMap<String, Data>,
    /// The labels whose arrival is an error.
    pub(super) failed: BTreeSet<String>,
    pub(super) lineage: Lineage,
}

/// A `first` join that an emission has just fired.
pub(super) struct Race {
    join: usize,
    winner: usize,
}

impl Scope {
    pub(super) fn trigger(&mut self, step: usize, last: Data, lineage: &Lineage) {
        self.push_due(DueVisit { step, last, failed: BTreeSet::new(), lineage: lineage.clone() });
    }

    /// Does nothing if the visit's branch has lost a race, and so is too late to run this step.
    fn push_due(&mut self, mut due_visit: DueVisit) {
        if due_visit.lineage.lost.iter().any(|(_, loser)| *loser == due_visit.step) {
            return;
        }
        // A branch that comes to the join itself has left that race behind.
        due_visit.lineage.lost.retain(|(join, _)| *join != due_visit.step);
        self.due.push_back(due_visit);
    }

    /// Passes `output` to the listeners of `labels`, and returns the races that `step` has thereby won.
    pub(super) fn emit(&mut self, step: usize, labels: &[String], output: &Data, lineage: &Lineage) -> Vec<Race> {
        let graph = self.graph.clone();
        let mut races = Vec::<Race>::new();
        for label in labels {
            for &listener in graph.listeners(label) {
                match &graph.steps()[listener].listen {
                    Some(Listen::All(wanted)) => {
                        if self.arrive(listener, label, output, lineage, wanted) {
                            self.fire(listener);
                        }
                    }
                    Some(Listen::Settled(wanted)) => {
                        self.arrive(listener, label, output, lineage, wanted);
                    }
                    Some(Listen::First(_)) if races.iter().any(|race| race.join == listener) => {}
                    Some(Listen::First(_)) => {
                        self.trigger(listener, output.clone(), lineage);
                        races.push(Race { join: listener, winner: step });
                    }
                    _ => self.trigger(listener, output.clone(), lineage),
                }
            }
        }
        races
    }

    /// A step that failed into its `on_error` has arrived, as far as `settled` is concerned.
    pub(super) fn settle_with_error(&mut self, step: &str, error: &Data, lineage: &Lineage) {
        let graph = self.graph.clone();
        for &listener in graph.listeners(step) {
            if let Some(Listen::Settled(wanted)) = &graph.steps()[listener].listen {
                self.arrive(listener, step, error, lineage, wanted);
                self.rounds.entry(listener).or_default().failed.insert(step.into());
            }
        }
    }

    /// Returns whether all that is `wanted` has now arrived.
    fn arrive(&mut self, join: usize, label: &str, output: &Data, lineage: &Lineage, wanted: &[String]) -> bool {
        let round = self.rounds.entry(join).or_default();
        round.arrivals.insert(label.into(), output.clone());
        round.failed.remove(label);
        round.lineage.merge(lineage);
        wanted.iter().all(|label| round.arrivals.contains_key(label))
    }

    pub(super) fn fire(&mut self, join: usize) {
        let Some(round) = self.rounds.remove(&join) else { return };
        let arrived = self.labels(join).iter().filter_map(|label| Some((label, round.arrivals.get(label)?)));
        let last: Value = arrived.map(|(label, output)| (label.clone(), Value::clone(output))).collect();
        self.push_due(DueVisit { step: join, last: Arc::new(last), failed: round.failed, lineage: round.lineage });
    }

    /// Withdraws the losers' visits, and keeps branches that are still on their way from starting one.
    pub(super) fn end_race(&mut self, race: &Race, visits: &mut BTreeMap<VisitId, Box<Visit>>) {
        let graph = self.graph.clone();
        let labels = self.labels(race.join);
        let losers: BTreeSet<_> = (0..graph.steps().len())
            .filter(|&step| step != race.winner && step != race.join)
            .filter(|&step| graph.steps()[step].emits().any(|label| labels.contains(label)))
            .collect();
        // A branch that can also lead to the winner is the start of a later race.
        let mark = |step: usize, lineage: &mut Lineage| {
            let ahead = graph.reach([step], Some(race.join), |_, _| true);
            if !ahead.contains(&race.winner) {
                lineage.lost.extend(losers.intersection(&ahead).map(|&loser| (race.join, loser)));
            }
        };
        self.due.retain(|due_visit| !losers.contains(&due_visit.step));
        for due_visit in &mut self.due {
            mark(due_visit.step, &mut due_visit.lineage);
        }
        self.rounds.retain(|join, _| !losers.contains(join));
        for (join, round) in &mut self.rounds {
            mark(*join, &mut round.lineage);
        }
        for (id, step) in &self.visits {
            let Some(visit) = visits.get_mut(id) else { continue };
            visit.withdrawn |= losers.contains(step);
            mark(*step, &mut visit.lineage);
        }
    }

    /// Fires each `settled` join that nothing more can reach.
    pub(super) fn fire_settled(&mut self) {
        let waiting: Vec<_> = self.rounds.keys().copied().filter(|&join| self.is_settled_join(join)).collect();
        for &join in &waiting {
            if !self.can_hear_more(join, true) {
                self.fire(join);
            }
        }
        // Joins in one loop can each wait for the other. With nothing else left, the earliest goes.
        if !waiting.is_empty() && self.visits.is_empty() && self.due.is_empty() {
            let order = self.graph.in_flow_order().into_iter();
            let mut stuck = order.filter(|join| waiting.contains(join) && !self.can_hear_more(*join, false));
            if let Some(join) = stuck.next() {
                self.fire(join);
            }
        }
    }

    /// Whether a step that can still run could send this join one of its labels. `from_other_settled` also counts the
    /// steps behind other `settled` joins that are waiting.
    fn can_hear_more(&self, join: usize, from_other_settled: bool) -> bool {
        let arrived = |join, label: &str| self.has_arrived(join, label);
        let (settled, all): (Vec<_>, Vec<_>) = self.rounds.keys().partition(|&&step| self.is_settled_join(step));
        let active: Vec<_> = self.active_steps().collect();
        // A half-met `all` that only this join can complete lies behind it. One that nothing can
        // complete holds it back, so that it does not fire on a part of its input.
        let eventually = self.graph.reach(active.iter().chain(&settled).copied(), None, arrived);
        let dead = all.into_iter().filter(|step| !eventually.contains(step));
        let mut sources: Vec<_> = active.iter().copied().chain(dead).collect();
        if from_other_settled {
            sources.extend(settled);
        }
        let labels = self.labels(join);
        self.graph.reach(sources, Some(join), arrived).into_iter().any(|step| {
            let step = &self.graph.steps()[step];
            step.emits().chain(step.on_error.is_some().then_some(&step.name)).any(|label| labels.contains(label))
        })
    }

    /// Each join that has heard something but not fired, with the labels that it has not heard.
    /// `all` joins come first, since they are what holds the others back.
    pub fn half_met(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        let mut rounds: Vec<_> = self.rounds.iter().collect();
        rounds.sort_by_key(|(join, _)| self.is_settled_join(**join));
        rounds.into_iter().map(|(&join, round)| {
            let missing = self.labels(join).iter().filter(|label| !round.arrivals.contains_key(*label));
            (self.graph.steps()[join].name.as_str(), missing.map(String::as_str).collect())
        })
    }

    /// The steps of the visits that are open or due.
    pub(super) fn active_steps(&self) -> impl Iterator<Item = usize> {
        self.visits.values().copied().chain(self.due.iter().map(|due_visit| due_visit.step))
    }

    pub(super) fn has_arrived(&self, join: usize, label: &str) -> bool {
        self.rounds.get(&join).is_some_and(|round| round.arrivals.contains_key(label))
    }

    fn is_settled_join(&self, step: usize) -> bool {
        matches!(self.graph.steps()[step].listen, Some(Listen::Settled(_)))
    }

    pub(super) fn labels(&self, step: usize) -> &[String] {
        self.graph.steps()[step].listen.as_ref().map_or(&[], Listen::labels)
    }
}
