use async_trait::async_trait;
use rusqlite::{Row, params};
use stepkeep_core::Timestamp;

use super::SqliteStore;
use super::db::Db;
use crate::{Item, Items, ListedItem, Result};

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
                Some(Item { value, user, expires }) => {
                    let row = params![namespace, key, value, user, expires.map(Timestamp::millis)];
                    db.execute("REPLACE INTO items VALUES (?, ?, ?, ?, ?)", row)?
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

    async fn list(&self, namespace: &str) -> Result<Vec<ListedItem>> {
        let namespace = namespace.to_owned();
        let select = "SELECT namespace, key, value FROM items WHERE namespace = ? ORDER BY key";
        self.readers.read(move |db| db.all(select, [&namespace], listed)).await
    }

    async fn of_user(&self, user: &str) -> Result<Vec<ListedItem>> {
        let user = user.to_owned();
        let select = "SELECT namespace, key, value FROM items WHERE user = ? ORDER BY namespace, key";
        self.readers.read(move |db| db.all(select, [&user], listed)).await
    }

    async fn remove_expired(&self, now: Timestamp) -> Result<()> {
        self.writer.write(move |db| db.execute("DELETE FROM items WHERE expires <= ?", [now.millis()]).map(drop)).await
    }
}

fn listed(row: &Row<'_>) -> rusqlite::Result<ListedItem> {
    Ok(ListedItem { namespace: row.get(0)?, key: row.get(1)?, value: row.get(2)? })
}
