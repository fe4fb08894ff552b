//! Reading a conversation, and adding to it.

use stepkeep_core::{Addition, Data, EffectKind, Entry, Failure, Parties};
use stepkeep_store::{Conversation, Line};

use super::Context;
use crate::Call;

pub struct OwnLine {
    pub turn: String,
    pub content: Data,
    /// Whether the visit that added it is still open, and has not failed.
    pub is_at_work: bool,
}

impl Context {
    /// If this child run answers a message: who sent it, last, after all who are waiting on that party.
    pub fn senders(&self) -> &[String] {
        &self.visit.inherited.senders
    }

    pub fn is_root(&self) -> bool {
        self.visit.scope.is_root()
    }

    /// The stored lines from number `first` on, each with its number. A replay gets none.
    pub async fn stored_lines(&self, conversation: &Conversation, first: u64) -> Vec<(u64, Line)> {
        if self.shared.is_replay {
            return Vec::new();
        }
        self.ask_store(self.shared.engine.store.conversations().lines_from(conversation, first)).await
    }

    /// As [`Context::note`], except that a fork looks again once anything before this has run live.
    pub async fn note_history(&self, look: impl FnOnce() -> serde_json::Value) -> Result<Data, Failure> {
        self.record_value("history", &Call::new(EffectKind::History, "history", Data::default()), |_| look()).await
    }

    /// What this run has said so far, from the line at this position.
    pub fn own_lines(&self, parties: &Parties, from: usize) -> Vec<OwnLine> {
        self.with_run(|run| {
            let line = |added: &Addition| OwnLine {
                turn: added.turn(self.run()),
                content: added.line.clone(),
                is_at_work: run.visit(added.visit).is_some_and(|visit| visit.failure.is_none()),
            };
            run.additions(parties, from).map(line).collect()
        })
    }

    /// Adds a line to the turn that this part takes, unless the journal has it.
    pub fn add_line(&self, parties: &Parties, mut line: Data) {
        self.secrets().redact(&mut line);
        let added = Addition { parties: parties.clone(), visit: self.visit.id, part: self.part.clone(), line };
        let live = &mut *self.shared.lock();
        if !live.run.has_added(&added) {
            live.record(Entry::LineAdded(added));
        }
    }
}
