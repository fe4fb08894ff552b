//! Who has decided, and the approvers whom a fork or an upgrade must not pass by.

use stepkeep_core::{Approvers, Decider, EffectId, GateKind, Question};

use super::Context;
use crate::{Approval, Call};

impl Context {
    /// Those whose decisions the effects in this part have gone by, in the order of the effects.
    pub fn deciders(&self) -> Vec<Decider> {
        let mut by_effect = Vec::new();
        self.read_effects(|_, effect| by_effect.push((effect.seq, effect.decided_by.clone())));
        by_effect.sort_by_key(|(requested, _)| *requested);
        by_effect.into_iter().flat_map(|(_, deciders)| deciders).collect()
    }

    /// The same, for one effect.
    pub fn deciders_at(&self, key: &str) -> Vec<Decider> {
        self.with_run(|run| run.effect(&self.id(key)).map(|effect| effect.decided_by.clone())).unwrap_or_default()
    }

    /// What a fork must ask before this call, if its original has come to a gate with approvers.
    pub(super) fn inherited_question(&self, id: &EffectId, call: &Call) -> Option<Question> {
        if !self.is_in_step() {
            return None;
        }
        let (position, gate) = self.with_run(|run| run.owed_before(id).map(|(at, gate)| (at, gate.clone())))?;
        // The gate may be about another call than this one, which a user is not shown.
        let about_to = if gate.approvers == Approvers::User { "write".into() } else { format!("run `{}`", call.name) };
        let prompt = format!(
            "This run is a fork, and is about to {about_to}. First, what its original asked is asked again: {}",
            gate.prompt
        );
        Some(Question {
            approvers: Some(gate.approvers),
            inherited: Some(position),
            ..Question::new(GateKind::Approval, prompt)
        })
    }

    pub(super) fn note_in_rehearsal(&self, id: &EffectId, call: &Call) {
        let is_exempt = match (&call.approvers, &call.approval) {
            (Some(_), Approval::When(rule)) => rule(&call.request, self.run()) == Ok(false),
            _ => false,
        };
        let rehearsal = &mut self.shared.lock().rehearsal;
        rehearsal.asked.insert(id.clone());
        if let Some(approvers) = &call.approvers {
            rehearsal.approvers.insert(id.clone(), approvers.clone());
        }
        if is_exempt {
            rehearsal.exempt.insert(id.clone());
        }
    }
}
