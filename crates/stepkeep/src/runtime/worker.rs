//! The tasks that drive runs. A run that waits is out of memory, but for an alarm if it has a timer.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use stepkeep_core::{Ending, Status, Timestamp};
use stepkeep_engine::{Drive, Engine, EngineError, NewRun, Refusal, Started};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;

use super::job::{Driven, Job, Order, Task};
use crate::{Error, ErrorKind};

pub(super) struct Worker {
    board: Arc<Board>,
    tasks: Mutex<JoinSet<()>>,
}

/// What the tasks share. It holds no task, so dropping the worker ends them.
struct Board {
    engine: Engine,
    stop: watch::Sender<bool>,
    run_ended: Notify,
}

impl Worker {
    pub(super) fn new(engine: Engine) -> Self {
        let board = Board { engine, stop: watch::Sender::new(false), run_ended: Notify::new() };
        Self { board: Arc::new(board), tasks: Mutex::default() }
    }

    /// Drives the run if it is new. A task makes it, so that a caller who stops waiting strands no lease.
    pub(super) async fn start(&self, job: &Arc<Job>, new: NewRun, order: Order) -> Result<Started, Error> {
        let (board, job, (reply, answer)) = (self.board.clone(), job.clone(), oneshot::channel());
        let start = async move {
            let started = Box::pin(board.engine.start_to_drive(&*order.flow, new, &order.secrets)).await;
            let (started, attends) = match started {
                Ok((Started::New, leased)) => {
                    (Ok(Started::New), job.order(Order { leased: leased.map(Box::new), ..order }))
                }
                other => (other.map(|(started, _)| started).map_err(Error::of_engine), false),
            };
            let _ = reply.send(started);
            if attends {
                board.attend(job).await;
            }
        };
        self.spawn(|| Some(start));
        answer.await.unwrap_or_else(|_| Err(shut_down()))
    }

    pub(super) fn drive(&self, job: &Arc<Job>, order: Order) {
        self.spawn(|| job.order(order).then(|| self.board.clone().attend(job.clone())));
    }

    /// Does nothing after a shutdown.
    fn spawn<F: Future<Output = ()> + Send + 'static>(&self, task: impl FnOnce() -> Option<F>) {
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        if !self.is_stopped() {
            task().map(|task| tasks.spawn(task));
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        *self.board.stop.borrow()
    }

    /// Resolves when any run ends here, and so may have passed its topic on.
    pub(super) fn run_ended(&self) -> Notified<'_> {
        self.board.run_ended.notified()
    }

    pub(super) async fn shutdown(&self) {
        self.board.stop.send_replace(true);
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        while tasks.join_next().await.is_some() {}
    }
}

pub(super) fn shut_down() -> Error {
    Error::new(ErrorKind::Unfinished, "the runtime has been shut down")
}

impl Board {
    async fn attend(self: Arc<Self>, job: Arc<Job>) {
        let mut next = job.next_order(Task::None);
        while let Some(order) = next {
            let again = Order { flow: order.flow.clone(), secrets: order.secrets.clone(), resume: false, leased: None };
            let (driven, alarm) = Box::pin(self.drive(&job.id, order)).await;
            job.note(driven);
            let ordered = job.ordered.notified();
            next = job.next_order(if alarm.is_some() { Task::Asleep } else { Task::None });
            job.moved.notify_waiters();
            if let (None, Some(alarm)) = (&next, alarm) {
                tokio::select! {
                    biased;
                    () = self.stopped() => {}
                    () = ordered => {}
                    () = self.engine.clock().sleep_until(alarm) => drop(job.order(again)),
                }
                next = job.next_order(Task::None);
            }
        }
    }

    /// Also returns when the run is to be driven again.
    async fn drive(&self, id: &str, Order { flow, secrets, resume, leased }: Order) -> (Driven, Option<Timestamp>) {
        let options = Drive { resume, secrets, interrupt: Some(self.stopped().boxed()), ..Drive::default() };
        let driving = match leased {
            Some(leased) => self.engine.drive_leased(*leased, flow, options).boxed(),
            None => self.engine.drive(id, flow, options).boxed(),
        };
        let broke_off = |fault| (Driven { fault: Some(fault), output: None }, None);
        match AssertUnwindSafe(driving).catch_unwind().await.map(|run| run.map(|run| run.ended().cloned())) {
            Ok(Ok(Some(ending))) => {
                self.run_ended.notify_waiters();
                let output = if let Ending::Halted(output) = ending { Some(output) } else { None };
                (Driven { fault: None, output }, None)
            }
            Ok(Ok(None) | Err(EngineError::Refused(Refusal::Held(_) | Refusal::Behind { .. }))) => {
                (Driven::default(), self.alarm(id).await)
            }
            Ok(Err(error)) => broke_off(Error::of_engine(error)),
            Err(_) => broke_off(Error::new(ErrorKind::Crash, format!("the task that drove run `{id}` panicked"))),
        }
    }

    async fn alarm(&self, id: &str) -> Option<Timestamp> {
        let run = self.engine.store().summary(id).await.ok()?;
        match run.status {
            // Its turn may come by the work of another process.
            Status::Waiting | Status::Queued if run.behind.is_some() || run.status == Status::Queued => {
                Some(self.engine.now().plus(super::POLL))
            }
            Status::Waiting => run.wake_at,
            _ => None,
        }
    }

    fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.wait_for(|stop| *stop).await) }
    }
}
