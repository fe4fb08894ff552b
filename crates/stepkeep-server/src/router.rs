//! One list of routes, from which the router, the guard and the OpenAPI document are all made.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, Method, header};
use axum::{Extension, Json, Router, middleware};
use serde_json::Value;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::guard::{self, Guard};
use crate::route::{self, OPEN, Route};
use crate::server::Server;
use crate::{
    ag_ui, conversations, events, gates, mcp, memories, openai, people, request, runs, sign_in, status, text, ui,
    upgrades, usage, webhooks,
};

fn routes() -> Vec<Route> {
    let own = Route::get("/openapi.json", OPEN, "This document", async |Extension(document): Extension<Arc<Value>>| {
        Json(document)
    });
    let parts = [
        runs::routes(),
        upgrades::routes(),
        events::routes(),
        gates::routes(),
        conversations::routes(),
        memories::routes(),
        people::routes(),
        sign_in::routes(),
        webhooks::routes(),
        openai::routes(),
        mcp::routes(),
        ag_ui::routes(),
        usage::routes(),
        text::routes(),
        status::routes(),
        ui::routes(),
    ];
    parts.into_iter().flatten().chain([own.answers::<Value>(200)]).collect()
}

pub(crate) fn router(server: Arc<Server>) -> Router {
    let routes = routes();
    let document = Arc::new(route::document(&routes));
    let guard = Arc::new(Guard::new(server.clone(), &routes));
    let mut router = Router::new();
    for route in routes {
        router = router.route(route.path, route.handler);
    }
    router = router
        .layer(DefaultBodyLimit::max(request::MAX_BODY))
        .layer(Extension(document))
        .layer(Extension(mcp::Transport::new(&server)))
        .layer(Extension(webhooks::UnverifiedLimit::default()))
        .layer(Extension(sign_in::SignInLimit::default()))
        .layer(middleware::from_fn_with_state(guard, guard::guard));
    let origins = &server.runtime.people().allowed_origins;
    if !origins.is_empty() {
        router = router.layer(cors(origins));
    }
    router.with_state(server)
}

/// It allows no cookies. A page has only what its token gives it.
fn cors(origins: &[String]) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().filter_map(|origin| origin.parse().ok())))
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER, header::WWW_AUTHENTICATE, HeaderName::from_static("mcp-session-id")])
        .max_age(Duration::from_secs(600))
}
