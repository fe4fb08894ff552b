//! The future that advances one run: it starts visits, polls them, and commits what they record.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use futures::future::{BoxFuture, pending, ready};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use stepkeep_core::{Conclusion, EffectId, Entry, GateId, Record, Run, ScopeId, Start, Status, Timestamp, VisitId};
use stepkeep_store::{Appended, Batch, Conversation, Lease, Line, Mail, Release, StoreError};
use tokio::time::{Sleep, sleep};
use tracing::Instrument;

use super::{Event, Stay, commit, visit};
use crate::context::Inherited;
use crate::folds::ReadCost;
use crate::live::{Activity, Live, Shared};
use crate::{Context, EngineError, Flow};

/// A resumed visit runs through all its effects again. To save that work, a drive may last this long for each effect.
const STAY_PER_EFFECT: Duration = Duration::from_millis(1);
/// A run with fewer is always released at a timer, so that a loop of short waits holds up no other run and no upgrade.
const MIN_EFFECTS_TO_STAY: usize = 64;
const MAX_STAY: Duration = Duration::from_secs(60);

/// A task may keep an effect that it no longer polls, such as the loser of a `select!`. After this long, the effects
/// that wait to be resumed in order go on without it.
const UNPOLLED_TIMEOUT: Duration = Duration::from_secs(1);

type Inbox = Result<Vec<(u64, Mail)>, StoreError>;

/// What a task was for.
enum Task {
    Visit(VisitId),
    Notice,
    Undo,
    CleanUp,
}

pub(super) struct Driver {
    shared: Arc<Shared>,
    lease: Lease,
    stay_for_timers: Stay,
    began: Timestamp,
    tasks: FuturesUnordered<BoxFuture<'static, Task>>,
    visits: BTreeSet<VisitId>,
    /// How many notices and reminders are under way.
    notices: usize,
    is_undoing: bool,
    /// The gates whose notice has been started.
    noticed: BTreeSet<GateId>,
    /// The gates that the store holds open.
    published: BTreeSet<GateId>,
    cost: ReadCost,
    /// What that will be if the commit under way ends the lease.
    cost_if_released: ReadCost,
    commit: Option<BoxFuture<'static, Result<commit::Committed, StoreError>>>,
    mail: BoxFuture<'static, Inbox>,
    interrupt: Option<BoxFuture<'static, ()>>,
    /// How many effects other tasks have left unpolled for longer than [`UNPOLLED_TIMEOUT`].
    neglected_effects: isize,
    unpolled_timeout: Option<Pin<Box<Sleep>>>,
}

impl Future for Driver {
    type Output = Result<ReadCost, EngineError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let shared = self.shared.clone();
        let _exclusive = shared.exclusive.lock();
        shared.wakeup.driver.register(cx.waker());
        loop {
            if self.poll_commit(cx)? == Some(Appended::Released) {
                return Poll::Ready(Ok(self.cost_if_released));
            }
            if shared.lock().releasing.is_some() {
                return Poll::Pending;
            }
            self.poll_mail_and_interrupt(cx)?;
            self.schedule();
            if self.poll_tasks()? || self.resume_next_in_order(cx) {
                continue;
            }
            if self.commit.is_some() || !self.begin_commit()? {
                return Poll::Pending;
            }
        }
    }
}

impl Drop for Driver {
    /// Breaks a reference cycle: a reminder that was never started is kept in `Shared`, and has a context that points
    /// to it.
    fn drop(&mut self) {
        let reminders = std::mem::take(&mut self.shared.lock().due_reminders);
        drop(reminders);
    }
}

impl Driver {
    pub(super) fn new(
        shared: Arc<Shared>,
        lease: Lease,
        flow: Option<Arc<dyn Flow>>,
        cost: ReadCost,
        stay_for_timers: Stay,
        interrupt: Option<BoxFuture<'static, ()>>,
    ) -> Self {
        let mut live = shared.lock();
        match flow {
            Some(flow) => live.attach_scope(ScopeId::ROOT, Inherited::of_root(flow)),
            None => live.interrupted = true,
        }
        let published = open_gates(&live.run);
        drop(live);
        Self {
            mail: await_mail(shared.clone(), lease.clone()),
            began: shared.engine.now(),
            shared,
            lease,
            stay_for_timers,
            tasks: FuturesUnordered::new(),
            visits: BTreeSet::new(),
            notices: 0,
            is_undoing: false,
            noticed: BTreeSet::new(),
            published,
            cost,
            cost_if_released: cost,
            commit: None,
            interrupt,
            neglected_effects: 0,
            unpolled_timeout: None,
        }
    }

    fn poll_commit(&mut self, cx: &mut task::Context<'_>) -> Result<Option<Appended>, EngineError> {
        let Some(Poll::Ready(committed)) = self.commit.as_mut().map(|commit| commit.poll_unpin(cx)) else {
            return Ok(None);
        };
        self.commit = None;
        let commit::Committed { appended, records, inbox } = committed?;
        for record in &records {
            self.shared.observe(Event::Recorded(record));
        }
        let live = &mut *self.shared.lock();
        live.durable += records.len() as u64;
        live.changed = true;
        live.take_mail(inbox);
        if let Appended::Kept { has_family } = appended {
            live.has_family = has_family;
            for task in live.releasing.take().unwrap_or_default() {
                task.wake();
            }
        }
        Ok(Some(appended))
    }

    fn poll_mail_and_interrupt(&mut self, cx: &mut task::Context<'_>) -> Result<(), EngineError> {
        while let Poll::Ready(inbox) = self.mail.poll_unpin(cx) {
            self.shared.lock().take_mail(inbox?);
            self.mail = await_mail(self.shared.clone(), self.lease.clone());
        }
        if self.interrupt.take_if(|interrupt| interrupt.poll_unpin(cx).is_ready()).is_some() {
            let live = &mut *self.shared.lock();
            live.interrupted = true;
            live.changed = true;
            live.may_have_stopped = true;
        }
        Ok(())
    }

    /// Starts whatever the fold says is due.
    fn schedule(&mut self) {
        let shared = self.shared.clone();
        let live = &mut *shared.lock();
        for clean_up in std::mem::take(&mut live.clean_ups) {
            let shared = shared.clone();
            self.tasks.push(Box::pin(async move {
                let _in_call = shared.begin(Activity::InCall);
                clean_up.await;
                Task::CleanUp
            }));
        }
        if live.is_leaving() {
            return;
        }
        if !shared.is_rehearsal {
            live.open_due();
        }
        let is_stopped = live.run.root().ending.is_some();
        for visit in std::mem::take(&mut live.unspawned) {
            // One that has failed its child run would only record that again, for as long as the child is being undone.
            let has_failed = live.run.visit(visit).is_some_and(|visit| {
                visit.failure.is_some() && live.run.scope(visit.scope).is_some_and(|scope| scope.ending.is_some())
            });
            if !(is_stopped || has_failed) || live.run.has_unanswered(visit, "") {
                self.spawn(live, visit);
            }
        }
        for reminder in std::mem::take(&mut live.due_reminders) {
            self.notices += 1;
            self.tasks.push(reminder.map(|()| Task::Notice).boxed());
        }
        if !self.is_undoing && !shared.is_rehearsal {
            self.begin_undo(live);
        }
    }

    fn begin_undo(&mut self, live: &mut Live) {
        if live.run.is_undoing() && self.visits.is_empty() {
            // No visit is left to settle these. They stay in doubt, and the run says so.
            for id in live.run.unsettled().collect::<Vec<_>>() {
                live.drop_effect(id);
            }
        }
        let Some(call) = live.run.next_undo() else { return };
        let Some(cx) = Context::of_scope(&self.shared, live, ScopeId::ROOT, &call.step) else { return };
        self.is_undoing = true;
        self.tasks.push(visit::undo(cx, call.clone()).map(|()| Task::Undo).boxed());
    }

    fn spawn(&mut self, live: &Live, id: VisitId) {
        let Some(cx) = Context::of_visit(&self.shared, live, id) else { return };
        if !self.visits.insert(id) {
            return;
        }
        // Before its code runs, the records that led to it must be durable. So must the record of the last
        // crash, since this code may have caused that crash and may cause another.
        let is_new = live.run.visit(id).is_some_and(|visit| visit.seq > live.durable);
        let awaits_commit = (is_new && live.must_be_durable > live.durable) || live.recovered_at > live.durable;
        let span = tracing::info_span!("step", step = cx.step());
        self.tasks.push(visit::visit(cx, awaits_commit).instrument(span).map(move |()| Task::Visit(id)).boxed());
    }

    /// Returns whether anything has moved, so that there may be more to do at once.
    fn poll_tasks(&mut self) -> Result<bool, EngineError> {
        self.shared.wake_visits();
        self.shared.wakeup.is_woken.store(false, Ordering::SeqCst);
        let waker = Waker::from(self.shared.wakeup.clone());
        while let Poll::Ready(Some(done)) = self.tasks.poll_next_unpin(&mut task::Context::from_waker(&waker)) {
            match done {
                Task::Visit(visit) => {
                    self.visits.remove(&visit);
                    // It may have ended with its parent's last attempt, and be wanted by the next.
                    let live = &mut *self.shared.lock();
                    if !live.run.is_stopped(&EffectId::new(visit, "")) {
                        live.unspawned.push(visit);
                    }
                    live.changed = true;
                }
                Task::Notice => self.notices -= 1,
                Task::Undo => {
                    self.is_undoing = false;
                    self.shared.lock().changed = true;
                }
                Task::CleanUp => {}
            }
        }
        let mut live = self.shared.lock();
        if let Some(fault) = live.fault.take() {
            return Err(fault);
        }
        if live.changed || self.shared.wakeup.is_woken.load(Ordering::SeqCst) {
            return Ok(true);
        }
        drop(live);
        Ok(self.update_gates())
    }

    /// Withdraws the gates of stopped work, and gives notice of new ones.
    fn update_gates(&mut self) -> bool {
        let live = &mut *self.shared.lock();
        let stale: Vec<_> = live.run.stale_gates().collect();
        for &gate in &stale {
            live.record(Entry::GateWithdrawn { gate });
        }
        let before = self.notices;
        if !live.is_leaving() && !self.shared.is_dry() {
            for gate in live.run.gates().filter(|gate| live.inherited.contains_key(&gate.scope)) {
                if self.noticed.insert(gate.id) {
                    self.notices += 1;
                    self.tasks.push(visit::notice(&self.shared, live, gate).map(|()| Task::Notice).boxed());
                }
            }
        }
        !stale.is_empty() || self.notices > before
    }

    /// Lets the earliest arrival or recorded result through, once every visit has come as far as it can.
    fn resume_next_in_order(&mut self, cx: &mut task::Context<'_>) -> bool {
        if self.poll_other_tasks(cx).is_pending() {
            return false;
        }
        let live = &mut *self.shared.lock();
        let waiter = match live.arrivals.pop_first() {
            Some((_, waiter)) => Some(waiter),
            None if live.is_active(Activity::Flushing) => None,
            None if self.shared.is_replay && live.is_active(Activity::Computing) => None,
            None => live.recorded_results.pop_first().map(|(_, waiter)| waiter),
        };
        let Some(waiter) = waiter else { return false };
        let _ = waiter.send(());
        true
    }

    /// Ready once other tasks have polled the effects that were woken in them, or have had time enough to.
    fn poll_other_tasks(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        let unpolled = self.shared.wakeup.unpolled.load(Ordering::SeqCst).max(0);
        if unpolled > self.neglected_effects {
            let timeout = self.unpolled_timeout.get_or_insert_with(|| Box::pin(sleep(UNPOLLED_TIMEOUT)));
            task::ready!(timeout.poll_unpin(cx));
        }
        self.neglected_effects = unpolled;
        self.unpolled_timeout = None;
        Poll::Ready(())
    }

    fn has_unpolled_effects(&self) -> bool {
        self.shared.wakeup.unpolled.load(Ordering::SeqCst) > 0
    }

    /// Returns whether there was anything to commit.
    fn begin_commit(&mut self) -> Result<bool, EngineError> {
        let release = self.release();
        let live = &mut *self.shared.lock();
        if let Some(fault) = live.fault.take() {
            return Err(fault);
        }
        // The start of a visit that is only asking the store can go with what that visit does next.
        let can_wait = live.must_be_durable <= live.durable
            && live.is_active(Activity::InStore)
            && !live.is_active(Activity::Flushing);
        if release.is_none() && (live.pending.is_empty() || can_wait) && live.mail_taken.is_empty() {
            return Ok(false);
        }
        live.releasing = release.is_some().then(Vec::new);
        if self.shared.is_dry() {
            let records = std::mem::take(&mut live.pending);
            if self.shared.is_rehearsal {
                live.rehearsal.entries.extend(records.iter().map(|record| record.entry.clone()));
            }
            let appended = if release.is_some() { Appended::Released } else { Appended::Kept { has_family: false } };
            self.commit = Some(ready(Ok(commit::Committed { appended, records, inbox: Vec::new() })).boxed());
            return Ok(true);
        }
        for record in &live.pending {
            self.cost.add(record);
        }
        let checkpoint = release.and_then(|(status, _)| self.cost.checkpoint(&live.run, status));
        self.cost_if_released = checkpoint.as_deref().map_or(self.cost, ReadCost::of_checkpoint);
        let open = open_gates(&live.run);
        let batch = Batch {
            despite_mail: false,
            after: live.durable,
            lines: live.pending.iter().filter_map(|record| stored_line(live.run.start(), record)).collect(),
            records: std::mem::take(&mut live.pending),
            gates_opened: open.difference(&self.published).copied().collect(),
            gates_closed: self.published.difference(&open).copied().collect(),
            mail_taken: std::mem::take(&mut live.mail_taken),
            release: release.map(|(status, wake_at)| Release { status, wake_at, checkpoint }),
        };
        self.published = open;
        self.commit = Some(commit::commit(self.shared.engine.clone(), self.lease.clone(), batch).boxed());
        Ok(true)
    }

    /// The status to leave the run in, and when to wake it, if this process has nothing more to do for it. If the run is
    /// over, this first records its end.
    fn release(&mut self) -> Option<(Status, Option<Timestamp>)> {
        let live = self.shared.lock();
        if live.is_active(Activity::InCall) {
            return None;
        }
        let conclusion = match live.run.root().conclusion() {
            _ if live.run.ended().is_some() || live.run.is_undoing() => None,
            Some(Conclusion::Finished(_)) if live.interrupted || self.notices > 0 => None,
            Some(_) if live.run.root().ending.is_none() && !live.run.undos_due().is_empty() => None,
            conclusion => conclusion,
        };
        drop(live);
        if let Some(conclusion) = conclusion {
            let ending = visit::ending(&self.shared, conclusion)?;
            if ending.undoes() && self.shared.lock().run.undoes_at_end(ScopeId::ROOT) {
                // It has failed after its last step, so nothing has stopped it yet.
                self.shared.record(Entry::RunStopping { scope: ScopeId::ROOT, ending });
                return None;
            }
            self.tasks.clear();
            visit::end_run(&self.shared, ending);
        }
        let live = self.shared.lock();
        let (timer, alarm) = live.alarms();
        let parked = !self.has_unpolled_effects() && live.is_idle(self.visits.iter().copied());
        match live.run.ended() {
            Some(ending) => Some((ending.status(), None)),
            None if live.interrupted && live.run.gates().next().is_none() => Some((Status::Queued, None)),
            None if live.interrupted => Some((Status::Waiting, Some(self.shared.engine.now()))),
            None if !parked || live.is_active(Activity::Flushing) => None,
            None if timer.is_some_and(|due| self.stays_until(due, &live.run)) => None,
            None => Some((Status::Waiting, alarm)),
        }
    }

    fn stays_until(&self, due: Timestamp, run: &Run) -> bool {
        match self.stay_for_timers {
            Stay::Never => false,
            Stay::Always => true,
            // People look for a run at a gate among those that are waiting.
            Stay::IfCheaper if run.gates().next().is_some() => false,
            Stay::IfCheaper => {
                let effects: usize =
                    self.visits.iter().filter_map(|id| run.visit(*id)).map(|visit| visit.effects.len()).sum();
                let longest = STAY_PER_EFFECT.saturating_mul(effects.try_into().unwrap_or(u32::MAX)).min(MAX_STAY);
                effects >= MIN_EFFECTS_TO_STAY && due.since(self.began) <= longest
            }
        }
    }
}

fn stored_line(run: &Start, record: &Record) -> Option<(Conversation, Line)> {
    let Entry::LineAdded(added) = &record.entry else { return None };
    let conversation = Conversation { topic: run.turn_on()?, parties: added.parties.clone() };
    Some((
        conversation,
        Line { run: run.id.clone(), turn: added.turn(run), time: record.time, content: added.line.clone() },
    ))
}

fn open_gates(run: &Run) -> BTreeSet<GateId> {
    run.gates().map(|gate| gate.id).collect()
}

fn await_mail(shared: Arc<Shared>, lease: Lease) -> BoxFuture<'static, Inbox> {
    Box::pin(async move {
        if shared.is_dry() {
            return pending().await;
        }
        let after = shared.lock().last_mail;
        shared.engine.store.await_mail(&lease, after).await?;
        shared.engine.store.inbox(&lease.run).await
    })
}
