//! Tallies and marks.

use async_trait::async_trait;

use super::MemoryStore;
use crate::{Ledger, Result, Tallied, Tally};

#[async_trait]
impl Ledger for MemoryStore {
    async fn tally(&self, tally: Tally) -> Result<Tallied> {
        let tallies = &mut self.tables().tallies;
        tallies.retain(|_, (_, expires)| *expires > tally.now);
        let (count, expires) = tallies.entry(tally.key).or_insert((0, tally.expires));
        if tally.limit.is_some_and(|limit| count.saturating_add(tally.amount) > limit) {
            return Ok(Tallied::Refused(*count));
        }
        *count = count.saturating_add(tally.amount);
        *expires = tally.expires;
        Ok(Tallied::Added)
    }

    async fn mark(&self, key: &str) -> Result<Option<String>> {
        Ok(self.tables().marks.get(key).cloned())
    }

    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let marks = &mut self.tables().marks;
        let is_current = marks.get(key).map(String::as_str) == old;
        if is_current {
            marks.insert(key.into(), new.into());
        }
        Ok(is_current)
    }
}
