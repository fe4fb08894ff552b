//! Calls that are taken back if their run fails or is cancelled.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Data, EffectId, Ending, FailureKind, ScopeId, Start, json};

/// A write that has succeeded, with all that its undo needs once its visit has been forgotten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undoable {
    #[serde(flatten)]
    pub id: EffectId,
    /// The positions of its request and of its result.
    pub requested: u64,
    pub ended: u64,
    #[serde(default, skip_serializing_if = "ScopeId::is_root")]
    pub scope: ScopeId,
    /// With the path to its child run.
    pub step: String,
    pub tool: String,
    /// Tells its tool from others of the same name.
    pub declared_in: String,
    pub arguments: Data,
    pub output: Data,
    /// The digest of its business key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub business_key: Option<String>,
    /// A fork from before the call had an undo. It has not said whether it took the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_fork: Option<String>,
}

/// A call that has been undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Undone {
    pub step: String,
    pub tool: String,
    pub arguments: Data,
}

impl Ending {
    /// Whether changed code or a crash has stopped the run. It is meant to be resumed once that is fixed, so nothing is undone.
    pub(crate) fn awaits_repair(&self) -> bool {
        matches!(self, Self::Failed(failure) if matches!(failure.kind, FailureKind::Changed | FailureKind::Crash))
    }

    pub fn undoes(&self) -> bool {
        !matches!(self, Self::Halted(_)) && !self.awaits_repair()
    }
}

impl Start {
    /// Tells the call that was requested at this position from all others, in any run.
    pub fn call_id(&self, requested: u64) -> String {
        json::digest(&json!(["call", self.nonce, requested]))
    }
}
