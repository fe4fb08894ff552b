//! Where journals are kept.
//!
//! A store holds no policy. It makes appends atomic and durable, lets one owner at a time append to
//! a run, and passes mail from everyone else to that owner. `tests/conformance` is the contract.

mod attachments;
mod codec;
mod conversations;
mod error;
mod families;
mod format_2;
mod index;
mod items;
mod ledger;
mod memory;
mod postgres;
mod sqlite;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stepkeep_core::{AttachedFile, Data, Decision, GateId, Queue, Record, Status, Steering, Timestamp};

pub use crate::attachments::Attachments;
pub use crate::conversations::{Conversation, ConversationFilter, Conversations, Line};
pub use crate::error::StoreError;
pub use crate::families::Families;
pub use crate::index::{DailyUsage, Index, IndexUpdate, Indexed, IndexedGate, Totals, UsageBy, UsageFilter};
pub use crate::items::{Item, Items, ListedItem, SECRETS};
pub use crate::ledger::{Ledger, Tallied, Tally};
pub use crate::memory::MemoryStore;
pub use crate::postgres::{Called, PostgresStore, Transient, without_password};
pub use crate::sqlite::SqliteStore;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What a store is told of a new run, since it does not look inside a journal.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub id: String,
    pub flow: String,
    pub user: String,
    /// The run that it is a fork of, whose [family](Families) it joins.
    pub original: Option<String>,
    /// Equal for runs that need the same things of a process.
    pub needs: String,
    /// The run can be claimed only once the queue has room for it.
    pub queue: Option<Queue>,
    /// The process that creates the run will not claim it, so workers should hear of it.
    pub for_workers: bool,
    /// Encrypted. They are the run's item in [`SECRETS`] until it is completed, cancelled or removed.
    pub secrets: Option<String>,
    /// The files that are attached to its input.
    pub attachments: Vec<AttachedFile>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Created {
    /// With the lease, if that was taken in the same transaction.
    New(Option<Taken>),
    /// The id is in use, or the run that it would be a fork of is gone.
    IdTaken,
}

/// The right to append to a run. Its token is never issued twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub run: String,
    pub token: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    Taken(Taken),
    /// A process that is alive has the lease.
    Held,
    Ended,
    /// Its queue is full. With the id of the first run that holds the queue.
    Behind(String),
}

impl Claim {
    pub fn taken(self) -> Option<Taken> {
        if let Self::Taken(taken) = self { Some(taken) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taken {
    pub lease: Lease,
    /// The last owner died holding the run.
    pub recovered: bool,
    pub flow: String,
    pub needs: String,
    pub has_family: bool,
}

/// What a worker asks for.
#[derive(Clone, Debug, Default)]
pub struct DueQuery {
    pub now: Timestamp,
    pub limit: usize,
    /// The [`Header::needs`] that it cannot meet.
    pub except_needs: Vec<String>,
    /// The flows that it passes over this time.
    pub except_flows: Vec<String>,
}

impl DueQuery {
    /// How many queued runs, oldest first, compete by the time of their last record. No index holds that time.
    fn queue_window(&self) -> usize {
        self.limit.saturating_add(64)
    }
}

// Its JSON is what `workers` prints, and so a promise.
/// A process that is alive and drives runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Worker")]
pub struct Owner {
    pub name: String,
    pub runs: Vec<String>,
    /// The pools that it takes model calls for.
    pub serves: Vec<String>,
}

/// What goes into one transaction for one run.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The position of the journal's last record, as the owner knows it.
    pub after: u64,
    pub records: Vec<Record>,
    pub lines: Vec<(Conversation, Line)>,
    pub gates_opened: Vec<GateId>,
    pub gates_closed: Vec<GateId>,
    /// The mail that `records` deals with.
    pub mail_taken: Vec<u64>,
    /// Gives the lease up, unless there is mail still to take.
    pub release: Option<Release>,
    /// Gives the lease up even if there is mail, which then stays for a later owner.
    pub despite_mail: bool,
}

impl Batch {
    fn without_records(&self) -> Self {
        Self {
            after: self.after,
            records: Vec::new(),
            lines: self.lines.clone(),
            gates_opened: self.gates_opened.clone(),
            gates_closed: self.gates_closed.clone(),
            mail_taken: self.mail_taken.clone(),
            release: self.release.clone(),
            despite_mail: self.despite_mail,
        }
    }
}

/// Records for a run that no process is driving.
#[derive(Clone, Debug, Default)]
pub struct Amendment {
    /// The position of the journal's last record.
    pub after: u64,
    pub records: Vec<Record>,
    pub gates_closed: Vec<GateId>,
    /// Replaces [`Header::needs`].
    pub needs: String,
    /// Makes a waiting run due, unless it waits for room in its queue.
    pub wakes: bool,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub status: Status,
    /// When a timer or a deadline needs the run to be driven again.
    pub wake_at: Option<Timestamp>,
    /// Replaces the run's checkpoint. A run that ends keeps no earlier one.
    pub checkpoint: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Appended {
    /// The lease goes on. A run can gain a [family](Families) at any time.
    Kept {
        has_family: bool,
    },
    Released,
}

/// A request to a run's owner. Stores hold these: add to them, and change nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub by: String,
    /// They had signed in under that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verified: bool,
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
    /// For a gate that needs several people. It closes nothing: the votes are counted in the order of the inbox.
    Vote {
        gate: GateId,
        #[serde(flatten)]
        decision: Decision,
        /// Of the gate as its sender saw it.
        digest: String,
    },
    Signal(Signal),
    Steer(Steering),
    Cancel {
        /// Nothing is undone.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        keep: bool,
    },
    /// What one of its calls waits for may be free.
    Wake,
}

impl Request {
    fn cancels(&self) -> bool {
        matches!(self, Self::Cancel { .. })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub event: String,
    pub value: Data,
    /// A run takes one signal for each value of this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<String>,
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
    /// Grows from run to run.
    pub number: u64,
    pub id: String,
    pub flow: String,
    pub user: String,
    pub needs: String,
    /// `Running` for as long as the run is leased, even to an owner that has died.
    pub status: Status,
    pub owner_alive: bool,
    pub created: Timestamp,
    /// The time of its last record.
    pub updated: Timestamp,
    /// The position of its last record.
    pub last_seq: u64,
    /// By the store's own clock.
    pub ended: Option<Timestamp>,
    /// Grows with each end of any run, whatever the clocks do. On PostgreSQL a lower one can be committed later.
    pub end_number: Option<u64>,
    pub forked_from: Option<String>,
    pub has_family: bool,
    pub wake_at: Option<Timestamp>,
    /// The first run that holds the queue which this one waits for.
    pub behind: Option<String>,
}

impl Summary {
    /// Whether it needs a process, and has none.
    pub fn is_due(&self, now: Timestamp) -> bool {
        match self.status {
            Status::Queued => true,
            Status::Running => !self.owner_alive,
            Status::Waiting => self.wake_at.is_some_and(|time| time <= now),
            Status::Completed | Status::Failed | Status::Cancelled => false,
        }
    }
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
    /// Only these, unless it is empty.
    pub ids: Vec<String>,
    pub status: Option<Status>,
    pub flow: Option<String>,
    pub user: Option<String>,
    pub with_open_gates: bool,
    /// Only those that hold this queue or wait for it.
    pub queued_on: Option<Queue>,
    pub forked_from: Option<String>,
    /// Only those with a higher [`Summary::end_number`].
    pub ended_after: Option<u64>,
    /// Only those with a timer or a deadline that is due by then.
    pub wakes_by: Option<Timestamp>,
    /// Only those made at this time or later.
    pub since: Option<Timestamp>,
    /// Only those made before this time.
    pub until: Option<Timestamp>,
    /// Only those for which the [index](Index) has a term that begins with each of these.
    pub terms: Vec<String>,
    /// Only those whose journal may have more than the index.
    pub unindexed: bool,
    pub newest_first: bool,
    /// The [`Summary::number`] that the page before this one ended with.
    pub after: Option<u64>,
    pub limit: Option<usize>,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Makes a run from its first record, or returns `false` if the id is taken or its original is gone. It is
    /// queued, or waiting if its queue is full.
    async fn create(&self, header: Header, first: Record) -> Result<bool>;

    /// The same, for a caller that will drive the run. A store may take the lease too, which saves a commit.
    async fn create_to_drive(&self, header: Header, first: Record) -> Result<Created> {
        Ok(if self.create(header, first).await? { Created::New(None) } else { Created::IdTaken })
    }

    /// Takes the lease, unless an owner that is alive holds it, or the run has ended and is not to be revived.
    async fn claim(&self, id: &str, revive: bool) -> Result<Claim>;

    /// Takes the leases of runs that [are due](Summary::is_due). Those whose owner has died come first, and then those
    /// that have been due longest: a waiting run since its timer, and a queued one since its last record.
    async fn claim_due(&self, due: DueQuery) -> Result<Vec<Taken>>;

    /// Resolves when it is worth asking again what is due. A worker that has long been idle asks less often.
    async fn await_work(&self, idle_for: Duration) {
        tokio::time::sleep((idle_for / 20).clamp(Duration::from_millis(50), Duration::from_millis(200))).await;
    }

    /// Commits all of the batch durably, or none of it, and renews the lease.
    async fn append(&self, lease: &Lease, batch: &Batch) -> Result<Appended>;

    /// Adds to a journal with no lease, and so with no change to the run's status, its end or its place in a queue.
    /// Returns `false` if a process that is alive holds the run, or its journal has grown. A dead owner's lease ends.
    async fn amend(&self, id: &str, amendment: Amendment) -> Result<bool>;

    /// Gives the lease up after a fault, and leaves the run queued. If the store cannot do so now, it does later.
    async fn abandon(&self, lease: &Lease) -> Result<()>;

    /// Puts mail in the inbox, and queues the run if it was waiting. A decision closes its gate in
    /// the same transaction, and a cancel closes all, so that only one of any that race is accepted.
    async fn post(&self, id: &str, mail: Mail) -> Result<Posted>;

    /// The mail that has not been taken, oldest first, each with a number that only grows.
    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>>;

    /// Resolves once a leased run's inbox holds mail numbered above `after`.
    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()>;

    /// Up to `limit` records, from the one that follows position `after`. A journal that has lost its end is damaged.
    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>>;

    async fn checkpoint(&self, id: &str) -> Result<Option<String>>;

    async fn summary(&self, id: &str) -> Result<Summary>;

    async fn list(&self, filter: Filter) -> Result<Vec<Summary>>;

    async fn count(&self, status: Status) -> Result<u64>;

    /// How many runs are queued, or are waiting for their queue.
    async fn backlog(&self) -> Result<u64>;

    /// The highest [`Summary::end_number`] of this flow's runs, or 0.
    async fn last_end_number(&self, flow: &str) -> Result<u64>;

    async fn owners(&self) -> Result<Vec<Owner>>;

    /// Keeps a result until it expires or this run is removed, and drops those that have expired.
    async fn cache_put(&self, id: &str, key: &str, cached: Cached) -> Result<()>;

    /// It may have expired.
    async fn cache_get(&self, key: &str) -> Result<Option<Cached>>;

    /// Removes a run with all that only it refers to, or returns `false` if it has not ended.
    async fn remove(&self, id: &str) -> Result<bool>;

    /// Gives the space of removed runs back, and drops any mail that is left of them. In SQLite, what has been removed is
    /// then in no file.
    async fn compact(&self) -> Result<()>;

    fn attachments(&self) -> &dyn Attachments;

    fn conversations(&self) -> &dyn Conversations;

    fn ledger(&self) -> &dyn Ledger;

    fn families(&self) -> &dyn Families;

    fn index(&self) -> &dyn Index;

    fn items(&self) -> &dyn Items;
}

/// The value of the column `runs.queue`.
fn queue_key(queue: &Queue) -> String {
    match queue {
        Queue::Topic(topic) => conversations::topic_key(topic),
        Queue::Key { flow, concurrency } => stepkeep_core::json::digest(&serde_json::json!([flow, concurrency.key])),
    }
}

pub fn host_name() -> String {
    #[cfg(unix)]
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    #[cfg(not(unix))]
    let host = std::env::var("COMPUTERNAME").unwrap_or_default();
    host.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
}

/// A name for this process as an owner, which no other has had.
fn owner_name() -> Result<String> {
    Ok(format!("{}-{}-{:.12}", host_name(), std::process::id(), random_name()?))
}

fn random_name() -> Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| StoreError::Failed(error.to_string()))?;
    Ok(stepkeep_core::json::hex(&random))
}
