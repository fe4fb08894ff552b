use async_trait::async_trait;
use stepkeep_core::Timestamp;
use tokio_postgres::Row;

use super::PostgresStore;
use super::values::{first_value, get, without_nul};
use crate::{Item, Items, ListedItem, Result};

#[async_trait]
impl Items for PostgresStore {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        let select = "SELECT value FROM items WHERE namespace = $1 AND key = $2";
        first_value(&self.db.reads.query(select, &[&namespace, &key]).await?)
    }

    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool> {
        let writes = &self.db.writes;
        let new =
            new.map(|item| (item.value, item.user.as_deref().map(without_nul), item.expires.map(Timestamp::millis)));
        let changed = match (old, new) {
            (None, None) => return Ok(Items::get(self, namespace, key).await?.is_none()),
            (None, Some((value, user, expires))) => {
                let insert = "INSERT INTO items VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING 1";
                writes.query_once(insert, &[&namespace, &key, &value, &user, &expires]).await?
            }
            (Some(old), Some((value, user, expires))) => {
                let update = "UPDATE items SET value = $4, \"user\" = $5, expires = $6 \
                              WHERE namespace = $1 AND key = $2 AND value = $3 RETURNING 1";
                writes.query_once(update, &[&namespace, &key, &old, &value, &user, &expires]).await?
            }
            (Some(old), None) => {
                let delete = "DELETE FROM items WHERE namespace = $1 AND key = $2 AND value = $3 RETURNING 1";
                writes.query_once(delete, &[&namespace, &key, &old]).await?
            }
        };
        Ok(!changed.is_empty())
    }

    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>> {
        let select = "SELECT key, value FROM items WHERE namespace = $1 ORDER BY key LIMIT 1";
        let rows = self.db.reads.query(select, &[&namespace]).await?;
        rows.first().map(|row| Ok((get(row, 0)?, get(row, 1)?))).transpose()
    }

    async fn list(&self, namespace: &str) -> Result<Vec<ListedItem>> {
        let select = "SELECT namespace, key, value FROM items WHERE namespace = $1 ORDER BY key";
        self.db.reads.query(select, &[&namespace]).await?.iter().map(listed).collect()
    }

    async fn of_user(&self, user: &str) -> Result<Vec<ListedItem>> {
        let select = "SELECT namespace, key, value FROM items WHERE \"user\" = $1 ORDER BY namespace, key";
        self.db.reads.query(select, &[&without_nul(user)]).await?.iter().map(listed).collect()
    }

    async fn remove_expired(&self, now: Timestamp) -> Result<()> {
        self.db.writes.query("DELETE FROM items WHERE expires <= $1", &[&now.millis()]).await.map(drop)
    }
}

fn listed(row: &Row) -> Result<ListedItem> {
    Ok(ListedItem { namespace: get(row, 0)?, key: get(row, 1)?, value: get(row, 2)? })
}
