//! Small facts that belong to no run, and on which all processes must agree.

use async_trait::async_trait;
use stepkeep_core::Timestamp;

use crate::Result;

/// A change to a count, such as one agent's tokens on one day.
#[derive(Clone, Debug)]
pub struct Tally {
    pub key: String,
    pub amount: i64,
    /// The change is refused if it would take the count past this.
    pub limit: Option<i64>,
    pub now: Timestamp,
    /// When the count may be forgotten.
    pub expires: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Tallied {
    Added,
    /// With the count as it stands.
    Refused(i64),
}

#[async_trait]
pub trait Ledger: Send + Sync {
    async fn tally(&self, tally: Tally) -> Result<Tallied>;

    /// A bookmark, such as how far a trigger has come.
    async fn mark(&self, key: &str) -> Result<Option<String>>;

    /// Returns `false`, and changes nothing, unless the mark is still `old`.
    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool>;
}
