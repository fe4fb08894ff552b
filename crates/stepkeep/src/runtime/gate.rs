//! Where a run waits for someone, and what they can say there.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use stepkeep_core as core;
use stepkeep_engine::GateReport;

use super::report::system_time;
use crate::{Approvers, Error, Json, data};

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
    pub(super) fn of(core::Decided { gate, step, decision, by, verified, at }: core::Decided) -> Self {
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
    pub(super) decision: Result<core::Decision, Error>,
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

    fn new(decision: Result<core::Decision, Error>) -> Self {
        Self { decision, by: None, digest: None }
    }
}
