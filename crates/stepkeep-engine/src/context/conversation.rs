//! Reading a conversation, and adding to it.

use stepkeep_core::{Addition, Data, EffectKind, Entry, Failure, Parties};
use stepkeep_store::{Conversation, Line};

use super::Context;
use crate::Call;

impl Context {
    /// If this child run answers a message: who sent it, last, after all who are waiting on that party.
    pub fn senders(&self) -> &[String] {
        &self.visit.inherited.senders
    }

    pub fn is_root(&self) -> bool {
        self.visit.scope.is_root()
    }

    /// What other runs have said; for a fork, those before its original. A replay has none of it.
    pub async fn stored_lines(&self, parties: &Parties) -> Vec<Line> {
        if self.shared.replay {
            return Vec::new();
        }
        let Some(topic) = self.run().settings.topic() else { return Vec::new() };
        let conversation = Conversation { topic, parties: parties.clone() };
        let lines = self.ask_store(self.shared.engine.store.conversations().lines(&conversation)).await;
        let (own, original) = (self.run().turn_prefix(), self.run().past.as_ref().map(|past| &past.run));
        lines
            .into_iter()
            .take_while(|line| Some(&line.run) != original)
            .filter(|line| !line.turn.starts_with(&own))
            .collect()
    }

    /// As [`Context::note`], except that a fork looks again once anything before this has run live.
    pub async fn note_history(&self, look: impl FnOnce() -> serde_json::Value) -> Result<Data, Failure> {
        self.record_value("history", &Call::new(EffectKind::History, "history", Data::default()), |_| look()).await
    }

    /// What this run has said so far, each line with its turn, and whether that turn's visit is at work.
    pub fn own_lines(&self, parties: &Parties) -> Vec<(String, Data, bool)> {
        self.with_run(|run| {
            let added = run.additions().iter().filter(|added| added.parties == *parties);
            let is_at_work = |added: &Addition| run.visit(added.visit).is_some_and(|visit| visit.failure.is_none());
            added.map(|added| (added.turn(self.run()), added.line.clone(), is_at_work(added))).collect()
        })
    }

    /// Adds a line to the turn that this part takes, unless the journal has it.
    pub fn add_line(&self, parties: &Parties, mut line: Data) {
        self.secrets().redact(&mut line);
        let added = Addition { parties: parties.clone(), visit: self.visit.id, part: self.part.clone(), line };
        let live = &mut *self.shared.lock();
        if !live.run.additions().contains(&added) {
            live.record(Entry::LineAdded(added));
        }
    }
}
