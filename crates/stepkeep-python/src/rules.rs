//! Python functions that the runtime needs an answer from at once, such as an approval rule. Only these make a Rust
//! thread wait for the GIL. That cannot deadlock, since Python never waits for a run's lock.

use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::Value;
use stepkeep_agent as agent;
use stepkeep_core::{Env, Failure, FailureKind};
use stepkeep_expr::Template;

use crate::error::Error;

/// A function of JSON text.
#[derive(Clone)]
pub(crate) struct Rule(Arc<Py<PyAny>>);

impl Rule {
    pub(crate) fn new(function: Py<PyAny>) -> Self {
        Self(Arc::new(function))
    }

    /// The error is the exception in words.
    pub(crate) fn apply<T: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr>>(
        &self,
        value: &Value,
    ) -> Result<T, String> {
        let text = value.to_string();
        with_python(|py| self.0.bind(py).call1((text,))?.extract())
    }
}

pub(crate) fn with_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    let result = Python::try_attach(|py| work(py).map_err(|error| error.to_string()));
    result.unwrap_or_else(|| Err("Python is exiting".into()))
}

/// It may read `name`, `run` and `context`.
pub(crate) fn compile(template: &str, name: &str) -> PyResult<Template> {
    let template = Template::new(template, &Env::default()).map_err(Error::refused)?;
    match template.paths().iter().find(|path| ![name, "run", "context"].contains(&path.root.as_str())) {
        Some(path) => {
            let known = if name == "context" { "`run`".into() } else { format!("`{name}`, `run`") };
            Err(Error::refused(format!("there is no name `{}` here, only {known} and `context`", path.root)).into())
        }
        None => Ok(template),
    }
}

/// A template, or else a function of what `name` holds.
pub(crate) fn key(rule: &Bound<'_, PyAny>, name: &'static str) -> PyResult<agent::Rule<String>> {
    if let Ok(template) = rule.extract::<&str>() {
        return Ok(agent::key_rule(compile(template, name)?));
    }
    let rule = Rule::new(rule.clone().unbind());
    Ok(Arc::new(move |names| rule.apply(&names.get(name)).map_err(|why| Failure::new(FailureKind::Expression, why))))
}

/// Refuses a template that [`key`] would.
#[pyfunction]
pub(crate) fn check_template(template: &str, name: &str) -> PyResult<()> {
    compile(template, name).map(drop)
}
