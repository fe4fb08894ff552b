//! Typed flows.

mod code;
mod listen;
mod next;
mod node;

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::Arc;

use stepkeep_core::Data;

pub(crate) use self::code::Code;
use self::code::Program;
pub use self::listen::{Arrival, Listen, Steps, StepsOf};
pub use self::next::{Next, Question, Returned};
use self::node::Body;
pub use self::node::{Node, Step};
use crate::{Agent, Error, ErrorKind, Json, Limits, State, data};

/// A flow that takes an input `I`, ready to run: from a [`Graph`], from an [`Agent`], or from a file
/// by [`Runtime::load`](crate::Runtime::load).
pub struct Flow<I> {
    pub(crate) code: Code,
    input: PhantomData<fn(I)>,
}

impl<I> Clone for Flow<I> {
    fn clone(&self) -> Self {
        Self::new(self.code.clone())
    }
}

impl<I> Flow<I> {
    pub(crate) fn new(code: Code) -> Self {
        Self { code, input: PhantomData }
    }
}

impl Flow<serde_json::Value> {
    /// What `stepkeep check` would warn of in a file that was loaded, such as a field that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        let Code::File(manifest) = &self.code else { return Vec::new() };
        manifest.warnings.iter().map(|warning| warning.render(false)).collect()
    }
}

impl<I: Json> Flow<I> {
    pub(crate) fn input(&self, input: &I) -> Result<Data, Error> {
        let input = data::write(input)?;
        let Code::File(manifest) = &self.code else { return Ok(input) };
        manifest
            .accept(input)
            .map_err(|fault| Error::new(ErrorKind::Schema, format!("the input does not fit the flow: {fault}")))
    }
}

/// One step that gives the agent the run's input as its task. The agent's limits are the run's.
impl From<Agent> for Flow<String> {
    fn from(agent: Agent) -> Self {
        Self::new(Code::Agent(Arc::new(agent.0)))
    }
}

/// Builds a [`Flow`] over the state `S`, with the input `I`.
pub struct Graph<S, I> {
    name: String,
    limits: Limits,
    bodies: Vec<Body>,
    types: PhantomData<fn(S, I)>,
}

impl<S: State, I: Json> Graph<S, I> {
    /// A stored run finds its code again by this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), limits: Limits::default(), bodies: Vec::new(), types: PhantomData }
    }

    /// Adds a step that runs when the flow starts, with the flow's input.
    pub fn start(self, mut node: Node<S, I>) -> Self {
        node.body.shape.start = true;
        self.step(node)
    }

    /// Adds a step that runs after others, or when one goes to it.
    pub fn step<In>(mut self, node: Node<S, In>) -> Self {
        self.bodies.push(node.body);
        self
    }

    /// Budgets for each run, its children included.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Fails if there is no start, if a step is added twice or is named but never added, or if a step's name is
    /// empty or holds `/` or `[`.
    pub fn build(self) -> Result<Flow<I>, Error> {
        let refuse = |why: String| Err(Error::new(ErrorKind::Refused, format!("flow `{}`: {why}", self.name)));
        let (state, mut names) = (data::write(&S::default())?, HashSet::new());
        let shapes = || self.bodies.iter().map(|body| &body.shape);
        if !(state.is_object() || state.is_null()) {
            return refuse("its state must be a struct with named fields, or `()`".into());
        }
        if !shapes().any(|shape| shape.start) {
            return refuse("it has no start".into());
        }
        if let Some(odd) = shapes().find(|shape| !stepkeep_core::Step::is_name(&shape.name)) {
            return refuse(format!("{:?} cannot be a step's name: it is empty, or holds `/` or `[`", odd.name));
        }
        if let Some(twice) = shapes().find(|shape| !names.insert(&shape.name)) {
            return refuse(format!("the step `{}` is added twice", twice.name));
        }
        for shape in shapes() {
            if let Some(missing) = shape
                .gotos()
                .chain(shape.listen.iter().flat_map(|listen| listen.labels()))
                .find(|name| !names.contains(name))
            {
                return refuse(format!("`{}` names the step `{missing}`, which is never added", shape.name));
            }
        }
        Ok(Flow::new(Code::Rust(Arc::new(Program::new(self.name, state, self.limits.0, self.bodies)))))
    }
}
