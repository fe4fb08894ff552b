//! What is kept beside the runs: conversations and the ledger.

use async_trait::async_trait;

use super::MemoryStore;
use crate::{Conversation, ConversationFilter, Conversations, Ledger, Line, Result, Tallied, Tally};

#[async_trait]
impl Conversations for MemoryStore {
    async fn list(&self, filter: ConversationFilter) -> Result<Vec<(u64, Conversation)>> {
        let tables = self.shared.tables.lock();
        let fits = |conversation: &Conversation| {
            filter
                .key()
                .into_iter()
                .zip(conversation.key())
                .all(|(wanted, has)| wanted.is_none_or(|wanted| wanted == has))
        };
        let found = tables.conversations.iter().filter(|(key, (number, _))| *number > filter.after && fits(key));
        let mut found: Vec<_> = found.map(|(key, (number, _))| (*number, key.clone())).collect();
        found.sort();
        found.truncate(filter.limit.unwrap_or(usize::MAX));
        Ok(found)
    }

    async fn lines(&self, conversation: &Conversation) -> Result<Vec<Line>> {
        Ok(self
            .shared
            .tables
            .lock()
            .conversations
            .get(conversation)
            .map(|(_, lines)| lines.clone())
            .unwrap_or_default())
    }

    async fn delete(&self, conversation: &Conversation) -> Result<bool> {
        let mut tables = self.shared.tables.lock();
        let is_free = !tables.queues.contains_key(&conversation.topic);
        if is_free {
            tables.conversations.remove(conversation);
        }
        Ok(is_free)
    }
}

#[async_trait]
impl Ledger for MemoryStore {
    async fn tally(&self, tally: Tally) -> Result<Tallied> {
        let tallies = &mut self.shared.tables.lock().tallies;
        tallies.retain(|_, (_, expires)| *expires > tally.now);
        let (count, _) = tallies.entry(tally.key).or_insert((0, tally.expires));
        if tally.limit.is_some_and(|limit| count.saturating_add(tally.amount) > limit) {
            return Ok(Tallied::Refused(*count));
        }
        *count = count.saturating_add(tally.amount);
        Ok(Tallied::Added)
    }

    async fn mark(&self, key: &str) -> Result<Option<String>> {
        Ok(self.shared.tables.lock().marks.get(key).cloned())
    }

    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let marks = &mut self.shared.tables.lock().marks;
        let is_current = marks.get(key).map(String::as_str) == old;
        marks.extend(is_current.then(|| (key.into(), new.into())));
        Ok(is_current)
    }
}
