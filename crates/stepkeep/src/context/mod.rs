//! What a step can do.

mod effects;
mod state;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use stepkeep_agent::Host;
use stepkeep_core::{Change, Failure, FailureKind};
use stepkeep_engine as engine;

pub use self::effects::Effect;
pub(crate) use self::effects::written;
pub(crate) use self::state::read as read_state;
use crate::{Error, ErrorKind, Result};

/// A step's way to its state, `S`, and to the outside.
///
/// After a crash or a wait a step runs again from its top, and the effects that it had made are
/// answered from the journal, by their position. So it must reach the outside only through here, and
/// make the same effects in the same order. They may run at once, as with `join_all`; where each of
/// several branches makes more than one, give each a [`branch`](Self::branch).
pub struct Context<S = ()> {
    engine: engine::Context,
    attempt: Arc<Attempt>,
    /// How many positions have been taken in this branch.
    taken: Arc<AtomicUsize>,
    state: PhantomData<fn() -> S>,
}

/// What all branches of one attempt at a step share.
pub(crate) struct Attempt {
    host: Arc<Host>,
    pub(crate) patch: Mutex<Vec<Change>>,
    /// Every error that the step has been given.
    pub(crate) errors: Mutex<Vec<Failure>>,
}

impl<S> Clone for Context<S> {
    fn clone(&self) -> Self {
        Self {
            engine: self.engine.clone(),
            attempt: self.attempt.clone(),
            taken: self.taken.clone(),
            state: PhantomData,
        }
    }
}

impl<S> Context<S> {
    pub(crate) fn new(engine: engine::Context, host: Arc<Host>) -> (Self, Arc<Attempt>) {
        let attempt = Arc::new(Attempt { host, patch: Mutex::default(), errors: Mutex::default() });
        (Self { engine, attempt: attempt.clone(), taken: Arc::default(), state: PhantomData }, attempt)
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.engine.run().id
    }

    /// A context that counts its effects apart from this one's, for work that runs beside it.
    pub fn branch(&self) -> Self {
        self.within(self.engine.part(&format!("branch.{}", self.taken.fetch_add(1, Ordering::SeqCst))))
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
        let (all, items) = (self.branch(), items.into_iter().enumerate().collect::<Vec<_>>());
        async move {
            let results = stream::iter(items).map(|(index, item)| {
                let working = work(all.within(all.engine.item(index)), item);
                async move { (index, working.await) }
            });
            let mut results: Vec<_> = results.buffer_unordered(concurrency.max(1)).collect().await;
            results.sort_by_key(|(index, _)| *index);
            results.into_iter().map(|(_, result)| result).collect()
        }
    }

    fn within(&self, engine: engine::Context) -> Self {
        Self { engine, taken: Arc::default(), ..self.clone() }
    }

    /// Makes an effect at the next position. A task's effects lie under its position.
    fn at_next<T, F>(&self, is_task: bool, effect: impl FnOnce(String) -> F) -> impl Future<Output = Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let key = self.taken.fetch_add(1, Ordering::SeqCst).to_string();
        async move {
            if self.engine.has(&if is_task { key.clone() } else { format!("{key}/") }) {
                let message = "it now makes another kind of effect than its journal has; restore the code that the run began with";
                return self.noted(Err(Error::new(ErrorKind::Changed, message)));
            }
            self.noted(effect(key).await)
        }
    }

    fn noted<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.inspect_err(|error| self.attempt.errors.lock().push(error.clone().into_failure()))
    }
}

impl Attempt {
    /// The step's result, given what its code returned.
    pub(crate) fn judge<T>(&self, result: Result<T>) -> Result<T, Failure> {
        let errors = std::mem::take(&mut *self.errors.lock());
        // Whatever the step made of that, it must not go on as if nothing had happened.
        if let Some(changed) = errors.iter().find(|error| error.kind == FailureKind::Changed) {
            return Err(changed.clone());
        }
        // Which failed effect led to its error is not known, so a new try makes them all again.
        let causes = errors.into_iter().flat_map(|error| error.causes).collect();
        result.map_err(|error| Failure { causes, ..Error::of_user(error, ErrorKind::Fail).into_failure() })
    }
}
