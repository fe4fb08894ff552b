use stepkeep_engine::{EngineError, Refusal};
use stepkeep_manifest::{Diagnostic, Diagnostics};
use stepkeep_store::StoreError;

use crate::terminal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Completed = 0,
    Failed = 1,
    Refused = 2,
    Unfinished = 3,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Input(String),
    #[error("stopped at {} {}", .0.errors(), if .0.errors() == 1 { "error" } else { "errors" })]
    File(Diagnostics),
    #[error("{}", .0.join("\n"))]
    Lacks(Vec<String>),
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// Unlike the others, it comes after something has changed.
    #[error("{cause}\nThe run is as its journal left it. To go on: {resume}")]
    Midway { cause: EngineError, resume: String },
    #[error("cannot write the result: {0}")]
    Output(std::io::Error),
    #[error("cannot set this process up: {0}")]
    System(std::io::Error),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Engine(refusal.into())
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::File(diagnostic.into())
    }
}

impl Error {
    pub(crate) fn report(self) -> Exit {
        match &self {
            Self::File(diagnostics) => {
                terminal::diagnose(diagnostics);
                terminal::error(&self.to_string());
            }
            Self::Lacks(lacks) => lacks.iter().for_each(|lack| terminal::error(lack)),
            _ => terminal::error(&self.to_string()),
        }
        if matches!(self, Self::Midway { .. } | Self::Output(_)) { Exit::Failed } else { Exit::Refused }
    }
}
