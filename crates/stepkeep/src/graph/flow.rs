//! A flow that is ready to run.

use std::marker::PhantomData;
use std::sync::Arc;

use stepkeep_core::Data;
use stepkeep_runtime::{CodeProgram, Program};

use crate::{Agent, Error, ErrorKind, Json, data};

/// A flow that takes an input `I`, ready to run: from a [`Graph`](crate::Graph), from an [`Agent`], or from a file
/// by [`Runtime::load`](crate::Runtime::load).
pub struct Flow<I> {
    pub(crate) program: Arc<dyn Program>,
    input: PhantomData<fn(I)>,
}

impl<I> Clone for Flow<I> {
    fn clone(&self) -> Self {
        Self::new(self.program.clone())
    }
}

impl<I> Flow<I> {
    pub(crate) fn new(program: Arc<dyn Program>) -> Self {
        Self { program, input: PhantomData }
    }
}

impl Flow<serde_json::Value> {
    /// What `stepkeep check` would warn of in a file that was loaded, such as a field that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        self.program.info().warnings.iter().map(|warning| warning.render(false)).collect()
    }
}

impl<I: Json> Flow<I> {
    pub(crate) fn input(&self, input: &I) -> Result<Data, Error> {
        let accepted = self.program.accept(data::write(input)?);
        accepted.map_err(|fault| Error::new(ErrorKind::Schema, format!("the input does not fit the flow: {fault}")))
    }
}

/// One step that gives the agent the run's input as its task. The agent's limits are the run's.
impl From<Agent> for Flow<String> {
    fn from(agent: Agent) -> Self {
        Self::new(Arc::new(CodeProgram::of_agent(agent.0)))
    }
}
