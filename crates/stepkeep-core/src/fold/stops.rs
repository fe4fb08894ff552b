//! What is stopped, and how a failure is taken back.

use super::{Progress, Run, Visit};
use crate::{Decision, EffectId, EffectKind, Ending, Entry, Failure, FailureKind, ScopeId, VisitId};

impl Run {
    /// The child effects that this visit runs under, innermost first.
    pub fn parents(&self, visit: VisitId) -> impl Iterator<Item = &EffectId> {
        let parent = |visit: VisitId| self.scopes.get(&self.visits.get(&visit)?.scope)?.parent.as_ref();
        std::iter::successors(parent(visit), move |id| parent(id.visit))
    }

    /// Whether nothing new may start at this key. A part is named by its key with the final slash.
    pub fn is_stopped(&self, id: &EffectId) -> bool {
        let Some(visit) = self.visits.get(&id.visit) else { return true };
        let mut parts = std::iter::once("").chain(id.key.match_indices('/').map(|(at, _)| &id.key[..=at]));
        visit.withdrawn
            || visit.failure.is_some()
            || parts.any(|part| visit.stopped.contains(part))
            || (self.scope_is_stopped(visit.scope) && !(id.visit == VisitId::RUN && self.is_undoing()))
    }

    /// Whether this entry can [stop](Self::is_stopped) an effect of a step. The plain progress of a call cannot.
    pub fn may_stop_effects(&self, entry: &Entry) -> bool {
        match entry {
            Entry::EffectRequested { .. } | Entry::EffectStarted { .. } => false,
            Entry::EffectFinished { id, .. } => !self
                .effect(id)
                .is_some_and(|effect| matches!(effect.purpose.kind, EffectKind::Tool | EffectKind::Model)),
            _ => true,
        }
    }

    /// Whether the run has been stopped, and has only its end left to record.
    pub fn is_ending(&self) -> bool {
        self.scope_is_stopped(ScopeId::ROOT) && !self.is_undoing()
    }

    pub fn scope_is_stopped(&self, id: ScopeId) -> bool {
        self.ended.is_some()
            || self.scopes.get(&id).is_none_or(|scope| {
                scope.ending.is_some() || scope.parent.as_ref().is_some_and(|parent| self.is_stopped(parent))
            })
    }

    /// Whether a call that can be in doubt awaits its answer in this part, or in a child run of it.
    /// An effect's own key names just that effect.
    pub fn has_unanswered(&self, visit: VisitId, part: &str) -> bool {
        let is_part = part.is_empty() || part.ends_with('/');
        let inside = |of: VisitId, key: &str| of == visit && (key == part || (is_part && key.starts_with(part)));
        self.unanswered.iter().any(|(of, calls)| {
            calls.keys().any(|key| inside(*of, key)) || self.parents(*of).any(|id| inside(id.visit, &id.key))
        })
    }

    pub fn can_revive(&self) -> bool {
        self.has_failure_to_retry() && !self.was_undone(ScopeId::ROOT)
    }

    /// Whether another try can change anything: `fail` and a half-met join would only happen again.
    pub fn has_failure_to_retry(&self) -> bool {
        let Some(Ending::Failed(failure)) = &self.ended else { return false };
        match self.root().ending {
            Some(_) => self.is_revivable(ScopeId::ROOT) && !self.has_failed_by_rule(ScopeId::ROOT),
            None => failure.kind != FailureKind::Join,
        }
    }

    /// Whether a `fail` route has ended the scope. A step in code fails with the same kind, but then its visit has the
    /// failure too.
    fn has_failed_by_rule(&self, id: ScopeId) -> bool {
        let Some(scope) = self.scopes.get(&id) else { return false };
        let mut failures = scope.visits().filter_map(|id| self.visit(id)?.failure.as_ref());
        matches!(&scope.ending, Some(Ending::Failed(failure)) if failure.kind == FailureKind::Fail)
            && !failures.any(|failure| failure.kind == FailureKind::Fail)
    }

    fn is_revivable(&self, id: ScopeId) -> bool {
        let Some(scope) = self.scopes.get(&id) else { return false };
        if self.start.settings.edition.never_passes_a_fail() && self.has_failed_by_rule(id) {
            return false;
        }
        let failed_visit = || scope.visits().any(|id| self.visit(id).is_some_and(|visit| visit.failure.is_some()));
        matches!(&scope.ending, Some(Ending::Failed(failure)) if failure.kind != FailureKind::Fail || failed_visit())
    }

    /// A scope that has been stopped already keeps its first ending.
    pub(super) fn stop_scope(&mut self, id: ScopeId, ending: Ending) {
        if let Some(scope) = self.scopes.get_mut(&id) {
            scope.ending.get_or_insert(ending);
        }
        self.collect_undos(id);
    }

    pub(super) fn revive(&mut self) {
        self.ended = None;
        self.crashes = 0;
        self.revivals = self.revivals.saturating_add(1);
        self.revive_scope(ScopeId::ROOT);
    }

    fn revive_scope(&mut self, id: ScopeId) {
        if !self.is_revivable(id) {
            return;
        }
        let Some(scope) = self.scopes.get_mut(&id) else { return };
        scope.ending = None;
        for visit in scope.visits().collect::<Vec<_>>() {
            if let Some(failure) = self.visits.get_mut(&visit).and_then(|visit| visit.failure.take()) {
                self.go_on_from(visit, &failure);
            }
            self.restart_timeouts(visit, "");
        }
    }

    /// Forgets the effects that caused a failure, and keeps the rest.
    pub(super) fn go_on_from(&mut self, visit: VisitId, failure: &Failure) {
        if let Some(visit) = self.visits.get_mut(&visit)
            && let Some(first) = failure.causes.iter().filter_map(|key| visit.effects.get(key)?.ended).min()
        {
            for effect in visit.effects.values_mut() {
                effect.follows_failure |= effect.seq > first;
            }
        }
        for key in &failure.causes {
            let id = EffectId::new(visit, key);
            if self.child_at(&id).is_some_and(|child| child.is_undone) {
                self.restart_child(&id);
                continue;
            }
            match self.effect_mut(&id).ok() {
                // A write that has happened is never made again.
                Some(effect) if effect.wrote && effect.child.is_none() => {}
                Some(effect) if effect.child.is_some() => {
                    effect.progress = Progress::Requested;
                    effect.ended = None;
                    if let Some(child) = effect.child {
                        self.revive_scope(child);
                    }
                }
                _ => self.forget_effect(visit, key),
            }
        }
    }

    /// Gives a new attempt its full time.
    pub(super) fn restart_timeouts(&mut self, id: VisitId, part: &str) {
        let Some(visit) = self.visits.get(&id) else { return };
        let running = visit
            .effects_in(part)
            .filter(|(_, effect)| effect.purpose.kind == EffectKind::Timeout && effect.progress == Progress::Requested);
        for key in running.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.forget_effect(id, &key);
        }
    }

    pub(super) fn forget_effect(&mut self, visit: VisitId, key: &str) {
        let id = EffectId::new(visit, key);
        self.charge(&id, None);
        // The child goes first, since it finds its parent through this effect.
        if let Some(child) = self.effect(&id).and_then(|effect| effect.child) {
            self.drop_scope(child);
        }
        let Some(visit) = self.visits.get_mut(&visit) else { return };
        let Some(effect) = visit.effects.remove(key) else { return };
        if effect.purpose.kind == EffectKind::Timeout {
            visit.stopped.remove(id.part());
        }
        // A signal that its wait never got to use is kept for the next.
        if let (EffectKind::Event, Progress::Requested, Some(Decision::Answer { value })) =
            (effect.purpose.kind, &effect.progress, &effect.decision)
        {
            self.receive_signal(&effect.purpose.name, value, effect.decided_at);
        }
    }

    /// For effects that belong to no step, and would otherwise stay for as long as the run.
    pub(super) fn forget_part_of_run(&mut self, name: &str) {
        let part = format!("{name}/");
        let effects = self.visit(VisitId::RUN).into_iter().flat_map(|run| run.effects_in(&part));
        for key in effects.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.forget_effect(VisitId::RUN, &key);
        }
    }

    pub(super) fn drop_visit(&mut self, id: VisitId) -> Option<Visit> {
        let effects = self.visits.get(&id)?.effects.iter();
        let open = effects
            .filter(|(_, effect)| effect.child.is_some() || effect.reserved.is_some() || effect.decision.is_some());
        for key in open.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.forget_effect(id, &key);
        }
        self.visits.remove(&id).map(|visit| *visit)
    }

    pub(super) fn drop_scope(&mut self, id: ScopeId) {
        self.ready.remove(&id);
        self.hand_undos_over(id);
        for visit in self.scopes.remove(&id).iter().flat_map(|scope| scope.visits()) {
            self.drop_visit(visit);
        }
    }
}
