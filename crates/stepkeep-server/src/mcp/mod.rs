//! Agents, flows and teams as MCP tools, over HTTP and on a pair of streams.
//!
//! A call starts a run, and a task is that run under its own id. So nothing is lost with the connection or the server.

mod call;
mod handler;
mod questions;
mod repeats;
mod results;
mod sessions;
mod tools;

use std::sync::Arc;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request};
use axum::response::Response;
use axum::{Extension, Json};
use futures::StreamExt;
use futures::future::BoxFuture;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use stepkeep_http::Url;
use stepkeep_runtime::{ClaimFilter, Permission, Runtime, Who};
use tokio::io::{AsyncRead, AsyncWrite};

use self::handler::Handler;
use self::repeats::Repeats;
use self::sessions::Sessions;
use crate::guard::OwnProtocol;
use crate::problem::{Problem, Result};
use crate::request::{MAX_BODY, RawBody};
use crate::route::{OPEN, Route};
use crate::server::{Api, Caller, DEFAULT_MAX_QUEUED, Options, Server};

const PATH: &str = "/mcp";
const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(crate) fn routes() -> Vec<Route> {
    let metadata_at = |path| Route::get(path, OPEN, "Say who issues tokens for /mcp", metadata).answers::<Value>(200);
    vec![
        Route::post(PATH, Permission::ReadOwn, "Send a message of the Model Context Protocol", answer)
            .long()
            .takes::<Value>()
            .answers::<Value>(200)
            .answers_in("text/event-stream"),
        Route::get(PATH, Permission::ReadOwn, "Listen to an MCP session", answer)
            .long()
            .answers_in("text/event-stream"),
        Route::delete(PATH, Permission::ReadOwn, "End an MCP session", answer).answers::<Value>(202),
        metadata_at(METADATA),
        metadata_at("/.well-known/oauth-protected-resource/mcp"),
    ]
}

/// Answers one client, who is `user`, and has the runtime work. Returns once the client has left or the runtime is stopped.
pub fn serve_mcp(
    runtime: Runtime,
    user: String,
    input: Box<dyn AsyncRead + Send + Unpin>,
    output: Box<dyn AsyncWrite + Send + Unpin>,
) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let server =
            Arc::new(Server::new(runtime.clone(), Options { token: String::new(), max_queued: DEFAULT_MAX_QUEUED }));
        let client = Caller { service: server.service(Who::Trusted(user)), server };
        let answering = async {
            match Handler::new(runtime.clone(), Some(client), Arc::default()).serve((input, output)).await {
                Ok(running) => drop(running.waiting().await),
                Err(error) => tracing::warn!(%error, "the client has left before its first request"),
            }
            runtime.stop();
            std::future::pending().await
        };
        tokio::select! {
            () = runtime.work_without_triggers(ClaimFilter::of_server(runtime.settings().mode)) => {}
            () = answering => {}
        }
    })
}

#[derive(Clone)]
pub(crate) struct Transport(Arc<StreamableHttpService<Handler, LocalSessionManager>>);

impl Transport {
    pub(crate) fn new(server: &Server) -> Self {
        let runtime = &server.runtime;
        let own = runtime
            .host()
            .public_url
            .iter()
            .filter_map(|url| Some(Url::parse(url).ok()?.origin().ascii_serialization()));
        let on_this_machine = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"].map(String::from);
        let origins = own.chain(runtime.people().allowed_origins.clone()).chain(on_this_machine);
        // The Host header is not checked: a page that uses DNS rebinding has no token, and its origin is refused.
        let mut config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_allowed_origins(origins)
            .with_max_request_body_bytes(MAX_BODY);
        config.session_store = Some(Arc::new(Sessions(runtime.clone())));
        let (runtime, repeats) = (runtime.clone(), Arc::<Repeats>::default());
        Self(Arc::new(StreamableHttpService::new(
            move || Ok(Handler::new(runtime.clone(), None, repeats.clone())),
            Arc::default(),
            config,
        )))
    }
}

async fn answer(
    caller: Caller,
    Extension(transport): Extension<Transport>,
    head: Parts,
    body: RawBody,
) -> Result<Response> {
    let permit = caller.open_stream()?;
    // A call has its answer when the server stops, and a session's own stream would never end.
    let (is_endless, stopped) = (head.method == Method::GET, caller.server.runtime.stopped());
    let end = async move {
        let _permit = permit;
        if is_endless { stopped.await } else { std::future::pending().await }
    };
    let answered = transport.0.handle(Request::from_parts(head, Body::from(body.0))).await;
    let mut response = answered.map(|body| Body::from_stream(Body::new(body).into_data_stream().take_until(end)));
    response.extensions_mut().insert(OwnProtocol);
    Ok(response)
}

/// As RFC 9728 has it.
async fn metadata(server: Api, headers: HeaderMap) -> Result<Json<Value>> {
    let issuer = server
        .issuer
        .as_ref()
        .ok_or_else(|| Problem::not_found("this server has no [oidc]; give the client a token"))?;
    let mut metadata = json!({
        "resource": format!("{}{PATH}", server.address(&headers)),
        "resource_name": "Stepkeep",
        "authorization_servers": [issuer.config.issuer],
        "bearer_methods_supported": ["header"],
    });
    if !issuer.config.scopes.is_empty() {
        metadata["scopes_supported"] = json!(issuer.config.scopes);
    }
    Ok(Json(metadata))
}

/// For a 401 on this route, if a client can sign in by itself.
pub(crate) fn challenge(server: &Server, route: &str, headers: &HeaderMap) -> Option<HeaderValue> {
    if route != PATH || server.issuer.is_none() {
        return None;
    }
    format!("Bearer resource_metadata=\"{}{METADATA}{PATH}\"", server.address(headers)).parse().ok()
}

/// The `aud` of a token that is only for this route. It needs `public_url`, since a request's Host header cannot be trusted.
pub(crate) fn audience(server: &Server, route: &str) -> Option<String> {
    let public_url = server.runtime.host().public_url.as_ref()?;
    (route == PATH).then(|| format!("{public_url}{PATH}"))
}
