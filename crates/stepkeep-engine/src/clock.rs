use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::future::BoxFuture;
use stepkeep_core::Timestamp;
use tokio::sync::watch;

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

/// For tests. It stands still until it is advanced, and a clone is the same clock.
#[derive(Clone)]
pub struct ManualClock(watch::Sender<Timestamp>);

/// It begins at the present.
impl Default for ManualClock {
    fn default() -> Self {
        Self::starting_at(SystemClock.now())
    }
}

impl ManualClock {
    pub fn starting_at(time: Timestamp) -> Self {
        Self(watch::Sender::new(time))
    }

    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|now| *now = now.plus(by));
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.borrow()
    }

    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'_, ()> {
        let mut now = self.0.subscribe();
        Box::pin(async move { drop(now.wait_for(|now| *now >= time).await) })
    }
}
