//! Tallies and marks.

use async_trait::async_trait;
use rusqlite::params;

use super::SqliteStore;
use super::db::Db;
use crate::{Ledger, Result, Tallied, Tally};

#[async_trait]
impl Ledger for SqliteStore {
    async fn tally(&self, tally: Tally) -> Result<Tallied> {
        let add = move |db: &Db| {
            db.execute("DELETE FROM tallies WHERE expires <= ?", [tally.now.millis()])?;
            let count: i64 =
                db.one("SELECT count FROM tallies WHERE key = ?", [&tally.key], |row| row.get(0))?.unwrap_or(0);
            let sum = count.saturating_add(tally.amount);
            if tally.limit.is_some_and(|limit| sum > limit) {
                return Ok(Tallied::Refused(count));
            }
            db.execute("REPLACE INTO tallies VALUES (?, ?, ?)", params![tally.key, sum, tally.expires.millis()])?;
            Ok(Tallied::Added)
        };
        self.writer.write(add).await
    }

    async fn mark(&self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        self.readers.read(move |db| db.one("SELECT value FROM marks WHERE key = ?", [key], |row| row.get(0))).await
    }

    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let (key, old, new) = (key.to_owned(), old.map(String::from), new.to_owned());
        let change = move |db: &Db| match &old {
            Some(old) => db.execute("UPDATE marks SET value = ? WHERE key = ? AND value = ?", [&new, &key, old]),
            None => db.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", [&key, &new]),
        };
        Ok(self.writer.write(change).await? == 1)
    }
}
