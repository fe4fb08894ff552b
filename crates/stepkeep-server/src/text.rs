//! What the web UI needs done to text, and has no library for.

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepkeep_runtime::Permission;

use crate::markdown::Node;
use crate::problem::{Problem, Result};
use crate::request::JsonBody;
use crate::route::Route;
use crate::{diffs, markdown};

const MAX_TEXT: usize = 1 << 20;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post(
            "/v1/markdown",
            Permission::SignedIn,
            "Read Markdown into trees that hold no markup",
            read_markdown,
        )
        .takes::<Texts>()
        .answers::<Trees>(200),
        Route::post("/v1/diff", Permission::SignedIn, "Compare two texts, line by line", compare)
            .takes::<Versions>()
            .answers::<Difference>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Texts {
    #[schemars(length(max = 1000))]
    texts: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Trees {
    /// One for each text.
    trees: Vec<Vec<Node>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Versions {
    old: String,
    new: String,
}

#[derive(Serialize, JsonSchema)]
struct Difference {
    /// In the unified format.
    diff: String,
}

async fn read_markdown(JsonBody(Texts { texts }): JsonBody<Texts>) -> Result<Json<Trees>> {
    let size = texts.iter().map(|text| text.len() + 1).sum();
    work_on(size, move || Trees { trees: texts.iter().map(|text| markdown::read(text)).collect() }).await
}

async fn compare(JsonBody(Versions { old, new }): JsonBody<Versions>) -> Result<Json<Difference>> {
    work_on(old.len() + new.len(), move || Difference { diff: diffs::unified(&old, &new) }).await
}

async fn work_on<T: Send + 'static>(size: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<Json<T>> {
    if size > MAX_TEXT {
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the texts pass the limit of 1 MiB"));
    }
    tokio::task::spawn_blocking(work)
        .await
        .map(Json)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
