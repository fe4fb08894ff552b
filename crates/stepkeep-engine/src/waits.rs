//! What an unfinished run is waiting for.

use std::fmt;

use serde::{Serialize, Serializer};
use stepkeep_core::{EffectKind, GateId, GateKind, Progress, Run, Status, Timestamp};
use stepkeep_store::Summary;

use crate::GateReport;

/// In JSON it is a sentence. A `step` includes the path to its child run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitingFor {
    /// It could go on, and no process has it.
    Process {
        last_died: bool,
    },
    /// A live process has it, and is between effects.
    Owner,
    Topic {
        holder: String,
    },
    Decision {
        step: String,
        gate: GateId,
        kind: GateKind,
    },
    Event {
        step: String,
        event: String,
    },
    Timer {
        step: String,
        until: Timestamp,
    },
    Retry {
        step: String,
        call: String,
        at: Timestamp,
    },
    Answer {
        step: String,
        call: String,
    },
    Join {
        step: String,
        labels: Vec<String>,
    },
}

impl WaitingFor {
    pub fn is_gate(&self) -> bool {
        matches!(self, Self::Decision { .. } | Self::Event { .. })
    }
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process { last_died: false } => write!(f, "a process to drive it"),
            Self::Process { last_died: true } => write!(f, "a process to drive it: the last one died"),
            Self::Owner => write!(f, "the process that is driving it"),
            Self::Topic { holder } => write!(f, "run `{holder}`, which holds its topic"),
            Self::Decision { step, gate, kind } => write!(f, "{step}: a decision at {} gate {gate}", kind.name()),
            Self::Event { step, event } => write!(f, "{step}: the event `{event}`"),
            Self::Timer { step, until } => write!(f, "{step}: a timer, until {until}"),
            Self::Retry { step, call, at } => write!(f, "{step}: the next try of `{call}`, at {at}"),
            Self::Answer { step, call } => write!(f, "{step}: the answer of `{call}`"),
            Self::Join { step, labels } => write!(f, "{step}: `{}`", labels.join("`, `")),
        }
    }
}

impl Serialize for WaitingFor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub(crate) fn waits(run: &Run, summary: &Summary, gates: &[GateReport]) -> Vec<WaitingFor> {
    let mut waits = Vec::new();
    match summary.status {
        Status::Queued => waits.push(WaitingFor::Process { last_died: false }),
        Status::Running if !summary.owner_alive => waits.push(WaitingFor::Process { last_died: true }),
        _ => {}
    }
    if let Some(holder) = &summary.behind {
        waits.push(WaitingFor::Topic { holder: holder.clone() });
    }
    for gate in gates {
        let step = format!("{}{}", gate.path, gate.step);
        waits.push(match &gate.event {
            Some(event) => WaitingFor::Event { step, event: event.clone() },
            None => WaitingFor::Decision { step, gate: gate.id, kind: gate.kind },
        });
    }
    waits.extend(waits_in_steps(run));
    if waits.is_empty() {
        waits.push(WaitingFor::Owner);
    }
    waits
}

fn waits_in_steps(run: &Run) -> Vec<WaitingFor> {
    let mut waits = Vec::new();
    for (_, scope) in run.scopes().filter(|(id, _)| !run.scope_is_stopped(*id)) {
        for visit in scope.visits().filter_map(|id| run.visit(id)) {
            for effect in visit.effects.values().filter(|effect| effect.gate.is_none()) {
                let step = || format!("{}{}", scope.path, visit.step);
                let call = || effect.purpose.name.clone();
                match (&effect.progress, effect.due()) {
                    (Progress::Requested, Some(until)) if effect.purpose.kind == EffectKind::Timer => {
                        waits.push(WaitingFor::Timer { step: step(), until });
                    }
                    (Progress::Retrying(at), _) => {
                        waits.push(WaitingFor::Retry { step: step(), call: call(), at: *at })
                    }
                    (Progress::Started, _) => waits.push(WaitingFor::Answer { step: step(), call: call() }),
                    _ => {}
                }
            }
        }
        for (step, missing) in scope.half_met().filter(|(_, missing)| !missing.is_empty()) {
            let labels = missing.into_iter().map(String::from).collect();
            waits.push(WaitingFor::Join { step: format!("{}{step}", scope.path), labels });
        }
    }
    waits
}
