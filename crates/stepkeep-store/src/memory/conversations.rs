//! Conversations and their lines.

use async_trait::async_trait;

use super::MemoryStore;
use crate::{Conversation, ConversationFilter, Conversations, Line, Result};

#[async_trait]
impl Conversations for MemoryStore {
    async fn list(&self, filter: ConversationFilter) -> Result<Vec<(u64, Conversation)>> {
        let tables = self.tables();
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

    async fn lines_from(&self, conversation: &Conversation, first: u64) -> Result<Vec<(u64, Line)>> {
        let tables = self.tables();
        let lines = tables.conversations.get(conversation).and_then(|(_, lines)| lines.get(first as usize..));
        Ok((first..).zip(lines.unwrap_or_default().iter().cloned()).collect())
    }

    async fn delete(&self, conversation: &Conversation) -> Result<bool> {
        let mut tables = self.tables();
        let is_free = !tables.queues.contains_key(&crate::conversations::topic_key(&conversation.topic));
        if is_free {
            tables.conversations.remove(conversation);
            tables.attachments.remove(conversation);
        }
        Ok(is_free)
    }
}
