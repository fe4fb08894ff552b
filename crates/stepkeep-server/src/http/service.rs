//! The server itself: what it serves, who works for it, and how it is doing.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_core::{Data, Mode, Status};
use stepkeep_store::Owner;

use super::Api;
use super::problem::Result;
use super::route::Route;

pub(super) fn routes() -> Vec<Route> {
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
    let flows = server.catalog.all().into_iter().map(|served| Flow {
        name: served.name.clone(),
        kind: served.manifest.kind().name(),
        description: served.manifest.description().into(),
        input_schema: served.manifest.input_schema().cloned(),
        triggers: served.manifest.triggers().iter().map(|trigger| trigger.describe()).collect(),
        lacks: served.manifest.missing_requirements(&server.options.settings).into_iter().collect(),
    });
    let secrets = server.worker.host.secrets();
    let faults = server.catalog.faults().into_iter().map(|(file, mut message)| {
        secrets.redact_text(&mut message);
        Fault { file: file.display().to_string(), message }
    });
    Json(Flows { flows: flows.collect(), faults: faults.collect(), mode: server.options.settings.mode })
}

async fn workers(State(server): Api) -> Result<Json<Workers>> {
    Ok(Json(Workers { workers: server.engine().store().owners().await? }))
}

async fn metrics(State(server): Api) -> Result<Response> {
    let metrics = &server.worker.telemetry.metrics;
    for status in Status::ALL.into_iter().filter(|status| !status.has_ended()) {
        metrics.stored(status, server.engine().store().count(status).await?);
    }
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.text())
        .into_response())
}
