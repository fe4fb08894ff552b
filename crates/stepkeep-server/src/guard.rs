//! What every request passes through: the token, the bound on load, and the form of its answer.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use stepkeep_core::json::sha256;
use tokio::sync::Semaphore;

use crate::problem::{PROBLEM_JSON, Problem};
use crate::route::Route;
use crate::server::Server;
use crate::waits::after_wait;

/// Requests that are being answered at once. Of the open routes only webhooks take long, and they have a
/// bound of their own, so a stranger cannot crowd these out.
const MAX_REQUESTS: usize = 256;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) struct Guard {
    server: Arc<Server>,
    open: Vec<&'static str>,
    long: Vec<&'static str>,
    requests: Semaphore,
}

impl Guard {
    pub(crate) fn new(server: Arc<Server>, routes: &[Route]) -> Self {
        let paths = |is: fn(&Route) -> bool| routes.iter().filter(|route| is(route)).map(|route| route.path).collect();
        Self {
            server,
            open: paths(|route| route.is_open),
            long: paths(|route| route.is_long),
            requests: Semaphore::new(MAX_REQUESTS),
        }
    }

    async fn answer(&self, route: &str, request: Request, next: Next) -> Response {
        let is_open = self.open.contains(&route);
        if !is_open && !bears(request.headers(), &self.server.options.token) {
            return Problem::new(StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer TOKEN`")
                .into_response();
        }
        let Ok(turn) = self.requests.try_acquire_many(u32::from(!is_open && !self.long.contains(&route))) else {
            let detail = format!("the server is answering its limit of {MAX_REQUESTS} requests; try again shortly");
            return Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).into_response();
        };
        let response = if self.long.contains(&route) {
            // It only waits, and must stop doing so when its caller hangs up.
            AssertUnwindSafe(next.run(request)).catch_unwind().await.map_err(drop)
        } else {
            // A caller that hangs up must not leave a claim half done.
            tokio::spawn(next.run(request)).await.map_err(drop)
        };
        drop(turn);
        match response {
            Ok(response) => as_problem(after_wait(&self.server, response).await).await,
            Err(()) => {
                Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request's handler panicked").into_response()
            }
        }
    }
}

pub(crate) async fn guard(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let mut response = guard.answer(&route, request, next).await;
    let status = response.status();
    guard.server.runtime.note_request(&route, status.as_str(), began.elapsed().as_secs_f64());
    if status == StatusCode::INTERNAL_SERVER_ERROR {
        tracing::error!(route, "a request failed");
    }
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// It compares digests, so the time that it takes tells nothing of the secret.
pub(crate) fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let given =
        headers.get(header::AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && sha256(given.trim().as_bytes()) == sha256(secret.trim().as_bytes())
    })
}

/// The router's own refusals are plain text, or nothing.
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON) {
        return response;
    }
    let said = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let detail = match status {
        StatusCode::NOT_FOUND => "there is no such route; /openapi.json lists them".into(),
        StatusCode::METHOD_NOT_ALLOWED => "this route takes another method; /openapi.json lists them".into(),
        _ => String::from_utf8_lossy(&said),
    };
    Problem::new(status, detail).into_response()
}
