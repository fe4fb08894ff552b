//! The effects of an external step that are under way, and cancelling them.

use std::collections::HashMap;

use futures::future::{BoxFuture, Either, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use stepkeep_core::{Data, Failure};
use tokio::sync::oneshot;

use super::Effect;
use super::earlier::Slot;
use super::effect::describe_recorded;
use crate::code::{EffectFuture, StepContext};

/// The key, in an effect's part, of the record that the code has cancelled it.
pub(super) const CANCELLED: &str = "cancelled";

#[derive(Default)]
pub(super) struct Running {
    effects: FuturesUnordered<BoxFuture<'static, Ended>>,
    /// By key. Dropping one cancels its effect.
    cancels: HashMap<String, oneshot::Sender<()>>,
}

pub(super) struct Ended {
    pub(super) key: String,
    /// `None` if it was cancelled.
    pub(super) result: Option<Result<Data, Failure>>,
}

impl Running {
    /// Each is a branch to the engine, so the run is put away only when all of them wait.
    pub(super) fn start(&mut self, step: &StepContext, key: String, slot: Slot, effect: Effect) {
        let (cx, branch) = step.part(&slot.part).branch();
        let waiting = step.waiting_for(branch.id());
        if matches!(effect, Effect::Deadline(_)) {
            cx.make_again_on_retry(&slot.inner_key);
        }
        let mut work = effect.make(&cx, &slot.inner_key);
        let (cancel, cancelled) = oneshot::channel();
        if !slot.is_cancelled {
            self.cancels.insert(key.clone(), cancel);
        }
        let effect = branch.scope(async move {
            if !slot.is_cancelled
                && let Either::Left((result, _)) = select(&mut work, cancelled).await
            {
                return Ended { key, result: Some(result) };
            }
            // Boxed, since few effects are stopped, and otherwise every effect's future would be as large as this one.
            Box::pin(stop(key, cx, work)).await
        });
        self.effects.push(Box::pin(async move {
            let ended = effect.await;
            drop((waiting, branch));
            ended
        }));
    }

    /// For one that is not running, because it has ended unseen or has never begun, it only records that.
    pub(super) fn cancel(&mut self, key: String, part: StepContext) {
        if self.cancels.remove(&key).is_none() {
            self.effects.push(Box::pin(stop(key, part, Box::pin(std::future::pending()))));
        }
    }

    pub(super) fn cancel_all(&mut self) {
        self.cancels.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.effects.is_empty()
    }

    /// `None` if none is running.
    pub(super) async fn next_end(&mut self) -> Option<Ended> {
        let ended = self.effects.next().await?;
        self.cancels.remove(&ended.key);
        Some(ended)
    }

    /// One that can end without waiting.
    pub(super) fn ready_end(&mut self) -> Option<Ended> {
        self.next_end().now_or_never().flatten()
    }
}

/// Withdraws an effect's gates and timers, and waits for any write that is under way to be settled.
async fn stop(key: String, part: StepContext, work: EffectFuture) -> Ended {
    let cx = &part.engine;
    if let Err(failure) = cx.stop_part(CANCELLED).await {
        return Ended { key, result: Some(Err(failure)) };
    }
    part.make_again_on_retry(CANCELLED);
    cx.until_stopped(work).await;
    let mut writes = Vec::new();
    cx.read_effects(|_, effect| {
        if effect.wrote {
            writes.push(describe_recorded(effect));
        }
    });
    for write in writes {
        cx.warn(format!("step `{}` stopped waiting for {write}, which took effect", cx.step()));
    }
    Ended { key, result: None }
}
