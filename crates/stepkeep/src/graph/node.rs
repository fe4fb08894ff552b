//! One step: its typed name, its code, and when it runs.

use std::marker::PhantomData;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_agent::{Links, Reminder};
use stepkeep_core::{self as core, Route, Target};
use stepkeep_runtime::code::{CodeStep, StepContext, StepOutput};

use super::next::Outcome;
use crate::context::read_state;
use crate::{Context, Error, ErrorKind, Json, Listen, Result, Returned, State, Tool, data};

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

/// A step with its code and its options, for a [`Graph`](crate::Graph).
pub struct Node<S, In> {
    pub(super) step: CodeStep,
    types: PhantomData<fn(S, In)>,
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
        let action = move |step: StepContext, input: Value| -> BoxFuture<'static, _> {
            let cx = Context::new(step);
            let running = data::read("its input", &input).map(|input| code(cx.clone(), input));
            Box::pin(async move {
                let output = match running.map_err(Error::into_failure)?.await.into_outcome() {
                    Ok(outcome) => step_output(&cx, outcome.0).await,
                    Err(error) => Err(error),
                };
                output.map_err(|error| Error::of_user(error, ErrorKind::Fail).into_failure())
            })
        };
        Node { step: CodeStep::new(self.name, Box::new(action)), types: PhantomData }
    }
}

async fn step_output<S>(cx: &Context<S>, outcome: Outcome) -> Result<StepOutput> {
    Ok(match outcome {
        Outcome::Known(output, next) => StepOutput { output, next },
        Outcome::Interrupt(question, read, then) => {
            StepOutput { output: cx.ask_for(question, read).await?, next: Some(core::Next::Goto(vec![then.into()])) }
        }
    })
}

impl<S, In> Node<S, In> {
    /// Runs after a step that passes an `In`, or after a [`Listen`] over several.
    pub fn listen(mut self, listen: impl Into<Listen<In>>) -> Self {
        (self.step.shape.listen, self.step.wakes_when) = (Some(listen.into().0), None);
        self
    }

    /// Declares a step that this one may go to. Joins and drawings need to know, so a goto that is not
    /// declared fails.
    pub fn goes_to<A, B>(mut self, step: Step<A, B>) -> Self {
        self.step.shape.routes.push(Route { when: Some(String::new()), to: Target::Goto(vec![step.name.into()]) });
        self
    }

    /// Goes to this step with the error, in place of failing the run.
    pub fn on_error<Out>(mut self, step: Step<Error, Out>) -> Self {
        self.step.shape.on_error = Some(step.name.into());
        self
    }

    /// Attempts in all. After a write has succeeded, a new attempt goes on from the failure and repeats none.
    pub fn retry(mut self, attempts: u32) -> Self {
        self.step.retry.attempts = attempts;
        self
    }

    /// The pause before the second attempt, which then doubles. The default is half a second.
    pub fn backoff(mut self, pause: Duration) -> Self {
        self.step.retry.backoff = pause;
        self
    }

    /// Fails an attempt that takes longer, waiting included.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.step.timeout = Some(timeout);
        self
    }

    /// Calls `tool` if a gate of this step is still open after so long. Its parameters get the gate's fields of the same
    /// names, such as `run` and `prompt`.
    pub fn remind(mut self, after: Duration, tool: impl Into<Tool>) -> Self {
        self.step.reminders.push(Reminder::by_name(after, tool.into().0, None));
        self
    }

    /// As [`Tool::remind_with_links`].
    pub fn remind_with_links(mut self, after: Duration, tool: impl Into<Tool>, people: &[&str]) -> Self {
        self.step.reminders.push(Reminder::by_name(after, tool.into().0, Some(Links::fixed(people))));
        self
    }

    /// Whether the run's user is shown what this step's agents write. By default they see only the flow's output.
    pub fn stream(mut self, is_shown: bool) -> Self {
        self.step.shape.stream = is_shown;
        self
    }
}

impl<S: State> Node<S, ()> {
    /// Runs each time that a change to the state turns `condition` from false to true.
    pub fn when(mut self, condition: impl Fn(&S) -> bool + Send + Sync + 'static) -> Self {
        self.step.shape.listen = Some(core::Listen::State { when: "state".into(), reads: None });
        self.step.wakes_when =
            Some(Box::new(move |state| Ok(condition(&read_state(state).map_err(Error::into_failure)?))));
        self
    }
}
