//! Waiting for a run that is driven in the background.

use std::sync::Arc;

use futures::future::BoxFuture;
use stepkeep_core::{Data, Status};
use stepkeep_engine::{Refusal, Report};

use super::Job;
use super::own::POLL;
use crate::{Error, Runtime, Service};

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
            if self.runtime.summary(self.id()).await?.owner_alive && !self.job.is_driving() {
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
                let run = self.runtime.summary(self.id()).await?;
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

    pub(super) async fn drive_in_background(&self, resume: bool) -> Result<(), Error> {
        let worker = self.runtime.worker();
        worker.drive_own(&self.job, worker.state.runnable_program_of(self.id()).await?, resume);
        Ok(())
    }
}

impl Runtime {
    /// It does not check that the run exists.
    pub fn handle(&self, id: &str) -> RunHandle {
        RunHandle { runtime: self.clone(), job: self.worker().job(id) }
    }
}
