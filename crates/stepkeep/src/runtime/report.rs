//! What a host is told of a run, and what it can say back.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{self as core, Record, Timestamp};

use crate::{Error, ErrorKind, Json, State, data};

/// A run as it stood at one moment.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub id: String,
    /// Its flow's name.
    pub flow: String,
    /// The user that it is for.
    pub user: String,
    /// The topic that it takes a turn on.
    pub topic: Option<String>,
    /// Its status.
    pub status: Status,
    /// Why it failed.
    pub error: Option<Error>,
    /// Its open gates, those of its children included.
    pub gates: Vec<Gate>,
    /// What it has used, with its children.
    pub usage: Usage,
    /// Writes whose outcome nobody has settled, each with its `step`, `tool` and `arguments`.
    pub in_doubt: Vec<Value>,
    /// What a person should know.
    pub warnings: Vec<String>,
    /// In words, all that an unfinished run needs in order to go on.
    pub waiting_for: Vec<String>,
    output: Value,
    state: Value,
}

impl Report {
    pub(super) fn of(report: stepkeep_engine::Report) -> Result<Self, Error> {
        Self::deserialize(json!(report)).map_err(|error| Error::new(ErrorKind::Store, error))
    }

    /// The output of a completed run, the error of a failed one, or else an [`ErrorKind::Unfinished`].
    pub fn output<T: Json>(&self) -> Result<T, Error> {
        match (self.status, &self.error) {
            (Status::Completed, _) => data::accept("the run's output", &self.output),
            (_, Some(error)) => Err(error.clone()),
            (status, None) => {
                Err(Error::new(ErrorKind::Unfinished, format!("run `{}` has no output: it is {status:?}", self.id)))
            }
        }
    }

    /// Its state.
    pub fn state<S: State>(&self) -> Result<S, Error> {
        crate::context::read_state(&self.state)
    }
}

/// How a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has work to do, and no process has taken it.
    Queued,
    /// A process has taken it, though that may have died since.
    Running,
    /// Only gates and timers remain.
    Waiting,
    /// It has its output.
    Completed,
    /// It has its error, and can be resumed.
    Failed,
    /// It was cancelled.
    Cancelled,
}

/// What a run has used.
#[derive(Clone, Copy, Debug, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Calls to models.
    pub model_calls: u64,
    /// Calls to tools, and effects.
    pub tool_calls: u64,
    /// Tokens read.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
    /// Unknown if any model has no price.
    pub cost_usd: Option<f64>,
}

/// Where a run waits for someone.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// Such as `g1`. It is unique in its run.
    pub id: String,
    /// The run's id.
    pub run: String,
    /// What opened it.
    pub kind: GateKind,
    /// The step that waits.
    pub step: String,
    /// What the person is asked.
    pub prompt: String,
    /// The tool or the effect that it is about.
    pub tool: Option<String>,
    /// That call's arguments.
    pub arguments: Option<Value>,
    /// A JSON Schema for the answer, or for edited arguments.
    pub schema: Option<Value>,
}

/// What opened a [`Gate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GateKind {
    /// A call needs approval.
    Approval,
    /// A step asked a [`Question`](crate::Question).
    Question,
    /// A write has no answer. Approve to send it again, answer with its result, or reject if it did not happen.
    InDoubt,
    /// A function has no implementation. Answer with its result.
    Tool,
    /// A limit is reached. Approve to grant as much again.
    Budget,
    /// A step waits for [`Run::signal`](crate::Run::signal).
    Event,
}

/// What is said at a [`Gate`].
pub struct Decision {
    pub(super) verdict: Result<core::Decision, Error>,
    pub(super) by: Option<String>,
}

impl Decision {
    /// Lets it through.
    pub fn approve() -> Self {
        Self { verdict: Ok(core::Decision::Approve { args: None }), by: None }
    }

    /// Lets a tool call through, with other arguments.
    pub fn approve_with(arguments: impl Json) -> Self {
        Self { verdict: data::write(&arguments).map(|args| core::Decision::Approve { args: Some(args) }), by: None }
    }

    /// Turns it down.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self { verdict: Ok(core::Decision::Reject { reason: Some(reason.into()) }), by: None }
    }

    /// Gives it its value.
    pub fn answer(value: impl Json) -> Self {
        Self { verdict: data::write(&value).map(|value| core::Decision::Answer { value }), by: None }
    }

    /// Who decided, for the record. The default is `host`.
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }
}

/// One entry of a run's journal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its position, from 1.
    pub seq: u64,
    /// When it was recorded.
    pub time: SystemTime,
    /// Its type, such as `visit_started` or `gate_opened`.
    pub kind: String,
    /// All of it, as `stepkeep events` prints it.
    pub data: Value,
}

impl Event {
    pub(super) fn of(record: &Record) -> Self {
        let (data, time) = (json!(record), UNIX_EPOCH + record.time.since(Timestamp::default()));
        Self { seq: record.seq, time, kind: data["type"].as_str().unwrap_or_default().into(), data }
    }
}
