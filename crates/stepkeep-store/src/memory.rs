//! A store that lives in memory, for replays and tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use stepkeep_core::{GateId, Record, Status, Timestamp};
use tokio::sync::Notify;

use crate::{Appended, Batch, Cached, Claim, Filter, Lease, Mail, Posted, Request, Result, Store, StoreError, Summary};

#[derive(Default)]
pub struct MemoryStore {
    shared: Arc<Shared>,
    /// The leases of this handle die with it.
    life: Arc<()>,
}

#[derive(Default)]
struct Shared {
    tables: Mutex<Tables>,
    posted: Notify,
}

#[derive(Default)]
struct Tables {
    runs: BTreeMap<String, Stored>,
    /// Each with the number of the run that made it.
    cache: BTreeMap<String, (u64, Cached)>,
    /// Numbers runs, tokens and mail alike.
    counter: u64,
}

struct Stored {
    number: u64,
    flow: String,
    status: Status,
    wake_at: Option<Timestamp>,
    owner: Option<(u64, Weak<()>)>,
    journal: Vec<Record>,
    checkpoint: Option<String>,
    gates: BTreeSet<GateId>,
    inbox: BTreeMap<u64, Mail>,
}

impl Stored {
    fn summary(&self, id: &str) -> Summary {
        Summary {
            id: id.into(),
            flow: self.flow.clone(),
            status: self.status,
            owner_alive: self.owner_alive(),
            created: self.journal.first().map(|record| record.time).unwrap_or_default(),
            updated: self.journal.last().map(|record| record.time).unwrap_or_default(),
            wake_at: self.wake_at,
        }
    }

    fn owner_alive(&self) -> bool {
        self.owner.as_ref().is_some_and(|(_, life)| life.strong_count() > 0)
    }
}

impl MemoryStore {
    /// Another handle on the same runs, which stands for another process.
    pub fn connect(&self) -> Self {
        Self { shared: self.shared.clone(), life: Arc::default() }
    }

    /// Gives `action` the run, and a number not used before.
    fn with<T>(&self, id: &str, action: impl FnOnce(&mut Stored, u64) -> Result<T>) -> Result<T> {
        let tables = &mut *self.shared.tables.lock();
        tables.counter += 1;
        action(tables.runs.get_mut(id).ok_or_else(|| StoreError::NoSuchRun(id.into()))?, tables.counter)
    }

    fn with_lease<T>(&self, lease: &Lease, action: impl FnOnce(&mut Stored) -> Result<T>) -> Result<T> {
        self.with(&lease.run, |run, _| match run.owner {
            Some((token, _)) if token == lease.token => action(run),
            _ => Err(StoreError::Fenced(lease.run.clone())),
        })
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, id: &str, flow: &str, first: Record) -> Result<bool> {
        let tables = &mut *self.shared.tables.lock();
        if tables.runs.contains_key(id) {
            return Ok(false);
        }
        tables.counter += 1;
        let run = Stored {
            number: tables.counter,
            flow: flow.into(),
            status: Status::Queued,
            wake_at: None,
            owner: None,
            journal: vec![first],
            checkpoint: None,
            gates: BTreeSet::new(),
            inbox: BTreeMap::new(),
        };
        tables.runs.insert(id.into(), run);
        Ok(true)
    }

    async fn claim(&self, id: &str) -> Result<Claim> {
        self.with(id, |run, token| {
            if run.owner_alive() {
                return Ok(Claim::Held);
            }
            let recovered = run.owner.replace((token, Arc::downgrade(&self.life))).is_some();
            (run.status, run.wake_at) = (Status::Running, None);
            Ok(Claim::Taken { lease: Lease { run: id.into(), token }, recovered })
        })
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Appended> {
        self.with_lease(lease, |run| {
            let actual = run.journal.len() as u64;
            if actual != batch.after {
                return Err(StoreError::Stale { run: lease.run.clone(), expected: batch.after, actual });
            }
            run.journal.extend(batch.records);
            run.gates.extend(batch.gates_opened);
            run.gates.retain(|gate| !batch.gates_closed.contains(gate));
            run.inbox.retain(|number, _| !batch.mail_taken.contains(number));
            let Some(release) = batch.release.filter(|_| run.inbox.is_empty()) else { return Ok(Appended::Kept) };
            (run.owner, run.status, run.wake_at) = (None, release.status, release.wake_at);
            run.checkpoint = release.checkpoint.or(run.checkpoint.take()).filter(|_| !release.status.has_ended());
            Ok(Appended::Released)
        })
    }

    async fn abandon(&self, lease: &Lease) -> Result<()> {
        self.with_lease(lease, |run| {
            (run.owner, run.status) = (None, Status::Queued);
            Ok(())
        })
    }

    async fn post(&self, id: &str, mail: Mail) -> Result<Posted> {
        let posted = self.with(id, |run, number| {
            match &mail.request {
                _ if run.status.has_ended() => return Ok(Posted::RunEnded),
                Request::Decide { gate, .. } if !run.gates.remove(gate) => return Ok(Posted::GateClosed),
                Request::Cancel => run.gates.clear(),
                _ => {}
            }
            run.inbox.insert(number, mail);
            if run.status == Status::Waiting {
                run.status = Status::Queued;
            }
            Ok(Posted::Accepted)
        });
        self.shared.posted.notify_waiters();
        posted
    }

    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        self.with(id, |run, _| Ok(run.inbox.clone().into_iter().collect()))
    }

    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()> {
        loop {
            let posted = self.shared.posted.notified();
            if self.with(&lease.run, |run, _| Ok(run.inbox.keys().any(|number| *number > after)))? {
                return Ok(());
            }
            posted.await;
        }
    }

    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let skipped = usize::try_from(after).unwrap_or(usize::MAX);
        self.with(id, |run, _| Ok(run.journal.iter().skip(skipped).take(limit).cloned().collect()))
    }

    async fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        self.with(id, |run, _| Ok(run.checkpoint.clone()))
    }

    async fn summary(&self, id: &str) -> Result<Summary> {
        self.with(id, |run, _| Ok(run.summary(id)))
    }

    async fn list(&self, filter: Filter) -> Result<Vec<Summary>> {
        let tables = self.shared.tables.lock();
        let mut runs: Vec<_> = tables.runs.iter().collect();
        runs.retain(|(_, run)| filter.status.is_none_or(|status| status == run.status));
        runs.retain(|(_, run)| !filter.with_open_gates || !run.gates.is_empty());
        runs.sort_by_key(|(_, run)| run.number);
        Ok(runs.into_iter().map(|(id, run)| run.summary(id)).collect())
    }

    async fn remove(&self, id: &str) -> Result<bool> {
        let runs = &mut self.shared.tables.lock().runs;
        let ended = runs.get(id).ok_or_else(|| StoreError::NoSuchRun(id.into()))?.status.has_ended();
        Ok(ended && runs.remove(id).is_some())
    }

    async fn remember(&self, id: &str, key: &str, cached: Cached) -> Result<()> {
        let mut tables = self.shared.tables.lock();
        let run = tables.runs.get(id).ok_or_else(|| StoreError::NoSuchRun(id.into()))?.number;
        tables.cache.retain(|_, (_, old)| old.expires > cached.made);
        tables.cache.insert(key.into(), (run, cached));
        Ok(())
    }

    async fn recall(&self, key: &str) -> Result<Option<Cached>> {
        let tables = self.shared.tables.lock();
        let kept = tables.cache.get(key).filter(|(maker, _)| tables.runs.values().any(|run| run.number == *maker));
        Ok(kept.map(|(_, cached)| cached.clone()))
    }

    async fn compact(&self) -> Result<()> {
        Ok(())
    }
}
