//! The one exception that crosses the border. The package turns it into its own, by its kind.

use pyo3::exceptions::PyException;
use pyo3::{PyErr, create_exception};
use stepkeep_engine::EngineError;
use stepkeep_runtime as runtime;
use stepkeep_store::StoreError;

create_exception!(_native, NativeError, PyException, "Its arguments are a kind and a message.");

pub(crate) struct Error {
    pub(crate) kind: &'static str,
    pub(crate) message: String,
}

impl Error {
    pub(crate) fn new(kind: &'static str, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn refused(message: impl ToString) -> Self {
        Self::new("refused", message)
    }
}

impl From<runtime::Error> for Error {
    fn from(error: runtime::Error) -> Self {
        let kind = match &error {
            runtime::Error::Input(_) => "schema",
            runtime::Error::Engine(EngineError::Store(StoreError::NoSuchRun(_)) | EngineError::Refused(_)) => "refused",
            runtime::Error::Engine(_) => "store",
            runtime::Error::Panicked(_) => "crash",
            _ => "refused",
        };
        Self::new(kind, error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        NativeError::new_err((error.kind, error.message))
    }
}
