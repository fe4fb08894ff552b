//! A run's results, arranged for a replay or a fork to look up.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

mod reader;
mod unmatched;

use std::collections::BTreeSet;
use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::reader::IndexedRecording;
pub(crate) use self::unmatched::Unmatched;
use crate::{Corrupt, Data, Decider, EffectInfo, EffectKind, Failure, Outcome, Place, Record, Timestamp, json};

/// The name of a timeout by which a step has cancelled one of its effects.
pub const CANCEL: &str = "cancel";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedEffect {
    pub place: Place,
    pub purpose: EffectInfo,
    pub request: Data,
    /// The request as a hook or a person changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Data>,
    /// An effect that was cut off has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<RecordedEnd>,
    /// The result is someone's consent or refusal, and not the outcome of a call.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub decided: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decided_by: Vec<Decider>,
    /// It changed the world, or may have.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub wrote: bool,
    /// It was sent. This is false again between a try that is known to have failed and the next, and stays so if the
    /// call ends in that pause.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sent: bool,
    /// The [id](crate::Start::call_id) of the call that made its result, if that has an undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoable: Option<String>,
    /// That call was this run's own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_undo: bool,
    /// It has been undone, or is about to be.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub undone: bool,
    /// The position of its undo's end, once that has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undone_at: Option<u64>,
}

/// A result, with its position in the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedEnd {
    pub seq: u64,
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub output: Data,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

impl RecordedEnd {
    fn new(seq: u64, result: Result<Data, Failure>) -> Self {
        Self { seq, error: result.as_ref().err().cloned(), output: result.unwrap_or_default() }
    }

    pub fn into_result(self) -> Result<Data, Failure> {
        self.error.map_or(Ok(self.output), Err)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedVisit {
    pub place: Place,
    pub began: Timestamp,
    /// The position of its end in the journal.
    pub ended: Option<u64>,
    /// A digest of its outcome.
    pub outcome: Option<String>,
    /// A limit failed its scope while it was open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<RecordedEnd>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub visits: Vec<RecordedVisit>,
    pub effects: Vec<RecordedEffect>,
    /// Only from forks of journal version 1: the steps at which their originals wrote. Later forks ask the store.
    pub wrote: BTreeSet<String>,
}

impl Recording {
    /// Reads a journal. A failure that `resume` went past is left out, as if it had not happened.
    pub fn of(records: &[Record]) -> Result<Self, Corrupt> {
        let IndexedRecording { visits, effects, wrote } = IndexedRecording::of(records)?;
        Ok(Self { visits: visits.into_values().collect(), effects: effects.into_values().collect(), wrote })
    }
}

impl EffectInfo {
    /// Whether a [`Recording`] holds this effect. It holds no child run, since that runs again and its own effects are
    /// recorded, and no cancel by a step of its own effect.
    pub fn is_recorded(&self) -> bool {
        let is_cancel = self.kind == EffectKind::Timeout && self.name == CANCEL;
        self.kind != EffectKind::Child && !is_cancel
    }
}

impl Outcome {
    pub(crate) fn digest(&self) -> String {
        json::digest(&json!([self.output, self.patch]))
    }
}
