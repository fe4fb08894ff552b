use async_trait::async_trait;

use super::MemoryStore;
use crate::{Item, Items, Result};

#[async_trait]
impl Items for MemoryStore {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        Ok(self.tables().items.get(&(namespace.into(), key.into())).cloned())
    }

    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool> {
        let (items, key) = (&mut self.tables().items, (namespace.to_owned(), key.to_owned()));
        if items.get(&key).map(String::as_str) != old {
            return Ok(false);
        }
        match new {
            Some(item) => items.insert(key, item.value),
            None => items.remove(&key),
        };
        Ok(true)
    }

    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>> {
        let tables = self.tables();
        let next = tables.items.range((namespace.to_owned(), String::new())..).next();
        Ok(next.filter(|((found, _), _)| found == namespace).map(|((_, key), value)| (key.clone(), value.clone())))
    }
}
