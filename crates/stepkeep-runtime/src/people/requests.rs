//! The limit on each user's requests. It is counted in memory, so that a read writes nothing.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use stepkeep_core::Timestamp;
use stepkeep_engine::Rate;

#[derive(Default)]
pub(crate) struct RequestCounts(Mutex<Window>);

/// All users share one window, so no count is kept past its end.
#[derive(Default)]
struct Window {
    began: Timestamp,
    counts: HashMap<String, u32>,
}

impl RequestCounts {
    /// The error is how long the user must wait.
    pub(crate) fn count(&self, user: &str, rate: Rate, now: Timestamp) -> Result<(), Duration> {
        let window = &mut *self.0.lock();
        if now < window.began || now.since(window.began) >= rate.per() {
            *window = Window { began: now, counts: HashMap::new() };
        }
        let count = window.counts.entry(user.into()).or_default();
        if *count >= rate.calls() {
            return Err(window.began.plus(rate.per()).since(now));
        }
        *count += 1;
        Ok(())
    }
}
