//! What the waits for a limit and for a business key share.

use std::pin::pin;
use std::time::Duration;

use futures::future::select;
use stepkeep_core::{Delay, EffectId, Entry, Timestamp};

use super::Context;
use crate::live::Activity;
use crate::wait_queue::Waiter;

/// A waiting run stays in memory for this long, since most waits are over by then, and loading it again costs more.
const MAX_WAIT_IN_MEMORY: Duration = Duration::from_millis(500);

/// A call that nobody wakes looks again after a tenth of its wait so far, within these bounds.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(60);

impl Context {
    /// Records why the call waits, unless the journal says so already.
    pub(super) async fn note_delay(&self, id: &EffectId, delay: Delay) -> Waiter {
        let effect = self.effect_state(id).await;
        if effect.delayed.as_ref().is_none_or(|(known, _)| *known != delay) {
            self.shared.record(Entry::EffectDelayed { id: id.clone(), delay });
        }
        self.waiter(id).await
    }

    pub(super) async fn waiter(&self, id: &EffectId) -> Waiter {
        let effect = self.effect_state(id).await;
        let since = effect.delayed.map_or_else(|| self.now(), |(_, since)| since);
        Waiter { run: self.run().id.clone(), call: self.run().call_id(effect.seq), since }
    }

    /// The count of wake-ups, for [`Context::await_wake`]. Read it before asking the store, so that none is missed.
    pub(super) fn wakes(&self) -> u64 {
        self.shared.lock().wakes
    }

    /// Resolves when it is worth looking again. With `is_timer`, the command line keeps running until then.
    pub(super) async fn await_wake(&self, wakes: u64, since: Timestamp, is_timer: bool) {
        let mut woken = pin!(self.shared.until(|live| (live.wakes != wakes).then_some(())));
        let waited = self.now().since(since);
        if is_timer && waited < MAX_WAIT_IN_MEMORY {
            let _busy = self.shared.begin(Activity::Busy);
            if tokio::time::timeout(MAX_WAIT_IN_MEMORY - waited, woken.as_mut()).await.is_ok() {
                return;
            }
        }
        let until = self.now().plus((waited / 10).clamp(MIN_PAUSE, MAX_PAUSE));
        let _alarm = self.shared.begin(if is_timer { Activity::Timer(until) } else { Activity::Deadline(until) });
        self.park(select(woken, self.shared.engine.clock.sleep_until(until))).await;
    }

    /// Waits until the time that a `rate_limit` has given the call.
    pub(super) async fn await_rate_limit(&self, time: Timestamp) {
        let left = time.since(self.now());
        if left <= MAX_WAIT_IN_MEMORY {
            let _busy = self.shared.begin(Activity::Busy);
            // Not by the engine's clock, which a test moves only once the run is idle.
            tokio::time::sleep(left + Duration::from_millis(1)).await;
        }
        self.sleep_until(time).await;
    }
}
