//! What every request passes through: the token, the permission, the bound on load, and the form of its answer.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt};
use stepkeep_runtime::Permission;
use tokio::sync::Semaphore;

use crate::auth::bearer;
use crate::mcp;
use crate::problem::{PROBLEM_JSON, Problem, Result};
use crate::route::Route;
use crate::server::{Caller, Server};
use crate::waits::after_wait;

/// Requests that are being answered at once. Of the open routes only webhooks and sign-ins take long, and they have
/// bounds of their own, so a stranger cannot crowd these out.
const MAX_REQUESTS: usize = 256;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) struct Guard {
    server: Arc<Server>,
    rules: Vec<Rule>,
    requests: Semaphore,
}

/// Marks an answer whose errors have another protocol's form.
#[derive(Clone)]
pub(crate) struct OwnProtocol;

/// What the guard needs of a [`Route`].
struct Rule {
    method: Method,
    path: &'static str,
    permission: Option<Permission>,
    is_long: bool,
}

impl Guard {
    pub(crate) fn new(server: Arc<Server>, routes: &[Route]) -> Self {
        let rule = |route: &Route| Rule {
            method: route.method.clone(),
            path: route.path,
            permission: route.permission,
            is_long: route.is_long,
        };
        Self { server, rules: routes.iter().map(rule).collect(), requests: Semaphore::new(MAX_REQUESTS) }
    }

    async fn answer(&self, path: &str, mut request: Request, next: Next) -> Result<Response> {
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        let rule = self.rules.iter().find(|rule| rule.path == path && rule.method == method);
        let permission = match rule {
            Some(rule) => rule.permission,
            // The router answers these with 404 or 405. Without a token, a caller gets that far only on an open path.
            None if self.rules.iter().any(|rule| rule.path == path && rule.permission.is_none()) => None,
            None => Some(Permission::SignedIn),
        };
        let is_long = rule.is_some_and(|rule| rule.is_long);
        let Some(permission) = permission else { return Ok(as_problem(run(request, next, false).await?).await) };

        let token = bearer(request.headers()).map(String::from);
        let who =
            self.server.authenticate(token.as_deref(), path).await.map_err(|error| error.refuse(&self.server, path))?;
        let caller = Caller { server: self.server.clone(), service: self.server.service(who) };
        caller.service.count_request()?;
        caller.service.who().require(permission)?;
        request.extensions_mut().insert(caller.clone());

        // A long request counts against the limit on streams instead.
        let permits = if is_long { 0 } else { 1 };
        let Ok(permit) = self.requests.try_acquire_many(permits) else {
            let detail = format!("the server is answering its limit of {MAX_REQUESTS} requests; try again shortly");
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        };
        let response = run(request, next, is_long).await?;
        drop(permit);
        let response = as_problem(after_wait(&caller, response).await).await;
        let status = response.status();
        if status.is_server_error() && !caller.service.who().may(Permission::ReadAll) {
            return Err(Problem::withheld(status));
        }
        let is_stream = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
        Ok(match token {
            Some(token) if is_stream && caller.service.who().person().is_some() => {
                let token_ended = self.server.clone().await_token_end(token, path.into());
                response.map(|body| Body::from_stream(body.into_data_stream().take_until(token_ended)))
            }
            _ => response,
        })
    }
}

async fn run(request: Request, next: Next, is_long: bool) -> Result<Response> {
    let response = if is_long {
        // It only waits, and must stop doing so when its caller hangs up.
        AssertUnwindSafe(next.run(request)).catch_unwind().await.ok()
    } else {
        // A caller that hangs up must not leave a claim half done.
        tokio::spawn(next.run(request)).await.ok()
    };
    response.ok_or_else(|| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request's handler panicked"))
}

pub(crate) async fn guard(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let challenge = mcp::challenge(&guard.server, &route, request.headers());
    let mut response = guard.answer(&route, request, next).await.into_response();
    let status = response.status();
    if let (StatusCode::UNAUTHORIZED, Some(challenge)) = (status, challenge) {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    guard.server.runtime.note_request(&route, status.as_str(), began.elapsed().as_secs_f64());
    if status == StatusCode::INTERNAL_SERVER_ERROR {
        tracing::error!(route, "a request failed");
    }
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Gives the router's own refusals, which are plain text or empty, the form of a [`Problem`].
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    let is_problem = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON);
    if status.as_u16() < 400 || is_problem || response.extensions().get::<OwnProtocol>().is_some() {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let detail = match status {
        StatusCode::NOT_FOUND => "there is no such route; /openapi.json lists them".into(),
        StatusCode::METHOD_NOT_ALLOWED => "this route takes another method; /openapi.json lists them".into(),
        _ => String::from_utf8_lossy(&body),
    };
    Problem::new(status, detail).into_response()
}
