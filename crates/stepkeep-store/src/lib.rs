//! Where journals are kept.
//!
//! A store holds no policy. It makes appends atomic and durable, lets one owner at a time append to
//! a run, and passes mail from everyone else to that owner. `tests/conformance.rs` is the contract.

mod error;
mod memory;
mod sqlite;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stepkeep_core::{Data, Decision, GateId, Record, Status, Timestamp};

pub use crate::error::StoreError;
pub use crate::memory::MemoryStore;
pub use crate::sqlite::SqliteStore;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The right to append to a run. Its token is never issued twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub run: String,
    pub token: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    /// `recovered` says that the last owner died holding the run.
    Taken {
        lease: Lease,
        recovered: bool,
    },
    Held,
}

/// What goes into one transaction for one run.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The position of the journal's last record, as the owner knows it.
    pub after: u64,
    pub records: Vec<Record>,
    pub gates_opened: Vec<GateId>,
    pub gates_closed: Vec<GateId>,
    /// The mail that `records` deals with.
    pub mail_taken: Vec<u64>,
    /// Gives the lease up, unless there is mail still to take.
    pub release: Option<Release>,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub status: Status,
    /// When a timer or a deadline needs the run to be driven again.
    pub wake_at: Option<Timestamp>,
    /// Replaces the run's checkpoint. An ended run keeps none.
    pub checkpoint: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Appended {
    Kept,
    Released,
}

/// A request to a run's owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub by: String,
    pub at: Timestamp,
    #[serde(flatten)]
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Decide {
        gate: GateId,
        #[serde(flatten)]
        decision: Decision,
    },
    Signal {
        event: String,
        value: Data,
    },
    Cancel,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Posted {
    Accepted,
    /// The gate is not open, or someone else has just closed it.
    GateClosed,
    RunEnded,
}

/// What a store knows of a run without reading its journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub id: String,
    pub flow: String,
    /// `Running` for as long as the run is leased, even to an owner that has died.
    pub status: Status,
    pub owner_alive: bool,
    pub created: Timestamp,
    /// The time of its last record.
    pub updated: Timestamp,
    pub wake_at: Option<Timestamp>,
}

/// A result that later calls, of any run, may reuse.
#[derive(Clone, Debug, PartialEq)]
pub struct Cached {
    pub value: Data,
    pub made: Timestamp,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    pub with_open_gates: bool,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Makes a queued run from its first record, or returns `false` if the id is taken.
    async fn create(&self, id: &str, flow: &str, first: Record) -> Result<bool>;

    /// Takes the lease, unless an owner that is alive holds it.
    async fn claim(&self, id: &str) -> Result<Claim>;

    /// Commits all of the batch durably, or none of it, and renews the lease.
    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Appended>;

    /// Gives the lease up after a fault, and leaves the run queued.
    async fn abandon(&self, lease: &Lease) -> Result<()>;

    /// Puts mail in the inbox, and queues the run if it was waiting. A decision closes its gate in
    /// the same transaction, and a cancel closes all, so that only one of any that race is accepted.
    async fn post(&self, id: &str, mail: Mail) -> Result<Posted>;

    /// The mail that has not been taken, oldest first, each with a number that only grows.
    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>>;

    /// Resolves once a leased run's inbox holds mail numbered above `after`.
    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()>;

    /// Up to `limit` records, from the one that follows position `after`.
    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>>;

    async fn checkpoint(&self, id: &str) -> Result<Option<String>>;

    async fn summary(&self, id: &str) -> Result<Summary>;

    /// Oldest first.
    async fn list(&self, filter: Filter) -> Result<Vec<Summary>>;

    /// Keeps a result until it expires or this run is removed, and drops those that have expired.
    async fn remember(&self, id: &str, key: &str, cached: Cached) -> Result<()>;

    /// It may have expired.
    async fn recall(&self, key: &str) -> Result<Option<Cached>>;

    /// Removes a run with all that only it refers to, or returns `false` if it has not ended.
    async fn remove(&self, id: &str) -> Result<bool>;

    /// Gives the space of removed runs back.
    async fn compact(&self) -> Result<()>;
}
