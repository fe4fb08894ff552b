//! Moving a run to a new definition.
//!
//! A *rehearsal* runs the open visits on a copy of the run, as far as the journal answers them. It shows which child
//! runs and effects the new definition changes, whatever language that is written in. The upgrade and all that follows
//! from it then go into the journal as one amendment, so a refused one changes nothing.

mod approvers;
mod changes;
mod names;
mod undos;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use stepkeep_core::{
    Approvers, Data, Edition, EffectId, EffectState, Entry, Failure, FailureKind, Progress, Record, Renames, Run,
    Secrets, Shape, Upgrade, format_duration,
};
use stepkeep_store::Amendment;

use crate::drive::Dry;
use crate::engine::{UPGRADED, needs_of};
use crate::{Engine, EngineError, Flow, Refusal, Undoer};

/// A step in code may do anything between two effects.
const REHEARSAL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct NewDefinition {
    pub flow: Arc<dyn Flow>,
    pub definition: Data,
    /// The run's own, with any new defaults.
    pub input: Data,
    pub undoer: Option<Arc<dyn Undoer>>,
    /// What the run has now, if its definition holds all of that. Code does not.
    pub old_flow: Option<Arc<dyn Flow>>,
    pub renames: Renames,
    pub secrets: Secrets,
    pub by: String,
}

/// What an upgrade would do to one run.
pub struct Plan {
    /// In words.
    pub changes: Vec<String>,
    run: String,
    /// `None` if the run has this definition already.
    amendment: Option<Amendment>,
}

/// What a rehearsal has seen.
#[derive(Default)]
pub(crate) struct Rehearsal {
    pub(crate) entries: Vec<Entry>,
    pub(crate) asked: HashSet<EffectId>,
    pub(crate) fingerprints: HashMap<EffectId, String>,
    pub(crate) approvers: HashMap<EffectId, Approvers>,
    /// The calls that have approvers, and that their tool's condition lets through without.
    pub(crate) exempt: HashSet<EffectId>,
    pub(crate) failures: Vec<Failure>,
    /// An open gate has reminders, whose alarm only a drive can set.
    pub(crate) has_reminders: bool,
}

/// A run, with the records that it has been given so far.
struct Draft<'a> {
    engine: &'a Engine,
    secrets: &'a Secrets,
    run: Run,
    records: Vec<Record>,
}

impl Draft<'_> {
    fn record(&mut self, mut entry: Entry) -> Result<(), EngineError> {
        entry.redact(self.secrets);
        let record = Record { seq: self.run.seq() + 1, time: self.engine.now(), entry };
        self.run.apply(&record)?;
        self.records.push(record);
        Ok(())
    }
}

fn refuse<T>(why: impl ToString) -> Result<T, EngineError> {
    Err(Refusal::NotUpgradable(why.to_string()).into())
}

impl Engine {
    /// It changes nothing.
    pub async fn plan_upgrade(&self, before: Run, new: &NewDefinition) -> Result<Plan, EngineError> {
        check_state(&before)?;
        let shape = if before.only_undoes() {
            // It needs only the new tools.
            Shape::of(before.root())
        } else {
            names::check_swaps(&before, new)?;
            before.root().shape(new.flow.graph(), new.flow.initial_state(), &new.renames)
        };
        let has_renames = !shape.renames.is_empty();
        if let Err(obstacle) = before.root().moved_to(&shape) {
            return refuse(obstacle);
        }
        let by = new.by.clone();
        let definition = new.definition.clone();
        let child_renames = new.renames.clone();
        let input = (new.input != before.start().input).then(|| new.input.clone());
        let upgrade = Upgrade { by, definition, input, edition: Edition::default(), shape, child_renames };
        let mut draft = Draft { engine: self, secrets: &new.secrets, run: before.clone(), records: Vec::new() };
        draft.record(Entry::RunUpgraded(Arc::new(upgrade)))?;

        let old = match &new.old_flow {
            Some(flow) => self.rehearse(&before, flow, &new.secrets).await?.1,
            None => Rehearsal::default(),
        };
        let (rehearsed, rehearsal) = self.rehearse(&draft.run, &new.flow, &new.secrets).await?;
        let resumed = self.resumed(&draft.run)?;
        check_failures(&rehearsal)?;
        check_repeats(&rehearsed)?;
        approvers::check_kept(&before, &resumed, &rehearsal)?;
        let outdated = outdated_effects(&resumed, &rehearsed, &old, &rehearsal)?;

        let needs_drive = !outdated.is_empty()
            // Its limit may have changed.
            || effects_of(&before).any(|(_, effect)| effect.delayed.is_some())
            || rehearsal.has_reminders
            || rehearsal
                .entries
                .iter()
                .any(|entry| matches!(entry, Entry::EffectRequested { .. } | Entry::EffectDropped { .. }));
        for entry in rehearsal.entries {
            if matches!(entry, Entry::ChildUpgraded { .. } | Entry::EffectKept { .. } | Entry::EffectDropped { .. }) {
                draft.record(entry)?;
            }
        }
        for id in outdated {
            draft.record(Entry::EffectDropped { id })?;
        }
        if let Some(undoer) = &new.undoer {
            for call in self.calls_that_gain_an_undo(&draft.run, before.seq(), &**undoer).await? {
                draft.record(Entry::UndoRegistered(Box::new(call)))?;
            }
        }
        // A failed run's gates are withdrawn when it goes on.
        if draft.run.ended().is_none() {
            for gate in draft.run.stale_gates().collect::<Vec<_>>() {
                draft.record(Entry::GateWithdrawn { gate })?;
            }
        }

        let Draft { run, records, .. } = draft;
        if names::changes_names(&before, &records) {
            names::check(&before, &records, self.store.summary(&run.start().id).await?.has_family)?;
        }
        let mut changes = changes::describe(&before, &records, new)?;
        let is_current = new.old_flow.is_some() && records.len() == 1 && !has_renames && run.start() == before.start();
        if is_current {
            changes.push("it has this definition already".into());
        }
        let open: BTreeSet<_> = run.gates().map(|gate| gate.id).collect();
        let amendment = Amendment {
            after: before.seq(),
            gates_closed: before.gates().map(|gate| gate.id).filter(|gate| !open.contains(gate)).collect(),
            needs: needs_of(run.start()) + UPGRADED,
            wakes: needs_drive || run.ready().next().is_some(),
            records,
        };
        Ok(Plan { changes, run: run.start().id.clone(), amendment: (!is_current).then_some(amendment) })
    }

    /// Returns `false`, and changes nothing, if a process is driving the run or has done so since the plan was made.
    pub async fn apply_upgrade(&self, plan: Plan) -> Result<bool, EngineError> {
        match plan.amendment {
            Some(amendment) => Ok(self.store.amend(&plan.run, amendment).await?),
            None => Ok(true),
        }
    }

    async fn rehearse(
        &self,
        run: &Run,
        flow: &Arc<dyn Flow>,
        secrets: &Secrets,
    ) -> Result<(Run, Rehearsal), EngineError> {
        let rehearsal = self.drive_dry(self.resumed(run)?, flow.clone(), secrets.clone(), Dry::Rehearsal);
        tokio::time::timeout(REHEARSAL_TIMEOUT, rehearsal).await.unwrap_or_else(|_| {
            refuse(format!(
                "one of its steps did not come back to where it waits within {}",
                format_duration(REHEARSAL_TIMEOUT)
            ))
        })
    }

    /// As it will be once it goes on.
    fn resumed(&self, run: &Run) -> Result<Run, EngineError> {
        let mut run = run.clone();
        if run.can_revive() {
            run.apply(&Record { seq: run.seq() + 1, time: self.now(), entry: Entry::RunResumed })?;
        }
        Ok(run)
    }
}

fn check_state(run: &Run) -> Result<(), EngineError> {
    match run.ended() {
        Some(_) if run.has_failure_to_retry() && !run.can_revive() => {
            refuse("its calls have been undone, so it cannot be resumed; fork it to run it again")
        }
        Some(ending) if !run.can_revive() => {
            refuse(format!("it is {}, and cannot be resumed; fork it to run it again", ending.status().name()))
        }
        _ if run.calls_of_undo().any(|call| call.progress == Progress::Started && call.may_have_written()) => {
            refuse("one of its undos has been sent, and has no answer yet; settle that first")
        }
        _ => Ok(()),
    }
}

/// A failure that no call has caused lies in the definition.
fn check_failures(rehearsal: &Rehearsal) -> Result<(), EngineError> {
    let of_items = rehearsal.entries.iter().filter_map(|entry| match entry {
        Entry::VisitStopping { error, .. } => Some(error),
        _ => None,
    });
    let mut failures = rehearsal.failures.iter().chain(of_items);
    match failures
        .find(|failure| failure.kind == FailureKind::Changed || failure.causes.is_empty())
        .map(Failure::without_traceback)
    {
        Some(Failure { kind: FailureKind::Changed, message, .. }) => refuse(message),
        Some(Failure { step, message, .. }) => {
            refuse(format!("step `{}` would fail: {message}", step.unwrap_or_default()))
        }
        None => Ok(()),
    }
}

/// A write that has moved to another key would be made there again, and whatever took its place never.
fn check_repeats(rehearsed: &Run) -> Result<(), EngineError> {
    for (id, effect) in effects_of(rehearsed) {
        if rehearsed.visit(id.visit).is_some_and(|visit| visit.superseded.contains(&effect.purpose.hash)) {
            let (step, tool) = (rehearsed.place(id.visit), &effect.purpose.name);
            return refuse(format!(
                "step `{step}` has called `{tool}`, and would make that call again in another place"
            ));
        }
    }
    Ok(())
}

/// The decisions that no longer hold though their requests are the same, or that the step no longer comes to.
fn outdated_effects(
    run: &Run,
    rehearsed: &Run,
    old: &Rehearsal,
    new: &Rehearsal,
) -> Result<Vec<EffectId>, EngineError> {
    let has_moved = |id: &EffectId| old.fingerprints.get(id).is_some_and(|old| new.fingerprints.get(id) != Some(old));
    let dropped: HashSet<_> = new
        .entries
        .iter()
        .filter_map(|entry| match entry {
            Entry::EffectDropped { id } => Some(id),
            _ => None,
        })
        .collect();
    let mut outdated = Vec::new();
    for (id, effect) in effects_of(run) {
        let is_gone = dropped.contains(&id) || run.parents(id.visit).any(|parent| dropped.contains(parent));
        // A child run that the rehearsal has seen to its end has been asked for all that it needs.
        if is_gone || effect.follows_failure || run.is_stopped(&id) || rehearsed.visit(id.visit).is_none() {
            continue;
        }
        let item = effect.purpose.item.map(|item| EffectId::new(id.visit, format!("{item}/")));
        let has_other_item = item.is_some_and(|item| has_moved(&item));
        let (step, tool) = (run.place(id.visit), &effect.purpose.name);
        if effect.wrote || effect.may_have_written() {
            if has_other_item {
                return refuse(format!(
                    "step `{step}` has called `{tool}` for an item that its list no longer has there"
                ));
            }
            if !new.asked.contains(&id) {
                return refuse(format!(
                    "step `{step}` has called `{tool}`, and the new definition does not call it there"
                ));
            }
        } else if !matches!(effect.progress, Progress::Done(_))
            && (effect.gate.is_some() || effect.decision.is_some())
            && (has_moved(&id) || !new.asked.contains(&id) || approvers::differ(run, &id, effect, new))
        {
            outdated.push(id);
        }
    }
    Ok(outdated)
}

fn effects_of(run: &Run) -> impl Iterator<Item = (EffectId, &EffectState)> {
    let visits = run.scopes().flat_map(|(_, scope)| scope.visits()).filter_map(|id| Some((id, run.visit(id)?)));
    visits.flat_map(|(id, visit)| visit.effects_in("").map(move |(key, effect)| (EffectId::new(id, key), effect)))
}
