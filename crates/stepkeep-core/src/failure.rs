//! Why an effect, a visit or a run failed.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Model,
    Tool,
    Timeout,
    /// A hook, such as the permission mode, did not allow it.
    Denied,
    /// A person turned it down.
    Rejected,
    Expression,
    /// A value does not fit its schema.
    Schema,
    /// A patch would lose another visit's update, or does not fit the state.
    Patch,
    /// A limit was reached.
    Limit,
    /// A join was left half met.
    Join,
    /// The flow said `fail`, or a step's own code returned an error.
    Fail,
    /// The code asked for something other than what the journal holds.
    Changed,
    /// The code panicked, or kept killing its process.
    Crash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The HTTP status, or a command's exit status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Keys of the visit's effects that a new try must make again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<ModelFault>,
    /// What a model charged for an answer that could not be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<Usage>>,
}

/// The failures of a model call that an agent can recover from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelFault {
    /// The conversation is too long for it.
    Overflow,
    Unreachable,
}

/// How one try at a call went wrong.
#[derive(Clone, Debug)]
pub enum TryError {
    /// It did not happen, and another try would fare no better.
    Final(Failure),
    /// It did not happen. Another try may come, no sooner than `after`.
    Transient { failure: Failure, after: Option<Duration> },
    /// It may have happened.
    Unanswered(Failure),
}

impl TryError {
    pub fn failure(&self) -> &Failure {
        let (Self::Final(failure) | Self::Transient { failure, .. } | Self::Unanswered(failure)) = self;
        failure
    }

    pub fn failure_mut(&mut self) -> &mut Failure {
        let (Self::Final(failure) | Self::Transient { failure, .. } | Self::Unanswered(failure)) = self;
        failure
    }
}

impl From<Failure> for TryError {
    fn from(failure: Failure) -> Self {
        Self::Final(failure)
    }
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), step: None, status: None, causes: Vec::new(), fault: None, usage: None }
    }

    pub fn with_status(self, status: Option<u16>) -> Self {
        Self { status, ..self }
    }

    pub fn at_step(self, step: &str) -> Self {
        Self { step: Some(step.into()), ..self }
    }

    pub fn caused_by(self, key: impl Into<String>) -> Self {
        Self { causes: vec![key.into()], ..self }
    }

    /// Without any Python traceback, whose paths and line numbers change with every edit.
    pub fn without_traceback(&self) -> Self {
        let before =
            self.message.find("Traceback (most recent call last):").and_then(|at| self.message[..at].rfind("\n\n"));
        Self { message: self.message[..before.unwrap_or(self.message.len())].into(), ..self.clone() }
    }

    /// The object that users see in `error` and that `on_error` receives.
    pub fn to_value(&self) -> Value {
        let mut value = json!({"step": self.step, "kind": self.kind, "message": self.message});
        if let Some(status) = self.status {
            value["status"] = status.into();
        }
        value
    }
}
