//! The runs that this runtime has started or decided. It drives them in the background, through their timers and
//! the queues of their topics. One that waits is not kept in memory, except for a small task if it has a timer.

use std::sync::Arc;
use std::time::Duration;

use stepkeep_core::Status;
use stepkeep_engine::{EngineError, Leased, NewRun, Refusal, Started};
use stepkeep_store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::error;

use super::drive::DriveRequest;
use super::job::DriveGuard;
use super::{Job, Worker, WorkerState};
use crate::{Error, Program};

/// How often the store is asked for what other processes have done.
pub(super) const POLL: Duration = Duration::from_millis(200);
/// The pause after the store has failed to say how a run stands.
const RETRY_AFTER: Duration = Duration::from_secs(1);

struct OwnDrive {
    guard: DriveGuard,
    /// The worker's stop, or an interrupt of this run alone.
    stop: CancellationToken,
    program: Arc<dyn Program>,
    resume: bool,
    /// A new run comes with these, if there was room for it.
    slot: Option<OwnedSemaphorePermit>,
    leased: Option<Box<Leased>>,
}

impl OwnDrive {
    fn new(guard: DriveGuard, stop: CancellationToken, program: Arc<dyn Program>) -> Self {
        Self { guard, stop, program, resume: false, slot: None, leased: None }
    }
}

impl Worker {
    /// A task stores the run, so that a caller who stops waiting strands no lease.
    pub(super) async fn start_own(&self, program: Arc<dyn Program>, new: NewRun) -> Result<Started, Error> {
        let (state, job) = (self.state.clone(), self.job(&new.id));
        let (reply, answer) = oneshot::channel();
        self.spawn(Box::pin(async move {
            let slot = state.slots.clone().try_acquire_owned().ok();
            let leased = match Box::pin(state.store_run(&*program, new, slot.is_some())).await {
                Ok((Started::New, leased)) => leased.map(Box::new),
                not_new => {
                    let _ = reply.send(not_new.map(|(started, _)| started));
                    return;
                }
            };
            let drive = OwnDrive { slot, leased, ..OwnDrive::new(job.begin_drive(), job.stop(&state.stop), program) };
            let _ = reply.send(Ok(Started::New));
            state.run_job(job, drive).await;
        }));
        answer.await.unwrap_or(Err(Error::ShutDown))
    }

    pub(super) fn drive_own(&self, job: &Arc<Job>, program: Arc<dyn Program>, resume: bool) {
        let drive = OwnDrive { resume, ..OwnDrive::new(job.begin_drive(), job.stop(&self.state.stop), program) };
        self.spawn(Box::pin(self.state.clone().run_job(job.clone(), drive)));
    }
}

impl WorkerState {
    async fn run_job(self: Arc<Self>, job: Arc<Job>, drive: OwnDrive) {
        let stop = drive.stop.clone();
        if self.drive_once(drive).await && job.begin_scheduling() {
            self.drive_when_due(&job, &stop).await;
        }
    }

    /// Returns whether this runtime should drive the run again when it is next due.
    async fn drive_once(self: &Arc<Self>, OwnDrive { guard, stop, program, resume, slot, leased }: OwnDrive) -> bool {
        let job = &guard.0;
        let _slot = match slot.or_else(|| self.slots.clone().try_acquire_owned().ok()) {
            Some(slot) => Some(slot),
            None if self.leaves_runs_to_queue() && !job.cancelled.is_cancelled() => {
                Box::pin(self.leave_to_queue(guard, resume)).await;
                return false;
            }
            None => tokio::select! {
                biased;
                () = stop.cancelled() => return false,
                () = job.cancelled.cancelled() => None,
                slot = self.slots.clone().acquire_owned() => slot.ok(),
            },
        };
        // A resume must not be lost because an earlier drive here is still on its way out.
        while resume && job.drives() > 1 && self.is_held(job).await {
            tokio::select! {
                () = stop.cancelled() => return false,
                () = job.drive_ended.notified() => {}
                () = tokio::time::sleep(POLL) => {}
            }
        }
        let request = DriveRequest { resume, interrupt: Some(stop), ..self.background_request() };
        match self.claim_and_drive(job, &*program, leased, request).await {
            Ok(run) => {
                let is_unfinished = run.ended().is_none();
                guard.end(Ok(run));
                is_unfinished
            }
            Err(error) if matches!(error.refusal(), Some(Refusal::Held(_) | Refusal::Behind { .. })) => true,
            Err(error) => {
                error!(run = guard.0.id, error = self.host.redacted(&error), "a run broke off");
                guard.end(Err(error));
                false
            }
        }
    }

    async fn leave_to_queue(&self, guard: DriveGuard, resume: bool) {
        if resume {
            match self.engine.revive(&guard.0.id).await {
                Ok(()) | Err(EngineError::Refused(Refusal::NotRevivable(_))) => {}
                Err(error) => guard.end(Err(error.into())),
            }
        }
        self.work_queued.notify_one();
    }

    async fn is_held(&self, job: &Job) -> bool {
        self.engine.store().summary(&job.id).await.is_ok_and(|run| run.owner_alive)
    }

    /// Returns once nothing but a decision or a signal can move the run.
    async fn drive_when_due(self: &Arc<Self>, job: &Arc<Job>, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            let (drive_ended, run_ended) = (job.drive_ended.notified(), self.run_ended.notified());
            let drives_ended = job.drives_ended();
            let run = match self.engine.store().summary(&job.id).await {
                Ok(run) => run,
                Err(StoreError::NoSuchRun(_)) if job.try_end_scheduling(drives_ended) => return,
                Err(_) => {
                    stop.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
                    continue;
                }
            };
            if run.is_due(self.engine.now()) {
                if !self.drive_again(job, stop).await && job.try_end_scheduling(job.drives_ended()) {
                    return;
                }
                continue;
            }
            // Only the store can tell when another process lets the run, or its topic, go.
            let must_poll = run.behind.is_some() || (run.status == Status::Running && !job.is_driving());
            let timer = if run.status == Status::Waiting { run.wake_at } else { None };
            if !must_poll && timer.is_none() && job.try_end_scheduling(drives_ended) {
                return;
            }
            tokio::select! {
                () = stop.cancelled() => {}
                () = drive_ended => {}
                () = run_ended, if run.behind.is_some() => {}
                () = tokio::time::sleep(POLL), if must_poll => {}
                () = self.engine.clock().sleep_until(timer.unwrap_or_default()), if timer.is_some() => {}
            }
        }
        job.end_scheduling();
    }

    async fn drive_again(self: &Arc<Self>, job: &Arc<Job>, stop: &CancellationToken) -> bool {
        let guard = job.begin_drive();
        match self.runnable_program_of(&job.id).await {
            Ok(program) => self.drive_once(OwnDrive::new(guard, stop.clone(), program)).await,
            Err(error) => {
                guard.end(Err(error));
                false
            }
        }
    }

    pub(super) async fn runnable_program_of(&self, id: &str) -> Result<Arc<dyn Program>, Error> {
        self.registry.runnable_program_of(&*self.engine.start_of(id).await?)
    }
}
