//! Gates, and the decisions that close them.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};

use crate::{AccountId, Approvers, Data, EffectId, GateId, ScopeId, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateKind {
    Approval,
    Question,
    InDoubt,
    Tool,
    Budget,
    Event,
    Undo,
}

impl GateKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Approval => "approval",
            Self::Question => "question",
            Self::InDoubt => "in_doubt",
            Self::Tool => "tool",
            Self::Budget => "budget",
            Self::Event => "event",
            Self::Undo => "undo",
        }
    }
}

/// What a gate puts to the person who decides it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub kind: GateKind,
    pub prompt: String,
    /// For an approval, what edited arguments must fit; otherwise, what an answer must.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Data>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// The deadline is an approval's own, and rejects it. Any other is a step's timeout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expires: bool,
    /// The call that it is about, where that is not its own effect: one that is made of other calls, or is to be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<ToolCall>,
    /// Another run of the family has made this write, so an approval is permission to repeat it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeats: bool,
    /// What the `verify` of a call in doubt has read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<Data>,
    /// With none, whoever may decide gates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Approvers>,
    /// It stands for the gate at this position among those that the fork has [inherited](crate::Past::gates).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<usize>,
    /// Its flow reads only whether it was approved, and has no use for an answer in words.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yes_or_no: bool,
    /// What its tool does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The one that a call in doubt was sent with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: String,
    pub arguments: Data,
}

impl Question {
    pub fn new(kind: GateKind, prompt: impl Into<String>) -> Self {
        Self {
            kind,
            prompt: prompt.into(),
            schema: None,
            deadline: None,
            expires: false,
            call: None,
            repeats: false,
            found: None,
            approvers: None,
            inherited: None,
            yes_or_no: false,
            description: None,
            idempotency_key: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub id: GateId,
    #[serde(default, skip_serializing_if = "ScopeId::is_root")]
    pub scope: ScopeId,
    pub step: String,
    #[serde(flatten)]
    pub question: Question,
    /// The effect that waits. A budget gate has none: it holds every call on its account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<EffectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<ReachedLimit>,
}

/// The limit that an account has reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReachedLimit {
    pub account: AccountId,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    Approve {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        args: Option<Data>,
    },
    Reject {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    Answer {
        value: Data,
    },
    /// The deadline passed.
    Expire,
}

impl Decision {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Approve { .. } => "approve",
            Self::Reject { .. } => "reject",
            Self::Answer { .. } => "answer",
            Self::Expire => "expire",
        }
    }

    pub fn past_tense(&self) -> &'static str {
        match self {
            Self::Approve { .. } => "approved",
            Self::Reject { .. } => "rejected",
            Self::Answer { .. } => "answered",
            Self::Expire => "timed out",
        }
    }
}
