//! What agents remember of users.

use std::time::SystemTime;

use stepkeep_runtime::MemoryFilter;

use super::Runtime;
use super::report::system_time;
use crate::Error;

/// What an agent with the `memory` tools has kept about a user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Memory {
    /// Unique among the user's.
    pub id: String,
    /// The agent that recalls it.
    pub agent: String,
    /// As the model wrote it.
    pub text: String,
    /// The id of the run that it was made in.
    pub run: String,
    /// When.
    pub time: SystemTime,
}

impl Runtime {
    /// Those of all agents, newest first.
    pub async fn memories(&self, user: &str) -> Result<Vec<Memory>, Error> {
        let found = self.service().memories(MemoryFilter { user, ..MemoryFilter::default() }).await;
        let memories = found.map_err(Error::of_runtime)?.into_iter().map(|memory| {
            let stepkeep_agent::Memory { id, agent, text, run, time, .. } = memory;
            Memory { id, agent, text, run, time: system_time(time) }
        });
        Ok(memories.collect())
    }

    /// Returns whether it was there.
    pub async fn delete_memory(&self, user: &str, id: &str) -> Result<bool, Error> {
        let deleted = self.service().delete_memories(MemoryFilter { user, agent: None, id: Some(id) }).await;
        Ok(deleted.map_err(Error::of_runtime)? > 0)
    }
}
