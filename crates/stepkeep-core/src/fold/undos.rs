//! Which calls are to be undone, and in what order.
//!
//! A call waits in its scope until that ends. It then goes to the parent scope, or becomes *due*.

use serde::{Deserialize, Serialize};

use super::{EffectState, InvalidEntry, Progress, Run, Scope, unknown};
use crate::{EffectId, Ending, ScopeId, Undoable, Undone, VisitId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Undos {
    /// Oldest first.
    due: Vec<Undoable>,
    undone: Vec<Undone>,
    /// Most runs have none, and need not look for any.
    has_any: bool,
    pub(super) are_waived: bool,
}

/// How the parts of all undos begin.
const UNDO_PREFIX: &str = "undo.";

/// The part of [`VisitId::RUN`] for the undo of the call that was requested at this position.
pub fn undo_part(requested: u64) -> String {
    format!("{UNDO_PREFIX}{requested}")
}

impl EffectId {
    pub fn is_in_undo(&self) -> bool {
        self.visit == VisitId::RUN && self.key.starts_with(UNDO_PREFIX)
    }
}

impl Run {
    /// In the order in which they were undone.
    pub fn undone(&self) -> &[Undone] {
        &self.undos.undone
    }

    pub fn undos_due(&self) -> &[Undoable] {
        if self.undos.are_waived { &[] } else { &self.undos.due }
    }

    /// All calls that are to be undone, now or if the run fails.
    pub fn undoables(&self) -> impl Iterator<Item = &Undoable> {
        self.scopes.values().flat_map(|scope| &scope.undoables).chain(self.undos_due())
    }

    /// Whether a scope that has not been stopped would have calls to undo if it were.
    pub fn undoes_at_end(&self, id: ScopeId) -> bool {
        self.scope(id).is_some_and(|scope| scope.ending.is_none() && !scope.undoables.is_empty())
    }

    /// Whether the run has been stopped, and cannot end until it has undone something.
    pub fn is_undoing(&self) -> bool {
        let Some(ending) = &self.root().ending else { return false };
        if self.ended.is_some() || ending.awaits_repair() || self.undos.are_waived {
            return false;
        }
        let may_need_undo = |id: EffectId| {
            self.effect(&id).is_some_and(|call| call.purpose.has_undo)
                && self.visit(id.visit).is_some_and(|visit| ending.undoes() || !visit.scope.is_root())
        };
        !self.undos.due.is_empty() || self.unsettled().any(may_need_undo)
    }

    /// The calls of steps that have no answer, and that a visit can still settle.
    pub fn unsettled(&self) -> impl Iterator<Item = EffectId> {
        self.unanswered().map(|(id, _)| id).filter(|id| id.visit != VisitId::RUN && self.effect(id).is_some())
    }

    /// The calls that the undo under way has made.
    pub fn calls_of_undo(&self) -> impl Iterator<Item = &EffectState> {
        self.visit(VisitId::RUN).into_iter().flat_map(|run| run.effects_in(UNDO_PREFIX)).map(|(_, effect)| effect)
    }

    /// Whether it has been stopped, and no step of it will run again.
    pub fn only_undoes(&self) -> bool {
        let is_final = self.root().is_undone || matches!(self.root().ending, Some(Ending::Cancelled { .. }));
        is_final && self.unsettled().next().is_none()
    }

    /// The undo that has begun, or else the newest that is due, once no stopped call is in doubt.
    pub fn next_undo(&self) -> Option<&Undoable> {
        let newest = self.undos_due().last()?;
        if self.is_stopped(&EffectId::new(VisitId::RUN, "")) {
            return None;
        }
        if let Some((key, _)) = self.visit(VisitId::RUN)?.effects_in(UNDO_PREFIX).next() {
            let part = key.split('/').next()?;
            return self.undos.due.iter().rfind(|call| undo_part(call.requested) == part);
        }
        let is_in_doubt = self.unsettled().any(|id| self.is_stopped(&id));
        (!is_in_doubt).then_some(newest)
    }

    /// Whether calls were undone because of this scope's end, or of the end of a child run that failed it.
    pub(super) fn was_undone(&self, id: ScopeId) -> bool {
        if !self.undos.has_any {
            return false;
        }
        let Some(scope) = self.scope(id) else { return false };
        let mut failed_children = scope.visits().filter_map(|id| self.visit(id)).flat_map(|visit| {
            let causes = visit.failure.iter().flat_map(|failure| &failure.causes);
            causes.filter_map(|key| visit.effects.get(key)?.child)
        });
        scope.is_undone || failed_children.any(|child| self.was_undone(child))
    }

    pub(super) fn child_at(&self, id: &EffectId) -> Option<&Scope> {
        self.scope(self.effect(id)?.child?)
    }

    pub(super) fn register_undo(&mut self, call: &Undoable) {
        self.undos.has_any = true;
        // An upgrade also registers calls whose visits and child runs have ended.
        if self.effect(&call.id).is_some_and(|effect| effect.seq == call.requested) {
            let _ = self.mark_upwards(&call.id, |effect| effect.undos = effect.undos.saturating_add(1));
        }
        let id = if self.scopes.contains_key(&call.scope) { call.scope } else { ScopeId::ROOT };
        if let Some(scope) = self.scopes.get_mut(&id) {
            scope.undoables.push(call.clone());
        }
        // A failed run that gains an undo by an upgrade is about to be resumed.
        if self.ended.is_some() {
            return;
        }
        // It may have got its answer after a stop.
        for scope in std::iter::successors(Some(id), |id| self.parent_of(*id)).collect::<Vec<_>>() {
            self.collect_undos(scope);
        }
    }

    pub(super) fn end_undo(&mut self, requested: u64, undone: bool) -> Result<(), InvalidEntry> {
        let at = self.undos.due.iter().rposition(|call| call.requested == requested);
        let Undoable { step, tool, arguments, .. } = self.undos.due.remove(at.ok_or_else(|| unknown(requested))?);
        if undone {
            self.undos.undone.push(Undone { step, tool, arguments });
        }
        self.forget_part_of_run(&undo_part(requested));
        self.crashes = 0;
        Ok(())
    }

    /// Marks as due the calls that this scope's stop must undo. A halt keeps the scope's own calls, but cancels its
    /// unfinished children, and so undoes theirs.
    pub(super) fn collect_undos(&mut self, id: ScopeId) {
        let Some(ending) = self.scope(id).and_then(|scope| scope.ending.as_ref()) else { return };
        if !self.undos.has_any || ending.awaits_repair() {
            return;
        }
        let mut calls = Vec::new();
        let own = ending.undoes().then_some(id);
        for scope in own.into_iter().chain(self.descendants(id)) {
            if let Some(scope) = self.scopes.get_mut(&scope) {
                calls.append(&mut scope.undoables);
            }
        }
        if let Some(scope) = own.and_then(|id| self.scopes.get_mut(&id)) {
            scope.is_undone |= !calls.is_empty() && !self.undos.are_waived;
        }
        self.make_due(calls);
    }

    /// For a scope that is about to be dropped. One that has not ended has lost a race or run out of time, which
    /// cancels it.
    pub(super) fn hand_undos_over(&mut self, id: ScopeId) {
        if !self.undos.has_any {
            return;
        }
        let parent = self.parent_of(id);
        let Some(scope) = self.scopes.get_mut(&id) else { return };
        let mut calls = std::mem::take(&mut scope.undoables);
        let (effect, awaits_repair) = (scope.parent.clone(), scope.ending.as_ref().is_some_and(Ending::awaits_repair));
        let has_completed = effect
            .and_then(|id| self.effect(&id))
            .is_some_and(|effect| matches!(effect.progress, Progress::Done(Ok(_))));
        match parent.filter(|parent| self.scopes.contains_key(parent)) {
            Some(parent) if has_completed || awaits_repair => {
                if let Some(parent) = self.scopes.get_mut(&parent) {
                    parent.undoables.append(&mut calls);
                }
                self.collect_undos(parent);
            }
            _ => self.make_due(calls),
        }
    }

    /// An undone child run starts from nothing, with new idempotency keys.
    pub(super) fn restart_child(&mut self, id: &EffectId) {
        if let Some(effect) = self.effect(id).filter(|effect| effect.writes > effect.undos) {
            let warning = format!(
                "the child run `{}` starts again after its undo, and so repeats its writes that have no `undo`",
                effect.purpose.name
            );
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        if let Some(visit) = self.visits.get_mut(&id.visit) {
            *visit.restarts.entry(id.key.clone()).or_default() += 1;
        }
        self.forget_effect(id.visit, &id.key);
    }

    fn make_due(&mut self, mut calls: Vec<Undoable>) {
        if !calls.is_empty() {
            self.undos.due.append(&mut calls);
            self.undos.due.sort_by_key(|call| call.ended);
        }
    }

    fn parent_of(&self, id: ScopeId) -> Option<ScopeId> {
        Some(self.visit(self.scope(id)?.parent.as_ref()?.visit)?.scope)
    }

    fn descendants(&self, id: ScopeId) -> Vec<ScopeId> {
        let visits = self.scope(id).into_iter().flat_map(Scope::visits).filter_map(|visit| self.visit(visit));
        let children = visits.flat_map(|visit| visit.effects.values().filter_map(|effect| effect.child));
        children.flat_map(|child| [child].into_iter().chain(self.descendants(child))).collect()
    }
}
