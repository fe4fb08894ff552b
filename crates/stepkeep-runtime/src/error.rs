use std::time::Duration;

use stepkeep_core::{Mode, json};
use stepkeep_engine::{EngineError, Refusal};
use stepkeep_manifest::Diagnostics;
use stepkeep_media::MediaError;
use stepkeep_schema::SchemaError;
use stepkeep_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("the input does not fit the flow's schema: {0}")]
    Input(SchemaError),
    #[error("{}", .0.render(false).trim_end())]
    File(Diagnostics),
    /// Each says what to do about it.
    #[error("{}", .0.join("\n"))]
    MissingRequirements(Vec<String>),
    #[error("run `{run}` has no file: only the program that started it can drive it")]
    NoCode { run: String, flow: String },
    #[error("this server has no `{}`; {hint}", json::excerpt(name, 100))]
    UnknownFlow { name: String, hint: String },
    #[error("the server's mode is {}, so a request cannot set a run going in {}", serde_json::json!(allowed), serde_json::json!(asked))]
    Forbidden { allowed: Mode, asked: Mode },
    #[error("{0}")]
    NotPermitted(String),
    /// The request is well formed, and makes no sense.
    #[error("{0}")]
    InvalidRequest(String),
    #[error(transparent)]
    Media(#[from] MediaError),
    #[error("this run has no such attachment")]
    NoAttachment,
    #[error("the id `{0}` is taken; choose another")]
    IdTaken(String),
    #[error("run `{0}` has not ended; let it end, or cancel it, and then try again")]
    Unfinished(String),
    #[error("{0} has a token already; revoke that first")]
    TokenExists(String),
    #[error("{0} has no token; any links that were sent to that name have been ended")]
    NoToken(String),
    #[error("you have reached your limit of requests; try again in {} s", .0.as_secs() + 1)]
    TooManyRequests(Duration),
    #[error("the queue is at its limit of {0} runs; try again later")]
    QueueFull(u64),
    #[error("the runtime has been shut down")]
    ShutDown,
    #[error("the task that drove run `{0}` panicked")]
    Panicked(String),
}

impl Error {
    /// `what` names a file or a run.
    pub fn needs_python(what: &str) -> Self {
        Self::MissingRequirements(vec![format!(
            "{what} is Python code; use the `stepkeep` command that the Python package installs"
        )])
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Engine(EngineError::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    pub(crate) fn store_error(&self) -> Option<&StoreError> {
        match self {
            Self::Engine(EngineError::Store(error)) => Some(error),
            _ => None,
        }
    }

    /// Whether another process may be able to drive the run that this one cannot.
    pub(crate) fn is_for_another_process(&self) -> bool {
        matches!(self, Self::File(_) | Self::MissingRequirements(_) | Self::NoCode { .. } | Self::Forbidden { .. })
            || matches!(self.store_error(), Some(StoreError::NewerRun { .. }))
    }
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
