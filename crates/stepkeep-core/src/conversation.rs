//! Whose words are whose. What a line of a conversation says is the agents' business.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};

use crate::{Data, Settings, Start, VisitId};

/// A user's topic. It takes one run at a time, and all of its conversations are that run's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Topic {
    pub user: String,
    pub name: String,
}

/// The two sides of a conversation. The owner keeps it, and the remote party has one of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Parties {
    pub owner: String,
    pub remote: String,
}

/// What a run adds to a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addition {
    #[serde(flatten)]
    pub parties: Parties,
    pub visit: VisitId,
    /// The part of that visit which takes the turn.
    pub part: String,
    pub line: Data,
}

impl Addition {
    /// The same for all lines of one turn, and for no others in any run.
    pub fn turn(&self, run: &Start) -> String {
        format!("{}{}/{}", run.turn_prefix(), self.visit.0, self.part)
    }
}

impl Settings {
    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or("user")
    }

    pub fn topic(&self) -> Option<Topic> {
        Some(Topic { user: self.user().into(), name: self.topic.clone()? })
    }
}

impl Start {
    /// The topic that this run takes a turn on. A fork reads its original's, and adds nothing to it.
    pub fn turn_on(&self) -> Option<Topic> {
        self.settings.topic().filter(|_| self.past.is_none())
    }

    /// Not the id, which a later run can have, nor the nonce itself, which keys derive from.
    pub fn turn_prefix(&self) -> String {
        format!("{:.12}/", crate::json::sha256(self.nonce.as_bytes()))
    }
}
