//! What the lines of a conversation say, and how people and models read them.

mod history;
mod reading;
mod turns;

use std::collections::HashMap;
use std::ops::Not;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Attachment, Parties, Timestamp};
use stepkeep_engine::Context;
use stepkeep_llm::{ModelReply, ToolResult};
use stepkeep_store::{Conversation, ConversationFilter, Line, Store, StoreError};

pub use self::history::is_summary_call;
pub(crate) use self::history::{History, SUMMARY_PART, as_text};
pub(crate) use self::reading::RecentConversations;
pub(crate) use self::turns::partial_answer;

/// Stores hold these: add to them, and change nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum LineContent {
    /// The remote party's message, which begins a turn.
    Heard {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// A message that was added to the turn, after the model's reply of this number.
    Steered {
        number: usize,
        position: usize,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// A reply that did not end the turn, since such a message followed it or cut it short.
    Said {
        number: usize,
        text: String,
        partial: bool,
    },
    /// What had been shown of an answer when the turn was stopped. It is void if the turn has gone on since.
    Stopped {
        text: String,
    },
    /// Later turns read `record` in place of the turn's first `rounds` rounds of calls.
    Condensed {
        rounds: usize,
        record: String,
    },
    /// The agent's model made calls, in its reply of this number.
    Calls {
        number: usize,
        #[serde(rename = "turn")]
        reply: ModelReply,
    },
    /// Each result is a line of its own, so that a turn which is cut short keeps those that came.
    Result {
        number: usize,
        position: usize,
        result: ToolResult,
    },
    Answered {
        text: String,
    },
    /// The turn was too long for the model, even by itself.
    Overflowed,
    /// The agent's own message to the remote party, which begins a turn of that party's.
    Sent {
        text: String,
    },
    Replied {
        text: String,
    },
    /// The model no longer reads this many turns from the start.
    Cut {
        turns: usize,
        summary: Option<String>,
    },
}

impl LineContent {
    pub(crate) fn heard(text: &str) -> Self {
        Self::Heard { text: text.into(), attachments: Vec::new() }
    }

    pub(crate) fn said(number: usize, reply: &ModelReply) -> Self {
        Self::Said { number, text: reply.text.clone(), partial: reply.partial }
    }

    pub(crate) fn add_to(&self, cx: &Context, parties: &Parties) {
        cx.add_line(parties, Arc::new(json!(self)));
    }
}

/// A conversation as users and scripts see it. The JSON form is a promise.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Conversation")]
pub struct ConversationReport {
    pub owner: String,
    pub remote: String,
    pub topic: String,
    pub user: String,
    pub messages: Vec<MessageReport>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct MessageReport {
    pub from: String,
    pub text: String,
    /// The run that it was said in.
    pub run: String,
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub attachments: Vec<Attachment>,
    /// It was cut short, and this much had been shown.
    #[serde(skip_serializing_if = "Not::not")]
    #[schemars(default)]
    pub partial: bool,
}

impl ConversationReport {
    /// Each comes with its number in the store.
    pub async fn list(store: &dyn Store, filter: ConversationFilter) -> Result<Vec<(u64, Self)>, StoreError> {
        let mut found = Vec::new();
        for (number, conversation) in store.conversations().list(filter).await? {
            let lines = store.conversations().lines(&conversation).await?;
            found.push((number, Self::new(conversation, lines)));
        }
        Ok(found)
    }

    fn new(Conversation { topic, parties }: Conversation, lines: Vec<Line>) -> Self {
        let last_lines: HashMap<_, _> = lines.iter().enumerate().map(|(at, line)| (&line.turn, at)).collect();
        let messages = lines.iter().enumerate().filter_map(|(at, line)| {
            let (from, text, attachments, partial) = match LineContent::deserialize(&*line.content).ok()? {
                LineContent::Heard { text, attachments } | LineContent::Steered { text, attachments, .. } => {
                    (&parties.remote, text, attachments, false)
                }
                LineContent::Replied { text } => (&parties.remote, text, Vec::new(), false),
                LineContent::Answered { text } | LineContent::Sent { text } => {
                    (&parties.owner, text, Vec::new(), false)
                }
                LineContent::Said { text, partial, .. } if !text.is_empty() => {
                    (&parties.owner, text, Vec::new(), partial)
                }
                LineContent::Stopped { text } if last_lines[&line.turn] == at => {
                    (&parties.owner, text, Vec::new(), true)
                }
                _ => return None,
            };
            Some(MessageReport {
                from: from.clone(),
                text,
                run: line.run.clone(),
                time: line.time,
                attachments,
                partial,
            })
        });
        let messages = messages.collect();
        Self { owner: parties.owner, remote: parties.remote, topic: topic.name, user: topic.user, messages }
    }
}
