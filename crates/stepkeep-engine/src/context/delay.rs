//! What the waits for a limit and for a business key share.

use std::pin::pin;
use std::time::Duration;

use futures::future::select;
use stepkeep_core::{Delay, EffectId, Entry, Timestamp};

use super::Context;
use crate::items::Waiter;
use crate::live::Activity;

/// A wait keeps its process for this long, since most are over by then and taking a run up again costs more.
const BRIEF: Duration = Duration::from_millis(500);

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

    /// For [`Context::await_wake`]. It is read before a look, so that no wake-up after that is missed.
    pub(super) fn wakes(&self) -> u64 {
        self.shared.lock().wakes
    }

    /// Resolves when it is worth looking again. With `is_timer`, a command stays for that.
    pub(super) async fn await_wake(&self, wakes: u64, since: Timestamp, is_timer: bool) {
        let mut woken = pin!(self.shared.until(|live| (live.wakes != wakes).then_some(())));
        let waited = self.now().since(since);
        if is_timer && waited < BRIEF {
            let _busy = self.shared.begin(Activity::Busy);
            if tokio::time::timeout(BRIEF - waited, woken.as_mut()).await.is_ok() {
                return;
            }
        }
        let until = self.now().plus((waited / 10).clamp(MIN_PAUSE, MAX_PAUSE));
        let _alarm = self.shared.begin(if is_timer { Activity::Timer(until) } else { Activity::Deadline(until) });
        self.park(select(woken, self.shared.engine.clock.sleep_until(until))).await;
    }

    pub(super) async fn await_turn(&self, turn: Timestamp) {
        let left = turn.since(self.now());
        if left <= BRIEF {
            let _busy = self.shared.begin(Activity::Busy);
            // Not by the engine's clock, which a test moves only once the run is idle.
            tokio::time::sleep(left + Duration::from_millis(1)).await;
        }
        self.sleep_until(turn).await;
    }
}
