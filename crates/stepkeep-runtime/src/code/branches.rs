//! Work that a step does side by side. A run is suspended only when all of it is waiting.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::{FutureExt, StreamExt, stream};
use stepkeep_core::Failure;
use stepkeep_engine::{Branch, BranchId, Hold};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::StepContext;
use super::effects::context_closed;

impl StepContext {
    /// A branch keeps the run in memory until it is dropped, except while an effect of the returned context waits.
    pub fn branch(&self) -> (Self, Branch) {
        let (engine, branch) = self.engine.branch();
        (Self { engine, attempt: self.attempt.clone() }, branch)
    }

    /// Says that this branch waits for another. Until that one ends, this one is no reason to keep the run in memory.
    pub fn waiting_for(&self, other: BranchId) -> Hold {
        self.engine.waiting_for(other)
    }

    /// Keeps the run in memory, whatever its branches wait for.
    pub fn busy(&self) -> Hold {
        self.engine.busy()
    }

    /// Resolves when the attempt has ended or has been suspended. Work in other tasks should then stop.
    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.attempt.access.closed()
    }

    /// Runs a branch for each item, `concurrency` at a time, in the task that awaits this. The results are in order.
    pub async fn for_each<I, F: Future>(
        &self,
        items: Vec<I>,
        concurrency: usize,
        work: impl Fn(Self, I) -> F,
    ) -> Result<Vec<F::Output>, Failure> {
        let branches = stream::iter(items.into_iter().enumerate()).map(|(index, item)| {
            let (cx, branch) = self.item(index).branch();
            let waiting = self.waiting_for(branch.id());
            let working = branch.scope(work(cx, item));
            async move {
                let result = working.await;
                drop((waiting, branch));
                (index, result)
            }
        });
        // In one `Access::run`, or the run could be suspended between the end of one item and the start of the next.
        let all = self.attempt.access.run(branches.buffer_unordered(concurrency.max(1)).collect::<Vec<_>>());
        let mut results = all.await.ok_or_else(context_closed)?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs a branch in a task of its own, which ends with the attempt. A panic in it passes to whoever awaits it.
    pub fn spawn<W, F>(&self, work: W) -> impl Future<Output = Result<F::Output, Failure>> + use<W, F>
    where
        W: FnOnce(Self) -> F,
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let (cx, branch) = self.branch();
        let id = branch.id();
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
            let _waiting = parent.waiting_for(id);
            answer.await
        });
        async move {
            match joined.await {
                Some(Ok(Ok(output))) => Ok(output),
                Some(Ok(Err(panic))) => resume_unwind(panic),
                Some(Err(_)) | None => Err(context_closed()),
            }
        }
    }
}
