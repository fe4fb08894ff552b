//! Who may decide a gate, and the record of who did.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Decision, GateId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approvers {
    /// The run's own user.
    User,
    /// So many named people, none of whom has started the run or is its user.
    #[serde(untagged)]
    Staff {
        /// With none, any who may decide gates.
        group: Option<String>,
        count: NonZeroU32,
    },
}

impl Approvers {
    pub fn count(&self) -> usize {
        match self {
            Self::User => 1,
            Self::Staff { count, .. } => count.get() as usize,
        }
    }

    /// Whether an approval by these would also satisfy `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::User, Self::User) => true,
            (Self::Staff { group, count }, Self::Staff { group: other_group, count: other_count }) => {
                (other_group.is_none() || group == other_group) && count >= other_count
            }
            _ => false,
        }
    }
}

impl fmt::Display for Approvers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => write!(f, "the run's user"),
            Self::Staff { group: Some(group), count } => write!(f, "{count} of `{group}`"),
            Self::Staff { group: None, count } if count.get() == 1 => write!(f, "a named person"),
            Self::Staff { group: None, count } => write!(f, "{count} named people"),
        }
    }
}

/// One person's decision at a gate that needs several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    #[serde(flatten)]
    pub decision: Decision,
    pub by: String,
    /// They had signed in under that name.
    pub verified: bool,
    pub at: Timestamp,
}

/// Someone whose decision an effect has gone by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decider {
    pub by: String,
    pub verified: bool,
}

/// One line of a run's record of who decided what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub gate: GateId,
    pub step: String,
    /// `approve`, `reject` or `answer`.
    pub decision: String,
    pub by: String,
    /// They had signed in under that name.
    pub verified: bool,
    pub at: Timestamp,
}

/// A gate with approvers that a fork's original has come to. The fork writes nothing without them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InheritedGate {
    pub approvers: Approvers,
    /// [Without items](crate::Place::without_items).
    pub place: String,
    pub prompt: String,
    /// The tool whose call it was about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Where in the original's journal it first opened, or 0 if that run had inherited it too.
    pub opened: u64,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_covers_only_those_that_ask_no_more() {
        let rule = |written| Approvers::deserialize(written).unwrap();
        let two_of_finance = rule(json!({"group": "finance", "count": 2}));
        for (other, is_covered) in [
            (json!({"group": "finance", "count": 1}), true),
            (json!({"count": 2}), true),
            (json!({"group": "finance", "count": 3}), false),
            (json!({"group": "legal", "count": 1}), false),
            (json!("user"), false),
        ] {
            assert_eq!(two_of_finance.covers(&rule(other.clone())), is_covered, "{other}");
        }
        assert!(!rule(json!({"count": 9})).covers(&two_of_finance));
    }
}
