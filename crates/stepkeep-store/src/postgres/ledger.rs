//! Tallies and marks.

use async_trait::async_trait;

use super::PostgresStore;
use super::values::first_value;
use crate::{Ledger, Result, Tallied, Tally};

#[async_trait]
impl Ledger for PostgresStore {
    async fn tally(&self, Tally { key, amount, limit, now, expires }: Tally) -> Result<Tallied> {
        let tally = "SELECT tally($1, $2, $3, $4, $5)";
        let rows = self.db.writes.query_once(tally, &[&key, &amount, &limit, &now.millis(), &expires.millis()]).await?;
        Ok(first_value(&rows)?.map_or(Tallied::Added, Tallied::Refused))
    }

    async fn mark(&self, key: &str) -> Result<Option<String>> {
        first_value(&self.db.reads.query("SELECT value FROM marks WHERE key = $1", &[&key]).await?)
    }

    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let moved = match old {
            Some(old) => {
                let update = "UPDATE marks SET value = $2 WHERE key = $1 AND value = $3 RETURNING 1";
                self.db.writes.query_once(update, &[&key, &new, &old]).await?
            }
            None => {
                let insert = "INSERT INTO marks VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1";
                self.db.writes.query_once(insert, &[&key, &new]).await?
            }
        };
        Ok(!moved.is_empty())
    }
}
