use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::future::BoxFuture;
use stepkeep_core::Timestamp;

/// The engine's only source of time.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// Resolves only once [`Clock::now`] has reached `time`.
    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'_, ()> {
        // It sleeps in short stretches, since a timer stands still while the machine is suspended.
        const MAX_SLEEP: Duration = Duration::from_secs(30);
        Box::pin(async move {
            while self.now() < time {
                tokio::time::sleep(time.since(self.now()).min(MAX_SLEEP)).await;
            }
        })
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::default().plus(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}
