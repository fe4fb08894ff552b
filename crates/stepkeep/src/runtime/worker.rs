//! The tasks that drive runs. A run that waits is out of memory, but for an alarm if it has a timer.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use stepkeep_core::{Secrets, Status};
use stepkeep_engine::{Drive, Engine, EngineError, Flow, Refusal};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::{Error, ErrorKind};

pub(super) struct Worker {
    board: Arc<Board>,
    tasks: Mutex<JoinSet<()>>,
    stop: watch::Sender<bool>,
}

/// What the tasks share. It holds no task, so dropping the worker ends them.
struct Board {
    engine: Engine,
    runs: Mutex<HashMap<String, Arc<Job>>>,
    faults: Mutex<HashMap<String, Error>>,
    changed: watch::Sender<()>,
}

/// The one task that a run has.
#[derive(Default)]
struct Job {
    /// A request for another drive, with whether it revives a failed run.
    wanted: Mutex<Option<bool>>,
    is_asleep: Mutex<bool>,
    wake: Notify,
}

impl Worker {
    pub(super) fn new(engine: Engine) -> Self {
        let board = Board { engine, runs: Mutex::default(), faults: Mutex::default(), changed: watch::Sender::new(()) };
        Self { board: Arc::new(board), tasks: Mutex::default(), stop: watch::Sender::new(false) }
    }

    pub(super) fn drive(&self, id: &str, flow: Arc<dyn Flow>, secrets: Secrets, resume: bool) {
        let (mut runs, mut tasks) = (self.board.runs.lock(), self.tasks.lock());
        while tasks.try_join_next().is_some() {}
        if self.is_stopped() {
            return;
        }
        self.board.faults.lock().remove(id);
        let job = runs.entry(id.into()).or_insert_with(|| {
            let job = Arc::<Job>::default();
            tasks.spawn(self.board.clone().attend(id.into(), job.clone(), flow, secrets, self.stop.subscribe()));
            job
        });
        *job.wanted.lock().get_or_insert(false) |= resume;
        *job.is_asleep.lock() = false;
        job.wake.notify_one();
    }

    pub(super) fn is_driving(&self, id: &str) -> bool {
        self.board.runs.lock().get(id).is_some_and(|job| !*job.is_asleep.lock())
    }

    pub(super) fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }

    /// Why the last drive broke off.
    pub(super) fn take_fault(&self, id: &str) -> Option<Error> {
        self.board.faults.lock().remove(id)
    }

    /// Changes whenever any run here has moved.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.board.changed.subscribe()
    }

    pub(super) async fn shutdown(&self) {
        self.stop.send_replace(true);
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        while tasks.join_next().await.is_some() {}
    }
}

impl Board {
    async fn attend(
        self: Arc<Self>,
        id: String,
        job: Arc<Job>,
        flow: Arc<dyn Flow>,
        secrets: Secrets,
        stop: watch::Receiver<bool>,
    ) {
        let stopped = || {
            let mut stop = stop.clone();
            async move { drop(stop.wait_for(|stop| *stop).await) }
        };
        loop {
            // Taking the board's lock waits for whoever is filling the request in.
            let resume = (self.runs.lock(), job.wanted.lock().take()).1.unwrap_or(false);
            let options =
                Drive { resume, secrets: secrets.clone(), interrupt: Some(stopped().boxed()), ..Drive::default() };
            let fault = match AssertUnwindSafe(self.engine.drive(&id, flow.clone(), options)).catch_unwind().await {
                Ok(Ok(_) | Err(EngineError::Refused(Refusal::Held(_) | Refusal::Behind { .. }))) => None,
                Ok(Err(error)) => Some(Error::of_engine(error)),
                Err(_) => Some(Error::new(ErrorKind::Crash, format!("the task that drove run `{id}` panicked"))),
            };
            let summary = self.engine.store().summary(&id).await.ok().filter(|_| fault.is_none());
            let alarm = summary.and_then(|run| match run.status {
                // Its turn may come by the work of another process.
                Status::Waiting | Status::Queued if run.behind.is_some() || run.status == Status::Queued => {
                    Some(self.engine.now().plus(super::POLL))
                }
                Status::Waiting => run.wake_at,
                _ => None,
            });
            self.faults.lock().extend(fault.map(|fault| (id.clone(), fault)));
            let is_done = {
                let (mut runs, is_wanted) = (self.runs.lock(), job.wanted.lock().is_some());
                *job.is_asleep.lock() = !is_wanted;
                (*stop.borrow() || (alarm.is_none() && !is_wanted)) && runs.remove(&id).is_some()
            };
            self.changed.send_replace(());
            if is_done {
                return;
            }
            while let Some(alarm) = alarm.filter(|_| job.wanted.lock().is_none()) {
                tokio::select! {
                    () = self.engine.clock().sleep_until(alarm) => {
                        *job.is_asleep.lock() = false;
                        break;
                    }
                    () = job.wake.notified() => {}
                    () = stopped() => return,
                }
            }
        }
    }
}
