//! What this process knows of one run, for as long as it has a handle on it or a task for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use stepkeep_core::{Data, Secrets};
use stepkeep_engine::{Flow, Leased};
use tokio::sync::Notify;

use crate::Error;

#[derive(Clone, Default)]
pub(super) struct Jobs(Arc<Mutex<HashMap<String, Weak<Job>>>>);

pub(super) struct Job {
    pub(super) id: String,
    /// Tells the run's handles that a drive has ended.
    pub(super) moved: Notify,
    /// Tells its task of an order.
    pub(super) ordered: Notify,
    state: Mutex<State>,
    jobs: Jobs,
}

/// A request for one drive.
pub(super) struct Order {
    pub(super) flow: Arc<dyn Flow>,
    pub(super) secrets: Secrets,
    /// It revives a failed run.
    pub(super) resume: bool,
    pub(super) leased: Option<Box<Leased>>,
}

/// How a drive ended.
#[derive(Default)]
pub(super) struct Driven {
    pub(super) fault: Option<Error>,
    /// Of a completed run, which spares its handles reading the journal.
    pub(super) output: Option<Data>,
}

#[derive(Default)]
struct State {
    task: Task,
    order: Option<Order>,
    last: Driven,
}

/// A run has at most one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Task {
    #[default]
    None,
    Driving,
    /// It waits for the run's alarm.
    Asleep,
}

impl Jobs {
    pub(super) fn of(&self, id: &str) -> Arc<Job> {
        let mut jobs = self.0.lock();
        jobs.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (moved, ordered, state) = Default::default();
            let job = Arc::new(Job { id: id.into(), moved, ordered, state, jobs: self.clone() });
            jobs.insert(id.into(), Arc::downgrade(&job));
            job
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut jobs = self.jobs.0.lock();
        if jobs.get(&self.id).is_some_and(|job| job.strong_count() == 0) {
            jobs.remove(&self.id);
        }
    }
}

impl Job {
    /// Returns whether the caller must give it a task.
    pub(super) fn order(&self, mut order: Order) -> bool {
        let mut state = self.state.lock();
        if let Some(earlier) = state.order.take() {
            order.resume |= earlier.resume;
            order.leased = order.leased.or(earlier.leased);
        }
        (state.order, state.last) = (Some(order), Driven::default());
        self.ordered.notify_waiters();
        std::mem::replace(&mut state.task, Task::Driving) == Task::None
    }

    /// The next order. With none, its task becomes `otherwise`.
    pub(super) fn next_order(&self, otherwise: Task) -> Option<Order> {
        let mut state = self.state.lock();
        let order = state.order.take();
        state.task = if order.is_some() { Task::Driving } else { otherwise };
        order
    }

    pub(super) fn note(&self, driven: Driven) {
        self.state.lock().last = driven;
    }

    pub(super) fn is_driving(&self) -> bool {
        self.state.lock().task == Task::Driving
    }

    /// Resolves once this process is not driving it, with the reason if the last drive broke off.
    pub(super) async fn rest(&self) -> Result<(), Error> {
        loop {
            let moved = self.moved.notified();
            if !self.is_driving() {
                return self.state.lock().last.fault.take().map_or(Ok(()), Err);
            }
            moved.await;
        }
    }

    pub(super) fn output(&self) -> Option<Data> {
        self.state.lock().last.output.clone()
    }
}
