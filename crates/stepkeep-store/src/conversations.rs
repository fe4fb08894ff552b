//! Conversations. They grow by [`Batch::lines`](crate::Batch::lines), in the commit of the entries that
//! say so, and outlast the runs that added to them.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stepkeep_core::{Data, Parties, Timestamp, Topic};

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Conversation {
    pub topic: Topic,
    pub parties: Parties,
}

/// This is a stored format: add to it, and change nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub run: String,
    pub turn: String,
    pub time: Timestamp,
    pub content: Data,
}

#[derive(Clone, Debug, Default)]
pub struct ConversationFilter {
    pub user: Option<String>,
    pub topic: Option<String>,
    pub owner: Option<String>,
    pub remote: Option<String>,
    /// Only those numbered above this.
    pub after: u64,
    pub limit: Option<usize>,
}

#[async_trait]
pub trait Conversations: Send + Sync {
    /// Oldest first, each with a number that only grows.
    async fn list(&self, filter: ConversationFilter) -> Result<Vec<(u64, Conversation)>>;

    /// Oldest first. A conversation that has not begun has none.
    async fn lines(&self, conversation: &Conversation) -> Result<Vec<Line>> {
        Ok(self.lines_from(conversation, 0).await?.into_iter().map(|(_, line)| line).collect())
    }

    /// The lines numbered `first` or higher, each with its number. Numbers grow within a conversation.
    async fn lines_from(&self, conversation: &Conversation, first: u64) -> Result<Vec<(u64, Line)>>;

    /// Removes it, or returns `false` if a run holds its topic.
    async fn delete(&self, conversation: &Conversation) -> Result<bool>;
}

impl Conversation {
    /// The columns that name it, in the order of the tables' key.
    pub(crate) fn key(&self) -> [&str; 4] {
        [&self.topic.user, &self.topic.name, &self.parties.owner, &self.parties.remote]
    }

    pub(crate) fn of_key([user, name, owner, remote]: [String; 4]) -> Self {
        Self { topic: Topic { user, name }, parties: Parties { owner, remote } }
    }
}

impl ConversationFilter {
    /// In the order of [`Conversation::key`].
    pub(crate) fn key(&self) -> [Option<&str>; 4] {
        [&self.user, &self.topic, &self.owner, &self.remote].map(Option::as_deref)
    }
}

/// A topic as one column.
pub(crate) fn topic_key(topic: &Topic) -> String {
    serde_json::json!([topic.user, topic.name]).to_string()
}

pub(crate) fn read_line(json: &str) -> Result<Line> {
    serde_json::from_str(json)
        .map_err(|error| crate::StoreError::Failed(format!("a conversation is damaged ({error}); delete it to go on")))
}
