//! A tool's `rate_limit` and `max_concurrency`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_core::{Delay, EffectId, Timestamp, json};
use stepkeep_store::StoreError;

use super::Context;
use crate::items::Line;
use crate::live::Shared;
use crate::usage::{Admission, Slot, Usage};
use crate::{CallLimits, Engine, GRACE};

const USAGE: &str = "usage";

/// How long a free slot is kept for the call that has been woken for it.
const HANDOVER: Duration = Duration::from_secs(2);

/// Lets one try go. Dropping it gives its slot back.
pub(super) struct Permit {
    shared: Arc<Shared>,
    tool: Limited,
    slot: Slot,
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.tool.limits.concurrency.is_some() {
            let (tool, slot) = (self.tool.clone(), self.slot.clone());
            self.shared.lock().clean_up(async move { tool.give_back(slot).await });
        }
    }
}

impl Context {
    /// Waits until the limits let a try go. `None` if the call has been stopped meanwhile.
    pub(super) async fn await_permit(
        &self,
        id: &EffectId,
        name: &str,
        limits: CallLimits,
        in_doubt: bool,
    ) -> Option<Permit> {
        let tool = Limited { engine: self.shared.engine.clone(), item: json::digest(&name.into()), limits };
        let line = Line::new(&tool.engine, &tool.item);
        let (rate, mut is_in_line) = (limits.rate.map(|rate| rate.to_string()).unwrap_or_default(), false);
        loop {
            let (wakes, effect) = (self.wakes(), self.effect_state(id).await);
            let turn = match &effect.delayed {
                Some((Delay::RateLimit { turn, rate: then }, _)) if *then == rate => Some(*turn),
                _ => None,
            };
            if let Some(turn) = turn.filter(|turn| *turn > self.now()) {
                self.await_turn(turn).await;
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
            let admission = self.ask_store(tool.admit(slot.clone(), turn, has_waited)).await;
            if has_waited && admission != Admission::NoSlot {
                let waiter = self.waiter(id).await;
                self.ask_store(line.leave(&waiter)).await;
            }
            match admission {
                Admission::Admitted => return Some(Permit { shared: self.shared.clone(), tool: tool.clone(), slot }),
                Admission::NoSlot => {
                    let waiter = self.note_delay(id, Delay::MaxConcurrency).await;
                    // A slot may have come free just before it joined, so it looks once more.
                    if std::mem::replace(&mut is_in_line, true) {
                        self.await_wake(wakes, waiter.since, true).await;
                        is_in_line = false;
                    } else {
                        self.ask_store(line.join(&waiter)).await;
                    }
                }
                Admission::Turn(turn) => {
                    self.note_delay(id, Delay::RateLimit { turn, rate: rate.clone() }).await;
                    self.ask_store(tool.hand_slots_on()).await;
                }
                Admission::NotBefore(time) => self.await_turn(time).await,
            }
        }
    }
}

#[derive(Clone)]
struct Limited {
    engine: Engine,
    item: String,
    limits: CallLimits,
}

impl Limited {
    async fn admit(&self, slot: Slot, turn: Option<Timestamp>, has_waited: bool) -> Result<Admission, StoreError> {
        let mut dead = Vec::new();
        if has_waited {
            dead = self.slots_of_dead_processes(&slot).await?;
        }
        self.change(|usage, now| {
            usage.slots.retain(|other| !dead.contains(other));
            usage.admit(self.limits, slot.clone(), turn, now)
        })
        .await
    }

    /// `own` tells which lease this process has on its run.
    async fn slots_of_dead_processes(&self, own: &Slot) -> Result<Vec<Slot>, StoreError> {
        let mut slots = self.engine.read_item::<Usage>(USAGE, &self.item).await?.value.unwrap_or_default().slots;
        slots.retain(|slot| slot.holder.is_some());
        let mut alive = BTreeSet::new();
        for run in slots.iter().map(|slot| slot.run.clone()).collect::<BTreeSet<_>>() {
            match self.engine.store.summary(&run).await {
                Ok(summary) if summary.owner_alive => drop(alive.insert(run)),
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

    /// Frees a slot, and keeps those that are free for the first calls in line.
    async fn hand_on(&self, mut freed: Option<Slot>) -> Result<(), StoreError> {
        let line = Line::new(&self.engine, &self.item);
        loop {
            let waiter = line.pop().await?;
            let kept = waiter.as_ref().map(|waiter| Slot {
                run: waiter.run.clone(),
                call: waiter.call.clone(),
                holder: None,
                expires: self.engine.now().plus(HANDOVER),
            });
            let has_room = self.change(|usage, now| {
                usage.slots.retain(|slot| slot.expires > now && Some(slot) != freed.as_ref());
                let is_free = usage.has_free_slot(self.limits);
                if is_free {
                    usage.slots.extend(kept.clone());
                }
                (is_free, usage.has_free_slot(self.limits))
            });
            let (was_free, is_another_free) = has_room.await?;
            freed = match waiter {
                // One may have joined the line while the slot was still taken.
                None if freed.is_some() => None,
                None => return Ok(()),
                Some(waiter) if !was_free => return line.join(&waiter).await.map(drop),
                Some(waiter) if !self.engine.wake(&waiter.run).await? => kept,
                Some(_) if is_another_free => None,
                Some(_) => return Ok(()),
            };
        }
    }

    async fn change<T>(&self, change: impl Fn(&mut Usage, Timestamp) -> T) -> Result<T, StoreError> {
        // The calls of one process would otherwise all read the same value, and all but one would have to start again.
        let turn = self.engine.item_locks.lock().entry(self.item.clone()).or_default().clone();
        let _turn = turn.lock().await;
        loop {
            let seen = self.engine.read_item::<Usage>(USAGE, &self.item).await?;
            let mut usage = seen.value.clone().unwrap_or_default();
            let result = change(&mut usage, self.engine.now());
            if seen.value.as_ref() == Some(&usage) || self.engine.replace_item(&seen, Some(&usage), None).await? {
                return Ok(result);
            }
        }
    }
}
