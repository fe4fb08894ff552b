//! A run's results, arranged for a replay or a fork to look up.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Corrupt, Data, Decider, EffectId, EffectInfo, EffectKind, Ending, Entry, Failure, FailureKind, Outcome, Progress,
    Record, Run, Shape, Timestamp, VisitId, json,
};

/// The name of a timeout by which a step has cancelled one of its effects.
pub const CANCEL: &str = "cancel";

/// Where in a run a visit happened, in terms that outlast an edit of the flow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The steps and items that lead to a child run, as in `each[2]/`. Empty for the root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub step: String,
}

impl Place {
    /// The same for all items, since an edit can move an item to another index.
    pub fn without_items(&self) -> String {
        let steps = self.path.split('/').filter_map(|step| step.split('[').next());
        steps.collect::<Vec<_>>().join("/") + &self.step
    }

    pub(crate) fn rename(&mut self, path: &str, shape: &Shape) {
        if self.path == path {
            self.step = shape.name_of(&self.step).into();
        } else {
            self.path = renamed(&self.path, path, shape);
        }
    }
}

/// A place in words, after the steps of the scope at `path` have been renamed.
fn renamed(place: &str, path: &str, shape: &Shape) -> String {
    let Some(inside) = place.strip_prefix(path) else { return place.into() };
    let (step, rest) = inside.split_at(inside.find(['/', '[']).unwrap_or(inside.len()));
    format!("{path}{}{rest}", shape.name_of(step))
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.path, self.step)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedEffect {
    pub place: Place,
    pub purpose: EffectInfo,
    pub request: Data,
    /// The request as a hook or a person changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Data>,
    /// An effect that was cut off has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<RecordedEnd>,
    /// The result is someone's consent or refusal, and not the outcome of a call.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub decided: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decided_by: Vec<Decider>,
    /// It changed the world, or may have.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub wrote: bool,
    /// It was sent, and its end, if it has one, did not come in a pause after a definite failure.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sent: bool,
    /// The [id](crate::Start::call_id) of the call that made its result, if that has an undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoable: Option<String>,
    /// That call was this run's own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_undo: bool,
    /// It has been undone, or is about to be.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub undone: bool,
    /// The position of its undo's end, once that has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undone_at: Option<u64>,
}

/// A result, with its position in the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedEnd {
    pub seq: u64,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub output: Data,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

impl RecordedEnd {
    fn new(seq: u64, result: Result<Data, Failure>) -> Self {
        Self { seq, error: result.as_ref().err().cloned(), output: result.unwrap_or_default() }
    }

    pub fn into_result(self) -> Result<Data, Failure> {
        self.error.map_or(Ok(self.output), Err)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedVisit {
    pub place: Place,
    pub began: Timestamp,
    /// The position of its end in the journal.
    pub ended: Option<u64>,
    /// A digest of its outcome.
    pub outcome: Option<String>,
    /// A limit failed its scope while it was open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<RecordedEnd>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub visits: Vec<RecordedVisit>,
    pub effects: Vec<RecordedEffect>,
    /// Only from forks of journal version 1: the steps at which their originals wrote. Later forks ask the store.
    pub wrote: BTreeSet<String>,
}

impl Recording {
    /// Reads a journal. A failure that `resume` went past is left out, as if it had not happened.
    pub fn of(records: &[Record]) -> Result<Self, Corrupt> {
        let Reading { visits, effects, wrote } = Reading::of(records)?;
        Ok(Self { visits: visits.into_values().collect(), effects: effects.into_values().collect(), wrote })
    }
}

/// A [`Recording`] whose effects are still known by the positions of their requests.
pub(crate) struct Reading {
    pub(crate) visits: BTreeMap<VisitId, RecordedVisit>,
    pub(crate) effects: BTreeMap<u64, RecordedEffect>,
    wrote: BTreeSet<String>,
}

impl Reading {
    pub(crate) fn of(records: &[Record]) -> Result<Self, Corrupt> {
        let mut run = Run::begin(records.first().ok_or(Corrupt::NoStart)?)?;
        let mut visits = BTreeMap::<VisitId, RecordedVisit>::new();
        let mut effects = BTreeMap::<u64, RecordedEffect>::new();
        let mut latest = HashMap::<EffectId, u64>::new();
        // The visits whose failure stands, each with its end before that, which a retry went past.
        let mut failed = HashMap::<VisitId, Option<u64>>::new();
        for record in &records[1..] {
            let open = |run: &Run| latest.keys().filter(|id| run.effect(id).is_some()).cloned().collect::<Vec<_>>();
            let before = match &record.entry {
                Entry::RunResumed => Some(open(&run)),
                // A child run takes its own effects with it.
                Entry::EffectDropped { id } if run.effect(id).is_some_and(|it| it.child.is_some()) => Some(open(&run)),
                // A call in doubt is never made anew.
                Entry::EffectDropped { id } if run.effect(id).is_some_and(|it| !it.may_have_written()) => {
                    Some(vec![id.clone()])
                }
                _ => None,
            };
            let limited = match &record.entry {
                Entry::RunStopping { scope, .. } => Some(*scope),
                Entry::GateDecided { gate, .. } => {
                    run.gate(*gate).filter(|gate| gate.limit.is_some()).map(|gate| gate.scope)
                }
                _ => None,
            };
            if let Some((path, shape)) = run.reshaped_by(&record.entry) {
                let places = visits.values_mut().map(|visit| &mut visit.place);
                for place in places.chain(effects.values_mut().map(|effect| &mut effect.place)) {
                    place.rename(path, shape);
                }
            }
            run.apply(record)?;
            if let Some(scope) = limited.and_then(|id| run.scope(id))
                && let Some(Ending::Failed(failure @ Failure { kind: FailureKind::Limit, .. })) = &scope.ending
                && let Some(visit) = scope.visits().next().and_then(|id| visits.get_mut(&id))
            {
                visit.stopped.get_or_insert(RecordedEnd::new(record.seq, Err(failure.clone())));
            }
            for forgotten in before.into_iter().flatten().filter(|id| run.effect(id).is_none()) {
                latest.remove(&forgotten).and_then(|seq| effects.remove(&seq));
            }
            match &record.entry {
                Entry::VisitStarted { visit, .. } => {
                    let (place, began) = (run.place(*visit), record.time);
                    visits.insert(*visit, RecordedVisit { place, began, ended: None, outcome: None, stopped: None });
                }
                Entry::RunResumed => {
                    for id in
                        run.scopes().filter(|(_, scope)| scope.ending.is_none()).flat_map(|(_, scope)| scope.visits())
                    {
                        let Some(visit) = visits.get_mut(&id) else { continue };
                        visit.stopped = None;
                        visit.ended = failed.remove(&id).unwrap_or(visit.ended);
                    }
                }
                Entry::VisitRetried { .. } => {
                    failed.retain(|id, _| run.visit(*id).is_some_and(|visit| visit.failure.is_some()));
                }
                Entry::VisitFailed { visit: id, .. } => {
                    let Some(visit) = visits.get_mut(id) else { continue };
                    failed.insert(*id, visit.ended.replace(record.seq));
                }
                Entry::VisitFinished { visit, .. } | Entry::VisitWithdrawn { visit } => {
                    let Some(visit) = visits.get_mut(visit) else { continue };
                    visit.ended = Some(record.seq);
                    if let Entry::VisitFinished { outcome, .. } = &record.entry {
                        visit.outcome = Some(outcome.digest());
                    }
                }
                Entry::EffectRequested { id, purpose, request }
                    if purpose.is_recorded() && id.visit != VisitId::RUN =>
                {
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
                    latest.insert(id.clone(), record.seq);
                    effects.insert(record.seq, effect);
                }
                Entry::EffectStarted { id, .. } | Entry::EffectFinished { id, .. } | Entry::EffectFailed { id, .. } => {
                    let recorded = latest.get(id).and_then(|seq| effects.get_mut(seq));
                    let (Some(recorded), Some(effect)) = (recorded, run.effect(id)) else { continue };
                    recorded.rewritten = effect.rewritten.then(|| effect.request.clone());
                    recorded.decided = effect.decided;
                    recorded.decided_by.clone_from(&effect.decided_by);
                    recorded.wrote = effect.wrote;
                    recorded.undoable = match run.recorded(id) {
                        Some(original) if effect.is_taken => original.undoable.clone(),
                        _ => None,
                    };
                    match &effect.progress {
                        Progress::Done(result) => recorded.end = Some(RecordedEnd::new(record.seq, result.clone())),
                        _ => (recorded.sent, recorded.wrote) = (true, !effect.purpose.effect.is_read()),
                    }
                }
                Entry::EffectKept { id, purpose } => {
                    if let Some(kept) = latest.get(id).and_then(|seq| effects.get_mut(seq)) {
                        kept.purpose = purpose.clone();
                    }
                }
                Entry::UndoRegistered(call) => {
                    if let Some(recorded) = effects.get_mut(&call.requested) {
                        (recorded.undoable, recorded.has_undo) = (Some(run.start().call_id(call.requested)), true);
                    }
                }
                Entry::UndoEnded { call, undone } => {
                    if let Some(recorded) = effects.get_mut(call) {
                        recorded.undone = *undone;
                        recorded.undone_at = undone.then_some(record.seq);
                    }
                }
                Entry::EffectRetried { id, .. } => {
                    if let Some(call) = latest.get(id).and_then(|seq| effects.get_mut(seq)) {
                        call.sent = run.effect(id).is_some_and(|effect| effect.lost_answer);
                    }
                }
                _ => {}
            }
        }
        for call in run.undos_due() {
            if let Some(recorded) = effects.get_mut(&call.requested) {
                recorded.undone = true;
            }
        }
        let wrote = run.start().past.as_ref().map(|past| past.recording.wrote.clone()).unwrap_or_default();
        Ok(Self { visits, effects, wrote })
    }
}

impl EffectInfo {
    /// A child run is not: it runs again, and its own effects are. Nor is a step's cancel of its own effect.
    pub fn is_recorded(&self) -> bool {
        let is_cancel = self.kind == EffectKind::Timeout && self.name == CANCEL;
        self.kind != EffectKind::Child && !is_cancel
    }
}

impl Outcome {
    pub(crate) fn digest(&self) -> String {
        json::digest(&json!([self.output, self.patch]))
    }
}

/// The positions in a [`Recording`] that nothing has matched yet. Equal requests match in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unmatched {
    visits: BTreeMap<String, VecDeque<usize>>,
    effects: BTreeMap<String, VecDeque<usize>>,
}

impl Unmatched {
    pub(crate) fn new(recording: &Recording) -> Self {
        Self::after(recording, (0, 0))
    }

    /// All but so many of the first visits and effects.
    pub(crate) fn after(recording: &Recording, (visits, effects): (usize, usize)) -> Self {
        let mut unmatched = Self::default();
        for (at, visit) in recording.visits.iter().enumerate().skip(visits) {
            unmatched.visits.entry(visit.place.to_string()).or_default().push_back(at);
        }
        for (at, effect) in recording.effects.iter().enumerate().skip(effects) {
            unmatched.effects.entry(Self::key(&effect.place, &effect.purpose)).or_default().push_back(at);
        }
        unmatched
    }

    /// For a fork that is upgraded.
    pub(crate) fn rename(&mut self, path: &str, shape: &Shape) {
        for places in [&mut self.visits, &mut self.effects] {
            for (place, positions) in std::mem::take(places) {
                places.entry(renamed(&place, path, shape)).or_default().extend(positions);
            }
        }
    }

    pub(crate) fn take_visit(&mut self, place: &Place) -> Option<usize> {
        self.visits.get_mut(&place.to_string())?.pop_front()
    }

    pub(crate) fn take_effect(&mut self, place: &Place, purpose: &EffectInfo) -> Option<usize> {
        self.effects.get_mut(&Self::key(place, purpose))?.pop_front()
    }

    pub(crate) fn has_effect(&self, place: &Place, purpose: &EffectInfo) -> bool {
        self.effects.get(&Self::key(place, purpose)).is_some_and(|left| !left.is_empty())
    }

    pub(crate) fn effects(&self) -> Vec<usize> {
        let mut left: Vec<_> = self.effects.values().flatten().copied().collect();
        left.sort_unstable();
        left
    }

    fn key(place: &Place, purpose: &EffectInfo) -> String {
        format!("{place}[{:?}]{}", purpose.item, purpose.hash)
    }
}
