//! What a run's driver and its visits share while the run is leased.
//!
//! Between two awaits nothing else touches the run. Visits are polled in the driver's task, and an effect that is
//! polled in another task first takes [`Shared::exclusive`], which the driver holds while it is polled.

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};

use futures::channel::oneshot;
use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard, ReentrantMutex};
use stepkeep_core::{EffectId, Entry, Record, Run, ScopeId, Secrets, Timestamp, VisitId};
use stepkeep_store::{Mail, Request, StoreError};
use tokio::sync::Notify;

use crate::context::Inherited;
use crate::drive::{DriveOptions, Dry, Event, Observer};
use crate::mail::entries_for;
use crate::upgrade::Rehearsal;
use crate::{Clock, Engine, EngineError, RunSecrets, Undoer};

pub(crate) struct Shared {
    pub(crate) engine: Engine,
    /// All that is kept out of the journal.
    pub(crate) secrets: Secrets,
    pub(crate) run_secrets: RunSecrets,
    pub(crate) undoer: Option<Arc<dyn Undoer>>,
    /// The token of the lease.
    pub(crate) lease: u64,
    pub(crate) is_replay: bool,
    /// In a fork: the positions in its original from each undone call to its undo.
    pub(crate) undone_spans: OnceLock<Vec<Range<u64>>>,
    /// The open visits only run as far as the journal answers them, to see what an upgrade would change.
    pub(crate) is_rehearsal: bool,
    pub(crate) exclusive: ReentrantMutex<()>,
    pub(crate) wakeup: Arc<Wakeup>,
    observer: Option<Observer>,
    live: Mutex<Live>,
    changed: Notify,
    may_have_stopped: Notify,
}

/// Tells the driver that something can make progress, which `FuturesUnordered` does not.
#[derive(Default)]
pub(crate) struct Wakeup {
    pub(crate) is_woken: AtomicBool,
    pub(crate) driver: AtomicWaker,
    /// How many effects in other tasks have been woken, and not polled since.
    pub(crate) unpolled: AtomicIsize,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        self.driver.wake();
    }
}

/// A line of work in a visit. The visit's own code is its branch 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BranchId(pub(crate) VisitId, pub(crate) u64);

pub(crate) struct Live {
    /// Ahead of the store by the records that are not yet durable.
    pub(crate) run: Run,
    pub(crate) pending: Vec<Record>,
    /// The position of the last record that the store has.
    pub(crate) durable: u64,
    /// The last record that must be durable before a new visit runs. A visit's start is not one: if lost, it is
    /// recorded again.
    pub(crate) must_be_durable: u64,
    /// Where this process noted that it took the run over from one that died.
    pub(crate) recovered_at: u64,
    pub(crate) mail_taken: Vec<u64>,
    pub(crate) last_mail: u64,
    /// How often others have said that what a call waits for may be free.
    pub(crate) wakes: u64,
    pub(crate) interrupted: bool,
    /// This process has taken the run's failure back.
    pub(crate) revived: bool,
    /// It is a fork or has been forked, as of its last commit.
    pub(crate) has_family: bool,
    /// Something that a visit may be waiting for has happened.
    pub(crate) changed: bool,
    /// What has happened may have stopped or interrupted a call.
    pub(crate) may_have_stopped: bool,
    pub(crate) fault: Option<EngineError>,
    /// The scopes whose code is at hand. A child's comes when its parent's visit asks for it.
    pub(crate) inherited: HashMap<ScopeId, Arc<Inherited>>,
    /// Open visits that the driver has yet to give a task.
    pub(crate) unspawned: Vec<VisitId>,
    /// Reminders that are due, and that the driver has yet to give a task.
    pub(crate) due_reminders: Vec<BoxFuture<'static, ()>>,
    /// The names of all reminders that this process has handed to the driver.
    pub(crate) reminded: HashSet<String>,
    /// See [`Live::clean_up`].
    pub(crate) clean_ups: Vec<BoxFuture<'static, ()>>,
    pub(crate) rehearsal: Rehearsal,
    /// See [`Context::memo`](crate::Context::memo).
    pub(crate) memos: Vec<Arc<dyn Any + Send + Sync>>,
    /// Effects that wait to be answered from the past run, in its order.
    pub(crate) recorded_results: BTreeMap<(u64, u64), oneshot::Sender<()>>,
    /// Decisions and timers that wait to take effect, in the order of their times.
    pub(crate) arrivals: BTreeMap<(Timestamp, u64), oneshot::Sender<()>>,
    pub(crate) next_waiter: u64,
    pub(crate) last_branch: u64,
    /// `Some` while a commit is under way that may end the lease. It holds the other tasks that wait for the outcome.
    pub(crate) releasing: Option<Vec<Waker>>,
    activities: BTreeMap<Activity, usize>,
    clock: Arc<dyn Clock>,
    secrets: Secrets,
}

/// What a visit is doing. From these the driver tells whether the run can only wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    /// Waiting for a commit.
    Flushing,
    /// In a call, a hook or the store.
    InCall,
    /// In the store, which answers soon.
    InStore,
    /// In a model call, which holds a part of a budget.
    Spending,
    /// A step has said that it is at work on something that is no effect.
    Busy,
    /// A step's code is running on another thread, and may yet ask for an effect or end.
    Computing,
    /// This branch exists, and is at work unless it is also parked.
    Branch(BranchId),
    /// Waiting for something that will also wake the run from the store.
    Parked(BranchId),
    /// The first branch waits for the second. While that one exists, this counts as being parked.
    Joining(BranchId, BranchId),
    Timer(Timestamp),
    Deadline(Timestamp),
}

/// Lasts as long as its activity. It takes the lock, so it must not be dropped under it.
pub(crate) struct ActivityGuard<'a>(&'a Shared, Activity);

impl Drop for ActivityGuard<'_> {
    fn drop(&mut self) {
        self.0.lock().end_activity(self.1);
    }
}

impl Shared {
    pub(crate) fn new(
        engine: Engine,
        run: Run,
        lease: u64,
        options: DriveOptions,
        run_secrets: RunSecrets,
        dry: Option<Dry>,
    ) -> Arc<Self> {
        let secrets = options.secrets;
        let live = Mutex::new(Live {
            durable: run.seq(),
            run,
            pending: Vec::new(),
            mail_taken: Vec::new(),
            last_mail: 0,
            wakes: 0,
            due_reminders: Vec::new(),
            reminded: HashSet::new(),
            clean_ups: Vec::new(),
            rehearsal: Rehearsal::default(),
            memos: Vec::new(),
            must_be_durable: 0,
            recovered_at: 0,
            interrupted: false,
            revived: false,
            has_family: false,
            changed: false,
            may_have_stopped: false,
            fault: None,
            inherited: HashMap::new(),
            unspawned: Vec::new(),
            recorded_results: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            next_waiter: 0,
            last_branch: 0,
            releasing: None,
            activities: BTreeMap::new(),
            clock: engine.clock.clone(),
            secrets: secrets.clone(),
        });
        let DriveOptions { observer, undoer, .. } = options;
        Arc::new(Self {
            engine,
            secrets,
            run_secrets,
            undoer,
            lease,
            is_replay: dry == Some(Dry::Replay),
            undone_spans: OnceLock::new(),
            is_rehearsal: dry == Some(Dry::Rehearsal),
            exclusive: ReentrantMutex::new(()),
            wakeup: Arc::default(),
            observer,
            live,
            changed: Notify::new(),
            may_have_stopped: Notify::new(),
        })
    }

    pub(crate) fn into_run(self: Arc<Self>) -> Run {
        // A step may have given its context to a task of its own.
        Arc::try_unwrap(self).map_or_else(|shared| shared.lock().run.clone(), |shared| shared.live.into_inner().run)
    }

    /// Nothing is sent, and nothing is stored.
    pub(crate) fn is_dry(&self) -> bool {
        self.is_replay || self.is_rehearsal
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Live> {
        self.live.lock()
    }

    pub(crate) fn record(&self, entry: Entry) {
        self.lock().record(entry);
    }

    pub(crate) fn observe(&self, event: Event<'_>) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }

    pub(crate) fn begin(&self, activity: Activity) -> ActivityGuard<'_> {
        self.lock().begin_activity(activity);
        ActivityGuard(self, activity)
    }

    /// For a change that was made in another task than the driver's.
    pub(crate) fn wake_driver(&self) {
        self.wakeup.clone().wake();
    }

    /// Wakes whatever waits for a change, if there has been one.
    pub(crate) fn wake_visits(&self) {
        let mut live = self.lock();
        let changed = take(&mut live.changed);
        let may_have_stopped = take(&mut live.may_have_stopped);
        drop(live);
        if changed {
            self.changed.notify_waiters();
        }
        if may_have_stopped {
            self.may_have_stopped.notify_waiters();
        }
    }

    /// Resolves when `look` finds something. It looks now, and again after every change.
    pub(crate) async fn until<T>(&self, look: impl FnMut(&Live) -> Option<T>) -> T {
        self.look_after_each(&self.changed, look).await
    }

    /// The progress of other calls does not wake it. Otherwise each answer in a fan-out would wake every call under way.
    pub(crate) async fn until_call_is_stopped(&self, id: &EffectId) {
        // An undo is stopped by what becomes of other calls.
        let notify = if id.visit == VisitId::RUN { &self.changed } else { &self.may_have_stopped };
        self.look_after_each(notify, |live| live.is_stopped(id).then_some(())).await;
    }

    pub(crate) async fn until_interruption(&self) {
        let is_interrupted = |live: &Live| live.run.unread_steering().iter().any(|message| message.interrupt);
        self.look_after_each(&self.may_have_stopped, |live| is_interrupted(live).then_some(())).await;
    }

    async fn look_after_each<T>(&self, notify: &Notify, mut look: impl FnMut(&Live) -> Option<T>) -> T {
        loop {
            let next = notify.notified();
            if let Some(found) = look(&self.lock()) {
                return found;
            }
            next.await;
        }
    }

    /// Resolves once all that has been recorded so far is durable.
    pub(crate) async fn durable(&self) {
        let _flushing = self.begin(Activity::Flushing);
        let seq = self.lock().run.seq();
        self.until(|live| (live.durable >= seq).then_some(())).await;
    }
}

impl Live {
    /// Applies an entry at once. The driver commits it with whatever else has gathered by then.
    pub(crate) fn record(&mut self, mut entry: Entry) {
        entry.redact(&self.secrets);
        let record = Record { seq: self.run.seq() + 1, time: self.clock.now(), entry };
        if !matches!(record.entry, Entry::VisitStarted { .. }) {
            self.must_be_durable = record.seq;
        }
        self.may_have_stopped |=
            self.run.may_stop_effects(&record.entry) || matches!(record.entry, Entry::SteeringReceived { .. });
        match self.run.apply(&record) {
            Ok(()) => self.pending.push(record),
            Err(corrupt) => {
                self.fault.get_or_insert(corrupt.into());
            }
        }
        self.changed = true;
    }

    pub(crate) fn keep_out_of_journal(&mut self, name: &str, credential: &str) {
        self.secrets.add(name, credential);
    }

    pub(crate) fn take_mail(&mut self, inbox: Vec<(u64, Mail)>) {
        for (number, mail) in inbox {
            if number > self.last_mail {
                self.last_mail = number;
                self.mail_taken.push(number);
                if mail.request == Request::Wake {
                    self.wakes += 1;
                    self.changed = true;
                }
                for entry in entries_for(&self.run, mail) {
                    self.record(entry);
                }
            }
        }
    }

    /// Has the driver make a change to the store in the background, such as freeing a slot. Errors are ignored: the
    /// change only saves others from having to find that out for themselves.
    pub(crate) fn clean_up(&mut self, work: impl Future<Output = Result<(), StoreError>> + Send + 'static) {
        self.clean_ups.push(Box::pin(async move { drop(work.await) }));
        self.changed = true;
    }

    /// It withdraws the gate too, since the gate of a call in doubt would otherwise stay open.
    pub(crate) fn drop_effect(&mut self, id: EffectId) {
        if let Some(gate) = self.run.effect(&id).and_then(|effect| effect.gate) {
            self.record(Entry::GateWithdrawn { gate });
        }
        self.record(Entry::EffectDropped { id });
    }

    pub(crate) fn attach_scope(&mut self, scope: ScopeId, inherited: Inherited) {
        self.inherited.insert(scope, Arc::new(inherited));
        self.unspawned.extend(self.run.scope(scope).into_iter().flat_map(|scope| scope.visits()));
        self.changed = true;
    }

    /// Opens the visits that are due. This follows each visit's end at once, so what a visit sees
    /// depends only on the order of those ends, which a replay keeps.
    pub(crate) fn open_due(&mut self) {
        while let Some((scope, step)) = self.next_due() {
            let visit = self.run.next_visit();
            self.record(Entry::VisitStarted { visit, scope, step });
            self.unspawned.push(visit);
        }
    }

    fn next_due(&self) -> Option<(ScopeId, String)> {
        if self.fault.is_some() {
            return None;
        }
        let (scope, step) = self.run.ready().find(|(scope, _)| self.inherited.contains_key(scope))?;
        Some((scope, step.into()))
    }

    /// Whether this process is on its way to leaving the run.
    pub(crate) fn is_leaving(&self) -> bool {
        self.interrupted || self.run.is_ending()
    }

    pub(crate) fn is_stopped(&self, id: &EffectId) -> bool {
        self.interrupted || self.run.is_stopped(id)
    }

    pub(crate) fn begin_activity(&mut self, activity: Activity) {
        *self.activities.entry(activity).or_default() += 1;
    }

    pub(crate) fn end_activity(&mut self, activity: Activity) {
        if let Some(count) = self.activities.get_mut(&activity) {
            *count -= 1;
            if *count == 0 {
                self.activities.remove(&activity);
            }
        }
        self.changed |= activity == Activity::Spending;
    }

    /// Whether every branch of these visits is parked.
    pub(crate) fn is_idle(&self, visits: impl Iterator<Item = VisitId>) -> bool {
        let first = Activity::Branch(BranchId(VisitId::RUN, 0));
        let side_branches = self.activities.range(first..).map_while(|(activity, _)| match activity {
            Activity::Branch(branch) => Some(*branch),
            _ => None,
        });
        let mut branches = visits.map(|visit| BranchId(visit, 0)).chain(side_branches);
        !self.is_active(Activity::Busy) && branches.all(|branch| self.is_parked(branch))
    }

    fn is_parked(&self, branch: BranchId) -> bool {
        let first = Activity::Joining(branch, BranchId(VisitId::RUN, 0));
        let mut awaited = self.activities.range(first..).map_while(|(activity, _)| match activity {
            Activity::Joining(waiter, awaited) if *waiter == branch => Some(*awaited),
            _ => None,
        });
        self.is_active(Activity::Parked(branch)) || awaited.any(|other| self.is_active(Activity::Branch(other)))
    }

    pub(crate) fn is_active(&self, activity: Activity) -> bool {
        self.activities.contains_key(&activity)
    }

    /// When the first timer is due, and the first timer or deadline.
    pub(crate) fn alarms(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        let first = |from: Activity| self.activities.range(from..).next().map(|(activity, _)| *activity);
        let timer = match first(Activity::Timer(Timestamp::default())) {
            Some(Activity::Timer(time)) => Some(time),
            _ => None,
        };
        let deadline = match first(Activity::Deadline(Timestamp::default())) {
            Some(Activity::Deadline(time)) => Some(time),
            _ => None,
        };
        (timer, timer.into_iter().chain(deadline).min())
    }
}
