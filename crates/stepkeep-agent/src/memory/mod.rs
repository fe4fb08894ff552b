//! What an agent remembers of a user, from one run to the next.

mod tools;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Timestamp, json};
use stepkeep_store::{Item, Items, ListedItem, StoreError};

pub use self::tools::MemoryAction;

/// How the namespace of one agent's memories of one user begins.
const NAMESPACE: &str = "memory/";

/// Stores hold this, and its JSON form is a promise: add to it, and change nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub id: String,
    pub agent: String,
    pub user: String,
    pub text: String,
    /// The run that it was made in.
    pub run: String,
    pub time: Timestamp,
}

/// The memories of one user.
pub struct Memories<'a> {
    pub items: &'a dyn Items,
    pub user: &'a str,
}

impl Memories<'_> {
    /// Newest first. With no agent, it lists the memories of every agent.
    pub async fn list(&self, agent: Option<&str>) -> Result<Vec<Memory>, StoreError> {
        let mut memories: Vec<_> = self.listed(agent).await?.iter().filter_map(read).collect();
        memories.sort_by_key(|memory| std::cmp::Reverse(memory.time));
        Ok(memories)
    }

    /// Returns how many of them were still there.
    pub async fn delete(&self, memories: &[Memory]) -> Result<usize, StoreError> {
        let mut deleted = 0;
        for Memory { agent, id, .. } in memories {
            let namespace = self.namespace(agent);
            if let Some(stored) = self.items.get(&namespace, id).await? {
                deleted += usize::from(self.items.swap(&namespace, id, Some(&stored), None).await?);
            }
        }
        Ok(deleted)
    }

    /// The same text has the same id, so a second try adds nothing.
    fn id_of(&self, agent: &str, text: &str) -> String {
        format!("m{:.10}", json::digest(&json!([agent, self.user, text])))
    }

    async fn add(&self, memory: &Memory) -> Result<(), StoreError> {
        let item = Item { value: json!(memory).to_string(), user: Some(self.user.into()), expires: None };
        self.items.swap(&self.namespace(&memory.agent), &memory.id, None, Some(item)).await.map(drop)
    }

    async fn listed(&self, agent: Option<&str>) -> Result<Vec<ListedItem>, StoreError> {
        let mut items = match agent {
            Some(agent) => self.items.list(&self.namespace(agent)).await?,
            None => self.items.of_user(self.user).await?,
        };
        items.retain(|item| item.namespace.starts_with(NAMESPACE));
        Ok(items)
    }

    fn namespace(&self, agent: &str) -> String {
        format!("{NAMESPACE}{}", json::digest(&json!([agent, self.user])))
    }
}

fn read(item: &ListedItem) -> Option<Memory> {
    serde_json::from_str(&item.value).ok()
}
