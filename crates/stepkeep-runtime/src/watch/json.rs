//! A run's events as the HTTP API and Python give them. The JSON is a promise: add to it, and change nothing.

use serde_json::{Value, json};
use stepkeep_core::{Data, Failure};

use super::{Effect, Event, EventKind, VisitEnd};

impl Event {
    /// `None` for those that only the terminal and the logs show.
    pub fn to_json(&self) -> Option<Value> {
        let mut event = match &self.kind {
            EventKind::VisitStarted(visit) => json!({"type": "step_started", "step": visit.place()}),
            EventKind::Patch { visit, changes } => {
                let fields: Vec<_> = changes.iter().map(|change| &change.key).collect();
                json!({"type": "state_changed", "step": visit.place(), "fields": fields})
            }
            EventKind::VisitEnded { visit, end } => {
                let event = json!({"type": "step_ended", "step": visit.place()});
                match end {
                    VisitEnd::Finished(output) => with_result(event, Ok(output)),
                    VisitEnd::Failed(failure) => with_result(event, Err(failure)),
                    VisitEnd::Withdrawn => event,
                }
            }
            EventKind::TryStarted(effect) => {
                let mut event = of_call("call_started", effect);
                event["request"] = json!(effect.request);
                event
            }
            EventKind::Text { effect, text } => json!({"type": "text", "step": effect.place(), "text": text}),
            EventKind::Message { effect, text } => json!({"type": "message", "step": effect.place(), "text": text}),
            EventKind::EffectEnded { effect, result, .. } if effect.is_call() => {
                with_result(of_call("call_ended", effect), result.as_ref())
            }
            EventKind::GateOpened { gate, .. } => {
                json!({"type": "gate_opened", "gate": gate.id, "text": gate.question.prompt})
            }
            EventKind::GateVoted { gate, vote } => {
                json!({"type": "gate_voted", "gate": gate, "by": vote.by, "verified": vote.verified})
            }
            EventKind::GateDecided { gate, by, verified, .. } => {
                json!({"type": "gate_closed", "gate": gate, "by": by, "verified": verified})
            }
            EventKind::GateWithdrawn { gate } => json!({"type": "gate_closed", "gate": gate}),
            EventKind::Wait { effect, until } => json!({"type": "waiting", "step": effect.place(), "until": until}),
            EventKind::Ended { ending, .. } => json!({"type": "ended", "status": ending.status()}),
            _ => return None,
        };
        event["time"] = json!(self.time);
        Some(event)
    }
}

fn of_call(kind: &str, effect: &Effect) -> Value {
    json!({"type": kind, "step": effect.place(), "name": effect.purpose.name, "is_model": effect.is_model()})
}

fn with_result(mut event: Value, result: Result<&Data, &Failure>) -> Value {
    match result {
        Ok(output) => event["output"] = json!(output),
        Err(failure) => event["error"] = failure.to_value(),
    }
    event
}
