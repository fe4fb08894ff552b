//! A flow that is ready to run.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::sync::Arc;

use schemars::JsonSchema;
use stepkeep_agent::Rule;
use stepkeep_core::Data;
use stepkeep_manifest::Concurrency;
use stepkeep_runtime::{CodeProgram, Program, amended, with_trigger};

use crate::{Agent, Error, ErrorKind, Json, Trigger, data};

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

    /// Adds a trigger. Fails if that is not valid, or its input does not fit.
    pub fn trigger(self, trigger: Trigger) -> Result<Self, Error> {
        let name = self.program.info().name.clone();
        let program = with_trigger(self.program, trigger.0?);
        program.map(Self::new).map_err(|mismatch| Error::new(ErrorKind::Refused, format!("flow `{name}`: {mismatch}")))
    }

    /// What the API, the web UI and models are told of it.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self::new(amended(self.program, |info| info.description = description.into()))
    }

    /// Shows the schema of its input in the API, from which the web UI makes a form.
    pub fn with_input_schema(self) -> Result<Self, Error>
    where
        I: JsonSchema,
    {
        let schema = data::schema::<I>()?.source().clone();
        Ok(Self::new(amended(self.program, |info| info.input_schema = Some(schema))))
    }
}

impl Flow<serde_json::Value> {
    /// What `stepkeep check` would warn of in a file that was loaded, such as a field that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        self.program.info().warnings.iter().map(|warning| warning.render(false)).collect()
    }
}

impl<I: Json> Flow<I> {
    /// Lets `limit` unfinished runs of one key go on at a time, in the order started. 0 counts as 1.
    pub fn concurrency(self, limit: u32, key: impl Fn(&I) -> String + Send + Sync + 'static) -> Self {
        let key: Rule<String> = Arc::new(move |names| {
            Ok(key(&data::accept("the input", &names.get("input")).map_err(Error::into_failure)?))
        });
        let limit = NonZeroU32::new(limit).unwrap_or(NonZeroU32::MIN);
        Self::new(amended(self.program, |info| info.concurrency = Some(Concurrency { key: Some(key), limit })))
    }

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
