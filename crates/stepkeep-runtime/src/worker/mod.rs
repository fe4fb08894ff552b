//! The one worker. Every run is driven by [`WorkerState::drive`], and comes there in one of three ways:
//!
//! - `queue`: it was due, and the runtime has been asked to work.
//! - `own`: this runtime started or decided it, and drives it in the background.
//! - `foreground`: a caller drives it in its own task, as the command line does.

mod drive;
mod fairness;
mod following;
mod foreground;
mod handle;
mod job;
mod own;
mod queue;
mod recovery;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use stepkeep_agent::Host;
use stepkeep_engine::{Engine, Leased, NewRun, Started, Stay};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::following::FollowedRuns;
pub(crate) use self::following::Following;
pub use self::foreground::{Foreground, Intent};
pub use self::handle::{RunHandle, Until};
use self::job::Jobs;
pub(crate) use self::job::{Job, Notification};
pub use self::queue::ClaimFilter;
use crate::telemetry::Telemetry;
use crate::{DrivenBy, Error, Program, Registry};

pub(crate) struct Worker {
    state: Arc<WorkerState>,
    tasks: Mutex<JoinSet<()>>,
    /// Each task holds a receiver, so this closes when the last has ended.
    tasks_alive: watch::Sender<()>,
}

/// What the tasks share. It holds no task, so dropping the worker ends them.
struct WorkerState {
    engine: Engine,
    host: Arc<Host>,
    registry: Arc<Registry>,
    telemetry: OnceLock<Telemetry>,
    jobs: Jobs,
    followed: Arc<Mutex<FollowedRuns>>,
    concurrency: Option<usize>,
    /// For the drives in the background.
    stay_for_timers: Stay,
    /// How many loops are taking due runs.
    queues: AtomicUsize,
    /// A drive in the background holds one.
    slots: Arc<Semaphore>,
    stop: CancellationToken,
    /// See [`DriveOptions::quarantine`](stepkeep_engine::DriveOptions::quarantine).
    quarantine: Arc<tokio::sync::Mutex<()>>,
    work_queued: Arc<Notify>,
    /// A run has ended here, so the next in its queue may be due.
    run_ended: Notify,
}

impl Worker {
    pub(crate) fn new(
        engine: Engine,
        host: Arc<Host>,
        registry: Arc<Registry>,
        concurrency: Option<usize>,
        stay_for_timers: Stay,
    ) -> Self {
        let slots = concurrency.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        let (jobs, work_queued) = (Jobs::default(), Arc::new(Notify::new()));
        let (woken_jobs, queue) = (jobs.clone(), work_queued.clone());
        let engine = engine.with_on_wake(move |run| {
            woken_jobs.get(run).drive_ended.notify_waiters();
            queue.notify_one();
        });
        let state = WorkerState {
            engine,
            host,
            registry,
            telemetry: OnceLock::new(),
            jobs,
            followed: Arc::default(),
            concurrency,
            stay_for_timers,
            queues: AtomicUsize::new(0),
            slots: Arc::new(Semaphore::new(slots)),
            stop: CancellationToken::new(),
            quarantine: Arc::default(),
            work_queued,
            run_ended: Notify::new(),
        };
        Self { state: Arc::new(state), tasks: Mutex::default(), tasks_alive: watch::Sender::new(()) }
    }

    /// Stores a new run, and sets it on its way to whoever drives it.
    pub(crate) async fn create(
        &self,
        program: Arc<dyn Program>,
        new: NewRun,
        driven_by: DrivenBy,
    ) -> Result<(Started, Option<Leased>), Error> {
        match driven_by {
            DrivenBy::AnyWorker => Box::pin(self.state.store_run(&*program, new, false)).await,
            DrivenBy::Caller => Box::pin(self.state.store_run(&*program, new, true)).await,
            DrivenBy::ThisRuntime => Ok((self.start_own(program, new).await?, None)),
        }
    }

    pub(crate) fn job(&self, id: &str) -> Arc<Job> {
        self.state.jobs.get(id)
    }

    /// Wakes the queue, so that it need not wait for its next poll.
    pub(crate) fn wake(&self) {
        self.state.work_queued.notify_one();
    }

    pub(crate) fn active_runs(&self) -> usize {
        self.state.jobs.count_driven()
    }

    pub(crate) fn start_telemetry(&self) -> &Telemetry {
        self.state.telemetry.get_or_init(|| Telemetry::new(&self.state.host))
    }

    pub(crate) fn telemetry(&self) -> Option<&Telemetry> {
        self.state.telemetry.get()
    }

    pub(crate) fn stop(&self) {
        // With the lock, no task is between the check in `spawn` and being counted.
        let _tasks = self.tasks.lock();
        self.state.stop.cancel();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.state.stop.is_cancelled()
    }

    pub(crate) fn stopped(&self) -> impl Future<Output = ()> + use<> {
        self.state.stop.clone().cancelled_owned()
    }

    /// Resolves when it has no task left.
    pub(crate) async fn finished(&self) {
        self.tasks_alive.closed().await;
    }

    /// After a stop, the task is dropped.
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        if !self.is_stopped() {
            let alive = self.tasks_alive.subscribe();
            tasks.spawn(async move {
                task.await;
                drop(alive);
            });
        }
    }
}

impl WorkerState {
    /// Whether its own runs that find no free slot are left to a queue, which rotates between flows, and not kept here.
    fn leaves_runs_to_queue(&self) -> bool {
        match self.concurrency {
            None => false,
            Some(0) => true,
            Some(_) => self.queues.load(Ordering::SeqCst) > 0,
        }
    }

    /// With `claim`, it takes the lease in the same commit if the store can. Without, workers are told of the run.
    async fn store_run(
        &self,
        program: &dyn Program,
        new: NewRun,
        claim: bool,
    ) -> Result<(Started, Option<Leased>), Error> {
        let (flow, secrets) = (program.flow(&self.host), program.secrets(&self.host));
        if claim {
            return Ok(self.engine.start_to_drive(&*flow, new, &secrets).await?);
        }
        let started = self.engine.start(&*flow, NewRun { for_workers: true, ..new }, &secrets).await?;
        self.work_queued.notify_one();
        Ok((started, None))
    }
}
