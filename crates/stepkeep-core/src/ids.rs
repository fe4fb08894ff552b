//! Names for the parts of a run. All are unique within their run only.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VisitId(pub u64);

impl VisitId {
    /// Holds the effects that belong to no step, such as the notice of a gate.
    pub const RUN: Self = Self(0);
}

/// One flow's part of a run: the root, or a child run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScopeId(pub u64);

impl ScopeId {
    pub const ROOT: Self = Self(0);

    pub fn is_root(&self) -> bool {
        *self == Self::ROOT
    }
}

/// An effect's key is a path: `3/model.1` lies in the part `3/` of its visit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EffectId {
    pub visit: VisitId,
    pub key: String,
}

impl EffectId {
    pub fn new(visit: VisitId, key: impl Into<String>) -> Self {
        Self { visit, key: key.into() }
    }

    /// The innermost part that holds this effect, with its final slash.
    pub fn part(&self) -> &str {
        self.key.rfind('/').map_or("", |at| &self.key[..=at])
    }
}

/// What a budget is counted against. The default is the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AccountId(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(inline)]
#[serde(into = "String", try_from = "String")]
pub struct GateId(pub u32);

impl fmt::Display for GateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "g{}", self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a gate; gates are named g1, g2 and so on")]
pub struct BadGateId(String);

impl FromStr for GateId {
    type Err = BadGateId;

    fn from_str(text: &str) -> Result<Self, BadGateId> {
        text.strip_prefix('g').and_then(|number| number.parse().ok()).map(Self).ok_or_else(|| BadGateId(text.into()))
    }
}

impl TryFrom<String> for GateId {
    type Error = BadGateId;

    fn try_from(text: String) -> Result<Self, BadGateId> {
        text.parse()
    }
}

impl From<GateId> for String {
    fn from(id: GateId) -> Self {
        id.to_string()
    }
}
