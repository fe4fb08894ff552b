use stepkeep_engine::EngineError;
use stepkeep_runtime::{self as runtime, ConfigError};
use stepkeep_store::StoreError;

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
    #[error(transparent)]
    Runtime(#[from] runtime::Error),

    /// The run had already changed when this happened, so it is a failure and not a refusal.
    #[error("{cause}\nThe run is as its journal left it. To go on: {resume}")]
    Midway { cause: runtime::Error, resume: String },
    #[error("cannot write the result: {0}")]
    Output(std::io::Error),
    #[error("cannot set this process up: {0}")]
    System(std::io::Error),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::Unreadable(message) => Self::Input(message),
            ConfigError::Invalid(diagnostic) => Self::Runtime(runtime::Error::File((*diagnostic).into())),
        }
    }
}

impl Error {
    pub(crate) fn exit(&self) -> Exit {
        if matches!(self, Self::Midway { .. } | Self::Output(_)) { Exit::Failed } else { Exit::Refused }
    }
}
