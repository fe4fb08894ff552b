//! Whom a request's token stands for.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use stepkeep_core::json::sha256;
use stepkeep_runtime::{BadToken, Who};

use crate::mcp;
use crate::oidc::OidcError;
use crate::problem::Problem;
use crate::server::Server;

/// How often a stream's token is checked again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The name on record for the server's own token, unless the request gives another.
const SHARED_NAME: &str = "api";

#[derive(Debug, thiserror::Error)]
pub(crate) enum AuthError {
    #[error("it has no token")]
    NoToken,
    #[error(transparent)]
    Token(#[from] BadToken),
    #[error(transparent)]
    Oidc(#[from] OidcError),
}

impl AuthError {
    /// Whether the token could not be checked, because the store or the issuer is down.
    fn is_outage(&self) -> bool {
        matches!(self, Self::Token(BadToken::Store(_)) | Self::Oidc(OidcError::Unavailable(_)))
    }

    /// The cause goes to the log. A stranger is not told it.
    pub(crate) fn refuse(self, server: &Server, route: &str) -> Problem {
        if !matches!(self, Self::NoToken) {
            tracing::warn!(route, cause = server.runtime.host().redacted(&self), "refused a token");
        }
        let (status, detail) = match self {
            Self::NoToken => (StatusCode::UNAUTHORIZED, "send a token as `Authorization: Bearer TOKEN`"),
            Self::Oidc(OidcError::NoRole(_)) => {
                (StatusCode::FORBIDDEN, "you are signed in, and have no role here; ask for one")
            }
            _ if self.is_outage() => {
                (StatusCode::SERVICE_UNAVAILABLE, "nobody can be signed in now; try again shortly")
            }
            _ => (StatusCode::UNAUTHORIZED, "this token is not valid, or no longer is; the server's log says why"),
        };
        Problem::new(status, detail)
    }
}

impl Server {
    pub(crate) async fn authenticate(&self, token: Option<&str>, route: &str) -> Result<Who, AuthError> {
        let token = token.ok_or(AuthError::NoToken)?;
        if is_same(token, &self.options.token) {
            return Ok(Who::Shared(SHARED_NAME.into()));
        }
        match (self.runtime.authenticate(token).await, &self.issuer) {
            (Err(BadToken::OtherKind), Some(issuer)) => {
                Ok(Who::Person(issuer.authenticate(token, mcp::audience(self, route)).await?))
            }
            (person, _) => Ok(Who::Person(Arc::new(person?))),
        }
    }

    /// Resolves once the token has expired or been revoked.
    pub(crate) async fn await_token_end(self: Arc<Self>, token: String, route: String) {
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            if self.authenticate(Some(&token), &route).await.is_err_and(|error| !error.is_outage()) {
                return;
            }
        }
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(crate) fn has_bearer_token(headers: &HeaderMap, secret: &str) -> bool {
    bearer(headers).is_some_and(|token| is_same(token, secret))
}

/// It compares digests, so the time that it takes tells nothing of the secret.
fn is_same(token: &str, secret: &str) -> bool {
    sha256(token.as_bytes()) == sha256(secret.trim().as_bytes())
}
