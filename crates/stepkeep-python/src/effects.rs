//! The effects that a Python step can ask for.

use std::path::PathBuf;

use parking_lot::Mutex;
use pyo3::prelude::*;
use stepkeep_agent::{Attach, Task};
use stepkeep_core::{Data, Failure, FailureKind, Timestamp};
use stepkeep_engine::Wait;
use stepkeep_runtime::code::{CodeTask, external};

use crate::error::Error;
use crate::json::{self, Seconds};
use crate::programs::Program;
use crate::rules::Rule;
use crate::tools::{Agent, Tool};

/// It can be requested once.
#[pyclass(frozen)]
pub(crate) struct Effect(Mutex<Option<external::Effect>>);

impl Effect {
    fn new(effect: external::Effect) -> Self {
        Self(Mutex::new(Some(effect)))
    }

    pub(crate) fn take(&self) -> PyResult<external::Effect> {
        Ok(self.0.lock().take().ok_or_else(|| Error::refused("this effect has been requested already"))?)
    }
}

#[pymethods]
impl Effect {
    #[staticmethod]
    fn call(tool: &Tool, arguments: &str) -> PyResult<Self> {
        Ok(Self::new(external::Effect::Call { tool: tool.0.clone(), arguments: json::data(arguments)? }))
    }

    /// `attachments` is a list, in which text is a path. `escalation` is the second agent, and the rule by which an answer is too weak.
    #[staticmethod]
    fn task(
        agent: &Agent,
        prompt: String,
        attachments: &str,
        expected_output: Option<&str>,
        schema: Option<&str>,
        escalation: Option<(PyRef<'_, Agent>, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let prompt = match expected_output {
            Some(expected) => Task::prompt_expecting(&prompt, expected),
            None => prompt,
        };
        let schema = json::schema(schema.map(json::data).transpose()?)?;
        let attach = |given: Data| match given.as_str() {
            Some(path) => Attach::File { path: path.into(), folder: PathBuf::new(), is_confined: false },
            None => Attach::Value(given),
        };
        let attachments = json::options::<Vec<Data>>(attachments)?.into_iter().map(attach).collect();
        let mut task = CodeTask { agent: agent.0.clone(), prompt, attachments, schema, escalation: None };
        if let Some((second, rule)) = escalation {
            let rule = Rule::new(rule);
            let failed = |why| Failure::new(FailureKind::Fail, format!("`escalate_if` failed: {why}"));
            task.escalation = Some((second.0.clone(), Box::new(move |answer| rule.apply(answer).map_err(failed))));
        }
        Ok(Self::new(external::Effect::Task(task)))
    }

    #[staticmethod]
    fn child(program: &Program, input: &str) -> PyResult<Self> {
        let input = program.0.accept(json::data(input)?).map_err(|fault| Error::new("schema", fault))?;
        Ok(Self::new(external::Effect::Child { program: program.0.clone(), input }))
    }

    #[staticmethod]
    fn approve(prompt: String, approvers: &str) -> PyResult<Self> {
        Ok(Self::new(external::Effect::Approve { prompt, approvers: json::options(approvers)? }))
    }

    #[staticmethod]
    fn ask(prompt: String, schema: &str, approvers: &str) -> PyResult<Self> {
        Ok(Self::new(external::Effect::Ask {
            prompt,
            schema: json::data(schema)?,
            approvers: json::options(approvers)?,
        }))
    }

    #[staticmethod]
    fn event(name: String) -> Self {
        Self::new(external::Effect::Event { name })
    }

    #[staticmethod]
    fn sleep(seconds: f64) -> Self {
        Self::new(external::Effect::Sleep(Wait::For(Seconds::new(seconds).0)))
    }

    #[staticmethod]
    fn sleep_until(unix_millis: i64) -> Self {
        Self::new(external::Effect::Sleep(Wait::Until(Timestamp::from_millis(unix_millis.max(0)))))
    }

    #[staticmethod]
    fn deadline(seconds: f64) -> Self {
        Self::new(external::Effect::Deadline(Seconds::new(seconds).0))
    }

    #[staticmethod]
    fn now() -> Self {
        Self::new(external::Effect::Now)
    }

    #[staticmethod]
    fn random() -> Self {
        Self::new(external::Effect::Random)
    }
}
