//! What a host is told of a run.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::Value;
use stepkeep_core::{self as core, Data, Timestamp};
use stepkeep_engine::UsageReport;

use super::{Decided, Gate};
use crate::{Error, ErrorKind, Json, State, data};

/// A run as it stood at one moment.
#[derive(Clone, Debug)]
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
    /// The id of the run that it is a fork of.
    pub forked_from: Option<String>,
    /// Its status.
    pub status: Status,
    /// Why it failed.
    pub error: Option<Error>,
    /// Its open gates, those of its children included.
    pub gates: Vec<Gate>,
    /// Who has decided what, in order.
    pub decisions: Vec<Decided>,
    /// What it has used, with its children.
    pub usage: Usage,
    /// Writes whose outcome nobody has settled.
    pub in_doubt: Vec<InDoubt>,
    /// The calls that have been undone, in that order.
    pub undone: Vec<Undone>,
    /// What a person should know.
    pub warnings: Vec<String>,
    /// In words, all that an unfinished run needs in order to go on.
    pub waiting_for: Vec<String>,
    output: Data,
    state: Value,
}

impl Report {
    pub(super) fn of(report: stepkeep_engine::Report) -> Self {
        let UsageReport { model_calls, tool_calls, input_tokens, output_tokens, cost_usd, .. } = report.usage;
        let in_doubt = |core::InDoubt { step, tool, arguments }| InDoubt {
            step,
            tool,
            arguments: Arc::unwrap_or_clone(arguments),
        };
        let undone =
            |core::Undone { step, tool, arguments }| Undone { step, tool, arguments: Arc::unwrap_or_clone(arguments) };
        Self {
            id: report.id,
            flow: report.flow,
            user: report.user,
            topic: report.topic,
            forked_from: report.forked_from,
            status: Status::of(report.status),
            error: report
                .error
                .map(|error| Error::deserialize(&error).unwrap_or_else(|_| Error::new(ErrorKind::Fail, error))),
            gates: report.gates.into_iter().map(Gate::of).collect(),
            decisions: report.decisions.into_iter().map(Decided::of).collect(),
            usage: Usage { model_calls, tool_calls, input_tokens, output_tokens, cost_usd },
            in_doubt: report.in_doubt.into_iter().map(in_doubt).collect(),
            undone: report.undone.into_iter().map(undone).collect(),
            warnings: report.warnings,
            waiting_for: report.waiting_for.iter().map(ToString::to_string).collect(),
            output: report.output,
            state: report.state,
        }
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Status {
    pub(super) fn of(status: core::Status) -> Self {
        match status {
            core::Status::Queued => Self::Queued,
            core::Status::Running => Self::Running,
            core::Status::Waiting => Self::Waiting,
            core::Status::Completed => Self::Completed,
            core::Status::Failed => Self::Failed,
            core::Status::Cancelled => Self::Cancelled,
        }
    }

    pub(crate) fn to_stored(self) -> core::Status {
        match self {
            Self::Queued => core::Status::Queued,
            Self::Running => core::Status::Running,
            Self::Waiting => core::Status::Waiting,
            Self::Completed => core::Status::Completed,
            Self::Failed => core::Status::Failed,
            Self::Cancelled => core::Status::Cancelled,
        }
    }
}

/// What a run has used.
#[derive(Clone, Copy, Debug)]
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

/// A write that may or may not have happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InDoubt {
    /// The step that made it.
    pub step: String,
    /// The tool or the effect.
    pub tool: String,
    /// What it was sent.
    pub arguments: Value,
}

/// A write that has been taken back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Undone {
    /// The step that made it.
    pub step: String,
    /// Its tool.
    pub tool: String,
    /// What it was sent.
    pub arguments: Value,
}

pub(super) fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + time.since(Timestamp::default())
}
