//! The HTTP API. Its routes and its JSON are a promise: add to them, and change nothing.

mod connections;
mod conversations;
mod events;
mod gates;
mod guard;
mod openai;
mod problem;
mod request;
mod route;
mod runs;
mod service;
mod ui;
mod webhooks;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;

use axum::{Extension, Json, Router, middleware};

pub(crate) use self::connections::serve;
use self::guard::Guard;
use self::route::Route;
use crate::Server;

type Api = axum::extract::State<Arc<Server>>;

/// The router and the OpenAPI document are both made from this list.
fn routes() -> Vec<Route> {
    let own =
        Route::get("/openapi.json", "This document", async |Extension(document): Extension<Arc<serde_json::Value>>| {
            Json(document)
        });
    let parts = [
        runs::routes(),
        events::routes(),
        gates::routes(),
        conversations::routes(),
        webhooks::routes(),
        openai::routes(),
        service::routes(),
        ui::routes(),
    ];
    parts.into_iter().flatten().chain([own.open().answers::<serde_json::Value>(200)]).collect()
}

pub(crate) fn router(server: Arc<Server>) -> Router {
    let routes = routes();
    let (document, guard) = (Arc::new(route::document(&routes)), Arc::new(Guard::new(server.clone(), &routes)));
    let router = routes.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler));
    router
        .layer(DefaultBodyLimit::max(request::MAX_BODY))
        .layer(Extension(document))
        .layer(Extension(webhooks::Senders::default()))
        .layer(Extension(events::Streams::default()))
        .layer(middleware::from_fn_with_state(guard, guard::guard))
        .with_state(server)
}
