//! Listing and deleting what agents remember of a user.

use stepkeep_agent::{Memories, Memory};
use stepkeep_engine::check_name;

use super::{Service, ServiceFuture};
use crate::{Error, Permission};

#[derive(Clone, Copy, Default)]
pub struct MemoryFilter<'a> {
    pub user: &'a str,
    pub agent: Option<&'a str>,
    pub id: Option<&'a str>,
}

impl Service {
    /// Newest first.
    pub fn memories<'a>(&'a self, filter: MemoryFilter<'a>) -> ServiceFuture<'a, Vec<Memory>> {
        Box::pin(async move {
            self.who().require(Permission::ReadOwn)?;
            check_name("user", filter.user)?;
            let caller = self.who().user();
            if caller.is_some_and(|caller| caller.name != filter.user) {
                return Err(Error::NotPermitted("a user has only their own memories; leave `user` out".into()));
            }
            let mut memories = self.memories_of(filter.user).list(filter.agent).await?;
            memories.retain(|memory| {
                filter.id.is_none_or(|id| id == memory.id)
                    && caller.is_none_or(|caller| caller.has_agent(&memory.agent))
            });
            Ok(memories)
        })
    }

    /// Returns how many there were.
    pub fn delete_memories<'a>(&'a self, filter: MemoryFilter<'a>) -> ServiceFuture<'a, usize> {
        Box::pin(async move {
            self.who().require(Permission::Start)?;
            Ok(self.memories_of(filter.user).delete(&self.memories(filter).await?).await?)
        })
    }

    fn memories_of<'a>(&'a self, user: &'a str) -> Memories<'a> {
        Memories { items: self.engine().store().items(), user }
    }
}
