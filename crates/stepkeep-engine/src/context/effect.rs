//! What all effects share: being requested once, stopped and ended.

use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{Either, pending, select};
use serde_json::{Value, json};
use stepkeep_core::{
    Data, EffectId, EffectInfo, EffectKind, EffectState, Entry, Failure, FailureKind, Progress, Timestamp, Usage, json,
};
use stepkeep_store::StoreError;

use super::Context;
use super::wait::DEADLINE;
use crate::Call;
use crate::live::{Activity, Live};

impl Context {
    /// Records the request, unless the journal has it, and takes a past run's result if it may.
    pub(super) async fn request(&self, key: &str, call: &Call) -> Result<EffectId, Failure> {
        let id = self.record_request(key, call).await?;
        if self.shared.is_rehearsal {
            Box::pin(self.end_rehearsal_at(&id)).await;
        }
        if self.run().past.is_some() && self.is_in_step() && call.kind != EffectKind::Child {
            Box::pin(self.take_from_past(&id)).await;
        }
        Ok(id)
    }

    pub(super) async fn record_request(&self, key: &str, call: &Call) -> Result<EffectId, Failure> {
        let id = self.id(key);
        let (request, hash) = self.as_recorded(call);
        let purpose = || self.purpose_of(call, hash.clone());
        if self.shared.is_rehearsal {
            self.note_in_rehearsal(&id, call);
        }
        let on_record = self
            .with_run(|run| run.effect(&id).map(|effect| (effect.purpose.clone(), run.predates_upgrade(effect.seq))));
        match on_record {
            // A model call is matched by key alone, so that a change of wording strands no run.
            // A timer keeps the time that it was set for.
            Some((old, _))
                if old.kind == call.kind
                    && matches!(call.kind, EffectKind::Model | EffectKind::Timer | EffectKind::Timeout) => {}
            Some((old, predates_upgrade)) if predates_upgrade && old != purpose() && self.can_ask() => {
                self.reconcile(&id, &self.effect_state(&id).await, purpose(), call)?;
            }
            Some((old, _)) if old.hash == hash => {}
            // A notice shows the run as it is now, and is not given twice for that.
            Some(_) if !self.is_in_step() => {}
            Some((old, _)) => return Err(self.changed_failure(&id, &old, call)),
            None => {}
        }
        let (is_new, is_superseded) = self.with_run(|run| {
            (run.effect(&id).is_none(), run.visit(id.visit).is_some_and(|visit| visit.superseded.contains(&hash)))
        });
        if is_new && is_superseded {
            let message =
                format!("step `{}` would repeat a call of `{}` from before its upgrade", self.step(), call.name);
            return Err(Failure::new(FailureKind::Changed, message));
        }
        if is_new {
            self.park_if_stopped(&id).await;
            self.shared.record(Entry::EffectRequested { id: id.clone(), purpose: purpose(), request });
        }
        Ok(id)
    }

    pub(super) fn purpose_of(&self, call: &Call, hash: String) -> EffectInfo {
        EffectInfo {
            kind: call.kind,
            name: call.name.clone(),
            hash,
            effect: call.effect,
            once: !call.idempotent,
            idempotent_write: call.idempotent && !call.effect.is_read(),
            has_undo: call.undo.is_some(),
            item: self.item,
        }
    }

    /// A rehearsal goes only as far as the journal does.
    async fn end_rehearsal_at(&self, id: &EffectId) {
        let effect = self.effect_state(id).await;
        self.shared.lock().rehearsal.has_reminders |= effect.gate.is_some() && !self.reminders.is_empty();
        if !matches!(effect.progress, Progress::Done(_)) && effect.child.is_none() {
            self.park(pending::<()>()).await;
        }
    }

    /// What the journal compares a call by.
    pub fn hash_of(&self, call: &Call) -> String {
        self.as_recorded(call).1
    }

    /// Its request without credentials, and its hash.
    pub(super) fn as_recorded(&self, call: &Call) -> (Data, String) {
        let mut request = call.request.clone();
        self.secrets().for_digests().redact(&mut request);
        let is_deadline = call.kind == EffectKind::Timer && call.name == DEADLINE;
        let compared = if is_deadline { &Value::Null } else { &*request };
        let hash = json::digest_list(&[&json!(call.kind), &json!(call.name), compared, &call.context]);
        (request, hash)
    }

    fn changed_failure(&self, id: &EffectId, old: &EffectInfo, call: &Call) -> Failure {
        let before = self.with_run(|run| run.effect(id).map(|effect| effect.request.to_string())).unwrap_or_default();
        let message = format!(
            "step `{}` now asks for {} with {}, where its journal has {} with {}; \
             restore the code and variables that the run began with, or `upgrade` it, and then resume it",
            self.step(),
            described(call.kind, &call.name),
            json::excerpt(&call.request.to_string(), 200),
            described(old.kind, &old.name),
            json::excerpt(&before, 200),
        );
        Failure::new(FailureKind::Changed, message)
    }

    /// Decisions and timers that came while no process was looking take effect in the order of their
    /// times, so that the earlier wins a race.
    pub(super) async fn await_arrival(&self, time: Timestamp) {
        let (waiter, resumed) = oneshot::channel();
        {
            let live = &mut *self.shared.lock();
            live.next_waiter += 1;
            live.arrivals.insert((time, live.next_waiter), waiter);
        }
        let _ = resumed.await;
    }

    /// An effect that has been forgotten belongs to a visit that is about to be dropped.
    pub(super) async fn effect_state(&self, id: &EffectId) -> EffectState {
        match self.with_run(|run| run.effect(id).cloned()) {
            Some(effect) => effect,
            None => self.park(pending()).await,
        }
    }

    /// Records an effect's result, unless its visit is gone.
    pub(super) fn end(&self, id: &EffectId, result: Result<Data, Failure>, usage: Option<Usage>) {
        let live = &mut *self.shared.lock();
        if live.run.effect(id).is_some() {
            live.record(result_entry(id, result, usage, false));
        }
    }

    /// Waits for something that the run can also be woken by after it has left memory.
    pub(super) async fn park<T>(&self, wait: impl Future<Output = T>) -> T {
        let _parked = self.shared.begin(Activity::Parked(self.current_branch()));
        wait.await
    }

    /// Resolves at once if something new may start at this key, and otherwise never.
    pub(super) async fn park_if_stopped(&self, id: &EffectId) {
        if self.is_stopped(id) {
            self.park(pending::<()>()).await;
        }
    }

    /// A deadline that has passed counts, though its timeout may not be recorded yet.
    pub(super) fn is_stopped(&self, id: &EffectId) -> bool {
        self.shared.lock().is_stopped(id) || self.is_late()
    }

    pub(super) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.now() >= deadline)
    }

    /// An error breaks the drive off, and this then never resolves.
    pub(crate) async fn ask_store<T>(&self, request: impl Future<Output = Result<T, StoreError>>) -> T {
        let in_call = [Activity::InCall, Activity::InStore].map(|activity| self.shared.begin(activity));
        match request.await {
            Ok(answer) => return answer,
            Err(error) => self.shared.lock().fault = Some(error.into()),
        }
        drop(in_call);
        pending().await
    }

    /// Runs `work` until this part is stopped and none of its calls is unanswered. The caller pins it,
    /// since this future would otherwise be twice as large.
    pub async fn until_stopped<T>(&self, work: impl Future<Output = T> + Unpin) -> Option<T> {
        let part = self.id("");
        let over = |live: &Live| live.run.is_stopped(&part) && !live.run.has_unanswered(part.visit, &part.key);
        match select(work, pin!(self.shared.until(|live| over(live).then_some(())))).await {
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => None,
        }
    }

    /// Whether it may open a gate.
    pub(super) fn can_ask(&self) -> bool {
        self.is_in_step() || self.is_in_undo()
    }
}

/// A timer or a question has no name.
pub(super) fn described(kind: EffectKind, name: &str) -> String {
    if name.is_empty() { format!("a {}", json::to_text(&json!(kind))) } else { format!("`{name}`") }
}

/// A result as a step sees it: a failure names the effect that a new try must make again.
pub(super) fn outcome(id: &EffectId, result: Result<Data, Failure>) -> Result<Data, Failure> {
    result.map_err(|failure| failure.caused_by(&id.key))
}

pub(super) fn result_entry(id: &EffectId, result: Result<Data, Failure>, usage: Option<Usage>, reused: bool) -> Entry {
    match result {
        Ok(output) => Entry::EffectFinished { id: id.clone(), output, usage, reused, cached: false },
        Err(error) => Entry::EffectFailed {
            id: id.clone(),
            error: Failure { causes: Vec::new(), ..error },
            reused,
            happened: false,
        },
    }
}
