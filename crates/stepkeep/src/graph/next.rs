//! What a step returns.

use std::marker::PhantomData;

use schemars::JsonSchema;
use stepkeep_core::{self as core, Data};

use crate::{Approvers, Error, Json, Result, Step, data};

/// A step's choice of what follows it. `Out` is what it passes to the steps that run after it.
pub struct Next<Out = ()>(Result<Outcome, Error>, PhantomData<fn() -> Out>);

pub(super) enum Outcome {
    Known(Data, Option<core::Next>),
    /// The question, what checks its answer, and the step that takes it.
    Interrupt(Question<()>, fn(&serde_json::Value) -> Result<Data, Error>, &'static str),
}

impl<Out> Next<Out> {
    fn new<T: Json>(output: &T, next: impl FnOnce(&Data) -> Option<core::Next>) -> Self {
        Self(data::write(output).map(|output| Outcome::Known(output.clone(), next(&output))), PhantomData)
    }

    /// Falls through to the steps that run after this one, as a step that returns a plain value does.
    pub fn pass(output: Out) -> Self
    where
        Out: Json,
    {
        Self::new(&output, |_| None)
    }

    /// Runs `step` with this input, and none of those that run after this one.
    pub fn goto<In: Json, T>(step: Step<In, T>, input: In) -> Self {
        Self::new(&input, |_| Some(core::Next::Goto(vec![step.name.into()])))
    }

    /// Completes the run with this output, and stops its other steps.
    pub fn halt(output: impl Json) -> Self {
        Self::new(&output, |output| Some(core::Next::Halt(output.clone())))
    }

    /// Asks a person, and runs `step` with their answer.
    pub fn interrupt<A: Json, T>(question: Question<A>, step: Step<A, T>) -> Self {
        let Question { prompt, schema, approvers, .. } = question;
        let untyped = Question { prompt, schema, approvers, answer: PhantomData };
        let read = |answer: &serde_json::Value| data::write(&data::accept::<A>("the answer", answer)?);
        Self(Ok(Outcome::Interrupt(untyped, read, step.name)), PhantomData)
    }
}

/// What a person is asked, with the type of their answer.
pub struct Question<A> {
    pub(crate) prompt: String,
    /// With none, it is approved or rejected.
    pub(crate) schema: Option<Result<Data, Error>>,
    pub(crate) approvers: Option<Approvers>,
    answer: PhantomData<fn() -> A>,
}

impl<A> Question<A> {
    /// Only these can answer. If they are several, they must give the same answer.
    pub fn approvers(self, approvers: Approvers) -> Self {
        Self { approvers: Some(approvers), ..self }
    }
}

impl<A: JsonSchema> Question<A> {
    /// An answer that does not fit `A` is refused. A rejection is an error of the step.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            schema: Some(data::schema::<A>().map(|schema| schema.source().clone())),
            approvers: None,
            answer: PhantomData,
        }
    }
}

impl Question<bool> {
    /// The answer is whether it was approved.
    pub fn confirm(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), schema: None, approvers: None, answer: PhantomData }
    }
}

/// What a step's function may return: `Result<Out>` or `Result<Next<Out>>`. You cannot implement it.
#[diagnostic::on_unimplemented(
    message = "a step cannot return `{Self}`",
    note = "return `stepkeep::Result<T>` or `stepkeep::Result<Next<T>>`, where `T` is `Serialize` and `Deserialize`"
)]
pub trait Returned {
    /// What it passes to the steps that run after it.
    type Out;

    #[doc(hidden)]
    fn into_outcome(self) -> Result<Sealed>;
}

/// Public, but with no path to it from outside.
mod sealed {
    pub struct Sealed(pub(in crate::graph) super::Outcome);
}

use sealed::Sealed;

impl<T: Json> Returned for Result<T> {
    type Out = T;

    fn into_outcome(self) -> Result<Sealed> {
        self.map(Next::pass).into_outcome()
    }
}

impl<T> Returned for Result<Next<T>> {
    type Out = T;

    fn into_outcome(self) -> Result<Sealed> {
        Ok(Sealed(self?.0?))
    }
}
