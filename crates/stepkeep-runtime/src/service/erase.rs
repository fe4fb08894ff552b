//! Removing a run, or all that is one user's.

use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_engine::check_name;
use stepkeep_store::{ConversationFilter, Filter, StoreError};

use super::{Deletion, MemoryFilter, Service, ServiceFuture};
use crate::{Error, Permission};

/// How much has been removed. The JSON form is a promise: add to it, and change nothing.
#[derive(Serialize, JsonSchema)]
pub struct Forgotten {
    pub runs: usize,
    pub conversations: usize,
    pub tokens: usize,
    pub memories: usize,
}

impl Service {
    /// For a run that has ended.
    pub fn remove<'a>(&'a self, id: &'a str) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.who().require(Permission::Administer)?;
            if !self.runtime.remover().await?.remove(id).await? {
                return Err(Error::Unfinished(id.into()));
            }
            Ok(self.engine().store().compact().await?)
        })
    }

    /// It removes nothing while one of their runs is unfinished. If it is cut off, doing it again removes the rest.
    pub fn forget<'a>(&'a self, user: &'a str) -> ServiceFuture<'a, Forgotten> {
        Box::pin(async move {
            self.who().require(Permission::Administer)?;
            check_name("user", user)?;
            let store = self.engine().store();
            let of_user = Filter { user: Some(user.into()), ..Filter::default() };
            if let Some(run) = store.list(of_user.clone()).await?.into_iter().find(|run| !run.status.has_ended()) {
                return Err(Error::Unfinished(run.id));
            }

            // Their tokens go first, so that they cannot start a run while the rest is being removed.
            let tokens = self.runtime.tokens().remove_those_of_user(user).await?;
            let remover = self.runtime.remover().await?;
            let mut runs = 0;
            for run in store.list(of_user).await? {
                match remover.remove(&run.id).await {
                    Ok(true) => runs += 1,
                    Ok(false) => return Err(Error::Unfinished(run.id)),
                    Err(StoreError::NoSuchRun(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            let conversations = self.forget_conversations(user).await?;
            let memories = self.delete_memories(MemoryFilter { user, ..MemoryFilter::default() }).await?;
            self.engine().forget_results_of(user).await?;
            store.index().forget(user).await?;
            store.compact().await?;
            Ok(Forgotten { runs, conversations, tokens, memories })
        })
    }

    async fn forget_conversations(&self, user: &str) -> Result<usize, Error> {
        let (filter, mut count) = (ConversationFilter { user: Some(user.into()), ..ConversationFilter::default() }, 0);
        loop {
            match self.delete_conversations(filter.clone()).await? {
                Deletion::Done { deleted, kept } if kept.is_empty() => return Ok(count + deleted),
                Deletion::Done { deleted, .. } => count += deleted,
                Deletion::Refused { holder, .. } => return Err(Error::Unfinished(holder)),
            }
        }
    }
}
