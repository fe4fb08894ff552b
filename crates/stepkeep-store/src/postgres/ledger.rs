//! Tallies and marks.

use async_trait::async_trait;

use super::PostgresStore;
use super::link::first;
use crate::{Ledger, Result, Tallied, Tally};

#[async_trait]
impl Ledger for PostgresStore {
    async fn tally(&self, Tally { key, amount, limit, now, expires }: Tally) -> Result<Tallied> {
        let rows = self
            .db
            .writes
            .query_once("SELECT tally($1, $2, $3, $4, $5)", &[&key, &amount, &limit, &now.millis(), &expires.millis()])
            .await?;
        Ok(first(&rows)?.map_or(Tallied::Added, Tallied::Refused))
    }

    async fn mark(&self, key: &str) -> Result<Option<String>> {
        first(&self.db.reads.query("SELECT value FROM marks WHERE key = $1", &[&key]).await?)
    }

    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let writes = &self.db.writes;
        let moved = match old {
            Some(old) => {
                writes
                    .query_once(
                        "UPDATE marks SET value = $2 WHERE key = $1 AND value = $3 RETURNING 1",
                        &[&key, &new, &old],
                    )
                    .await?
            }
            None => {
                writes
                    .query_once("INSERT INTO marks VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1", &[&key, &new])
                    .await?
            }
        };
        Ok(!moved.is_empty())
    }
}
