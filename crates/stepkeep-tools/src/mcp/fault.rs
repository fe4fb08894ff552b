//! What `rmcp`'s errors mean for a call, and how to say it without Rust's type names.

use std::time::Duration;

use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ErrorData, ServiceError};
use stepkeep_core::{Failure, TryError};
use stepkeep_http::{StatusCode, parse_retry_after, root_cause};

pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) why: String,
    pub(super) status: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// The server has answered with an error of the protocol.
    Answered(ErrorCode),
    /// It was turned away, and a new connection would fare better.
    Stale,
    /// With the scope that the server asks for, if it names one.
    Unauthorized(Option<String>),
    /// It was turned away, or never arrived. Another try may come after this pause.
    Unavailable(Option<Duration>),
    TurnedAway,
    Unanswered,
}

impl Fault {
    pub(super) fn new(kind: Kind, why: impl Into<String>) -> Self {
        Self { kind, why: why.into(), status: None }
    }

    pub(super) fn of_request(error: ServiceError) -> Self {
        let why = match error {
            ServiceError::McpError(refusal) => return Self::of_answer(&refusal),
            ServiceError::TransportSend(error) => return Self::of_transport(&error),
            ServiceError::ListPaginationExceeded { max_pages } => {
                return Self::new(Kind::TurnedAway, format!("its list of tools passes the limit of {max_pages} pages"));
            }
            ServiceError::TransportClosed => "the connection closed before it had answered".into(),
            ServiceError::ResponseDecode { path, .. } if !path.is_empty() => format!("its answer has a wrong `{path}`"),
            ServiceError::ResponseTooLarge { max_line_length } => too_large(max_line_length),
            ServiceError::Cancelled { .. } => "the request was cancelled".into(),
            _ => NOT_MCP.into(),
        };
        Self::new(Kind::Unanswered, why)
    }

    pub(super) fn of_start(error: ClientInitializeError) -> Self {
        let why = match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => return Self::of_start(*fallback),
            ClientInitializeError::TransportError { error, .. } => return Self::of_transport(&error),
            ClientInitializeError::JsonRpcError(refusal) => refusal.message.into(),
            ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
            ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
                let versions: Vec<_> = server_supported.iter().map(|version| version.as_str()).collect();
                format!("it speaks only other revisions of the protocol: {}", versions.join(", "))
            }
            _ => NOT_MCP.into(),
        };
        Self::new(Kind::Unanswered, why)
    }

    fn of_answer(refusal: &ErrorData) -> Self {
        if refusal.code == ErrorCode::INTERNAL_ERROR && SESSION_LOST.contains(&&*refusal.message) {
            return Self::new(Kind::Unanswered, "its session ended before it had answered");
        }
        Self::new(Kind::Answered(refusal.code), &*refusal.message)
    }

    fn of_transport(error: &DynamicTransportError) -> Self {
        let Some(error) = error.error.downcast_ref::<StreamableHttpError<stepkeep_http::Error>>() else {
            // A message that could not be written whole is never read.
            let is_unread = error
                .error
                .downcast_ref()
                .is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe);
            return Self::new(if is_unread { Kind::Stale } else { Kind::Unanswered }, "it has exited");
        };
        let why = match error {
            StreamableHttpError::AuthRequired(_) => return Self::of_status(401, ""),
            StreamableHttpError::InsufficientScope(lack) => {
                return Self { kind: Kind::Unauthorized(lack.required_scope.clone()), ..Self::of_status(403, "") };
            }
            StreamableHttpError::SessionExpired => {
                return Self { kind: Kind::Stale, ..Self::of_status(404, "its session has ended") };
            }
            StreamableHttpError::HttpStatus(answer) => {
                let fault = Self::of_status(answer.status, "");
                return match (answer.status, answer.retry_after.as_deref().and_then(parse_retry_after)) {
                    (408 | 429 | 503, Some(after)) => Self { kind: Kind::Unavailable(Some(after)), ..fault },
                    _ => fault,
                };
            }
            // `rmcp` gives all other statuses only as text.
            StreamableHttpError::UnexpectedServerResponse(text) => {
                match text.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok()) {
                    Some(status) => return Self::of_status(status, text.split_once(": ").map_or("", |(_, said)| said)),
                    None => NOT_MCP.into(),
                }
            }
            StreamableHttpError::Client(error) if error.is_connect() => {
                return Self::new(Kind::Unavailable(None), format!("cannot connect: {}", describe_client_error(error)));
            }
            StreamableHttpError::Client(error) => describe_client_error(error),
            StreamableHttpError::ReservedHeaderConflict(name) => {
                return Self::new(Kind::TurnedAway, format!("the protocol sets the header `{name}`; leave it out"));
            }
            StreamableHttpError::ResponseBodyTooLarge { max_size } => too_large(*max_size),
            StreamableHttpError::UnexpectedContentType(kind) => {
                format!(
                    "it answered with {}; is that the address of an MCP server?",
                    kind.as_deref().unwrap_or("no type")
                )
            }
            StreamableHttpError::Deserialize(_) => NOT_MCP.into(),
            _ => "the connection broke".into(),
        };
        Self::new(Kind::Unanswered, why)
    }

    fn of_status(status: u16, said: &str) -> Self {
        let kind = match status {
            401 | 403 => Kind::Unauthorized(None),
            408 | 429 => Kind::Unavailable(None),
            400..500 => Kind::TurnedAway,
            // Also 503, which a proxy gives when its server drops a request that it has taken.
            _ => Kind::Unanswered,
        };
        let shown = StatusCode::from_u16(status).map_or(status.to_string(), |status| status.to_string());
        let why =
            if said.trim().is_empty() { format!("HTTP {shown}") } else { format!("HTTP {shown}: {}", said.trim()) };
        Self { kind, why, status: Some(status) }
    }

    /// For a fault that came before the call was sent, and so leaves nothing in doubt.
    pub(super) fn before_the_call(self) -> Self {
        let kind = if self.kind == Kind::Unanswered { Kind::Unavailable(None) } else { self.kind };
        Self { kind, why: format!("it did not start: {}", self.why), ..self }
    }

    pub(super) fn to_error(&self, failure: Failure) -> TryError {
        let failure = failure.with_status(self.status);
        match self.kind {
            Kind::Answered(_) | Kind::Unauthorized(_) | Kind::TurnedAway => TryError::Final(failure),
            Kind::Stale => TryError::Transient { failure, after: None },
            Kind::Unavailable(after) => TryError::Transient { failure, after },
            Kind::Unanswered => TryError::Unanswered(failure),
        }
    }
}

/// `rmcp` makes these up as answers, for a call that the server has taken and whose stream is then lost.
const SESSION_LOST: [&str; 2] =
    ["Session expired (HTTP 404)", "streamable HTTP session was re-initialized before the response arrived"];

const NOT_MCP: &str = "its answer is not what the protocol has here";

fn too_large(limit: usize) -> String {
    format!("its answer passes the limit of {} MiB", limit >> 20)
}

/// Without the URL, which may hold a credential.
fn describe_client_error(error: &stepkeep_http::Error) -> String {
    match (root_cause(error), error.status()) {
        (Some(cause), _) => cause,
        (None, Some(status)) => format!("HTTP {status}"),
        (None, None) => "the connection broke".into(),
    }
}
