//! One step: its typed name, its code, and when it runs.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_agent::Host;
use stepkeep_core::{self as core, Failure, Outcome, Route, Target};
use stepkeep_engine::{self as engine, Retry};

use super::next::Way;
use crate::context::read_state;
use crate::{Context, Error, Json, Listen, Returned, State, data};

/// The name of a step that takes an `In`, and passes an `Out` to those that run after it.
///
/// Journals hold the name, so a step that is renamed is another step.
pub struct Step<In, Out = ()> {
    pub(super) name: &'static str,
    types: PhantomData<fn(In) -> Out>,
}

impl<In, Out> Clone for Step<In, Out> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<In, Out> Copy for Step<In, Out> {}

type Run = dyn Fn(engine::Context, Arc<Host>, Value) -> BoxFuture<'static, Result<Outcome, Failure>> + Send + Sync;
type Condition = dyn Fn(&Value) -> Result<bool, Error> + Send + Sync;

/// A step with its code and its options, for a [`Graph`](crate::Graph).
pub struct Node<S, In> {
    pub(super) body: Body,
    types: PhantomData<fn(S, In)>,
}

pub(super) struct Body {
    pub(super) shape: core::Step,
    pub(super) run: Box<Run>,
    pub(super) retry: Retry,
    pub(super) timeout: Option<Duration>,
    pub(super) wakes_when: Option<Box<Condition>>,
}

impl<In, Out> Step<In, Out> {
    /// Usually kept in a constant.
    pub const fn new(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }
}

impl<In: Json, Out> Step<In, Out> {
    /// Gives the step its code: an async function that returns `Result<Out>` or `Result<Next<Out>>`.
    pub fn runs<S: State, F>(self, code: impl Fn(Context<S>, In) -> F + Send + Sync + 'static) -> Node<S, In>
    where
        F: Future<Output: Returned<Out = Out>> + Send + 'static,
    {
        let run = move |engine: engine::Context, host, input: Value| -> BoxFuture<'static, _> {
            let (cx, attempt) = Context::new(engine, host);
            let running = data::read("its input", &input).map(|input| code(cx.clone(), input));
            Box::pin(async move {
                let way = running.map_err(Error::into_failure)?.await.into_way();
                let way = async {
                    Ok(match way?.0 {
                        Way::Known(output, next) => (output, next),
                        Way::Interrupt(question, read, then) => {
                            (cx.ask_for(question, read).await?, Some(core::Next::Goto(vec![then.into()])))
                        }
                    })
                };
                let way = way.await;
                let (output, next) = attempt.judge(way)?;
                Ok(Outcome { output, next, patch: std::mem::take(&mut attempt.patch.lock()), wakes: Vec::new() })
            })
        };
        let shape = core::Step { name: self.name.into(), ..core::Step::default() };
        Node {
            body: Body { shape, run: Box::new(run), retry: Retry::ONCE, timeout: None, wakes_when: None },
            types: PhantomData,
        }
    }
}

impl<S, In> Node<S, In> {
    /// Runs after a step that passes an `In`, or after a [`Listen`] over several.
    pub fn listen(mut self, listen: impl Into<Listen<In>>) -> Self {
        (self.body.shape.listen, self.body.wakes_when) = (Some(listen.into().0), None);
        self
    }

    /// Declares a step that this one may go to. Joins and drawings need to know, so a goto that is not
    /// declared fails.
    pub fn goes_to<A, B>(mut self, step: Step<A, B>) -> Self {
        self.body.shape.routes.push(Route { when: Some(String::new()), to: Target::Goto(vec![step.name.into()]) });
        self
    }

    /// Goes to this step with the error, in place of failing the run.
    pub fn on_error<Out>(mut self, step: Step<Error, Out>) -> Self {
        self.body.shape.on_error = Some(step.name.into());
        self
    }

    /// Attempts in all. After a write has succeeded, a new attempt goes on from the failure and repeats none.
    pub fn retry(mut self, attempts: u32) -> Self {
        self.body.retry.attempts = attempts;
        self
    }

    /// The pause before the second attempt, which then doubles. The default is half a second.
    pub fn backoff(mut self, pause: Duration) -> Self {
        self.body.retry.backoff = pause;
        self
    }

    /// Fails an attempt that takes longer, waiting included.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.body.timeout = Some(timeout);
        self
    }
}

impl<S: State> Node<S, ()> {
    /// Runs each time that a change to the state turns `condition` from false to true.
    pub fn when(mut self, condition: impl Fn(&S) -> bool + Send + Sync + 'static) -> Self {
        self.body.shape.listen = Some(core::Listen::State { when: "state".into(), reads: None });
        self.body.wakes_when = Some(Box::new(move |state| Ok(condition(&read_state(state)?))));
        self
    }
}
