//! What a host is told of a run, and what it can say back.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::Value;
use stepkeep_core::{self as core, Data, Timestamp};
use stepkeep_engine::{GateReport, UsageReport};

use crate::{Approvers, Error, ErrorKind, Json, State, data};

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

/// Where a run waits for someone.
#[derive(Clone, Debug)]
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
    /// What the `verify` of a call in doubt has read.
    pub found: Option<Value>,
    /// A JSON Schema for the answer, or for edited arguments.
    pub schema: Option<Value>,
    /// The steps that lead to the child run that it is in. Empty in the run itself.
    pub path: String,
    /// The event that it waits for.
    pub event: Option<String>,
    /// When it times out.
    pub deadline: Option<SystemTime>,
    /// With none, whoever may decide gates.
    pub approvers: Option<Approvers>,
    /// Those whose votes count so far, if it needs several people.
    pub voted_by: Vec<String>,
    digest: String,
}

impl Gate {
    pub(super) fn of(gate: GateReport) -> Self {
        Self {
            id: gate.id.to_string(),
            run: gate.run,
            kind: match gate.kind {
                core::GateKind::Approval => GateKind::Approval,
                core::GateKind::Question => GateKind::Question,
                core::GateKind::InDoubt => GateKind::InDoubt,
                core::GateKind::Tool => GateKind::Tool,
                core::GateKind::Budget => GateKind::Budget,
                core::GateKind::Event => GateKind::Event,
                core::GateKind::Undo => GateKind::Undo,
            },
            step: gate.step,
            prompt: gate.prompt,
            tool: gate.tool,
            arguments: gate.arguments.map(Arc::unwrap_or_clone),
            found: gate.found.map(Arc::unwrap_or_clone),
            schema: gate.schema.map(Arc::unwrap_or_clone),
            path: gate.path,
            event: gate.event,
            deadline: gate.deadline.map(system_time),
            approvers: gate.approvers.map(Approvers),
            voted_by: gate.votes.into_iter().map(|vote| vote.by).collect(),
            digest: gate.digest,
        }
    }
}

/// One person's decision at a [`Gate`], or their vote there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decided {
    /// The gate's id.
    pub gate: String,
    /// The step that waited, after the path to it.
    pub step: String,
    /// `approve`, `reject` or `answer`.
    pub decision: String,
    /// Their name.
    pub by: String,
    /// They had signed in under it.
    pub verified: bool,
    /// When.
    pub at: SystemTime,
}

impl Decided {
    fn of(core::Decided { gate, step, decision, by, verified, at }: core::Decided) -> Self {
        Self { gate: gate.to_string(), step, decision, by, verified, at: system_time(at) }
    }
}

/// What opened a [`Gate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GateKind {
    /// A call or a step needs approval.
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
    /// An undo needs a person. Approve to make it, answer if you have made it yourself, or reject to leave the call.
    Undo,
}

/// What is said at a [`Gate`].
pub struct Decision {
    pub(super) said: Result<core::Decision, Error>,
    pub(super) by: Option<String>,
    pub(super) digest: Option<String>,
}

impl Decision {
    /// Lets it through.
    pub fn approve() -> Self {
        Self::new(Ok(core::Decision::Approve { args: None }))
    }

    /// Lets a tool call through, with other arguments.
    pub fn approve_with(arguments: impl Json) -> Self {
        Self::new(data::write(&arguments).map(|args| core::Decision::Approve { args: Some(args) }))
    }

    /// Turns it down.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::new(Ok(core::Decision::Reject { reason: Some(reason.into()) }))
    }

    /// Gives it its value.
    pub fn answer(value: impl Json) -> Self {
        Self::new(data::write(&value).map(|value| core::Decision::Answer { value }))
    }

    /// Who decided, for the record. The default is `host`.
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }

    /// Has it refused if another approver has edited the arguments since this was read.
    pub fn as_shown(self, gate: &Gate) -> Self {
        Self { digest: Some(gate.digest.clone()), ..self }
    }

    fn new(said: Result<core::Decision, Error>) -> Self {
        Self { said, by: None, digest: None }
    }
}

pub(super) fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + time.since(Timestamp::default())
}
