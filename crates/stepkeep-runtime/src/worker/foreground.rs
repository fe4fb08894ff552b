//! Driving a run in the caller's own task, for a process that ends when it has nothing left to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use stepkeep_core::{Queue, Run, Status};
use stepkeep_engine::{Leased, Refusal, Stay};
use stepkeep_store::{Filter, Summary};
use tokio_util::sync::CancellationToken;

use super::drive::DriveRequest;
use crate::watch::Observer;
use crate::{Error, Program, Runtime};

const POLL: Duration = Duration::from_millis(40);
/// How long a queued run is left for the process that started it, which may be waiting to print its result.
const HANDOVER_DELAY: Duration = Duration::from_millis(400);
/// How long to wait for a queue whose holder no process is driving.
const UNDRIVEN_HOLDER_TIMEOUT: Duration = Duration::from_secs(2);

/// Why the caller drives the run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It has started the run, and wants its result whoever drives it.
    Start,
    /// It has recorded something for the run, which any owner will see.
    Continue,
    /// It was asked to by name: a failure is taken back, and a run that has an owner is refused.
    Resume,
}

pub struct Foreground {
    pub intent: Intent,
    /// Whether it stays for timers, for the runs ahead of it and for another owner. Otherwise it only does what is due.
    pub waits: bool,
    /// Stops the run, and leaves it queued.
    pub interrupt: CancellationToken,
    pub observer: Option<Observer>,
}

impl Runtime {
    /// Drives a run until it ends or can only wait. Returns `None` if another process has the run, or it is queued
    /// behind another run.
    pub fn drive_here<'a>(
        &'a self,
        id: &'a str,
        program: &'a Arc<dyn Program>,
        leased: Option<Leased>,
        foreground: Foreground,
    ) -> BoxFuture<'a, Result<Option<Run>, Error>> {
        Box::pin(async move {
            let Foreground { intent, waits, interrupt, observer } = foreground;
            let (job, mut leased) = (self.worker().job(id), leased.map(Box::new));
            let _driving = job.begin_drive();
            loop {
                let request = DriveRequest {
                    resume: intent == Intent::Resume,
                    stay_for_timers: if waits { Stay::Always } else { Stay::Never },
                    interrupt: Some(interrupt.clone()),
                    observer: observer.clone(),
                };
                let error = match self.worker().state.claim_and_drive(&job, &**program, leased.take(), request).await {
                    Ok(run) => return Ok(Some(run)),
                    Err(error) => error,
                };
                match error.refusal() {
                    Some(Refusal::Behind { .. }) if !self.summary(id).await?.status.has_ended() => {
                        if !waits || !self.await_front_of_queue(id, &interrupt).await? {
                            return Ok(None);
                        }
                    }
                    Some(Refusal::Held(_)) if waits && intent == Intent::Start && !interrupt.is_cancelled() => {
                        while !interrupt.is_cancelled() && self.summary(id).await?.owner_alive {
                            tokio::time::sleep(POLL).await;
                        }
                    }
                    Some(Refusal::Held(_) | Refusal::Behind { .. }) if intent != Intent::Resume => return Ok(None),
                    _ => return Err(error),
                }
            }
        })
    }

    /// Drives the run that is next in this queue, unless another process does. Returns it as it then stands.
    pub fn drive_next_in<'a>(
        &'a self,
        queue: &'a Queue,
        waits: bool,
        interrupt: CancellationToken,
    ) -> BoxFuture<'a, Result<Option<Summary>, Error>> {
        Box::pin(async move {
            let filter = Filter {
                queued_on: Some(queue.clone()),
                status: Some(Status::Queued),
                limit: Some(1),
                ..Filter::default()
            };
            let Some(next) = self.engine().store().list(filter).await?.pop() else { return Ok(None) };
            tokio::time::sleep(HANDOVER_DELAY).await;
            if interrupt.is_cancelled() || self.summary(&next.id).await?.status != Status::Queued {
                return Ok(None);
            }
            let program = self.worker().state.runnable_program_of(&next.id).await?;
            let foreground = Foreground { intent: Intent::Continue, waits, interrupt, observer: None };
            match self.drive_here(&next.id, &program, None, foreground).await? {
                Some(_) => self.summary(&next.id).await.map(Some),
                None => Ok(None),
            }
        })
    }

    /// Waits for as long as a process is at work on the runs before this one. Returns whether they are all gone.
    async fn await_front_of_queue(&self, id: &str, interrupt: &CancellationToken) -> Result<bool, Error> {
        let mut last_driven = Instant::now();
        while let Some(holder) = self.summary(id).await?.behind {
            match self.summary(&holder).await {
                Ok(holder) if holder.owner_alive || holder.status.has_ended() => last_driven = Instant::now(),
                Ok(holder) if holder.status != Status::Queued => return Ok(false),
                _ => {}
            }
            if interrupt.is_cancelled() || last_driven.elapsed() > UNDRIVEN_HOLDER_TIMEOUT {
                return Ok(false);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    }

    pub(super) async fn summary(&self, id: &str) -> Result<Summary, Error> {
        Ok(self.engine().store().summary(id).await?)
    }
}
