//! Durable timers, and the recorded clock.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, Progress, Timestamp};

use super::Context;
use crate::Call;
use crate::live::Activity;

/// The name of a timer that [`Context::deadline`] has set.
pub(super) const DEADLINE: &str = "deadline";

#[derive(Clone, Copy, Debug)]
pub enum Wait {
    /// Counted from when the timer was first recorded, whatever happens to the process.
    For(Duration),
    Until(Timestamp),
}

impl Wait {
    /// The form that [`EffectState::due`](stepkeep_core::EffectState::due) reads.
    pub(super) fn call(self, kind: EffectKind) -> Call {
        let request = match self {
            Self::For(duration) => json!({"millis": u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)}),
            Self::Until(time) => json!({"until": time}),
        };
        Call::new(kind, "", request)
    }
}

impl Context {
    pub fn wait<'a>(&'a self, key: &'a str, wait: Wait) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let id = self.request(key, &wait.call(EffectKind::Timer)).await?;
            let timer = self.effect_state(&id).await;
            if let (Progress::Requested, Some(due)) = (&timer.progress, timer.due()) {
                self.sleep_until(due).await;
                if self.deadline.is_some_and(|deadline| deadline < due) {
                    self.park_if_stopped(&id).await;
                }
                self.await_arrival(due).await;
                self.end(&id, Ok(Data::default()), None);
            }
            Ok(())
        })
    }

    /// A timer that bounds other waits. It is no reason for a process to stay. Code may work its length out from the
    /// clock, so a replay does not compare that.
    pub fn deadline<'a>(&'a self, key: &'a str, after: Duration) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let call = Call { name: DEADLINE.into(), ..Wait::For(after).call(EffectKind::Timer) };
            let id = self.request(key, &call).await?;
            let timer = self.effect_state(&id).await;
            if let (Progress::Requested, Some(due)) = (&timer.progress, timer.due()) {
                self.park(self.await_deadline(due)).await;
                self.await_arrival(due).await;
                self.end(&id, Ok(Data::default()), None);
            }
            Ok(())
        })
    }

    /// Records a value the first time, and gives that same value ever after.
    pub async fn note(&self, key: &str, name: &str, make: impl FnOnce(Timestamp) -> Value) -> Result<Data, Failure> {
        self.record_value(key, &Call::new(EffectKind::Note, name, Data::default()), make).await
    }

    pub(super) async fn record_value(
        &self,
        key: &str,
        call: &Call,
        make: impl FnOnce(Timestamp) -> Value,
    ) -> Result<Data, Failure> {
        let id = self.request(key, call).await?;
        if let Progress::Done(result) = self.effect_state(&id).await.progress {
            return result;
        }
        let value = Data::new(make(self.now()));
        self.end(&id, Ok(value.clone()), None);
        Ok(value)
    }

    pub(super) async fn sleep_until(&self, time: Timestamp) {
        let _timer = self.shared.begin(Activity::Timer(time));
        self.park(self.shared.engine.clock.sleep_until(time)).await;
    }

    /// Unlike a timer, a deadline is no reason for a process to stay.
    pub(super) async fn await_deadline(&self, time: Timestamp) {
        let _deadline = self.shared.begin(Activity::Deadline(time));
        self.shared.engine.clock.sleep_until(time).await;
    }
}
