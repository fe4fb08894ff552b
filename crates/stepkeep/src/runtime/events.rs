//! Following a run's journal.

use std::collections::VecDeque;
use std::time::SystemTime;

use serde_json::{Value, json};
use stepkeep_runtime::watch::{Follower, Update};

use super::Run;
use super::report::system_time;
use crate::Error;

/// One entry of a run's journal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its position, from 1.
    pub seq: u64,
    /// When it was recorded.
    pub time: SystemTime,
    /// Its type, such as `visit_started` or `gate_opened`.
    pub kind: String,
    /// All of it, as `stepkeep events` prints it.
    pub data: Value,
}

/// The entries of a run, from [`Run::events`].
pub struct Events {
    /// Keeps the runtime alive.
    _run: Run,
    follower: Follower,
    unread: VecDeque<Update>,
}

impl Events {
    pub(super) fn new(run: Run, follower: Follower) -> Self {
        Self { _run: run, follower, unread: VecDeque::new() }
    }

    /// Waits for the next one. `None` once the run has ended. Dropping this call loses no entry.
    pub async fn next(&mut self) -> Result<Option<Entry>, Error> {
        loop {
            match self.unread.pop_front() {
                Some(Update::Record(record)) => {
                    let data = json!(record);
                    let kind = data["type"].as_str().unwrap_or_default().into();
                    return Ok(Some(Entry { seq: record.seq, time: system_time(record.time), kind, data }));
                }
                Some(Update::Text(_)) => {}
                None => match self.follower.updates().await.map_err(Error::of_runtime)? {
                    Some(updates) => self.unread = updates.into(),
                    None => return Ok(None),
                },
            }
        }
    }
}
