//! Reading and deleting conversations.

use stepkeep_agent::ConversationReport;
use stepkeep_core::Topic;
use stepkeep_store::ConversationFilter;

use super::{Answer, Service};

pub enum Deletion {
    /// `kept` are the topics that a run took while the others were being deleted.
    Done { deleted: usize, kept: Vec<Topic> },
    /// A run holds this topic, so nothing was deleted.
    Refused { topic: Topic, holder: String },
}

impl Service {
    /// Each comes with its number in the store.
    pub fn conversations(&self, filter: ConversationFilter) -> Answer<'_, Vec<(u64, ConversationReport)>> {
        Box::pin(async move { Ok(ConversationReport::list(self.engine().store(), filter).await?) })
    }

    pub fn delete_conversations(&self, filter: ConversationFilter) -> Answer<'_, Deletion> {
        Box::pin(async move {
            let conversations = self.engine().store().conversations();
            let found = conversations.list(filter).await?;
            for (_, conversation) in &found {
                if let Some(holder) = self.topic_holder(&conversation.topic).await? {
                    return Ok(Deletion::Refused { topic: conversation.topic.clone(), holder: holder.id });
                }
            }
            let (mut deleted, mut kept) = (0, Vec::new());
            for (_, conversation) in found {
                if conversations.delete(&conversation).await? {
                    deleted += 1;
                } else {
                    kept.push(conversation.topic);
                }
            }
            Ok(Deletion::Done { deleted, kept })
        })
    }
}
