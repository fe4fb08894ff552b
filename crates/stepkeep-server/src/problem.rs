//! Errors, as RFC 9457 has them.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use stepkeep_engine::{EngineError, Refusal};
use stepkeep_runtime::{Error, Permission, Service};
use stepkeep_schema::SchemaError;
use stepkeep_store::StoreError;

pub(crate) const PROBLEM_JSON: &str = "application/problem+json";

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

pub(crate) struct Problem {
    status: StatusCode,
    pub(crate) detail: String,
    /// For a cause that a program cannot tell by the status.
    code: Option<&'static str>,
    /// In seconds, for the statuses that ask for another try.
    retry_after: u64,
    fields: Vec<FieldProblem>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(crate) struct ProblemBody {
    title: &'static str,
    status: u16,
    detail: String,
    /// The same, where OpenAI's clients look for it.
    error: serde_json::Value,
    /// Where a value does not fit its schema.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    errors: Vec<FieldProblem>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct FieldProblem {
    /// A JSON Pointer into the input, the arguments or the answer.
    pointer: String,
    detail: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string(), code: None, retry_after: 1, fields: Vec::new() }
    }

    /// The request is well formed, but its content cannot be accepted.
    pub(crate) fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub(crate) fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    /// Hides the detail of a server error from all but the staff, since the store's messages name its files.
    pub(crate) fn for_caller(self, service: &Service) -> Self {
        if self.status.is_server_error() && !service.who().may(Permission::ReadAll) {
            Self::withheld(self.status)
        } else {
            self
        }
    }

    pub(crate) fn withheld(status: StatusCode) -> Self {
        Self::new(status, "the server cannot answer this now; try again shortly")
    }

    fn at_fields(self, fault: &SchemaError) -> Self {
        let fields =
            fault.faults.iter().map(|at| FieldProblem { pointer: at.pointer.clone(), detail: at.message.clone() });
        Self { fields: fields.collect(), ..self }
    }

    pub(crate) fn body(&self) -> String {
        let title = self.status.canonical_reason().unwrap_or_default();
        let mut error = json!({"message": self.detail});
        if let Some(code) = self.code {
            error["code"] = code.into();
        }
        json!(ProblemBody {
            title,
            status: self.status.as_u16(),
            detail: self.detail.clone(),
            error,
            errors: self.fields.clone()
        })
        .to_string()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, [(header::CONTENT_TYPE, PROBLEM_JSON)], self.body()).into_response();
        response.headers_mut().extend(match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, HeaderValue::from(self.retry_after)))
            }
            _ => None,
        });
        response
    }
}

impl From<EngineError> for Problem {
    fn from(error: EngineError) -> Self {
        use Refusal as R;
        let status = match &error {
            EngineError::Refused(R::OffSchema { fault, .. }) => return Self::invalid(&error).at_fields(fault),
            EngineError::Store(StoreError::NoSuchRun(_)) | EngineError::Refused(R::UnknownGate { .. }) => {
                StatusCode::NOT_FOUND
            }
            EngineError::Refused(
                R::BadId(_)
                | R::BadKey { .. }
                | R::TwoQueues(_)
                | R::NoKey(_)
                | R::BadSecretName(_)
                | R::BadContext(_)
                | R::TooLarge(_)
                | R::BadName { .. }
                | R::WrongDecision { .. }
                | R::BadLabels
                | R::UnknownStep { .. },
            ) => StatusCode::UNPROCESSABLE_ENTITY,
            EngineError::Refused(R::NotAnApprover { .. }) => StatusCode::FORBIDDEN,
            EngineError::Refused(_) => StatusCode::CONFLICT,
            EngineError::Corrupt(_) | EngineError::Store(StoreError::Damaged { .. }) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            EngineError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        EngineError::from(error).into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Engine(error) => return error.into(),
            Error::Input(ref fault) => {
                return Self { code: Some("invalid_input"), ..Self::invalid(&error).at_fields(fault) };
            }
            Error::TooManyRequests(wait) => {
                return Self { retry_after: wait.as_secs() + 1, ..Self::new(StatusCode::TOO_MANY_REQUESTS, error) };
            }
            Error::InvalidRequest(_) | Error::Media(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::UnknownFlow { .. } | Error::NoToken(_) | Error::NoAttachment => StatusCode::NOT_FOUND,
            Error::Forbidden { .. } | Error::NotPermitted(_) => StatusCode::FORBIDDEN,
            Error::QueueFull(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::File(_)
            | Error::MissingRequirements(_)
            | Error::NoCode { .. }
            | Error::IdTaken(_)
            | Error::Unfinished(_)
            | Error::TokenExists(_) => StatusCode::CONFLICT,
            Error::ShutDown => StatusCode::SERVICE_UNAVAILABLE,
            Error::Panicked(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
