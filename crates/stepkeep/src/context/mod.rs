//! What a step can do.

mod effects;
mod state;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use stepkeep_runtime::code::StepContext;

pub use self::effects::Effect;
pub(crate) use self::effects::try_result;
pub(crate) use self::state::read as read_state;
use crate::{Error, Result};

/// A step's way to its state, `S`, and to the outside.
///
/// After a crash or a wait a step runs again from its top, and the effects that it had made are
/// answered from the journal, by their position. So it must reach the outside only through here, and
/// make the same effects in the same order. They may run at once, as with `join_all`; where each of
/// several branches makes more than one, give each a [`branch`](Self::branch).
pub struct Context<S = ()> {
    step: StepContext,
    /// How many positions have been taken in this branch.
    taken: Arc<AtomicUsize>,
    state: PhantomData<fn() -> S>,
}

impl<S> Clone for Context<S> {
    fn clone(&self) -> Self {
        Self { step: self.step.clone(), taken: self.taken.clone(), state: PhantomData }
    }
}

impl<S> Context<S> {
    pub(crate) fn new(step: StepContext) -> Self {
        Self { step, taken: Arc::default(), state: PhantomData }
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        self.step.run_id()
    }

    /// The [context](crate::RunOptions::context) that the run was started with, which is an object.
    pub fn run_context(&self) -> serde_json::Value {
        Arc::unwrap_or_clone(self.step.context())
    }

    /// A context that counts its effects apart from this one's, for work that runs beside it.
    pub fn branch(&self) -> Self {
        Self::new(self.next_part())
    }

    /// Does `work` in a task of its own, as a [`branch`](Self::branch). The run stays in memory while the task is at work,
    /// even if the rest of the step is waiting. The task ends with the step, so await it.
    pub fn spawn<T, W, F>(&self, work: W) -> impl Future<Output = Result<T>> + use<S, T, W, F>
    where
        T: Send + 'static,
        W: FnOnce(Self) -> F,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let task = self.next_part().spawn(|step| work(Self::new(step)));
        async move { task.await.map_err(Error::of)? }
    }

    /// Keeps the run in memory during `work`, even if the rest of the step is waiting. It is for work that is no effect,
    /// such as a computation on another thread. A gate or a timer inside it would keep the run in memory too.
    pub async fn busy<T>(&self, work: impl Future<Output = T>) -> T {
        let _busy = self.step.busy();
        work.await
    }

    /// Does `work` for each item, `concurrency` at a time, and returns the results in order. Every item
    /// is tried even if one fails; the error is then the first item's that did.
    pub fn for_each<I, T, F>(
        &self,
        items: impl IntoIterator<Item = I>,
        concurrency: usize,
        work: impl Fn(Self, I) -> F,
    ) -> impl Future<Output = Result<Vec<T>>>
    where
        F: Future<Output = Result<T>>,
    {
        let (all, items) = (self.next_part(), items.into_iter().collect());
        async move {
            let results = all.for_each(items, concurrency, |step, item| work(Self::new(step), item)).await;
            results.map_err(Error::of)?.into_iter().collect()
        }
    }

    /// An effect's key is its position in its branch.
    fn next_key(&self) -> String {
        self.taken.fetch_add(1, Ordering::SeqCst).to_string()
    }

    fn next_part(&self) -> StepContext {
        self.step.part(&format!("branch.{}", self.next_key()))
    }

    /// Passes `result` on, and tells the runtime of its error. With `key`, a retry of the step makes that effect again.
    fn note_error<T>(&self, result: Result<T, Error>, key: Option<&str>) -> Result<T, Error> {
        result.inspect_err(|error| self.step.note_failure(error.clone().into_failure(), key))
    }
}
