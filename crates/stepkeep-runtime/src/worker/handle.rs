//! Waiting for a run that is driven in the background, and finding such runs again after a restart.

use std::sync::Arc;

use futures::future::BoxFuture;
use stepkeep_core::{Data, Entry, FailureKind, Status, Timestamp};
use stepkeep_engine::{Refusal, Report};
use stepkeep_store::{Filter, Summary};

use super::Job;
use super::own::POLL;
use crate::{ClaimFilter, Error, Runtime, Service};

/// How many runs `recover` lists at a time.
const PAGE: usize = 1000;

/// The run does not depend on its handles.
#[derive(Clone)]
pub struct RunHandle {
    runtime: Runtime,
    job: Arc<Job>,
}

/// What is worth returning for, besides the run's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Ended,
    /// It is at a gate, with nothing running.
    AtGate,
    /// It has nothing running, though a timer may be.
    Idle,
}

impl RunHandle {
    pub fn id(&self) -> &str {
        &self.job.id
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Ends it, with no wait for a slot. Returns early if an undo needs a person, or code that this process lacks.
    pub fn cancel<'a>(&'a self, service: &'a Service, keep: bool) -> BoxFuture<'a, Result<Report, Error>> {
        Box::pin(async move {
            let worker = self.runtime.worker();
            let Ok(program) = worker.state.runnable_program_of(self.id()).await else {
                service.cancel(self.id(), keep).await?;
                return service.report(self.id()).await;
            };
            service.request_cancel(self.id(), keep).await?;
            self.job.cancelled.cancel();
            worker.drive_own(&self.job, program, false);
            self.wait(Until::AtGate).await
        })
    }

    /// Drives it in the background.
    pub fn drive(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.drive_in_background(false))
    }

    /// The same, after a decision or a signal. That stands even if this process cannot drive the run.
    pub async fn drive_if_able(&self) -> Result<(), Error> {
        match self.drive().await {
            Err(error) if error.is_for_another_process() => Ok(()),
            driven => driven,
        }
    }

    /// Drives it in the background, also after a failure.
    pub fn resume(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            if self.summary().await?.owner_alive && !self.job.is_driving() {
                return Err(Refusal::Held(self.id().into()).into());
            }
            self.drive_in_background(true).await
        })
    }

    /// Stops driving it here, as a shutdown would, and leaves it to be resumed. A write under way gets its grace.
    pub async fn interrupt(&self) -> Result<(), Error> {
        self.job.interrupt();
        self.job.not_driving().await
    }

    /// Waits for the drive under way. If that completes the run, its output needs no reading of the journal.
    pub async fn output_of_drive(&self) -> Result<Option<Data>, Error> {
        self.job.not_driving().await?;
        Ok(self.job.output())
    }

    /// Drives it whenever it is due, until then.
    pub fn wait(&self, until: Until) -> BoxFuture<'_, Result<Report, Error>> {
        Box::pin(async move {
            let (engine, worker) = (self.runtime.engine(), self.runtime.worker());
            loop {
                self.job.not_driving().await?;
                let (drive_ended, run_ended) = (self.job.drive_ended.notified(), worker.state.run_ended.notified());
                let run = self.summary().await?;
                if run.status.has_ended() {
                    return Ok(engine.report(self.id()).await?);
                }
                if run.is_due(engine.now()) {
                    if worker.is_stopped() {
                        return Err(Error::ShutDown);
                    }
                    if !worker.state.leaves_runs_to_queue() {
                        self.drive().await?;
                    }
                } else if run.status == Status::Waiting && until != Until::Ended {
                    let report = engine.report(self.id()).await?;
                    if report.status == Status::Waiting && (until == Until::Idle || !report.gates.is_empty()) {
                        return Ok(report);
                    }
                }
                tokio::select! {
                    () = drive_ended => {}
                    () = run_ended, if run.behind.is_some() => {}
                    () = tokio::time::sleep(POLL) => {}
                }
            }
        })
    }

    async fn drive_in_background(&self, resume: bool) -> Result<(), Error> {
        let worker = self.runtime.worker();
        worker.drive_own(&self.job, worker.state.runnable_program_of(self.id()).await?, resume);
        Ok(())
    }

    async fn summary(&self) -> Result<Summary, Error> {
        Ok(self.runtime.engine().store().summary(self.id()).await?)
    }
}

impl Runtime {
    /// It does not check that the run exists.
    pub fn handle(&self, id: &str) -> RunHandle {
        RunHandle { runtime: self.clone(), job: self.worker().job(id) }
    }

    /// Of the runs that this process can drive, it takes on those that are due or have a timer, and those that
    /// failed because their code had changed. It reads no run that is completed, cancelled or only at a gate.
    pub fn recover(&self) -> BoxFuture<'_, Result<Vec<RunHandle>, Error>> {
        Box::pin(async move {
            let of_status = |status| Filter { status: Some(status), ..Filter::default() };
            let with_timer = Filter { wakes_by: Some(Timestamp::from_millis(i64::MAX)), ..of_status(Status::Waiting) };
            let mut runs = Vec::new();
            for filter in [of_status(Status::Running), of_status(Status::Queued), with_timer] {
                runs.extend(self.engine().store().list(filter).await?.into_iter().filter(|run| !run.owner_alive));
            }
            runs.extend(self.runs_with_changed_code().await?);
            // A run that has moved on between two of the lists is in both.
            runs.sort_by_key(|run| run.number);
            runs.dedup_by_key(|run| run.number);

            let mut recovered = Vec::new();
            for run in runs {
                let handle = self.handle(&run.id);
                if handle.drive_in_background(run.status == Status::Failed).await.is_ok() {
                    recovered.push(handle);
                }
            }
            Ok(recovered)
        })
    }

    /// The part of [`Runtime::recover`] that [`Runtime::work`] does not do by itself. It tries until the store answers.
    pub fn revive_changed_runs(&self, filter: ClaimFilter) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            while !self.is_stopped() {
                if let Ok(runs) = self.runs_with_changed_code().await {
                    for run in runs {
                        if self.engine().start_of(&run.id).await.is_ok_and(|start| filter.check(&start).is_ok()) {
                            // One whose code is not here is left to another process.
                            let _ = self.handle(&run.id).drive_in_background(true).await;
                        }
                    }
                    return;
                }
                tokio::time::sleep(POLL).await;
            }
        })
    }

    /// It reads only the end of each failed run.
    async fn runs_with_changed_code(&self) -> Result<Vec<Summary>, Error> {
        let store = self.engine().store();
        let (mut changed, mut after) = (Vec::new(), None);
        loop {
            let page = store
                .list(Filter { status: Some(Status::Failed), after, limit: Some(PAGE), ..Filter::default() })
                .await?;
            let Some(last) = page.last() else { return Ok(changed) };
            after = Some(last.number);
            for run in page {
                if self.failure_kind(&run).await == Some(FailureKind::Changed) {
                    changed.push(run);
                }
            }
        }
    }

    /// `None` if its journal cannot be read, or has no end.
    async fn failure_kind(&self, run: &Summary) -> Option<FailureKind> {
        for after in (0..run.last_seq).rev() {
            match self.engine().store().read(&run.id, after, 1).await.ok()?.pop()?.entry {
                Entry::RunFailed { error } => return Some(error.kind),
                // Mail that raced with the end is recorded after it.
                Entry::SignalReceived { .. }
                | Entry::GateVoted { .. }
                | Entry::GateDecided { .. }
                | Entry::GateWithdrawn { .. } => {}
                // So is an upgrade.
                Entry::RunUpgraded(_)
                | Entry::ChildUpgraded { .. }
                | Entry::EffectKept { .. }
                | Entry::EffectDropped { .. }
                | Entry::UndoRegistered(_) => {}
                _ => return None,
            }
        }
        None
    }
}
