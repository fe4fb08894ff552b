use async_trait::async_trait;
use rusqlite::params;

use super::SqliteStore;
use super::queries::Db;
use crate::{Item, Items, Result};

const GET: &str = "SELECT value FROM items WHERE namespace = ? AND key = ?";

#[async_trait]
impl Items for SqliteStore {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        let name = [namespace, key].map(String::from);
        self.readers.read(move |db| db.one(GET, name.each_ref(), |row| row.get(0))).await
    }

    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool> {
        let (namespace, key, old) = (namespace.to_owned(), key.to_owned(), old.map(String::from));
        let swap = move |db: &Db| {
            if db.one(GET, [&namespace, &key], |row| row.get(0))? != old {
                return Ok(false);
            }
            match &new {
                Some(Item { value, user }) => {
                    db.execute("REPLACE INTO items VALUES (?, ?, ?, ?, NULL)", params![namespace, key, value, user])?
                }
                None => db.execute("DELETE FROM items WHERE namespace = ? AND key = ?", [&namespace, &key])?,
            };
            Ok(true)
        };
        self.writer.write(swap).await
    }

    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>> {
        let namespace = namespace.to_owned();
        let select = "SELECT key, value FROM items WHERE namespace = ? ORDER BY key LIMIT 1";
        self.readers.read(move |db| db.one(select, [&namespace], |row| row.try_into())).await
    }
}
