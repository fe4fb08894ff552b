//! An agent's conversation with its model.
//!
//! The journal gets only what each call adds. A digest that is carried from call to call stands for
//! all before it, so a long conversation is stored and hashed in linear time.

mod ask;
mod fit;
mod steering;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use stepkeep_core::{Data, Failure, FailureKind, json};
use stepkeep_llm::{Contents, Message, Request};

use crate::conversation::History;
use crate::window::{FullResult, TaskWindow};

#[derive(Default)]
pub(crate) struct Transcript {
    /// All that the model has been sent and has answered, less what has left its window.
    sent: Request,
    /// What the next call adds. Only the first has more than messages and tools.
    unsent: Request,
    digest: Value,
    calls: usize,
    /// It is sent after the examples, and no journal holds it.
    pub(crate) history: History,
    examples: usize,
    /// How many messages come before the work: the examples, and all up to the task.
    head: usize,
    /// A run of the first edition has none.
    window: Option<TaskWindow>,
    /// Whether the next call is the first with the window's present note.
    is_note_new: bool,
    /// In place of a window: the results in this many messages from the start are no longer sent.
    elided: usize,
    /// Its text is not shown as it comes.
    is_summary: bool,
    /// The contents of the attachments that have been read from the store, by their ids.
    contents: Mutex<BTreeMap<String, Arc<Contents>>>,
    /// Whether the last reply came from a model just now, and not from the journal.
    is_live: AtomicBool,
    /// The number of the last call before which it found steering messages, so that it does not read them twice.
    steered_before: usize,
}

impl Transcript {
    pub(crate) fn new(first: Request, examples: usize, history: History) -> Self {
        Self { unsent: first, digest: history.digest.clone(), examples, history, ..Self::default() }
    }

    pub(crate) fn push(&mut self, message: Message) {
        self.unsent.messages.push(Arc::new(message));
    }

    pub(crate) fn push_results(&mut self, results: Vec<FullResult>) {
        let results = match &mut self.window {
            Some(window) => window.add_results(results),
            None => results.into_iter().map(|full| full.result).collect(),
        };
        self.push(Message::Tool { results });
    }

    /// All its messages but the examples.
    pub(crate) fn into_messages(self) -> Vec<Arc<Message>> {
        let mut messages: Vec<_> = self.sent.messages.into_iter().chain(self.unsent.messages).collect();
        let head = self.head.min(messages.len());
        messages.splice(head..head, self.window.as_ref().and_then(TaskWindow::note).cloned());
        messages.split_off(self.examples.min(messages.len()))
    }

    /// The key of the latest call.
    pub(crate) fn key(&self) -> String {
        key_of(self.calls)
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls
    }

    pub(crate) fn window(&self) -> Option<&TaskWindow> {
        self.window.as_ref()
    }

    /// As the model is to get it: with the earlier turns, and with the record of any work that has been left out.
    fn with_history(&self, mut whole: Request) -> Request {
        for message in whole.messages.iter_mut().take(self.elided) {
            // `make_mut` copies a message, so it is kept for those that change.
            if matches!(**message, Message::Tool { .. })
                && let Message::Tool { results } = Arc::make_mut(message)
            {
                for result in results {
                    result.text = json::excerpt(&result.text, 200);
                }
            }
        }
        let [examples, head] = [self.examples, self.head].map(|at| at.min(whole.messages.len()));
        let room = self.window.as_ref().map(|window| window.room_for_history(&whole.messages[head..]));
        whole.messages.splice(head..head, self.window.as_ref().and_then(TaskWindow::note).cloned());
        whole.messages.splice(examples..examples, self.history.messages(room));
        whole
    }

    /// What has been sent, and what the next call adds.
    fn extended_by(&self, added: Request) -> Request {
        if self.sent.messages.is_empty() {
            return added;
        }
        let mut whole = self.sent.clone();
        whole.messages.extend(added.messages);
        whole.tools.extend(added.tools);
        whole
    }

    fn with_recorded(&self, added: &Data) -> Result<Request, Failure> {
        Ok(self.extended_by(Request::deserialize(&**added).map_err(unreadable)?))
    }
}

fn key_of(call: usize) -> String {
    format!("model.{call}")
}

fn unreadable(error: serde_json::Error) -> Failure {
    Failure::new(FailureKind::Model, format!("a model call was rewritten into something that cannot be read: {error}"))
}
