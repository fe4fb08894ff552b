//! Reading and deleting conversations.

use stepkeep_agent::ConversationReport;
use stepkeep_core::Topic;
use stepkeep_store::ConversationFilter;

use super::{Service, ServiceFuture};
use crate::{Error, Permission, Person};

pub enum Deletion {
    /// `kept` are the topics that a run took while the others were being deleted.
    Done { deleted: usize, kept: Vec<Topic> },
    /// A run holds this topic, so nothing was deleted.
    Refused { topic: Topic, holder: String },
}

impl Service {
    /// Each comes with its number in the store.
    pub fn conversations(&self, filter: ConversationFilter) -> ServiceFuture<'_, Vec<(u64, ConversationReport)>> {
        Box::pin(async move {
            self.who().require(Permission::ReadOwn)?;
            match self.who().user() {
                Some(user) => self.own_conversations(user, filter).await,
                None => Ok(ConversationReport::list(self.engine().store(), filter).await?),
            }
        })
    }

    /// Those that they are a party to. What the roles of a team say to each other is not theirs to read.
    async fn own_conversations(
        &self,
        user: &Person,
        asked: ConversationFilter,
    ) -> Result<Vec<(u64, ConversationReport)>, Error> {
        if [&asked.user, &asked.remote].into_iter().flatten().any(|name| *name != user.name) {
            return Ok(Vec::new());
        }
        let (name, limit, mut found) = (Some(user.name.clone()), asked.limit.unwrap_or(usize::MAX), Vec::new());
        let mut filter = ConversationFilter { user: name.clone(), remote: name, ..asked };
        while found.len() < limit {
            let page = ConversationReport::list(self.engine().store(), filter.clone()).await?;
            let Some((last, _)) = page.last() else { break };
            filter.after = *last;
            found.extend(page.into_iter().filter(|(_, conversation)| user.has_agent(&conversation.owner)));
        }
        found.truncate(limit);
        Ok(found)
    }

    pub fn delete_conversations(&self, filter: ConversationFilter) -> ServiceFuture<'_, Deletion> {
        Box::pin(async move {
            self.who().require(Permission::Administer)?;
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
