//! The HTTP API and the web UI, in front of a runtime. The routes and their JSON are a promise: add to them, and
//! change nothing.
//!
//! A handler reads a request, asks the runtime's service, and writes the answer. It holds no rule of its own about runs.

mod ag_ui;
mod auth;
mod connections;
mod conversations;
mod diffs;
mod events;
mod gates;
mod guard;
mod markdown;
mod mcp;
mod memories;
mod oidc;
mod openai;
mod people;
mod problem;
mod reports;
mod request;
mod route;
mod router;
mod runs;
mod server;
mod sign_in;
mod status;
mod streams;
mod text;
mod ui;
mod upgrades;
mod uploads;
mod usage;
mod waits;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use stepkeep_runtime::{ClaimFilter, Runtime};
use tokio::net::TcpListener;

pub use crate::mcp::serve_mcp;
use crate::server::Server;
pub use crate::server::{DEFAULT_MAX_QUEUED, Options};

/// How long requests get to finish, once the worker has handed its runs back.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// Answers requests, and has the runtime [work](Runtime::work). Returns after [`Runtime::stop`].
pub fn serve(runtime: Runtime, listener: TcpListener, options: Options) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        runtime.start_telemetry();
        let filter = ClaimFilter::of_server(runtime.settings().mode);
        let router = router::router(Arc::new(Server::new(runtime.clone(), options)));
        // In a set, so that the task ends with this future.
        let mut requests = tokio::task::JoinSet::new();
        requests.spawn(connections::serve(listener, router, runtime.clone()));
        tokio::select! {
            () = runtime.work(filter) => {}
            () = runtime.clone().keep_indexing() => {}
        }
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, requests.join_next()).await;
    })
}
