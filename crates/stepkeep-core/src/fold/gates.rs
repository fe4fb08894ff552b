//! Open gates, and signals that wait for one.

use super::{InvalidEntry, Run};
use crate::{Data, Decision, Ending, Failure, FailureKind, Gate, GateId, GateKind, ReachedLimit, Timestamp};

impl Run {
    /// The gates that can be decided now.
    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates.values().filter(|gate| self.is_decidable(gate))
    }

    /// One of [`Run::gates`].
    pub fn decidable_gate(&self, id: GateId) -> Option<&Gate> {
        self.gate(id).filter(|gate| self.is_decidable(gate))
    }

    pub fn gate(&self, id: GateId) -> Option<&Gate> {
        self.gates.get(&id)
    }

    pub fn opened_at(&self, gate: GateId) -> Option<Timestamp> {
        self.gates_opened.get(&gate).copied()
    }

    /// The gates whose work has been stopped. One for a call in doubt never is.
    pub fn stale_gates(&self) -> impl Iterator<Item = GateId> {
        self.gates.values().filter(|gate| self.is_stale(gate)).map(|gate| gate.id)
    }

    /// The events that were signalled and that no step has waited for.
    pub fn unheard_signals(&self) -> impl Iterator<Item = &str> {
        self.signals.iter().filter(|(_, values)| !values.is_empty()).map(|(event, _)| event.as_str())
    }

    pub fn has_received(&self, delivery: &str) -> bool {
        self.deliveries.contains(delivery)
    }

    fn is_decidable(&self, gate: &Gate) -> bool {
        self.ended.is_none() && !self.is_stale(gate)
    }

    fn is_stale(&self, gate: &Gate) -> bool {
        if gate.question.kind == GateKind::InDoubt {
            return false;
        }
        match &gate.effect {
            Some(id) => self.is_stopped(id) || self.effect(id).is_none_or(|effect| effect.gate != Some(gate.id)),
            None => self.scope_is_stopped(gate.scope),
        }
    }

    pub(super) fn open_gate(&mut self, gate: &Gate, now: Timestamp) -> Result<(), InvalidEntry> {
        if let Some(id) = &gate.effect {
            let effect = self.effect_mut(id)?;
            effect.gate = Some(gate.id);
            if let (Some(approvers), None) = (&gate.question.approvers, gate.question.inherited) {
                effect.approvers = Some(Box::new(approvers.clone()));
            }
        }
        if let Some(ReachedLimit { account, .. }) = &gate.limit {
            self.accounts.entry(account.clone()).or_default().gate = Some(gate.id);
        }
        self.last_gate = self.last_gate.max(gate.id.0);
        self.gates.insert(gate.id, gate.clone());
        self.gates_opened.insert(gate.id, now);
        // A wait has no gate while its run is failed, and a signal that came since has been kept.
        if let Some((sent, value)) = self.take_kept_signal(gate) {
            self.decide_gate(gate.id, &Decision::Answer { value }, "", sent);
        }
        Ok(())
    }

    fn take_kept_signal(&mut self, gate: &Gate) -> Option<(Timestamp, Data)> {
        if gate.question.kind != GateKind::Event {
            return None;
        }
        let wait = gate.effect.as_ref()?;
        let event = self.effect(wait)?.purpose.name.clone();
        let kept = self.signals.get_mut(&event)?;
        let (sent, _) = kept.front()?;
        if gate.question.deadline.is_some_and(|deadline| *sent >= deadline) {
            return None;
        }
        kept.pop_front()
    }

    /// Returns the gate, unless its effect has been forgotten since it opened.
    pub(super) fn close_gate(&mut self, id: GateId) -> Option<Gate> {
        let gate = self.gates.remove(&id)?;
        self.gates_opened.remove(&id);
        self.votes.remove(&id);
        let open_gate = match (&gate.effect, &gate.limit) {
            (Some(effect), _) => &mut self.effect_mut(effect).ok()?.gate,
            (None, Some(limit)) => &mut self.accounts.get_mut(&limit.account)?.gate,
            (None, None) => return None,
        };
        if *open_gate != Some(id) {
            return None;
        }
        *open_gate = None;
        Some(gate)
    }

    /// A decision may be recorded just after its gate was withdrawn. It then changes nothing.
    pub(super) fn decide_gate(&mut self, id: GateId, decision: &Decision, by: &str, at: Timestamp) {
        let Some(gate) = self.close_gate(id) else { return };
        if let Some(effect) = gate.effect.and_then(|id| self.effect_mut(&id).ok()) {
            effect.decide(gate.question.kind, decision, at);
            effect.may_repeat |= gate.question.repeats && matches!(decision, Decision::Approve { .. });
        }
        let Some(ReachedLimit { account, name: limit }) = gate.limit else { return };
        if let Decision::Reject { reason } = decision {
            let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let message = format!("{by} refused to go past the `{limit}` limit{reason}");
            self.stop_scope(gate.scope, Ending::Failed(Failure::new(FailureKind::Limit, message).at_step(&gate.step)));
        } else {
            *self.accounts.entry(account).or_default().grants.entry(limit).or_default() += 1;
        }
    }

    /// One signal ends one wait, the oldest, so it does not matter which of the two came first.
    pub(super) fn receive_signal(&mut self, event: &str, value: &Data, sent: Timestamp) {
        let waiting = self.gates().find(|gate| {
            gate.question.kind == GateKind::Event
                && gate.question.deadline.is_none_or(|deadline| sent < deadline)
                && gate.effect.as_ref().and_then(|id| self.effect(id)).is_some_and(|e| e.purpose.name == event)
        });
        match waiting.map(|gate| gate.id) {
            Some(gate) => self.decide_gate(gate, &Decision::Answer { value: value.clone() }, "", sent),
            None => {
                let kept = self.signals.entry(event.into()).or_default();
                kept.insert(kept.partition_point(|(earlier, _)| *earlier <= sent), (sent, value.clone()));
            }
        }
    }
}
