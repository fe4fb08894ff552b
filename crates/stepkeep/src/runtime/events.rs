//! Following a run's journal.

use std::collections::VecDeque;
use std::time::SystemTime;

use serde_json::{Value, json};
use stepkeep_core::Record;

use super::report::system_time;
use super::{POLL, Run};
use crate::Error;

const PAGE: usize = 256;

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
    pub(super) run: Run,
    pub(super) after: u64,
    pub(super) page: VecDeque<Record>,
}

impl Events {
    /// Waits for the next one. `None` once the run has ended. Dropping this call loses no entry.
    pub async fn next(&mut self) -> Result<Option<Entry>, Error> {
        let Self { run, after, page } = self;
        loop {
            if let Some(record) = page.pop_front() {
                let (data, time) = (json!(record), system_time(record.time));
                *after = record.seq;
                return Ok(Some(Entry {
                    seq: record.seq,
                    time,
                    kind: data["type"].as_str().unwrap_or_default().into(),
                    data,
                }));
            }
            let (moved, status) = (run.job.moved.notified(), run.runtime.summary(run.id()).await?.status);
            *page = run.engine().store().read(run.id(), *after, PAGE).await.map_err(Error::of_engine)?.into();
            match page.is_empty() {
                true if status.has_ended() && !run.job.is_driving() => return Ok(None),
                true => drop(tokio::time::timeout(POLL / 4, moved).await),
                false => {}
            }
        }
    }
}
