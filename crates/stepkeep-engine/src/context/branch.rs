//! How a step tells the driver what is still at work. A run is released only when every branch is parked.

use std::sync::Arc;

use super::Context;
use crate::live::{Activity, BranchId, Shared};

tokio::task_local! {
    /// The branch whose future is being polled, with the address of its run.
    static POLLED_BRANCH: (usize, BranchId);
}

/// What a step has told the driver, for as long as this lives.
pub struct Hold {
    shared: Arc<Shared>,
    activity: Activity,
}

impl Hold {
    fn new(shared: &Arc<Shared>, activity: Activity) -> Self {
        shared.lock().begin_activity(activity);
        let hold = Self { shared: shared.clone(), activity };
        hold.tell_driver();
        hold
    }

    fn tell_driver(&self) {
        if !self.shared.exclusive.is_owned_by_current_thread() {
            self.shared.wake_driver();
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shared.lock().end_activity(self.activity);
        self.tell_driver();
    }
}

/// Work beside a step's own code. Until it is dropped it keeps the run in memory, except while one of its effects waits.
pub struct Branch {
    id: BranchId,
    hold: Hold,
}

impl Branch {
    pub fn id(&self) -> BranchId {
        self.id
    }

    /// Counts every wait in `work` as this branch's, whichever context it is made through.
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        POLLED_BRANCH.scope((Arc::as_ptr(&self.hold.shared).addr(), self.id), work)
    }
}

impl Context {
    /// A new branch, and a context whose waits are that branch's.
    pub fn branch(&self) -> (Self, Branch) {
        let number = {
            let live = &mut *self.shared.lock();
            live.last_branch += 1;
            live.last_branch
        };
        let id = BranchId(self.visit.id, number);
        (Self { branch: id, ..self.clone() }, Branch { id, hold: Hold::new(&self.shared, Activity::Branch(id)) })
    }

    /// Says that this branch waits for another. Until that one ends, this one is no reason to keep the run in memory.
    pub fn waiting_for(&self, other: BranchId) -> Hold {
        Hold::new(&self.shared, Activity::Joining(self.current_branch(), other))
    }

    /// Keeps the run in memory, whatever its branches wait for.
    pub fn busy(&self) -> Hold {
        Hold::new(&self.shared, Activity::Busy)
    }

    /// Says that the step's code is running elsewhere. A replay gives out no result meanwhile, and so keeps their order.
    pub fn computing(&self) -> Hold {
        Hold::new(&self.shared, Activity::Computing)
    }

    pub(super) fn current_branch(&self) -> BranchId {
        match POLLED_BRANCH.try_with(|polled| *polled) {
            Ok((run, branch)) if run == Arc::as_ptr(&self.shared).addr() && branch.0 == self.branch.0 => branch,
            _ => self.branch,
        }
    }
}
