//! The runs, and the queues that they form.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};

use stepkeep_core::{AttachedFile, GateId, Record, Status, Timestamp, Write};

use crate::{
    Cached, Claim, Conversation, DailyUsage, Header, IndexUpdate, Item, Lease, Line, Mail, Result, StoreError, Summary,
    Taken, queue_key,
};

#[derive(Default)]
pub(super) struct Tables {
    pub(super) runs: BTreeMap<String, StoredRun>,
    /// A queue is removed when its last run leaves it.
    pub(super) queues: BTreeMap<String, Queue>,
    pub(super) items: BTreeMap<(String, String), Item>,
    pub(super) conversations: BTreeMap<Conversation, (u64, Vec<Line>)>,
    /// Those of conversations. A run's are in its header.
    pub(super) attachments: BTreeMap<Conversation, Vec<AttachedFile>>,
    /// Each with the number of the run that made it.
    pub(super) cache: BTreeMap<String, (u64, Cached)>,
    pub(super) tallies: BTreeMap<String, (i64, Timestamp)>,
    pub(super) marks: BTreeMap<String, String>,
    /// By the number of their run, and their position in it.
    pub(super) writes: BTreeMap<(u64, u64), ListedWrite>,
    /// The last update of each run, by its number.
    pub(super) index: BTreeMap<u64, IndexUpdate>,
    pub(super) usage: Vec<DailyUsage>,
    counter: u64,
}

#[derive(Clone, Default)]
pub(super) struct Queue {
    pub(super) holders: Vec<String>,
    pub(super) behind: VecDeque<String>,
}

impl Queue {
    pub(super) fn has_room(&self, width: u32) -> bool {
        self.holders.len() < width as usize
    }
}

pub(super) struct ListedWrite {
    pub(super) family: u64,
    pub(super) run: u64,
    pub(super) writer: String,
    pub(super) write: Write,
}

pub(super) struct StoredRun {
    pub(super) number: u64,
    pub(super) header: Header,
    pub(super) status: Status,
    pub(super) family: Option<u64>,
    pub(super) end_number: Option<u64>,
    pub(super) wake_at: Option<Timestamp>,
    /// The lease's token, and the `liveness` of the handle that took it.
    pub(super) owner: Option<(u64, Weak<()>)>,
    pub(super) journal: Vec<Record>,
    pub(super) checkpoint: Option<String>,
    pub(super) gates: BTreeSet<GateId>,
    pub(super) inbox: BTreeMap<u64, Mail>,
}

impl StoredRun {
    pub(super) fn owner_alive(&self) -> bool {
        self.owner.as_ref().is_some_and(|(_, liveness)| liveness.strong_count() > 0)
    }
}

impl Tables {
    /// Numbers runs, ends, tokens, mail and conversations alike.
    pub(super) fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn run(&mut self, id: &str) -> Result<&mut StoredRun> {
        self.runs.get_mut(id).ok_or_else(|| StoreError::NoSuchRun(id.into()))
    }

    pub(super) fn leased(&mut self, lease: &Lease) -> Result<&mut StoredRun> {
        let run = self.run(&lease.run)?;
        match &run.owner {
            Some((token, _)) if *token == lease.token => Ok(run),
            _ => Err(StoreError::Fenced(lease.run.clone())),
        }
    }

    pub(super) fn summary(&self, run: &StoredRun) -> Summary {
        let updated = run.journal.last().map(|record| record.time).unwrap_or_default();
        Summary {
            number: run.number,
            id: run.header.id.clone(),
            flow: run.header.flow.clone(),
            user: run.header.user.clone(),
            needs: run.header.needs.clone(),
            status: run.status,
            owner_alive: run.owner_alive(),
            created: run.journal.first().map(|record| record.time).unwrap_or_default(),
            updated,
            last_seq: run.journal.len() as u64,
            ended: run.status.has_ended().then_some(updated),
            end_number: run.end_number,
            forked_from: run.header.original.clone(),
            has_family: run.family.is_some(),
            wake_at: run.wake_at,
            behind: self.behind(&run.header.id),
        }
    }

    fn queue_of(&self, id: &str) -> Option<(&Queue, u32)> {
        let queue = self.runs.get(id)?.header.queue.as_ref()?;
        Some((self.queues.get(&queue_key(queue))?, queue.width()))
    }

    fn first_holder(&self, queue: &Queue) -> Option<String> {
        queue.holders.iter().min_by_key(|id| self.runs.get(*id).map(|run| run.number)).cloned()
    }

    /// The first holder of the queue that this run is waiting for.
    pub(super) fn behind(&self, id: &str) -> Option<String> {
        let (queue, _) = self.queue_of(id).filter(|(queue, _)| queue.behind.iter().any(|waiting| waiting == id))?;
        self.first_holder(queue)
    }

    pub(super) fn claim(&mut self, id: &str, revive: bool, liveness: &Arc<()>) -> Result<Claim> {
        let token = self.next_number();
        let has_ended = self.run(id)?.status.has_ended();
        if has_ended && !revive {
            return Ok(Claim::Ended);
        }
        let holder = match self.queue_of(id) {
            Some((queue, width)) if has_ended && !queue.has_room(width) => self.first_holder(queue),
            _ => self.behind(id),
        };
        if let Some(holder) = holder {
            return Ok(Claim::Behind(holder));
        }
        let run = self.run(id)?;
        if run.owner_alive() {
            return Ok(Claim::Held);
        }
        let recovered = run.owner.replace((token, Arc::downgrade(liveness))).is_some();
        (run.status, run.wake_at, run.end_number) = (Status::Running, None, None);
        let has_family = run.family.is_some();
        let (flow, needs, queue) = (run.header.flow.clone(), run.header.needs.clone(), run.header.queue.clone());
        if has_ended && let Some(queue) = queue {
            self.queues.entry(queue_key(&queue)).or_default().holders.push(id.into());
        }
        Ok(Claim::Taken(Taken { lease: Lease { run: id.into(), token }, recovered, flow, needs, has_family }))
    }

    /// Passes its place on, if this run had one.
    pub(super) fn leave_queue(&mut self, id: &str) {
        let Some(key) = self.runs.get(id).and_then(|run| run.header.queue.as_ref()).map(queue_key) else { return };
        let Some(queue) = self.queues.get_mut(&key) else { return };
        let held = queue.holders.iter().any(|holder| holder == id);
        queue.holders.retain(|holder| holder != id);
        queue.behind.retain(|waiting| waiting != id);
        while held
            && let Some(next) = queue.behind.front().and_then(|next| self.runs.get_mut(next))
            && next.header.queue.as_ref().is_some_and(|own| queue.has_room(own.width()))
        {
            next.status = Status::Queued;
            queue.holders.extend(queue.behind.pop_front());
        }
        if queue.holders.is_empty() {
            self.queues.remove(&key);
        }
    }
}
