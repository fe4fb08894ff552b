//! Typed flows.

mod flow;
mod listen;
mod next;
mod node;

use std::marker::PhantomData;
use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::Data;
use stepkeep_runtime::code::{CodeFlow, CodeStep};
use stepkeep_schema::SchemaError;

pub use self::flow::Flow;
pub use self::listen::{Arrival, Listen, Steps, StepsOf};
pub use self::next::{Next, Question, Returned};
pub use self::node::{Node, Step};
use crate::{Error, ErrorKind, Json, Limits, State, data};

/// Builds a [`Flow`] over the state `S`, with the input `I`.
pub struct Graph<S, I> {
    name: String,
    limits: Limits,
    steps: Vec<CodeStep>,
    types: PhantomData<fn(S, I)>,
}

impl<S: State, I: Json> Graph<S, I> {
    /// A stored run finds its code again by this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), limits: Limits::default(), steps: Vec::new(), types: PhantomData }
    }

    /// Adds a step that runs when the flow starts, with the flow's input.
    pub fn start(self, mut node: Node<S, I>) -> Self {
        node.step.shape.start = true;
        self.step(node)
    }

    /// Adds a step that runs after others, or when one goes to it.
    pub fn step<In>(mut self, node: Node<S, In>) -> Self {
        self.steps.push(node.step);
        self
    }

    /// Budgets for each run, its children included.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Fails if there is no start, if a step is added twice or is named but never added, or if a step's name is
    /// empty or holds `/` or `[`.
    pub fn build(self) -> Result<Flow<I>, Error> {
        let Self { name, limits, steps, .. } = self;
        let refuse = |why: &dyn std::fmt::Display| Error::new(ErrorKind::Refused, format!("flow `{name}`: {why}"));
        let initial_state = data::write(&S::default())?;
        if !(initial_state.is_object() || initial_state.is_null()) {
            return Err(refuse(&"its state must be a struct with named fields, or `()`"));
        }
        let flow = CodeFlow { name: name.clone(), initial_state, limits: limits.0, steps };
        let program = flow.into_program().map_err(|invalid| refuse(&invalid))?;
        Ok(Flow::new(Arc::new(program.accepting(accept::<I>))))
    }
}

/// Refuses an input from outside that is no `I`.
fn accept<I: Json>(input: Data) -> Result<Data, SchemaError> {
    match I::deserialize(&*input) {
        Ok(_) => Ok(input),
        // A request with no input gives an empty object, and `()` is null.
        Err(_) if *input == json!({}) && I::deserialize(&Value::Null).is_ok() => Ok(Data::default()),
        Err(error) => Err(SchemaError::new(stepkeep_core::json::excerpt(&error.to_string(), 300))),
    }
}
