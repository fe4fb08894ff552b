//! Messages that wait for an agent to read them.

use super::Run;
use crate::{Data, EffectInfo, ScopeId, Steering, VisitId};

impl Run {
    /// Oldest first.
    pub fn unread_steering(&self) -> &[Steering] {
        &self.unread_steering
    }

    /// Whether agents in this visit read such messages. Only those that the run's user talks with do.
    pub fn can_be_steered(&self, visit: VisitId) -> bool {
        let Some(visit) = self.visit(visit).filter(|visit| visit.scope == ScopeId::ROOT) else { return false };
        let graph = &self.root().graph;
        graph.position(&visit.step).is_some_and(|at| graph.steps()[at].stream)
    }

    /// Whether this visit can be steered, or is in a child run that the model of such a visit has started as a tool.
    pub fn can_be_interrupted(&self, visit: VisitId) -> bool {
        let Some(parent) = self.visit(visit).and_then(|visit| self.scope(visit.scope)?.parent.as_ref()) else {
            return self.can_be_steered(visit);
        };
        if self.can_be_steered(parent.visit) {
            return parent.key.split('/').any(|part| part.starts_with("tool."));
        }
        self.can_be_interrupted(parent.visit)
    }

    /// Whether the past run made such an effect in this visit's place, which this run has not asked for yet.
    pub fn past_has(&self, visit: VisitId, purpose: &EffectInfo) -> bool {
        self.unmatched.has_effect(&self.place(visit), purpose)
    }

    /// `read` is the list of messages that an agent has read, which are always the oldest.
    pub(super) fn note_steering_read(&mut self, read: &Data) {
        let count = read.as_array().map_or(0, Vec::len);
        self.unread_steering.drain(..count.min(self.unread_steering.len()));
    }
}
