//! Topics, and the parties of a conversation. What a line holds is up to the agent crate.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};

use crate::{Data, Settings, Start, VisitId};

/// A user's topic. It takes one run at a time, and all of its conversations are that run's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Topic {
    pub user: String,
    pub name: String,
}

/// The two sides of a conversation. The owner keeps it, and the remote party has one of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    /// The run that this one is a fork of. A replay has a past too, which is its own.
    pub fn forked_from(&self) -> Option<&str> {
        self.past.as_ref().map(|past| past.run.as_str()).filter(|original| *original != self.id)
    }

    /// The topic that this run takes a turn on. A fork reads its original's, and adds nothing to it.
    pub fn turn_on(&self) -> Option<Topic> {
        if self.past.is_some() { None } else { self.settings.topic() }
    }

    /// A hash of the nonce, since a later run can have the same id, and the nonce itself must stay private.
    pub fn turn_prefix(&self) -> String {
        format!("{:.12}/", crate::json::sha256(self.nonce.as_bytes()))
    }
}
