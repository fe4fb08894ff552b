use async_trait::async_trait;
use stepkeep_core::Timestamp;

use super::MemoryStore;
use crate::{Item, Items, ListedItem, Result};

#[async_trait]
impl Items for MemoryStore {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        Ok(self.tables().items.get(&(namespace.into(), key.into())).map(|item| item.value.clone()))
    }

    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool> {
        let swap = || {
            let (items, key) = (&mut self.tables().items, (namespace.to_owned(), key.to_owned()));
            if items.get(&key).map(|item| item.value.as_str()) != old {
                return false;
            }
            match new {
                Some(item) => items.insert(key, item),
                None => items.remove(&key),
            };
            true
        };
        Ok(self.commit(swap).await)
    }

    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>> {
        let tables = self.tables();
        let next = tables.items.range((namespace.to_owned(), String::new())..).next();
        Ok(next.filter(|((found, _), _)| found == namespace).map(|((_, key), item)| (key.clone(), item.value.clone())))
    }

    async fn list(&self, namespace: &str) -> Result<Vec<ListedItem>> {
        Ok(self.tables().items.iter().filter(|((found, _), _)| found == namespace).map(listed).collect())
    }

    async fn of_user(&self, user: &str) -> Result<Vec<ListedItem>> {
        Ok(self.tables().items.iter().filter(|(_, item)| item.user.as_deref() == Some(user)).map(listed).collect())
    }

    async fn remove_expired(&self, now: Timestamp) -> Result<()> {
        self.tables().items.retain(|_, item| item.expires.is_none_or(|expires| expires > now));
        Ok(())
    }
}

fn listed(((namespace, key), item): (&(String, String), &Item)) -> ListedItem {
    ListedItem { namespace: namespace.clone(), key: key.clone(), value: item.value.clone() }
}
