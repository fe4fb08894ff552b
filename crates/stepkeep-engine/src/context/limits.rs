//! A tool's `rate_limit` and `max_concurrency`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_core::{Delay, EffectId, Timestamp, json};
use stepkeep_store::StoreError;

use super::Context;
use crate::live::Shared;
use crate::tool_limits::{Admission, LimitState, Slot};
use crate::wait_queue::WaitQueue;
use crate::{CallLimits, Engine, GRACE};

const USAGE: &str = "usage";

/// How long a free slot is kept for the call that has been woken for it.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

/// Permission to send one try. Dropping it gives its slot back.
pub(super) struct Permit {
    shared: Arc<Shared>,
    limiter: Limiter,
    slot: Slot,
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.limiter.limits.concurrency.is_some() {
            let (limiter, slot) = (self.limiter.clone(), self.slot.clone());
            self.shared.lock().clean_up(async move { limiter.give_back(slot).await });
        }
    }
}

impl Context {
    /// Waits until the limits allow a try. `None` if the call has been stopped meanwhile.
    pub(super) async fn await_permit(
        &self,
        id: &EffectId,
        name: &str,
        limits: CallLimits,
        in_doubt: bool,
    ) -> Option<Permit> {
        let limiter = Limiter { engine: self.shared.engine.clone(), item: json::digest(&name.into()), limits };
        let queue = WaitQueue::new(&limiter.engine, &limiter.item);
        let rate = limits.rate.map(|rate| rate.to_string()).unwrap_or_default();
        let mut has_just_joined = false;
        loop {
            let wakes = self.wakes();
            let effect = self.effect_state(id).await;
            let reservation = match &effect.delayed {
                Some((Delay::RateLimit { turn: time, rate: recorded_rate }, _)) if *recorded_rate == rate => {
                    Some(*time)
                }
                _ => None,
            };
            if let Some(time) = reservation.filter(|time| *time > self.now()) {
                self.await_rate_limit(time).await;
            }
            if !self.may_start_try(id, in_doubt) {
                return None;
            }
            let slot = Slot {
                run: self.run().id.clone(),
                call: self.run().call_id(effect.seq),
                holder: Some((self.shared.lease, effect.tries)),
                expires: self.now().plus(limits.timeout).plus(2 * GRACE),
            };
            let has_waited = matches!(effect.delayed, Some((Delay::MaxConcurrency, _)));
            let admission = self.ask_store(limiter.admit(slot.clone(), reservation, has_waited)).await;
            if has_waited && admission != Admission::NoSlot {
                let waiter = self.waiter(id).await;
                self.ask_store(queue.leave(&waiter)).await;
            }
            match admission {
                Admission::Admitted => {
                    return Some(Permit { shared: self.shared.clone(), limiter: limiter.clone(), slot });
                }
                Admission::NoSlot => {
                    let waiter = self.note_delay(id, Delay::MaxConcurrency).await;
                    // A slot may come free just before it joins, so it looks once more before it sleeps.
                    if has_just_joined {
                        self.await_wake(wakes, waiter.since, true).await;
                        has_just_joined = false;
                    } else {
                        self.ask_store(queue.join(&waiter)).await;
                        has_just_joined = true;
                    }
                }
                Admission::Reserved(time) => {
                    self.note_delay(id, Delay::RateLimit { turn: time, rate: rate.clone() }).await;
                    self.ask_store(limiter.hand_slots_on()).await;
                }
                Admission::NotBefore(time) => self.await_rate_limit(time).await,
            }
        }
    }
}

/// One tool's limits, and the item that holds their state.
#[derive(Clone)]
struct Limiter {
    engine: Engine,
    item: String,
    limits: CallLimits,
}

impl Limiter {
    async fn admit(
        &self,
        slot: Slot,
        reservation: Option<Timestamp>,
        has_waited: bool,
    ) -> Result<Admission, StoreError> {
        let dead = if has_waited { self.slots_of_dead_processes(&slot).await? } else { Vec::new() };
        self.change(|state, now| {
            state.slots.retain(|other| !dead.contains(other));
            state.admit(self.limits, slot.clone(), reservation, now)
        })
        .await
    }

    /// `own` tells which lease this process has on its run.
    async fn slots_of_dead_processes(&self, own: &Slot) -> Result<Vec<Slot>, StoreError> {
        let mut slots = self.engine.read_item::<LimitState>(USAGE, &self.item).await?.value.unwrap_or_default().slots;
        slots.retain(|slot| slot.holder.is_some());
        let mut alive = BTreeSet::new();
        for run in slots.iter().map(|slot| slot.run.clone()).collect::<BTreeSet<_>>() {
            match self.engine.store.summary(&run).await {
                Ok(summary) if summary.owner_alive => {
                    alive.insert(run);
                }
                Ok(_) | Err(StoreError::NoSuchRun(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let lease = |slot: &Slot| slot.holder.map(|(lease, _)| lease);
        slots.retain(|slot| !alive.contains(&slot.run) || (slot.run == own.run && lease(slot) < lease(own)));
        Ok(slots)
    }

    async fn give_back(&self, slot: Slot) -> Result<(), StoreError> {
        // The slot passes straight on, or a newcomer would always be quicker than a call that must be woken.
        self.hand_on(Some(slot)).await
    }

    /// For a call that was woken for a slot, and cannot use it yet.
    async fn hand_slots_on(&self) -> Result<(), StoreError> {
        if self.limits.concurrency.is_some() { self.hand_on(None).await } else { Ok(()) }
    }

    /// Frees a slot, and keeps those that are free for the first calls in the queue.
    async fn hand_on(&self, mut freed: Option<Slot>) -> Result<(), StoreError> {
        let queue = WaitQueue::new(&self.engine, &self.item);
        loop {
            let waiter = queue.pop().await?;
            let kept = waiter.as_ref().map(|waiter| Slot {
                run: waiter.run.clone(),
                call: waiter.call.clone(),
                holder: None,
                expires: self.engine.now().plus(HANDOVER_TIMEOUT),
            });
            let has_room = self.change(|state, now| {
                state.slots.retain(|slot| slot.expires > now && Some(slot) != freed.as_ref());
                let is_free = state.has_free_slot(self.limits);
                if is_free {
                    state.slots.extend(kept.clone());
                }
                (is_free, state.has_free_slot(self.limits))
            });
            let (was_free, is_another_free) = has_room.await?;
            freed = match waiter {
                // One may have joined the queue while the slot was still taken.
                None if freed.is_some() => None,
                None => return Ok(()),
                Some(waiter) if !was_free => return queue.join(&waiter).await.map(drop),
                // Its run has ended, so the slot that was kept for it is freed next.
                Some(waiter) if !self.engine.wake(&waiter.run).await? => kept,
                Some(_) if is_another_free => None,
                Some(_) => return Ok(()),
            };
        }
    }

    async fn change<T>(&self, change: impl Fn(&mut LimitState, Timestamp) -> T) -> Result<T, StoreError> {
        // The calls of one process would otherwise all read the same value, and all but one would have to start again.
        let lock = self.engine.item_locks.lock().entry(self.item.clone()).or_default().clone();
        let _guard = lock.lock().await;
        loop {
            let seen = self.engine.read_item::<LimitState>(USAGE, &self.item).await?;
            let mut state = seen.value.clone().unwrap_or_default();
            let result = change(&mut state, self.engine.now());
            if seen.value.as_ref() == Some(&state) || self.engine.replace_item(&seen, Some(&state), None).await? {
                return Ok(result);
            }
        }
    }
}
