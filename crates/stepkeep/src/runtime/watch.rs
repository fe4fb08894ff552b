//! Watching a run as typed events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use stepkeep_runtime::watch::{self, EventKind, VisitEnd};

use super::report::system_time;
use super::{Run, Status};
use crate::{Error, ErrorKind};

/// Something that a run has done. A `step` in a child run follows the path to it, as in `review/draft`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields' names say it all")]
pub enum Event {
    /// A visit has begun.
    #[non_exhaustive]
    StepStarted { step: String },
    /// A visit has changed these fields of the state.
    #[non_exhaustive]
    StateChanged { step: String, fields: Vec<String> },
    /// A visit has finished, failed or been withdrawn.
    #[non_exhaustive]
    StepEnded { step: String, result: Result<Value, Error> },
    /// A try at a model, a tool or an effect has been sent. Any text of an earlier try is void.
    #[non_exhaustive]
    CallStarted { step: String, name: String, is_model: bool, request: Value },
    /// The next piece of what a model writes. It is provisional: only the message is recorded.
    #[non_exhaustive]
    Text { step: String, text: String },
    /// All that a model said in one call.
    #[non_exhaustive]
    Message { step: String, text: String },
    /// A call has its result.
    #[non_exhaustive]
    CallEnded { step: String, name: String, is_model: bool, result: Result<Value, Error> },
    /// The run waits for someone. [`Run::report`] has the whole gate, while it is open.
    #[non_exhaustive]
    GateOpened { gate: String, prompt: String },
    /// Someone has decided a gate, or with no name in `by`, it is no longer needed.
    #[non_exhaustive]
    GateClosed { gate: String, by: Option<String> },
    /// A step has set a timer.
    #[non_exhaustive]
    Waiting { step: String, until: SystemTime },
    /// The run has ended. After a failure, more follows if it has been resumed.
    #[non_exhaustive]
    Ended { status: Status },
}

/// The events of a run, from [`Run::watch`].
pub struct Watch {
    /// Keeps the runtime alive.
    _run: Run,
    watch: watch::Watch,
    unread: VecDeque<Event>,
}

impl Watch {
    pub(super) fn new(run: Run, watch: watch::Watch) -> Self {
        Self { _run: run, watch, unread: VecDeque::new() }
    }

    /// Waits for the next one. `None` once the run has ended. Dropping this call loses no event.
    ///
    /// The text of a call that was made before, or by another process, comes in one piece.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        while self.unread.is_empty() {
            let Some(events) = self.watch.next().await.map_err(Error::of_runtime)? else { return Ok(None) };
            self.unread.extend(events.into_iter().filter_map(|event| Event::of(event.kind)));
        }
        Ok(self.unread.pop_front())
    }
}

impl Event {
    fn of(kind: EventKind) -> Option<Self> {
        Some(match kind {
            EventKind::VisitStarted(visit) => Self::StepStarted { step: visit.place() },
            EventKind::Patch { visit, changes } => Self::StateChanged {
                step: visit.place(),
                fields: changes.into_iter().map(|change| change.key).collect(),
            },
            EventKind::VisitEnded { visit, end } => {
                let result = match end {
                    VisitEnd::Finished(output) => Ok(Arc::unwrap_or_clone(output)),
                    VisitEnd::Failed(failure) => Err(Error::of(failure)),
                    VisitEnd::Withdrawn => Err(Error::new(ErrorKind::Unfinished, "it lost a race, and was withdrawn")),
                };
                Self::StepEnded { step: visit.place(), result }
            }
            EventKind::TryStarted(effect) => Self::CallStarted {
                step: effect.place(),
                name: effect.purpose.name.clone(),
                is_model: effect.is_model(),
                request: Value::clone(&effect.request),
            },
            EventKind::Text { effect, text } => Self::Text { step: effect.place(), text },
            EventKind::Message { effect, text } => Self::Message { step: effect.place(), text },
            EventKind::EffectEnded { effect, result, .. } if effect.is_call() => Self::CallEnded {
                step: effect.place(),
                name: effect.purpose.name.clone(),
                is_model: effect.is_model(),
                result: result.map(Arc::unwrap_or_clone).map_err(Error::of),
            },
            EventKind::GateOpened { gate, .. } => {
                Self::GateOpened { gate: gate.id.to_string(), prompt: gate.question.prompt }
            }
            EventKind::GateDecided { gate, by, .. } => Self::GateClosed { gate: gate.to_string(), by: Some(by) },
            EventKind::GateWithdrawn { gate } => Self::GateClosed { gate: gate.to_string(), by: None },
            EventKind::Wait { effect, until } => Self::Waiting { step: effect.place(), until: system_time(until) },
            EventKind::Ended { ending, .. } => Self::Ended { status: Status::of(ending.status()) },
            _ => return None,
        })
    }
}
