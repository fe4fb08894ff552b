//! How many runs wait for a worker or for their topic, without counting them for every request.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stepkeep_store::{Store, StoreError};

const RECOUNT_AFTER: Duration = Duration::from_secs(1);
/// Runs that have left the queue are not taken off the count, so a refusal needs a newer one.
const RECOUNT_AFTER_WHEN_FULL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Backlog(Mutex<Option<Count>>);

#[derive(Clone, Copy)]
struct Count {
    taken_at: Instant,
    /// With those that this process has queued since.
    runs: u64,
}

impl Backlog {
    pub(super) async fn has_reached(&self, limit: u64, store: &dyn Store) -> Result<bool, StoreError> {
        let last_count = *self.0.lock();
        if let Some(Count { taken_at, runs }) = last_count {
            let max_age = if runs >= limit { RECOUNT_AFTER_WHEN_FULL } else { RECOUNT_AFTER };
            if taken_at.elapsed() <= max_age {
                return Ok(runs >= limit);
            }
        }
        let runs = store.backlog().await?;
        *self.0.lock() = Some(Count { taken_at: Instant::now(), runs });
        Ok(runs >= limit)
    }

    pub(super) fn add_run(&self) {
        if let Some(count) = &mut *self.0.lock() {
            count.runs += 1;
        }
    }
}
