//! What an unfinished run is waiting for.

use std::fmt;

use serde::{Serialize, Serializer};
use stepkeep_core::{Delay, EffectKind, EffectState, GateId, GateKind, Progress, Run, Status, Timestamp};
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
    /// All that a user is told, of whatever is not theirs to decide.
    Undisclosed,
    Topic {
        holder: String,
    },
    Key {
        key: String,
        holder: String,
    },
    Delayed {
        step: String,
        call: String,
        delay: Delay,
    },
    Undo {
        step: String,
        call: String,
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
            Self::Undisclosed => write!(f, "something that needs nothing of you"),
            Self::Topic { holder } => write!(f, "run `{holder}`, which holds its topic"),
            Self::Key { key, holder } => write!(f, "run `{holder}`, which holds the `concurrency` key `{key}`"),
            Self::Delayed { step, call, delay: Delay::RateLimit { turn, .. } } => {
                write!(f, "{step}: the `rate_limit` of `{call}`, until about {turn}")
            }
            Self::Delayed { step, call, delay: Delay::MaxConcurrency } => {
                write!(f, "{step}: the `max_concurrency` of `{call}`")
            }
            Self::Delayed { step, call, delay: Delay::BusinessKey { holder } } => {
                write!(f, "{step}: run `{holder}`, whose call of `{call}` has the same `once` key and is not settled")
            }
            Self::Undo { step, call } => write!(f, "{step}: the undo of `{call}`"),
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
    if let Some(holder) = summary.behind.clone() {
        waits.push(match &run.start().concurrency {
            Some(concurrency) => WaitingFor::Key { key: concurrency.key.clone(), holder },
            None => WaitingFor::Topic { holder },
        });
    }
    for gate in gates {
        let step = format!("{}{}", gate.path, gate.step);
        waits.push(match &gate.event {
            Some(event) => WaitingFor::Event { step, event: event.clone() },
            None => WaitingFor::Decision { step, gate: gate.id, kind: gate.kind },
        });
    }
    waits.extend(waits_in_steps(run));
    if let Some(call) = run.undos_due().last() {
        waits.push(WaitingFor::Undo { step: call.step.clone(), call: call.tool.clone() });
        waits.extend(run.calls_of_undo().filter_map(|effect| wait_of(effect, || call.step.clone())));
    }
    if waits.is_empty() {
        waits.push(WaitingFor::Owner);
    }
    waits
}

fn waits_in_steps(run: &Run) -> Vec<WaitingFor> {
    let mut waits = Vec::new();
    for (_, scope) in run.scopes().filter(|(id, _)| !run.scope_is_stopped(*id)) {
        for visit in scope.visits().filter_map(|id| run.visit(id)) {
            let step = || format!("{}{}", scope.path, visit.step);
            waits.extend(visit.effects.values().filter_map(|effect| wait_of(effect, step)));
        }
        for (step, missing) in scope.half_met().filter(|(_, missing)| !missing.is_empty()) {
            let labels = missing.into_iter().map(String::from).collect();
            waits.push(WaitingFor::Join { step: format!("{}{step}", scope.path), labels });
        }
    }
    waits
}

/// `None` at a gate, which speaks for itself.
fn wait_of(effect: &EffectState, step: impl Fn() -> String) -> Option<WaitingFor> {
    let call = || effect.purpose.name.clone();
    Some(match (&effect.progress, &effect.delayed) {
        _ if effect.gate.is_some() => return None,
        (Progress::Done(_), _) => return None,
        (_, Some((delay, _))) => WaitingFor::Delayed { step: step(), call: call(), delay: delay.clone() },
        (Progress::Requested, _) if effect.purpose.kind == EffectKind::Timer => {
            WaitingFor::Timer { step: step(), until: effect.due()? }
        }
        (Progress::Requested, _) => return None,
        (Progress::Retrying(at), _) => WaitingFor::Retry { step: step(), call: call(), at: *at },
        (Progress::Started, _) => WaitingFor::Answer { step: step(), call: call() },
    })
}
