//! What the lines of a conversation say, and how people and models read them.

mod history;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Data, Parties, Timestamp};
use stepkeep_engine::Context;
use stepkeep_llm::{Message, ToolResult, Turn};
use stepkeep_store::{Conversation, ConversationFilter, Line, Store, StoreError};

pub(crate) use self::history::History;
pub use self::history::{Window, is_summary_call};

/// Stores hold these: add to them, and change nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum LineContent {
    /// The remote party's message, which begins a turn.
    Heard {
        text: String,
    },
    /// The owner's model made calls, in its answer of this number.
    Calls {
        number: usize,
        turn: Turn,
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
    /// The owner's own message, which begins a turn of the remote party's.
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
        let messages = lines.into_iter().filter_map(|line| {
            let (from, text) = match LineContent::deserialize(&*line.content).ok()? {
                LineContent::Heard { text } | LineContent::Replied { text } => (&parties.remote, text),
                LineContent::Answered { text } | LineContent::Sent { text } => (&parties.owner, text),
                _ => return None,
            };
            Some(MessageReport { from: from.clone(), text, run: line.run, time: line.time })
        });
        let messages = messages.collect();
        Self { owner: parties.owner, remote: parties.remote, topic: topic.name, user: topic.user, messages }
    }
}

/// The lines of each turn together, in the order in which the turns began.
fn turns<'a>(lines: impl Iterator<Item = (&'a str, &'a Data)>) -> Vec<Vec<LineContent>> {
    let (mut turns, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (turn, line) in lines {
        let position = *positions.entry(turn).or_insert(turns.len());
        turns.resize_with(turns.len().max(position + 1), Vec::new);
        turns[position].extend(LineContent::deserialize(&**line));
    }
    turns
}

/// One turn as a model reads it. However it ended, each call has a result and the owner speaks last.
fn messages(turn: Vec<LineContent>) -> Vec<Arc<Message>> {
    const UNANSWERED: &str = "This call has no result, since its turn ended first. It may or may not have been made.";
    let (mut told, mut answer) =
        ("(This message has been deleted.)".to_owned(), "(I gave no answer to this.)".to_owned());
    let mut calls = BTreeMap::new();
    let mut results = HashMap::<_, ToolResult>::new();
    for said in turn {
        match said {
            LineContent::Heard { text } => told = text,
            LineContent::Calls { number, turn } => {
                calls.insert(number, turn);
            }
            LineContent::Result { number, position, result } => {
                results.insert((number, position), result);
            }
            LineContent::Answered { text } => answer = text,
            LineContent::Sent { text } => (told, answer) = (format!("You wrote to me: {text}"), "Noted.".into()),
            LineContent::Replied { text } => told += &format!("\n\nI replied: {text}"),
            LineContent::Overflowed => {
                told = stepkeep_core::json::excerpt(&told, 200);
                for result in results.values_mut() {
                    result.text = stepkeep_core::json::excerpt(&result.text, 200);
                }
            }
            LineContent::Cut { .. } => {}
        }
    }
    let work = calls.into_iter().flat_map(|(number, turn)| {
        let missing = || ToolResult { text: UNANSWERED.into(), failed: true };
        let results =
            (0..turn.calls.len()).map(|position| results.remove(&(number, position)).unwrap_or_else(missing)).collect();
        [Message::Assistant(turn), Message::Tool { results }]
    });
    [Message::user(told)].into_iter().chain(work).chain([Message::assistant(answer)]).map(Arc::new).collect()
}
