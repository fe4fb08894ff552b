//! A run, its forks and theirs are a family. The store keeps a list of its writes, so that no member makes one that
//! another has made without a person's approval. The list lasts until the last member is removed.

use async_trait::async_trait;
use stepkeep_core::{Reused, Write};

use crate::Result;

/// For a run with no family, nothing is listed and nothing is found.
#[async_trait]
pub trait Families: Send + Sync {
    /// Gives a run a family, unless it has one. Every append that commits later says so.
    async fn create(&self, id: &str) -> Result<()>;

    /// Another member that has made a write at the same place or with the same request. As many of those writes as this
    /// run has reused do not count.
    async fn other_writer(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>>;

    /// The same, but it lists the write if it finds no other writer. Of members that race, only one finds none.
    /// If this run has already listed the write, it returns `None`.
    async fn claim_write(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>>;

    /// Lists them, whoever else has made them. One that is listed already stays as it is.
    async fn add_writes(&self, id: &str, writes: &[Write]) -> Result<()>;

    /// For a write that has definitely not happened.
    async fn remove_write(&self, id: &str, write: &Write) -> Result<()>;
}
