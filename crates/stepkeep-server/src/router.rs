//! One list of routes, from which the router, the guard and the OpenAPI document are all made.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::{Extension, Json, Router, middleware};
use serde_json::Value;

use crate::guard::{self, Guard};
use crate::route::{self, Route};
use crate::server::Server;
use crate::{conversations, events, gates, openai, request, runs, status, ui, upgrades, webhooks};

fn routes() -> Vec<Route> {
    let own =
        Route::get("/openapi.json", "This document", async |Extension(document): Extension<Arc<Value>>| Json(document));
    let parts = [
        runs::routes(),
        upgrades::routes(),
        events::routes(),
        gates::routes(),
        conversations::routes(),
        webhooks::routes(),
        openai::routes(),
        status::routes(),
        ui::routes(),
    ];
    parts.into_iter().flatten().chain([own.open().answers::<Value>(200)]).collect()
}

pub(crate) fn router(server: Arc<Server>) -> Router {
    let routes = routes();
    let document = Arc::new(route::document(&routes));
    let guard = Arc::new(Guard::new(server.clone(), &routes));
    let mut router = Router::new();
    for route in routes {
        router = router.route(route.path, route.handler);
    }
    router
        .layer(DefaultBodyLimit::max(request::MAX_BODY))
        .layer(Extension(document))
        .layer(Extension(webhooks::Senders::default()))
        .layer(Extension(events::Streams::default()))
        .layer(middleware::from_fn_with_state(guard, guard::guard))
        .with_state(server)
}
