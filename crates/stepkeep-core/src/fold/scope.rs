//! One flow's part of a run: its state, and the steps that are due.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::joins::Round;
use crate::{AccountId, Change, Data, EffectId, Ending, Failure, FailureKind, Graph, Op, State, Undoable, VisitId};

/// A scope as expressions see it. A clone is a snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub input: Data,
    pub state: State,
    /// For each step that has finished: how often, and its latest output.
    pub steps: RedBlackTreeMapSync<String, (u64, Data)>,
}

impl View {
    /// The view once a visit of `step` has finished with this output and patch.
    pub fn after(&self, step: &str, output: &Data, patch: &[Change]) -> Result<Self, Failure> {
        let mut view = self.clone();
        patch.iter().try_for_each(|change| view.state.apply(change))?;
        view.steps.insert_mut(step.into(), (self.visits(step) + 1, output.clone()));
        Ok(view)
    }

    pub fn visits(&self, step: &str) -> u64 {
        self.steps.get(step).map_or(0, |(count, _)| *count)
    }
}

/// What a visit inherits from those that led to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lineage {
    /// In a fork: something on the way here was not as recorded.
    pub diverged: bool,
    /// In a fork: the way here passed the step that it was forked from.
    pub after_fork_point: bool,
    /// Pairs of a `first` join that has fired, and a step that this branch is too late to run.
    pub(super) lost: BTreeSet<(usize, usize)>,
}

impl Lineage {
    pub(super) fn merge(&mut self, other: &Self) {
        self.diverged |= other.diverged;
        self.after_fork_point |= other.after_fork_point;
        self.lost.extend(&other.lost);
    }
}

/// A visit that is due.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DueVisit {
    pub(super) step: usize,
    pub(super) last: Data,
    pub(super) failed: BTreeSet<String>,
    pub(super) lineage: Lineage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    pub graph: Arc<Graph>,
    pub view: View,
    /// See [`Place::path`](crate::Place::path).
    pub path: String,
    pub parent: Option<EffectId>,
    pub accounts: Vec<AccountId>,
    /// Set once it starts nothing new.
    pub ending: Option<Ending>,
    /// The open visits, each with its step.
    pub(super) visits: BTreeMap<VisitId, usize>,
    /// For each step, how many visits have begun.
    pub(super) begun: BTreeMap<String, u64>,
    pub(super) due: VecDeque<DueVisit>,
    /// The joins that are half met.
    pub(super) rounds: BTreeMap<usize, Round>,
    /// For each key of the state, the position and the step of its last patch.
    pub(super) patched: BTreeMap<String, (u64, String)>,
    pub(super) last_output: Data,
    /// Its own calls that have an undo, and those of its children that have completed.
    pub(super) undoables: Vec<Undoable>,
    /// Its end has had calls undone, so it cannot go on from there.
    pub is_undone: bool,
    /// The position of the record that gave it its graph.
    pub(super) shaped_at: u64,
}

/// How a scope with nothing left to do ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    /// Every branch ran out. Holds the output of the visit that finished last.
    Finished(Data),
    Stopped(Ending),
}

impl Scope {
    pub(super) fn new(graph: Arc<Graph>, input: Data, state: &Value, lineage: Lineage) -> Self {
        let due = graph.starts().map(|step| DueVisit {
            step,
            last: Data::default(),
            failed: BTreeSet::new(),
            lineage: lineage.clone(),
        });
        Self {
            due: due.collect(),
            graph,
            view: View { input, state: State::new(state), steps: RedBlackTreeMapSync::new_sync() },
            path: String::new(),
            parent: None,
            accounts: Vec::new(),
            ending: None,
            visits: BTreeMap::new(),
            begun: BTreeMap::new(),
            rounds: BTreeMap::new(),
            patched: BTreeMap::new(),
            last_output: Data::default(),
            undoables: Vec::new(),
            is_undone: false,
            shaped_at: 0,
        }
    }

    pub fn visits(&self) -> impl Iterator<Item = VisitId> {
        self.visits.keys().copied()
    }

    /// `None` while there is work to do or to wait for.
    pub fn conclusion(&self) -> Option<Conclusion> {
        if let Some(ending) = &self.ending {
            return Some(Conclusion::Stopped(ending.clone()));
        }
        if !self.visits.is_empty() || !self.due.is_empty() {
            return None;
        }
        Some(match self.half_met().next() {
            None => Conclusion::Finished(self.last_output.clone()),
            Some((step, missing)) => {
                let message = format!(
                    "`{step}` is still waiting for `{}`, and nothing is left that could send it; \
                     if that branch is optional, listen with `settled`",
                    missing.join("`, `")
                );
                Conclusion::Stopped(Ending::Failed(Failure::new(FailureKind::Join, message).at_step(step)))
            }
        })
    }

    /// Refuses a `set` that would lose what another visit has written since position `began`.
    pub(super) fn check_conflicts(&self, step: &str, began: u64, patch: &[Change]) -> Result<(), Failure> {
        for change in patch.iter().filter(|change| change.op == Op::Set) {
            let Some((_, other)) = self.patched.get(&change.key).filter(|(seq, _)| *seq > began) else { continue };
            if change.literal && self.view.state.get(&change.key).is_some_and(|now| now.to_value() == *change.value) {
                continue;
            }
            let message = format!(
                "`{step}` sets `state.{}`, which `{other}` has changed since `{step}` began; use `add` or \
                 `append`, which merge, or give each step its own key",
                change.key
            );
            return Err(Failure::new(FailureKind::Patch, message));
        }
        Ok(())
    }
}
