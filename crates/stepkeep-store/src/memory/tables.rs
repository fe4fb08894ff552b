//! The runs, and the queues that they form at their topics.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};

use stepkeep_core::{GateId, Record, Status, Timestamp, Topic, Write};

use crate::{Cached, Claim, Conversation, Header, Lease, Line, Mail, Result, StoreError, Summary, Taken};

#[derive(Default)]
pub(super) struct Tables {
    pub(super) runs: BTreeMap<String, Stored>,
    /// The first of each holds its topic. None is empty.
    pub(super) queues: BTreeMap<Topic, VecDeque<String>>,
    pub(super) conversations: BTreeMap<Conversation, (u64, Vec<Line>)>,
    /// Each with the number of the run that made it.
    pub(super) cache: BTreeMap<String, (u64, Cached)>,
    pub(super) tallies: BTreeMap<String, (i64, Timestamp)>,
    pub(super) marks: BTreeMap<String, String>,
    /// By the number of their run, and their position in it.
    pub(super) writes: BTreeMap<(u64, u64), Listed>,
    counter: u64,
}

pub(super) struct Listed {
    pub(super) family: u64,
    pub(super) run: u64,
    pub(super) writer: String,
    pub(super) write: Write,
}

pub(super) struct Stored {
    pub(super) number: u64,
    pub(super) header: Header,
    pub(super) status: Status,
    pub(super) family: Option<u64>,
    pub(super) end_number: Option<u64>,
    pub(super) wake_at: Option<Timestamp>,
    pub(super) owner: Option<(u64, Weak<()>)>,
    pub(super) journal: Vec<Record>,
    pub(super) checkpoint: Option<String>,
    pub(super) gates: BTreeSet<GateId>,
    pub(super) inbox: BTreeMap<u64, Mail>,
}

impl Stored {
    pub(super) fn owner_alive(&self) -> bool {
        self.owner.as_ref().is_some_and(|(_, life)| life.strong_count() > 0)
    }
}

impl Tables {
    /// Numbers runs, ends, tokens, mail and conversations alike.
    pub(super) fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn run(&mut self, id: &str) -> Result<&mut Stored> {
        self.runs.get_mut(id).ok_or_else(|| StoreError::NoSuchRun(id.into()))
    }

    pub(super) fn leased(&mut self, lease: &Lease) -> Result<&mut Stored> {
        let run = self.run(&lease.run)?;
        match &run.owner {
            Some((token, _)) if *token == lease.token => Ok(run),
            _ => Err(StoreError::Fenced(lease.run.clone())),
        }
    }

    pub(super) fn summary(&self, run: &Stored) -> Summary {
        let updated = run.journal.last().map(|record| record.time).unwrap_or_default();
        Summary {
            number: run.number,
            id: run.header.id.clone(),
            flow: run.header.flow.clone(),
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

    pub(super) fn queue_of(&self, id: &str) -> Option<&VecDeque<String>> {
        self.queues.get(self.runs.get(id)?.header.topic.as_ref()?)
    }

    /// The holder of the topic that this run is waiting for.
    pub(super) fn behind(&self, id: &str) -> Option<String> {
        self.queue_of(id).filter(|queue| queue.iter().skip(1).any(|waiting| waiting == id))?.front().cloned()
    }

    pub(super) fn claim(&mut self, id: &str, revive: bool, life: &Arc<()>) -> Result<Claim> {
        let (token, has_ended) = (self.next_number(), self.run(id)?.status.has_ended());
        if has_ended && !revive {
            return Ok(Claim::Ended);
        }
        let holder =
            if has_ended { self.queue_of(id).and_then(|queue| queue.front().cloned()) } else { self.behind(id) };
        if let Some(holder) = holder {
            return Ok(Claim::Behind(holder));
        }
        let run = self.run(id)?;
        if run.owner_alive() {
            return Ok(Claim::Held);
        }
        let recovered = run.owner.replace((token, Arc::downgrade(life))).is_some();
        (run.status, run.wake_at, run.end_number) = (Status::Running, None, None);
        let has_family = run.family.is_some();
        let Header { flow, needs, topic, .. } = run.header.clone();
        if has_ended && let Some(topic) = topic {
            self.queues.insert(topic, [id.to_owned()].into());
        }
        Ok(Claim::Taken(Taken { lease: Lease { run: id.into(), token }, recovered, flow, needs, has_family }))
    }

    /// Passes the topic on, if this run held it.
    pub(super) fn leave_queue(&mut self, id: &str) {
        let Some(topic) = self.runs.get(id).and_then(|run| run.header.topic.as_ref()) else { return };
        let Some(queue) = self.queues.get_mut(topic) else { return };
        let held = queue.front().is_some_and(|holder| holder == id);
        queue.retain(|waiting| waiting != id);
        match queue.front() {
            None => {
                self.queues.remove(topic);
            }
            Some(next) if held => {
                if let Some(next) = self.runs.get_mut(next) {
                    next.status = Status::Queued;
                }
            }
            Some(_) => {}
        }
    }
}
