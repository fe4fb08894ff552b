//! The server itself: what it serves, who works for it, and how it is doing.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_core::{Data, Mode};
use stepkeep_store::Owner;

use crate::problem::Result;
use crate::route::Route;
use crate::server::Api;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/flows", "List what can be started", flows).answers::<Flows>(200),
        Route::get("/v1/workers", "List the processes that are alive, and the runs that they hold", workers)
            .answers::<Workers>(200),
        Route::get("/metrics", "Prometheus metrics", metrics).answers_in("application/openmetrics-text"),
        Route::get("/healthz", "Whether the server is up", async || "ok\n").open().answers_in("text/plain"),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Flows {
    flows: Vec<Flow>,
    /// The files that do not load. An earlier version of each may still be served.
    faults: Vec<Fault>,
    mode: Mode,
}

#[derive(Serialize, JsonSchema)]
struct Flow {
    name: String,
    /// `agent`, `flow` or `team`.
    kind: &'static str,
    description: String,
    input_schema: Option<Data>,
    triggers: Vec<String>,
    /// What this server would need in order to drive it.
    lacks: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Fault {
    file: String,
    message: String,
}

#[derive(Serialize, JsonSchema)]
struct Workers {
    workers: Vec<Owner>,
}

async fn flows(State(server): Api) -> Json<Flows> {
    let (registry, settings) = (server.runtime.registry(), server.runtime.settings());
    let flows = registry.served().into_iter().map(|program| {
        let info = program.info();
        Flow {
            name: info.name.clone(),
            kind: info.kind.name(),
            description: info.description.clone(),
            input_schema: info.input_schema.clone(),
            triggers: info.triggers.iter().map(|trigger| trigger.describe()).collect(),
            lacks: program.missing_requirements(settings).into_iter().collect(),
        }
    });
    let faults =
        registry.faults().into_iter().map(|(file, message)| Fault { file: file.display().to_string(), message });
    Json(Flows { flows: flows.collect(), faults: faults.collect(), mode: settings.mode })
}

async fn workers(State(server): Api) -> Result<Json<Workers>> {
    Ok(Json(Workers { workers: server.service().workers().await? }))
}

async fn metrics(State(server): Api) -> Result<Response> {
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, media_type)], server.runtime.metrics().await?).into_response())
}
