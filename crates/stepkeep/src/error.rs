use std::fmt;

use serde::{Deserialize, Serialize};
use stepkeep_core::{Failure, FailureKind, ModelFault, TryError};
use stepkeep_engine::EngineError;
use stepkeep_runtime as runtime;
use stepkeep_store::StoreError;

/// What a step, a tool or a model may fail with: any error at all, so that `?` just works.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of your own code. Stepkeep's functions return a typed [`Error`].
pub type Result<T, E = BoxError> = std::result::Result<T, E>;

/// Why an effect, a run or a request failed. It is also the input of a step named in `on_error`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    step: Option<String>,
    status: Option<u16>,
    /// The effects that a new try must make again.
    #[serde(skip)]
    causes: Vec<String>,
    /// Why a model failed. An agent needs it back after the error has passed through a hook.
    #[serde(skip)]
    fault: Option<ModelFault>,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A model call failed.
    Model,
    /// A tool or an effect failed.
    Tool,
    /// A step or a call took too long.
    Timeout,
    /// A hook or the run's mode did not allow it.
    Denied,
    /// A person turned it down.
    Rejected,
    /// An expression in a file could not be worked out.
    Expression,
    /// A value does not fit its type or its schema, or does not survive JSON.
    Schema,
    /// A change to the state would lose another step's.
    Patch,
    /// A limit was reached.
    Limit,
    /// A join was left half met.
    Join,
    /// A step returned an error of its own.
    Fail,
    /// The code no longer matches the run's journal. The run goes on once it does again.
    Changed,
    /// A step panicked, or kept killing its process.
    Crash,
    /// See [`Error::unanswered`].
    Unanswered,
    /// See [`Error::transient`].
    Transient,
    /// The request cannot be granted, and nothing has changed.
    Refused,
    /// The store failed.
    Store,
    /// The run has no output: it is waiting, or was cancelled.
    Unfinished,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), step: None, status: None, causes: Vec::new(), fault: None }
    }

    /// For a tool or an effect that cannot tell whether it happened, as after a cut connection. Unless
    /// it is idempotent, it is then in doubt and a person decides. Any other error means that it did not.
    ///
    /// It may be the `source` of an error of your own. Behind `#[error(transparent)]` it is not seen.
    pub fn unanswered(why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unanswered, why)
    }

    /// For a [`Model`](crate::model::Model) whose call is worth another try.
    pub fn transient(why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Transient, why)
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The step that it happened in, once that step has failed by it.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// The HTTP status, or a command's exit status.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    pub(crate) fn of(failure: Failure) -> Self {
        let Failure { kind, message, step, status, causes, fault, .. } = failure;
        Self { kind: same_name(kind).unwrap_or(ErrorKind::Fail), message, step, status, causes, fault }
    }

    pub(crate) fn of_runtime(error: impl Into<runtime::Error>) -> Self {
        use runtime::Error as E;
        let error = error.into();
        let kind = match &error {
            E::NoCode { run, flow } => {
                return Self::new(
                    ErrorKind::Refused,
                    format!("run `{run}` needs the flow `{flow}`; add it with `Builder::flow`"),
                );
            }
            E::Engine(EngineError::Refused(_) | EngineError::Store(StoreError::NoSuchRun(_))) => ErrorKind::Refused,
            E::Engine(_) => ErrorKind::Store,
            E::Input(_) => ErrorKind::Schema,
            E::File(_)
            | E::MissingRequirements(_)
            | E::UnknownFlow { .. }
            | E::Forbidden { .. }
            | E::QueueFull(_)
            | E::NotPermitted(_)
            | E::InvalidRequest(_)
            | E::Media(_)
            | E::NoAttachment
            | E::IdTaken(_)
            | E::Unfinished(_)
            | E::TokenExists(_)
            | E::NoToken(_)
            | E::TooManyRequests(_) => ErrorKind::Refused,
            E::ShutDown => ErrorKind::Unfinished,
            E::Panicked(_) => ErrorKind::Crash,
        };
        Self::new(kind, error)
    }

    pub(crate) fn into_failure(self) -> Failure {
        let Self { kind, message, status, causes, fault, .. } = self;
        Failure { status, causes, fault, ..Failure::new(same_name(kind).unwrap_or(FailureKind::Fail), message) }
    }

    /// Keeps an error of ours as it is. Any other becomes of this kind, unless a source of it says how its call went.
    pub(crate) fn of_user(error: BoxError, kind: ErrorKind) -> Self {
        error.downcast().map(|ours| *ours).unwrap_or_else(|error: BoxError| {
            let first: &(dyn std::error::Error + 'static) = &*error;
            let causes = || std::iter::successors(Some(first), |cause| cause.source());
            let mut kinds = causes().filter_map(|cause| cause.downcast_ref().map(Self::kind));
            let outcome = kinds.find(|kind| matches!(kind, ErrorKind::Unanswered | ErrorKind::Transient));
            Self::new(outcome.unwrap_or(kind), causes().map(ToString::to_string).collect::<Vec<_>>().join(": "))
        })
    }

    /// What an error from a tool or an effect says about its call.
    pub(crate) fn of_try(error: BoxError) -> TryError {
        let error = Self::of_user(error, ErrorKind::Tool);
        let failure = Failure::new(FailureKind::Tool, error.message).with_status(error.status);
        if error.kind == ErrorKind::Unanswered {
            TryError::Unanswered(failure)
        } else {
            TryError::Transient { failure, after: None }
        }
    }
}

/// The variant of the same name in another enum. The public ones are kept apart from the engine's,
/// which are free to change.
fn same_name<T: serde::de::DeserializeOwned>(variant: impl Serialize) -> Option<T> {
    serde_json::from_value(serde_json::to_value(variant).ok()?).ok()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(step) => write!(f, "step `{step}`: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}
