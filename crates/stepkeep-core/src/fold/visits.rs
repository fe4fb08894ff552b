//! The life of a visit: from when it is due to what it sets off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{EffectState, InvalidEntry, Lineage, Run, Scope, View, unknown};
use crate::{
    AccountId, Child, Data, EffectId, Ending, Failure, FailureKind, Next, Outcome, RecordedVisit, ScopeId, Timestamp,
    VisitId,
};

/// The fold rejects a journal with deeper child runs as damaged, so raising this needs a new `JOURNAL_VERSION`.
pub const MAX_CHILD_DEPTH: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    pub scope: ScopeId,
    pub step: String,
    pub began: Timestamp,
    /// The scope as it was when the visit began.
    pub view: View,
    /// The output of the visit that led here.
    pub last: Data,
    /// At a `settled` join, the labels in `last` that hold an error.
    pub failed: BTreeSet<String>,
    pub lineage: Lineage,
    pub effects: BTreeMap<String, Box<EffectState>>,
    /// For each part, the attempts that have failed.
    pub retries: BTreeMap<String, u32>,
    /// Which visit this was on each of its scope's accounts, the run's own first.
    pub ordinals: Vec<u64>,
    /// It lost a race, and ends once its calls are settled.
    pub withdrawn: bool,
    /// It is failing. If that fails its scope it stays open, so that a resume can go on from here.
    pub failure: Option<Failure>,
    /// The parts that have timed out.
    pub(super) stopped: BTreeSet<String>,
    /// The position of its start in the journal.
    pub seq: u64,
    /// Which visit of its step it is, in its scope.
    pub(super) number: u64,
    /// Its step's name before an upgrade changed that.
    pub(super) began_as: Option<String>,
    /// For each key of a child run, how often that has started again after it was undone.
    pub(super) restarts: BTreeMap<String, u32>,
    /// The hashes of the writes that it had sent, and asks for differently since an upgrade.
    pub superseded: BTreeSet<String>,
    /// The position, in the past run's recording, of the visit that it matched.
    pub(super) recorded: Option<usize>,
}

impl Visit {
    /// A visit of no step, as [`VisitId::RUN`] is.
    pub(super) fn blank(view: View, began: Timestamp) -> Self {
        Self {
            scope: ScopeId::ROOT,
            step: String::new(),
            began,
            view,
            last: Data::default(),
            failed: BTreeSet::new(),
            lineage: Lineage::default(),
            effects: BTreeMap::new(),
            retries: BTreeMap::new(),
            ordinals: Vec::new(),
            withdrawn: false,
            failure: None,
            stopped: BTreeSet::new(),
            seq: 0,
            number: 0,
            began_as: None,
            restarts: BTreeMap::new(),
            superseded: BTreeSet::new(),
            recorded: None,
        }
    }

    pub fn effects_in<'a>(&'a self, part: &'a str) -> impl Iterator<Item = (&'a String, &'a EffectState)> {
        self.effects
            .range(part.to_owned()..)
            .take_while(move |(key, _)| key.starts_with(part))
            .map(|(key, effect)| (key, &**effect))
    }

    /// Whether a write in this part has succeeded, in a child run too.
    pub fn wrote(&self, part: &str) -> bool {
        self.effects_in(part).any(|(_, effect)| effect.wrote)
    }
}

impl Run {
    /// What the past run did at the visit that this one matched.
    pub fn recorded_visit(&self, id: VisitId) -> Option<&RecordedVisit> {
        self.start.past.as_ref()?.recording.visits.get(self.visit(id)?.recorded?)
    }

    /// Whether `visit` may finish with this outcome now.
    pub fn check_outcome(&self, visit: VisitId, outcome: &Outcome) -> Result<(), Failure> {
        let Some((visit, scope)) = self.visit(visit).and_then(|visit| Some((visit, self.scope(visit.scope)?))) else {
            return Ok(());
        };
        let gotos = if let Some(Next::Goto(steps)) = &outcome.next { steps.as_slice() } else { &[] };
        if let Some(step) = gotos.iter().chain(&outcome.wakes).find(|step| scope.graph.position(step).is_none()) {
            return Err(Failure::new(FailureKind::Changed, format!("the run's flow has no step `{step}`")));
        }
        scope.check_conflicts(&visit.step, visit.seq, &outcome.patch)?;
        let mut state = scope.view.state.clone();
        outcome.patch.iter().try_for_each(|change| state.apply(change))
    }

    pub(super) fn start_visit(
        &mut self,
        id: VisitId,
        scope_id: ScopeId,
        step: &str,
        now: Timestamp,
    ) -> Result<(), InvalidEntry> {
        if id != self.next_visit() {
            return Err(InvalidEntry(format!("{id:?} is out of order")));
        }
        let scope = self.scopes.get_mut(&scope_id).ok_or_else(|| unknown(scope_id))?;
        let position = scope.due.iter().position(|due_visit| scope.graph.steps()[due_visit.step].name == step);
        let due_visit = position.and_then(|at| scope.due.remove(at));
        let due_visit = due_visit.ok_or_else(|| InvalidEntry(format!("nothing has triggered `{step}`")))?;
        scope.visits.insert(id, due_visit.step);
        let number = *scope.begun.entry(step.into()).and_modify(|begun| *begun += 1).or_insert(1);
        if scope.due.is_empty() {
            self.ready.remove(&scope_id);
        }
        let accounts = std::iter::once(AccountId::default()).chain(scope.accounts.iter().cloned());
        let ordinals = accounts.map(|account| self.accounts.entry(account).or_default().count_visit()).collect();
        let mut lineage = due_visit.lineage;
        lineage.after_fork_point |=
            scope_id.is_root() && self.start.past.as_ref().is_some_and(|past| past.from.as_deref() == Some(step));
        let visit = Visit {
            scope: scope_id,
            step: step.into(),
            last: due_visit.last,
            failed: due_visit.failed,
            lineage,
            ordinals,
            number,
            seq: self.seq,
            ..Visit::blank(scope.view.clone(), now)
        };
        self.last_visit = id.0;
        self.visits.insert(id, Box::new(visit));
        if self.start.past.is_some() {
            let place = self.place(id);
            self.visit_mut(id)?.recorded = self.unmatched.take_visit(&place);
        }
        Ok(())
    }

    pub(super) fn finish_visit(&mut self, id: VisitId, outcome: &Outcome) -> Result<(), InvalidEntry> {
        let recorded = self.recorded_visit(id).and_then(|recorded| recorded.outcome.as_ref());
        if self.start.past.is_some() && recorded != Some(&outcome.digest()) {
            self.mark_diverged(id);
        }
        let (visit, step) = self.close_visit(id)?;
        let scope = self.scopes.get_mut(&visit.scope).ok_or_else(|| unknown(visit.scope))?;
        let Outcome { output, patch, next, wakes } = outcome;
        scope.view = scope.view.after(&visit.step, output, patch).map_err(|failure| InvalidEntry(failure.message))?;
        scope.patched.extend(patch.iter().map(|change| (change.key.clone(), (self.seq, visit.step.clone()))));
        scope.last_output = output.clone();

        let (mut gotos, mut labels, mut ending) = (&[][..], &[][..], None);
        match next {
            None => labels = std::slice::from_ref(&visit.step),
            Some(Next::Emit(emitted)) => labels = emitted,
            Some(Next::Goto(steps)) => gotos = steps,
            Some(Next::Halt(output)) => ending = Some(Ending::Halted(output.clone())),
            Some(Next::Fail(message)) => {
                ending = Some(Ending::Failed(Failure::new(FailureKind::Fail, message).at_step(&visit.step)));
            }
        }
        for name in gotos.iter().chain(wakes) {
            let target = scope.graph.position(name).ok_or_else(|| unknown(name))?;
            scope.trigger(target, output.clone(), &visit.lineage);
        }
        for race in scope.emit(step, labels, output, &visit.lineage) {
            scope.end_race(&race, &mut self.visits);
        }
        if let Some(ending) = ending {
            self.stop_scope(visit.scope, ending);
        }
        self.advance(visit.scope)
    }

    /// Returns the step that takes the error. With none, the scope stops too.
    pub(super) fn stop_visit(&mut self, id: VisitId, error: &Failure) -> Result<Option<usize>, InvalidEntry> {
        let visit = self.visit_mut(id)?;
        let failure = visit.failure.get_or_insert_with(|| Failure { causes: Vec::new(), ..error.clone() });
        failure.causes.extend(error.causes.iter().cloned());
        let scope_id = visit.scope;
        let scope = self.scope_mut(scope_id)?;
        let step = &scope.graph.steps()[*scope.visits.get(&id).ok_or_else(|| unknown(id))?];
        // Code that no longer matches its journal is for a person to put right.
        let handler = match &step.on_error {
            Some(name) if error.kind != FailureKind::Changed => scope.graph.position(name),
            _ => None,
        };
        if handler.is_none() {
            self.stop_scope(scope_id, Ending::Failed(error.clone()));
        }
        Ok(handler)
    }

    pub(super) fn fail_visit(&mut self, id: VisitId, error: &Failure) -> Result<(), InvalidEntry> {
        let Some(handler) = self.stop_visit(id, error)? else { return Ok(()) };
        let (visit, _) = self.close_visit(id)?;
        let scope_id = visit.scope;
        let scope = self.scope_mut(scope_id)?;
        let error = Arc::new(error.to_value());
        scope.trigger(handler, error.clone(), &visit.lineage);
        scope.settle_with_error(&visit.step, &error, &visit.lineage);
        self.advance(scope_id)
    }

    pub(super) fn withdraw_visit(&mut self, id: VisitId) -> Result<(), InvalidEntry> {
        let (visit, _) = self.close_visit(id)?;
        self.advance(visit.scope)
    }

    /// A new attempt starts from nothing, unless that could repeat a write or would lose a signal.
    pub(super) fn retry_visit(&mut self, id: VisitId, part: &str, error: &Failure) -> Result<(), InvalidEntry> {
        let may_have_written = self.has_unanswered(id, part);
        let visit = self.visit_mut(id)?;
        *visit.retries.entry(part.into()).or_default() += 1;
        if may_have_written || visit.effects_in(part).any(|(_, effect)| effect.wrote || effect.took_signal) {
            self.go_on_from(id, error);
        } else {
            let keys: Vec<_> = visit.effects_in(part).map(|(key, _)| key.clone()).collect();
            for key in &keys {
                self.forget_effect(id, key);
            }
        }
        self.restart_timeouts(id, part);
        Ok(())
    }

    pub(super) fn start_child(&mut self, child: &Child) -> Result<(), InvalidEntry> {
        if child.scope != self.next_scope() {
            return Err(InvalidEntry(format!("{:?} is out of order", child.scope)));
        }
        // Much of the fold recurses through the tree of scopes.
        if self.parents(child.parent.visit).count() >= MAX_CHILD_DEPTH {
            return Err(InvalidEntry(format!("it passes the limit of {MAX_CHILD_DEPTH} nested child runs")));
        }
        let path = self.path_under(&child.parent);
        let lineage = Lineage { lost: BTreeSet::new(), ..self.visit_mut(child.parent.visit)?.lineage.clone() };
        let effect = self.effect_mut(&child.parent)?;
        if effect.child.replace(child.scope).is_some() {
            return Err(InvalidEntry(format!("{:?} has a child run already", child.parent)));
        }
        let mut scope = Scope::new(child.graph.clone(), effect.request.clone(), &child.state, lineage);
        scope.path = path;
        scope.shaped_at = self.seq;
        scope.parent = Some(child.parent.clone());
        scope.accounts = child.accounts.clone();
        self.last_scope = child.scope.0;
        self.scopes.insert(child.scope, Box::new(scope));
        self.advance(child.scope)
    }

    /// The path of the child run at this effect.
    pub(super) fn path_under(&self, parent: &EffectId) -> String {
        let place = self.place(parent.visit);
        match self.effect(parent).and_then(|effect| effect.purpose.item) {
            Some(item) => format!("{place}[{item}]/"),
            None => format!("{place}/"),
        }
    }

    fn close_visit(&mut self, id: VisitId) -> Result<(Visit, usize), InvalidEntry> {
        let scope_id = self.visit_mut(id)?.scope;
        let step = self.scope_mut(scope_id)?.visits.remove(&id).ok_or_else(|| unknown(id))?;
        self.crashes = 0;
        Ok((self.drop_visit(id).ok_or_else(|| unknown(id))?, step))
    }

    /// After a change in a scope: fires the `settled` joins that can fire, and notes whether a visit is due.
    pub(super) fn advance(&mut self, id: ScopeId) -> Result<(), InvalidEntry> {
        let scope = self.scope_mut(id)?;
        scope.fire_settled();
        if scope.due.is_empty() {
            self.ready.remove(&id);
        } else {
            self.ready.insert(id);
        }
        Ok(())
    }

    /// Notes that a fork no longer follows its recording in this visit, nor in the visits that it is a child run of.
    pub(super) fn mark_diverged(&mut self, id: VisitId) {
        let parents: Vec<_> = self.parents(id).map(|parent| parent.visit).collect();
        for id in parents.into_iter().chain([id]) {
            if let Some(visit) = self.visits.get_mut(&id) {
                visit.lineage.diverged = true;
            }
        }
    }
}
