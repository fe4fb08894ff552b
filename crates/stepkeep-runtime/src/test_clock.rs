//! Moving a test's clock through the timers of a runtime's runs.

use std::time::Duration;

use futures::future::BoxFuture;
use stepkeep_core::{Status, Timestamp};
use stepkeep_engine::ManualClock;
use stepkeep_store::Filter;

use crate::{Error, Runtime, Until};

impl Runtime {
    /// Moves its clock on by this much, or else to the next timer. It stops at each timer on the way until the runs have
    /// come as far as they can, so that a timer which is set on the way counts from the right time. Returns
    /// `false` if there was no next timer to go to.
    pub fn advance_clock<'a>(
        &'a self,
        clock: &'a ManualClock,
        by: Option<Duration>,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            let mut next_timer = self.await_idle_runs().await?;
            let Some(end) = by.map(|by| self.now().plus(by)).or(next_timer) else { return Ok(false) };
            while let Some(time) = next_timer
                && time <= end
            {
                clock.advance(time.since(self.now()));
                next_timer = self.await_idle_runs().await?;
            }
            clock.advance(end.since(self.now()));
            Ok(true)
        })
    }

    /// Returns when the first of their timers is due.
    async fn await_idle_runs(&self) -> Result<Option<Timestamp>, Error> {
        loop {
            let runs = self.engine().store().list(Filter::default()).await?;
            let Some(moving) = runs.iter().find(|run| run.status == Status::Running || run.is_due(self.now())) else {
                return Ok(runs.iter().filter(|run| run.status == Status::Waiting).filter_map(|run| run.wake_at).min());
            };
            self.handle(&moving.id).wait(Until::Idle).await?;
        }
    }
}
