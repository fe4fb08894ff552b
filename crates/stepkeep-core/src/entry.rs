//! What a journal holds. These types are the stored format: add to them, and change nothing.

use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AccountId, Addition, Change, Concurrency, Data, Decision, Delay, EffectId, Failure, Gate, GateId, Graph,
    InheritedGate, Recording, ScopeId, Settings, Shape, Spend, Steering, Timestamp, Undoable, Upgrade, Usage, VisitId,
    Vote,
};

/// A run's first entry has this as its `version`, and a process leaves a run alone if any entry has a later one. So an
/// entry that a process must not ignore, in a run that began before it existed, needs a [version](Entry::version) of its own.
pub const JOURNAL_VERSION: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 1, without gaps.
    pub seq: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    RunStarted(Arc<Start>),
    /// A process took the run over from one that died.
    RunRecovered,
    /// The run, or a child run, starts nothing new and will end this way.
    RunStopping {
        #[serde(default, skip_serializing_if = "ScopeId::is_root")]
        scope: ScopeId,
        ending: Ending,
    },
    RunCompleted {
        output: Data,
    },
    RunFailed {
        error: Failure,
    },
    RunCancelled {
        by: String,
    },
    /// A failed run goes on, and makes the calls that failed it again.
    RunResumed,
    RunUpgraded(Arc<Upgrade>),
    ChildStarted(Child),
    ChildUpgraded {
        scope: ScopeId,
        #[serde(flatten)]
        shape: Shape,
    },

    VisitStarted {
        visit: VisitId,
        #[serde(default, skip_serializing_if = "ScopeId::is_root")]
        scope: ScopeId,
        step: String,
    },
    VisitFinished {
        visit: VisitId,
        #[serde(flatten)]
        outcome: Outcome,
    },
    /// One part of it has failed, and it will fail once its other calls are settled.
    VisitStopping {
        visit: VisitId,
        error: Failure,
    },
    VisitFailed {
        visit: VisitId,
        error: Failure,
    },
    /// It lost a `first` join.
    VisitWithdrawn {
        visit: VisitId,
    },
    /// A part of a visit makes a new attempt.
    VisitRetried {
        visit: VisitId,
        part: String,
        error: Failure,
    },

    EffectRequested {
        #[serde(flatten)]
        id: EffectId,
        #[serde(flatten)]
        purpose: EffectInfo,
        request: Data,
    },
    /// A hook changed the request.
    EffectRewritten {
        #[serde(flatten)]
        id: EffectId,
        request: Data,
    },
    /// A limit or a business key holds the call back.
    EffectDelayed {
        #[serde(flatten)]
        id: EffectId,
        delay: Delay,
    },
    /// After an upgrade: it stands for the request that is now made at its key, and keeps its own arguments.
    EffectKept {
        #[serde(flatten)]
        id: EffectId,
        #[serde(flatten)]
        purpose: EffectInfo,
    },
    /// Nothing waits for it any more. After an upgrade, another request may take its key.
    EffectDropped {
        #[serde(flatten)]
        id: EffectId,
    },
    /// The intent to send. It is durable before each try.
    EffectStarted {
        #[serde(flatten)]
        id: EffectId,
        #[serde(default, skip_serializing_if = "Spend::is_zero")]
        reserved: Spend,
        /// Those charged besides the run's own.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        accounts: Vec<AccountId>,
    },
    /// A try failed, and another follows `at` this time.
    EffectRetried {
        #[serde(flatten)]
        id: EffectId,
        error: Failure,
        at: Timestamp,
        /// It was a write, and may have happened.
        #[serde(default, skip_serializing_if = "Not::not")]
        unanswered: bool,
    },
    EffectFinished {
        #[serde(flatten)]
        id: EffectId,
        output: Data,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// Taken from the run that this one was forked from.
        #[serde(default, skip_serializing_if = "Not::not")]
        reused: bool,
        /// Taken from the cache or by a business key, with no call made.
        #[serde(default, skip_serializing_if = "Not::not")]
        cached: bool,
    },
    EffectFailed {
        #[serde(flatten)]
        id: EffectId,
        error: Failure,
        #[serde(default, skip_serializing_if = "Not::not")]
        reused: bool,
        /// The call succeeded, and a hook refused its result. It is not made again.
        #[serde(default, skip_serializing_if = "Not::not")]
        happened: bool,
    },

    UndoRegistered(Box<Undoable>),
    UndoEnded {
        /// The position of the request of the call that it was for.
        call: u64,
        /// Otherwise a person has chosen to leave the call.
        undone: bool,
    },
    /// Nothing more is undone.
    UndoWaived {
        by: String,
    },

    GateOpened {
        gate: Gate,
    },
    /// It stays open, since it needs more people.
    GateVoted {
        gate: GateId,
        #[serde(flatten)]
        vote: Vote,
    },
    GateDecided {
        gate: GateId,
        #[serde(flatten)]
        decision: Decision,
        by: String,
        /// They had signed in under that name.
        #[serde(default, skip_serializing_if = "Not::not")]
        verified: bool,
        at: Timestamp,
    },
    GateWithdrawn {
        gate: GateId,
    },
    SignalReceived {
        event: String,
        value: Data,
        by: String,
        at: Timestamp,
        /// What tells a repeat of this signal from another.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        delivery: Option<String>,
    },
    SteeringReceived {
        #[serde(flatten)]
        message: Steering,
        by: String,
        at: Timestamp,
    },
    /// A conversation grows by one line.
    LineAdded(Addition),
    Warning {
        message: String,
    },
}

/// All that a run begins with. In the fold, an upgrade replaces its graph, its definition and its edition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub version: u32,
    pub id: String,
    pub flow: String,
    pub input: Data,
    pub settings: Settings,
    /// The random value that idempotency keys derive from.
    pub nonce: String,
    pub state: Data,
    pub graph: Arc<Graph>,
    /// What the front end needs to rebuild the flow. The engine does not look inside.
    pub definition: Data,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past: Option<Past>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,
    /// Who started it. A fork has those of its original first, and then its own, which is empty if that has no name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub started_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets: Option<SealedSecrets>,
}

/// What a journal says of a run's secrets. The store keeps their values apart, and encrypted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedSecrets {
    pub names: Vec<String>,
    /// Tells which key opens them.
    pub key_id: String,
}

/// The earlier run that a fork or a replay takes results from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Past {
    pub run: String,
    /// This step, and all after it, take nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    pub recording: Recording,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<InheritedGate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub scope: ScopeId,
    /// The parent's effect that ends with this child's result. Its request is the child's input.
    #[serde(flatten)]
    pub parent: EffectId,
    pub state: Data,
    pub graph: Arc<Graph>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<AccountId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Halted(Data),
    Failed(Failure),
    Cancelled { by: String },
}

/// How a visit ended, already evaluated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub output: Data,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patch: Vec<Change>,
    /// With none, the step emits its own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
    /// The `state` listeners whose condition the patch turned true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wakes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Goto(Vec<String>),
    Emit(Vec<String>),
    Halt(Data),
    Fail(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    Model,
    Tool,
    Question,
    Event,
    Timer,
    /// A timer that, when it fires, stops the part of the visit that it lies in.
    Timeout,
    Child,
    /// A value from the step's own process, such as the time or a random number.
    Note,
    /// Where a conversation stood as a turn began.
    History,
    /// An agent reads the messages that have been added to its turn.
    Steering,
}

/// What an effect does to the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    #[default]
    Read,
    Write,
    Destructive,
}

impl Impact {
    pub fn is_read(&self) -> bool {
        *self == Self::Read
    }
}

/// The facts about an effect that only an upgrade changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EffectInfo {
    pub kind: EffectKind,
    /// The model, tool, event or flow.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// A digest of the whole request as first made. A model call's `request` is only what is new.
    pub hash: String,
    #[serde(default, skip_serializing_if = "Impact::is_read")]
    pub effect: Impact,
    /// Not idempotent: with no answer, it is in doubt.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub once: bool,
    /// With no answer it is sent again, and it is in doubt if that never succeeds. A request of journal version 1
    /// lacks this, and so keeps the rule that it was made under.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub idempotent_write: bool,
    /// Its tool has an undo.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_undo: bool,
    /// The index under `for_each`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
}

impl EffectInfo {
    pub fn can_be_in_doubt(&self) -> bool {
        self.once || self.idempotent_write
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {0} is not one that `export` wrote: {1}")]
pub struct BadExport(usize, serde_json::Error);

impl Record {
    /// Reads JSON Lines.
    pub fn of_export(text: &str) -> Result<Vec<Self>, BadExport> {
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        lines.map(|(line, number)| serde_json::from_str(line).map_err(|error| BadExport(number, error))).collect()
    }
}

impl Entry {
    /// For an entry that can appear in a run which began under an earlier version than its own.
    pub fn version(&self) -> Option<u32> {
        match self {
            Self::RunUpgraded(_)
            | Self::ChildUpgraded { .. }
            | Self::EffectDelayed { .. }
            | Self::EffectKept { .. }
            | Self::EffectDropped { .. }
            | Self::UndoRegistered(_)
            | Self::UndoEnded { .. }
            | Self::UndoWaived { .. }
            | Self::SteeringReceived { .. }
            | Self::GateVoted { .. } => Some(3),
            Self::GateOpened { gate } if gate.question.approvers.is_some() => Some(3),
            _ => None,
        }
    }
}
