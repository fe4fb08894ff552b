//! The web UI's files. They hold no data, so they need no token; the page sends one with each request.

use axum::extract::Path;
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};

use super::problem::{Problem, Result};
use super::route::Route;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../ui/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!["app.js"];

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/", "The web UI", async || Html(include_str!("../../ui/index.html")))
            .open()
            .answers_in("text/html"),
        Route::get("/ui/{file}", "The web UI's files", file).open().answers_in("*/*"),
    ]
}

async fn file(Path(name): Path<String>) -> Result<Response> {
    let (_, text) =
        FILES.iter().find(|(known, _)| *known == name).ok_or_else(|| Problem::missing("there is no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *text).into_response())
}
