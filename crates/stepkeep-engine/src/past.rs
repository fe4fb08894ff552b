//! Replay and fork: running a flow on the results of an earlier run.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{
    Data, EffectId, Ending, Entry, InheritedGate, Past, Place, Record, RecordedVisit, Recording, Renames, Run, ScopeId,
    Secrets, Shape, VisitId, Write, did_you_mean,
};
use stepkeep_store::MemoryStore;

use crate::drive::Dry;
use crate::{Engine, EngineError, Flow, NewRun, Refusal, RunSecrets};

/// Where a replay first left its recording.
#[derive(Debug)]
pub struct Difference {
    /// `None` where only the run's result differs.
    pub place: Option<Place>,
    pub recorded: Option<Value>,
    pub replayed: Option<Value>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |side: &Option<Value>| side.as_ref().map_or("nothing".into(), Value::to_string);
        let place = self.place.as_ref().map_or("the result".into(), |place| format!("step `{place}`"));
        write!(f, "{place} differs\nrecorded: {}\nreplayed: {}", shown(&self.recorded), shown(&self.replayed))
    }
}

impl Engine {
    /// What a fork of this run onto `flow` starts with. From now on, the run tells its family of each write.
    pub async fn prepare_fork(&self, id: &str, flow: &dyn Flow, from: Option<String>) -> Result<Past, EngineError> {
        let graph = flow.graph();
        if let Some(step) = from.clone().filter(|step| graph.position(step).is_none()) {
            let hint = did_you_mean(&step, graph.steps().iter().map(|step| step.name.as_str()));
            return Err(Refusal::UnknownStep { step, hint }.into());
        }
        // In this order, each write is either in the journal as it is read here, or is made in knowledge of the family.
        let families = self.store.families();
        families.create(id).await?;
        let mut records = self.records(id).await?;
        families.add_writes(id, &Write::all_in(&records)?).await?;

        let original = Run::of(&records)?;
        if original.has_failure_to_retry() {
            // The call that failed the run is one to make again, not a result to take.
            records.push(Record { seq: original.seq() + 1, time: Default::default(), entry: Entry::RunResumed });
        }
        Ok(Past { run: id.into(), from, recording: Recording::of(&records)?, gates: InheritedGate::all_in(&records)? })
    }

    /// Runs `flow` with every effect answered from `records`. It calls and stores nothing. An upgraded run is replayed
    /// from its last upgrade.
    pub async fn replay(
        records: &[Record],
        flow: Arc<dyn Flow>,
        secrets: Secrets,
    ) -> Result<Option<Difference>, EngineError> {
        let original = Run::of(records)?;
        let start = original.start();
        let engine = Self::new(Arc::new(MemoryStore::default()));
        let run = match Run::at_last_upgrade(records)? {
            Some(mut run) => {
                // The flow may have been edited since, as it may for any replay.
                let shape = run.root().shape(flow.graph(), flow.initial_state(), &Renames::new());
                let shape = if run.only_undoes() { Shape::of(run.root()) } else { shape };
                if let Err(obstacle) = run.root().moved_to(&shape) {
                    return Ok(Some(Difference {
                        place: None,
                        recorded: None,
                        replayed: Some(obstacle.to_string().into()),
                    }));
                }
                let entry = Entry::ChildUpgraded { scope: ScopeId::ROOT, shape };
                run.apply(&Record { seq: run.seq() + 1, time: engine.now(), entry })?;
                run
            }
            None => {
                let new = NewRun {
                    id: start.id.clone(),
                    input: start.input.clone(),
                    settings: start.settings.clone(),
                    definition: Data::default(),
                    past: Some(Past {
                        run: start.id.clone(),
                        from: None,
                        recording: Recording::of(records)?,
                        gates: Vec::new(),
                    }),
                    concurrency: None,
                    nonce: start.nonce.clone(),
                    for_workers: false,
                    started_by: start.started_by.clone(),
                    secrets: RunSecrets::default(),
                    attachments: Vec::new(),
                };
                Run::begin(&engine.first_record(&*flow, new, &secrets)?.1)?
            }
        };
        let (replayed, _) = engine.drive_dry(run, flow, secrets, Dry::Replay).await?;
        Ok(compare(&original, &replayed))
    }
}

/// Whether the original stopped in this visit, or before it could begin.
fn was_cut_off(original: &Run, replayed: &Run, visit: VisitId) -> bool {
    let mut outwards = [visit].into_iter().chain(replayed.parents(visit).map(|parent| parent.visit));
    match outwards.find_map(|visit| replayed.recorded_visit(visit)) {
        Some(recorded) => recorded.ended.is_none() || is_open_again(original, recorded),
        None => replayed.start().past.as_ref().is_some_and(|past| past.recording.visits.is_empty()),
    }
}

/// A visit in a child run that has failed goes on when its parent is tried again. The recording has only that first end.
fn is_open_again(original: &Run, recorded: &RecordedVisit) -> bool {
    original.scopes().flat_map(|(_, scope)| scope.visits()).any(|id| {
        let is_open = original.visit(id).is_some_and(|visit| visit.began == recorded.began && visit.failure.is_none());
        is_open && original.place(id) == recorded.place
    })
}

fn compare(original: &Run, replayed: &Run) -> Option<Difference> {
    let shown = |name: &str, request: &Data| match name {
        "" => Value::clone(request),
        _ => json!({name: request}),
    };
    let unmatched = replayed.unmatched();
    // A request without a recording waits for ever, so its visit is still open.
    for id in replayed.scopes().flat_map(|(_, scope)| scope.visits()) {
        let (Some(visit), place) = (replayed.visit(id), replayed.place(id)) else { continue };
        let effects = visit.effects.iter().filter(|(_, effect)| effect.purpose.is_recorded() && effect.ended.is_none());
        let new = effects.filter(|(key, _)| replayed.recorded(&EffectId::new(id, *key)).is_none());
        let Some((_, new)) = new.min_by_key(|(_, effect)| effect.seq) else { continue };
        let mut here = unmatched.iter().filter(|old| old.place == place && old.purpose.item == new.purpose.item);
        let old = here.clone().find(|old| old.purpose.kind == new.purpose.kind).or_else(|| here.next());
        if old.is_some() || !was_cut_off(original, replayed, id) {
            let recorded = old.map(|old| shown(&old.purpose.name, &old.request));
            return Some(Difference {
                place: Some(place),
                recorded,
                replayed: Some(shown(&new.purpose.name, &new.request)),
            });
        }
    }
    let result = |run: &Run| match run.ended() {
        Some(Ending::Halted(output)) => Some(json!({"output": output})),
        Some(Ending::Failed(failure)) => Some(json!({"error": failure.without_traceback().to_value()})),
        Some(Ending::Cancelled { .. }) | None => None,
    };
    let (recorded, now) = (result(original), result(replayed));
    let failed_anew = matches!(replayed.ended(), Some(Ending::Failed(_))) && recorded != now;
    if !failed_anew && let Some(old) = unmatched.iter().find(|old| old.end.is_some()) {
        let recorded = Some(shown(&old.purpose.name, &old.request));
        return Some(Difference { place: Some(old.place.clone()), recorded, replayed: None });
    }
    // A run that was stopped from outside, by a budget or a crash, replays as far as it got.
    let as_far = now.is_none() && !matches!(original.ended(), Some(Ending::Halted(_)));
    // It may also have been stopped after its last step, with only its end left to record.
    let only_the_end = match replayed.ended() {
        _ if recorded.is_some() => false,
        Some(Ending::Halted(_)) => unmatched.is_empty(),
        // Or a write that was under way at a cancel has failed after it.
        Some(Ending::Failed(failure)) => {
            let mut failures = original.root().visits().filter_map(|id| original.visit(id)?.failure.as_ref());
            failures.any(|old| old.without_traceback().to_value() == failure.without_traceback().to_value())
        }
        _ => false,
    };
    (recorded != now && !as_far && !only_the_end).then_some(Difference { place: None, recorded, replayed: now })
}
