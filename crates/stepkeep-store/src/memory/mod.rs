//! A store that lives in memory, for replays and tests.

mod attachments;
mod conversations;
mod crash;
mod families;
mod index;
mod items;
mod ledger;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use stepkeep_core::{Record, Status};
use tokio::sync::Notify;

use self::crash::Crash;
use self::tables::{StoredRun, Tables};
use crate::attachments::ids_in;
use crate::{
    Amendment, Appended, Attachments, Batch, Cached, Claim, Conversations, DueQuery, Families, Filter, Header, Index,
    Item, Items, Lease, Ledger, Mail, Owner, Posted, Request, Result, SECRETS, Store, StoreError, Summary, Taken,
    queue_key,
};

#[derive(Default)]
pub struct MemoryStore {
    shared: Arc<Shared>,
    /// Each of this handle's leases has a weak reference to it, and so ends when it is dropped.
    liveness: Mutex<Arc<()>>,
    crash: Crash,
}

#[derive(Default)]
struct Shared {
    tables: Mutex<Tables>,
    posted: Notify,
}

impl MemoryStore {
    /// Another handle on the same runs, which stands for another process.
    pub fn connect(&self) -> Self {
        Self { shared: self.shared.clone(), liveness: Mutex::default(), crash: Crash::default() }
    }

    /// Lets others take this handle's runs over, as when a process has been out of touch for too long.
    pub fn expire_leases(&self) {
        *self.liveness.lock() = Arc::default();
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.shared.tables.lock()
    }

    fn append_now(&self, lease: &Lease, batch: &Batch) -> Result<Appended> {
        let (mut tables, batch) = (self.tables(), batch.clone());
        let actual = tables.leased(lease)?.journal.len() as u64;
        if actual != batch.after {
            return Err(StoreError::Stale { run: lease.run.clone(), expected: batch.after, actual });
        }
        for (conversation, line) in batch.lines {
            let (ids, files) = (ids_in(&line), &tables.leased(lease)?.header.attachments);
            let attached: Vec<_> = files.iter().filter(|file| ids.contains(&file.attachment.id)).cloned().collect();
            tables.attachments.entry(conversation.clone()).or_default().extend(attached);
            let number = tables.next_number();
            tables.conversations.entry(conversation).or_insert((number, Vec::new())).1.push(line);
        }
        let end_number = tables.next_number();
        let run = tables.leased(lease)?;
        let kept = Appended::Kept { has_family: run.family.is_some() };
        run.journal.extend(batch.records);
        run.gates.extend(batch.gates_opened);
        run.gates.retain(|gate| !batch.gates_closed.contains(gate));
        run.inbox.retain(|number, _| !batch.mail_taken.contains(number));
        let Some(release) = batch.release else { return Ok(kept) };
        if !run.inbox.is_empty() && !batch.despite_mail {
            return Ok(kept);
        }
        (run.owner, run.status, run.wake_at) = (None, release.status, release.wake_at);
        if release.checkpoint.is_some() || release.status.has_ended() {
            run.checkpoint = release.checkpoint;
        }
        if release.status.has_ended() {
            run.end_number = Some(end_number);
            tables.leave_queue(&lease.run);
        }
        if matches!(release.status, Status::Completed | Status::Cancelled) {
            tables.items.remove(&(SECRETS.into(), lease.run.clone()));
        }
        Ok(Appended::Released)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, mut header: Header, first: Record) -> Result<bool> {
        let mut tables = self.tables();
        if tables.runs.contains_key(&header.id) {
            return Ok(false);
        }
        let family = match header.original.as_ref().map(|original| tables.runs.get(original)) {
            Some(None) => return Ok(false),
            Some(Some(original)) => {
                header.attachments.extend(original.header.attachments.iter().cloned());
                original.family
            }
            None => None,
        };
        let mut status = Status::Queued;
        if let Some(queue) = &header.queue {
            let width = queue.width();
            let queue = tables.queues.entry(queue_key(queue)).or_default();
            if queue.behind.is_empty() && queue.has_room(width) {
                queue.holders.push(header.id.clone());
            } else {
                queue.behind.push_back(header.id.clone());
                status = Status::Waiting;
            }
        }
        if let Some(value) = header.secrets.take() {
            let item = Item { value, user: Some(header.user.clone()), expires: None };
            tables.items.insert((SECRETS.into(), header.id.clone()), item);
        }
        let run = StoredRun {
            number: tables.next_number(),
            header,
            status,
            family,
            end_number: None,
            wake_at: None,
            owner: None,
            journal: vec![first],
            checkpoint: None,
            gates: BTreeSet::new(),
            inbox: BTreeMap::new(),
        };
        tables.runs.insert(run.header.id.clone(), run);
        Ok(true)
    }

    async fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        self.tables().claim(id, revive, &self.liveness.lock())
    }

    async fn claim_due(&self, due: DueQuery) -> Result<Vec<Taken>> {
        let mut tables = self.tables();
        let is_wanted = |run: &&StoredRun| {
            !due.except_needs.contains(&run.header.needs) && !due.except_flows.contains(&run.header.flow)
        };
        let mut runs: Vec<_> = tables.runs.values().filter(is_wanted).map(|run| tables.summary(run)).collect();
        runs.retain(|run| run.is_due(due.now));
        runs.sort_by_key(|run| {
            let due_since = match run.status {
                Status::Running => None,
                Status::Waiting => run.wake_at,
                _ => Some(run.updated),
            };
            (due_since, run.number)
        });
        let mut taken = Vec::new();
        for run in runs.iter().take(due.limit) {
            taken.extend(tables.claim(&run.id, false, &self.liveness.lock())?.taken());
        }
        Ok(taken)
    }

    async fn append(&self, lease: &Lease, batch: &Batch) -> Result<Appended> {
        self.commit(|| self.append_now(lease, batch)).await
    }

    async fn amend(&self, id: &str, amendment: Amendment) -> Result<bool> {
        let mut tables = self.tables();
        let token = tables.next_number();
        let is_behind = tables.behind(id).is_some();
        let run = tables.run(id)?;
        if run.owner_alive() || run.journal.len() as u64 != amendment.after {
            return Ok(false);
        }
        // A new token ends the dead owner's lease.
        if let Some((old_token, _)) = &mut run.owner {
            *old_token = token;
        }
        run.journal.extend(amendment.records);
        run.gates.retain(|gate| !amendment.gates_closed.contains(gate));
        run.header.needs = amendment.needs;
        if amendment.wakes && run.status == Status::Waiting && !is_behind {
            (run.status, run.wake_at) = (Status::Queued, None);
        }
        Ok(true)
    }

    async fn abandon(&self, lease: &Lease) -> Result<()> {
        let mut tables = self.tables();
        let run = tables.leased(lease)?;
        run.owner = None;
        run.status = Status::Queued;
        Ok(())
    }

    async fn post(&self, id: &str, mail: Mail) -> Result<Posted> {
        let mut tables = self.tables();
        if mail.request.cancels() && tables.behind(id).is_some() {
            tables.leave_queue(id);
        }
        let number = tables.next_number();
        let is_behind = tables.behind(id).is_some();
        let run = tables.run(id)?;
        match &mail.request {
            _ if run.status.has_ended() => return Ok(Posted::RunEnded),
            Request::Decide { gate, .. } if !run.gates.remove(gate) => return Ok(Posted::GateClosed),
            Request::Cancel { .. } => run.gates.clear(),
            _ => {}
        }
        run.inbox.insert(number, mail);
        if run.status == Status::Waiting && !is_behind {
            (run.status, run.wake_at) = (Status::Queued, None);
        }
        self.shared.posted.notify_waiters();
        Ok(Posted::Accepted)
    }

    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        Ok(self.tables().run(id)?.inbox.clone().into_iter().collect())
    }

    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()> {
        loop {
            let posted = self.shared.posted.notified();
            if self.tables().run(&lease.run)?.inbox.keys().any(|number| *number > after) {
                return Ok(());
            }
            posted.await;
        }
    }

    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let skipped = usize::try_from(after).unwrap_or(usize::MAX);
        Ok(self.tables().run(id)?.journal.iter().skip(skipped).take(limit).cloned().collect())
    }

    async fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        Ok(self.tables().run(id)?.checkpoint.clone())
    }

    async fn summary(&self, id: &str) -> Result<Summary> {
        let tables = self.tables();
        tables.runs.get(id).map(|run| tables.summary(run)).ok_or_else(|| StoreError::NoSuchRun(id.into()))
    }

    async fn list(&self, filter: Filter) -> Result<Vec<Summary>> {
        let tables = self.tables();
        let queue =
            filter.queued_on.as_ref().map(|queue| tables.queues.get(&queue_key(queue)).cloned().unwrap_or_default());
        let runs = tables.runs.values().filter(|run| !filter.with_open_gates || !run.gates.is_empty());
        let mut runs: Vec<_> = runs.map(|run| tables.summary(run)).collect();
        runs.retain(|run| {
            let indexed = tables.index.get(&run.number);
            (filter.ids.is_empty() || filter.ids.contains(&run.id))
                && filter.status.is_none_or(|status| status == run.status)
                && filter.flow.as_ref().is_none_or(|flow| *flow == run.flow)
                && filter.user.as_ref().is_none_or(|user| *user == run.user)
                && filter.forked_from.as_ref().is_none_or(|original| Some(original) == run.forked_from.as_ref())
                && filter.since.is_none_or(|time| run.created >= time)
                && filter.until.is_none_or(|time| run.created < time)
                && index::has_terms(indexed.map_or(&[], |last| &last.terms), &filter.terms)
                && (!filter.unindexed || indexed.is_none_or(|last| last.last_seq != run.last_seq))
                && filter.ended_after.is_none_or(|number| run.end_number > Some(number))
                && filter.wakes_by.is_none_or(|time| run.wake_at.is_some_and(|alarm| alarm <= time))
                && queue.as_ref().is_none_or(|queue| queue.holders.contains(&run.id) || queue.behind.contains(&run.id))
                && filter
                    .after
                    .is_none_or(|after| if filter.newest_first { run.number < after } else { run.number > after })
        });
        runs.sort_by_key(|run| if filter.newest_first { u64::MAX - run.number } else { run.number });
        runs.truncate(filter.limit.unwrap_or(usize::MAX));
        Ok(runs)
    }

    async fn count(&self, status: Status) -> Result<u64> {
        Ok(self.tables().runs.values().filter(|run| run.status == status).count() as u64)
    }

    async fn backlog(&self) -> Result<u64> {
        let tables = self.tables();
        let queued = tables.runs.values().filter(|run| run.status == Status::Queued).count();
        let behind: usize = tables.queues.values().map(|queue| queue.behind.len()).sum();
        Ok((queued + behind) as u64)
    }

    async fn last_end_number(&self, flow: &str) -> Result<u64> {
        let tables = self.tables();
        let runs = tables.runs.values().filter(|run| run.header.flow == flow);
        Ok(runs.filter_map(|run| run.end_number).max().unwrap_or(0))
    }

    async fn owners(&self) -> Result<Vec<Owner>> {
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        for run in self.tables().runs.values().filter(|run| run.owner_alive()) {
            if let Some((_, liveness)) = &run.owner {
                owners.entry(format!("{:p}", liveness.as_ptr())).or_default().push(run.header.id.clone());
            }
        }
        Ok(owners.into_iter().map(|(name, runs)| Owner { name, runs, serves: Vec::new() }).collect())
    }

    async fn remove(&self, id: &str) -> Result<bool> {
        let mut tables = self.tables();
        if !tables.run(id)?.status.has_ended() {
            return Ok(false);
        }
        let number = tables.run(id)?.number;
        tables.index.remove(&number);
        tables.items.remove(&(SECRETS.into(), id.into()));
        if let Some(family) = tables.runs.remove(id).and_then(|run| run.family)
            && tables.runs.values().all(|run| run.family != Some(family))
        {
            tables.writes.retain(|_, listed| listed.family != family);
        }
        Ok(true)
    }

    async fn cache_put(&self, id: &str, key: &str, cached: Cached) -> Result<()> {
        let mut tables = self.tables();
        let run = tables.run(id)?.number;
        tables.cache.retain(|_, (_, old)| old.expires > cached.made);
        tables.cache.insert(key.into(), (run, cached));
        Ok(())
    }

    async fn cache_get(&self, key: &str) -> Result<Option<Cached>> {
        let tables = self.tables();
        let kept = tables.cache.get(key).filter(|(maker, _)| tables.runs.values().any(|run| run.number == *maker));
        Ok(kept.map(|(_, cached)| cached.clone()))
    }

    async fn compact(&self) -> Result<()> {
        Ok(())
    }

    fn conversations(&self) -> &dyn Conversations {
        self
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    fn families(&self) -> &dyn Families {
        self
    }

    fn index(&self) -> &dyn Index {
        self
    }

    fn attachments(&self) -> &dyn Attachments {
        self
    }

    fn items(&self) -> &dyn Items {
        self
    }
}
