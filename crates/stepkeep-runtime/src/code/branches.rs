//! Work that a step does side by side. A run is suspended only when all of it is waiting.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;
use stepkeep_core::Failure;
use stepkeep_engine::{Branch, Hold};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::StepContext;
use super::effects::closed;

impl StepContext {
    /// A branch keeps the run in memory until it is dropped, except while an effect of the returned context waits.
    pub fn branch(&self) -> (Self, Branch) {
        let (engine, branch) = self.engine.branch();
        (Self { engine, attempt: self.attempt.clone() }, branch)
    }

    /// Says that this branch only waits for others, and so is no reason to keep the run in memory.
    pub fn waiting_for_branches(&self) -> Hold {
        self.engine.waiting_for_branches()
    }

    /// Keeps the run in memory, whatever its branches wait for.
    pub fn busy(&self) -> Hold {
        self.engine.busy()
    }

    /// Resolves when the attempt has ended or has been suspended. Work in other tasks should then stop.
    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.attempt.access.closed()
    }

    /// Runs a branch in a task of its own, which ends with the attempt. A panic in it passes to whoever awaits it.
    pub fn spawn<W, F>(&self, work: W) -> impl Future<Output = Result<F::Output, Failure>> + use<W, F>
    where
        W: FnOnce(Self) -> F,
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let (cx, branch) = self.branch();
        let (access, is_closed) = (self.attempt.access.clone(), self.closed());
        let work = branch.scope(AssertUnwindSafe(work(cx)).catch_unwind());
        let (reply, answer) = oneshot::channel();
        let task = async move {
            let result = tokio::select! {
                biased;
                () = is_closed => return,
                result = work => result,
            };
            // In one move, or the run could be suspended between the branch's end and the wake-up of its parent.
            let hand_over = async move {
                let _ = reply.send(result);
                drop(branch);
            };
            access.run(hand_over).await;
        };
        tokio::spawn(task.in_current_span());

        let parent = self.clone();
        let joined = self.attempt.access.run(async move {
            let _waiting = parent.waiting_for_branches();
            answer.await
        });
        async move {
            match joined.await {
                Some(Ok(Ok(output))) => Ok(output),
                Some(Ok(Err(panic))) => resume_unwind(panic),
                Some(Err(_)) | None => Err(closed()),
            }
        }
    }
}
