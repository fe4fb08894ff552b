//! Taking whatever run is due, whoever started it, and dealing with those that break off.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stepkeep_core::{Mode, Run, Start};
use stepkeep_engine::DriveOptions;
use stepkeep_store::{DueQuery, Lease, StoreError, Taken};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::drive::{catch_panic, must_set_aside};
use super::fairness::RoundRobin;
use super::{Job, Worker, WorkerState};
use crate::{Error, Program};

/// The most runs that one statement claims.
const MAX_CLAIM: usize = 256;
/// The pause after the store has failed.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How often that pause doubles while the disk stays full, which takes it to about four minutes.
const MAX_DOUBLINGS: u32 = 8;
/// A run whose records the store has refused this often in a row is set aside, since each try may pay for a call.
const MAX_REFUSALS: u32 = 3;
/// How long runs that this process cannot drive are left to others, before it looks at one again.
const PASS_OVER_FOR: Duration = Duration::from_secs(60);

/// Which of the due runs a worker may take. It never takes one whose code or requirements it lacks.
#[derive(Clone, Copy)]
pub struct ClaimFilter {
    loosest_mode: Mode,
}

impl ClaimFilter {
    pub const ANY: Self = Self { loosest_mode: Mode::Auto };

    /// A read-only server runs no write, whoever has started the run or approved the call. One in `ask` mode can approve
    /// any write already, so it takes every run.
    pub fn of_server(mode: Mode) -> Self {
        match mode {
            Mode::ReadOnly => Self { loosest_mode: Mode::ReadOnly },
            Mode::Ask | Mode::Auto => Self::ANY,
        }
    }

    pub(crate) fn check(self, run: &Start) -> Result<(), Error> {
        let (allowed, asked) = (self.loosest_mode, run.settings.mode);
        if asked > allowed { Err(Error::Forbidden { allowed, asked }) } else { Ok(()) }
    }
}

struct Queue {
    worker: Arc<WorkerState>,
    filter: ClaimFilter,
    /// By the runs' needs.
    passed_over: Mutex<HashMap<String, PassedOver>>,
    /// By run: how often in a row the store has refused its records.
    refusals: Mutex<HashMap<String, u32>>,
}

struct PassedOver {
    since: Instant,
    /// The flow whose code is missing, if that is why.
    missing_code: Option<String>,
}

impl Worker {
    /// It never returns. Once it is dropped no further run is taken, and those in hand go on.
    pub(crate) async fn take_due_runs(&self, filter: ClaimFilter) {
        let queue =
            Queue { worker: self.state.clone(), filter, passed_over: Mutex::default(), refusals: Mutex::default() };
        // In a task, since dropping it in the middle of a claim would strand the leases.
        let stop = self.state.stop.child_token();
        self.spawn(Box::pin(Arc::new(queue).take_runs(stop.clone())));
        let _stop_on_drop = stop.drop_guard();
        std::future::pending().await
    }
}

impl Queue {
    async fn take_runs(self: Arc<Self>, stop: CancellationToken) {
        let mut drives = JoinSet::new();
        let mut round_robin = RoundRobin::default();
        let mut is_failing = false;
        let mut last_busy = Instant::now();
        self.worker.queues.fetch_add(1, Ordering::SeqCst);
        while !stop.is_cancelled()
            && let Some(Some(mut slots)) = stop.run_until_cancelled(self.free_slots()).await
        {
            while drives.try_join_next().is_some() {}
            let due = DueQuery {
                now: self.worker.engine.now(),
                limit: slots.num_permits(),
                except_needs: self.needs_to_pass_over(),
                except_flows: Vec::new(),
            };
            let claimed = match round_robin.claim(self.worker.engine.store(), due).await {
                Ok(claimed) => claimed,
                Err(error) => {
                    if !is_failing {
                        error!(error = self.worker.host.redacted(&error), "cannot take runs");
                    }
                    is_failing = true;
                    drop(slots);
                    stop.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
                    continue;
                }
            };
            if is_failing {
                info!("the store is back");
                is_failing = false;
            }

            let found_none = claimed.is_empty();
            for taken in claimed {
                drives.spawn(self.clone().run_job(taken, slots.split(1)));
            }
            drop(slots);
            if !drives.is_empty() {
                last_busy = Instant::now();
            }
            if found_none {
                tokio::select! {
                    () = stop.cancelled() => {}
                    () = self.worker.work_queued.notified() => {}
                    () = self.worker.engine.store().await_work(last_busy.elapsed()) => {}
                    Some(_) = drives.join_next() => {}
                }
            }
        }
        self.worker.queues.fetch_sub(1, Ordering::SeqCst);
        while drives.try_join_next().is_some() {}
        info!(runs = drives.len(), "stopping");
        while drives.join_next().await.is_some() {}
    }

    /// Waits for one, and takes as many more as are free.
    async fn free_slots(&self) -> Option<OwnedSemaphorePermit> {
        let all = &self.worker.slots;
        let mut slots = all.clone().acquire_owned().await.ok()?;
        let more = all.available_permits().min(MAX_CLAIM - 1);
        if let Ok(more) = all.clone().try_acquire_many_owned(more as u32) {
            slots.merge(more);
        }
        Some(slots)
    }

    fn needs_to_pass_over(&self) -> Vec<String> {
        let mut passed_over = self.passed_over.lock();
        passed_over.retain(|_, PassedOver { since, missing_code }| {
            let has_code_now = missing_code.as_ref().is_some_and(|flow| self.worker.registry.has_code(flow));
            since.elapsed() < PASS_OVER_FOR && !has_code_now
        });
        passed_over.keys().cloned().collect()
    }

    async fn run_job(self: Arc<Self>, taken: Taken, _slot: Option<OwnedSemaphorePermit>) {
        let (lease, needs) = (taken.lease.clone(), taken.needs.clone());
        let guard = self.worker.jobs.get(&lease.run).begin_drive();
        let driven = catch_panic(&lease.run, pin!(self.drive(&guard.0, taken))).await;
        match driven {
            Ok(run) => {
                self.refusals.lock().remove(&lease.run);
                guard.end(Ok(run));
            }
            // The run's handles are not told: it is tried again, or its report says that it was set aside.
            Err(error) => self.give_up(&lease, needs, error).await,
        }
    }

    async fn drive(&self, job: &Arc<Job>, taken: Taken) -> Result<Run, Error> {
        let driving = {
            let leased = self.worker.engine.read_leased(taken).await?;
            match self.program_for(leased.run.start()) {
                Ok(program) => self.worker.drive(job, &*program, leased, self.worker.background_request()),
                Err(error) => {
                    if leased.taken.recovered {
                        // Only this claim has learnt that the last owner died. A drive with no code records that.
                        self.worker.engine.drive_keeping_lease(leased, None, DriveOptions::default()).await?;
                    }
                    return Err(error);
                }
            }
        };
        driving.await
    }

    fn program_for(&self, run: &Start) -> Result<Arc<dyn Program>, Error> {
        self.filter.check(run)?;
        self.worker.registry.runnable_program_of(run)
    }

    async fn give_up(&self, lease: &Lease, needs: String, cause: Error) {
        let (run, error) = (&lease.run, self.worker.host.redacted(&cause));
        if cause.is_for_another_process() {
            let missing_code = if let Error::NoCode { flow, .. } = cause { Some(flow) } else { None };
            let is_new =
                self.passed_over.lock().insert(needs, PassedOver { since: Instant::now(), missing_code }).is_none();
            if is_new {
                warn!(run, error, "leaving a run to a process that has what it needs");
            }
            return self.worker.engine.give_up(lease, false).await;
        }
        if must_set_aside(&cause) {
            return self.set_aside(lease, &error).await;
        }
        let pause = match cause.store_error() {
            Some(StoreError::Fenced(_)) => {
                warn!(run, error, "lost a run");
                return;
            }
            Some(StoreError::Failed(_)) if self.count_refusal(run) >= MAX_REFUSALS => {
                return self.set_aside(lease, &error).await;
            }
            // A disk that is nearly full may take a call's intent each time, and never its answer.
            Some(StoreError::Full(_)) => RETRY_AFTER * (1 << self.count_refusal(run).min(MAX_DOUBLINGS)),
            _ => RETRY_AFTER,
        };
        error!(run, error, "a run broke off, and will be taken up again");
        self.worker.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        self.worker.engine.give_up(lease, false).await;
    }

    fn count_refusal(&self, run: &str) -> u32 {
        let mut refusals = self.refusals.lock();
        let count = refusals.entry(run.into()).or_default();
        *count += 1;
        *count
    }

    async fn set_aside(&self, lease: &Lease, error: &str) {
        error!(run = lease.run, error, "set a run aside as failed");
        self.refusals.lock().remove(&lease.run);
        loop {
            match self.worker.engine.set_aside(lease).await {
                Ok(()) | Err(StoreError::Fenced(_) | StoreError::NoSuchRun(_)) => return,
                Err(_) if self.worker.stop.is_cancelled() => return,
                Err(_) => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
    }
}
