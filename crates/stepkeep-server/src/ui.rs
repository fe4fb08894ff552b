//! The web UI's files. They hold no data, so they need no token; the page sends one with each request.

use axum::extract::Path;
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};

use crate::problem::{Problem, Result};
use crate::route::{OPEN, Route};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../ui/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "actions.js",
    "api.js",
    "app.js",
    "attachments.css",
    "attachments.js",
    "base.css",
    "bulk.js",
    "chat.css",
    "chat.js",
    "choices.js",
    "compare.js",
    "composer.js",
    "controls.css",
    "controls.js",
    "dom.js",
    "drafts.js",
    "editor.js",
    "filters.js",
    "format.js",
    "frame.css",
    "gate.js",
    "gates.css",
    "gates.js",
    "graph.js",
    "history.js",
    "icon.svg",
    "inbox.js",
    "inputs.js",
    "journal.js",
    "json.js",
    "link.js",
    "lists.css",
    "live.js",
    "messages.js",
    "once.js",
    "outcome.js",
    "pager.js",
    "parts.css",
    "parts.js",
    "question.js",
    "run.css",
    "run.js",
    "runs.js",
    "schema.js",
    "session.js",
    "signin.js",
    "standing.js",
    "start.js",
    "text.css",
    "text.js",
    "timeline.js",
    "turn.js",
    "usage.css",
    "usage.js",
    "values.js",
    "workers.js",
];

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/", OPEN, "The web UI", async || Html(include_str!("../ui/index.html"))).answers_in("text/html"),
        Route::get("/ui/{file}", OPEN, "The web UI's files", file).answers_in("*/*"),
    ]
}

async fn file(Path(name): Path<String>) -> Result<Response> {
    let (_, text) =
        FILES.iter().find(|(known, _)| *known == name).ok_or_else(|| Problem::not_found("there is no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *text).into_response())
}
