//! Python functions that the runtime needs an answer from at once, such as an approval rule. Only these make a Rust
//! thread wait for the GIL. That cannot deadlock, since Python never waits for a run's lock.

use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::Value;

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
