//! The server itself: what it serves, who works for it, and how it is doing.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_core::{Data, Mode};
use stepkeep_runtime::Permission;
use stepkeep_store::Owner;

use crate::problem::Result;
use crate::route::{OPEN, Route};
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/flows", Permission::ReadOwn, "List what can be started", flows).answers::<Flows>(200),
        Route::get(
            "/v1/workers",
            Permission::ReadAll,
            "List the processes that are alive, and the runs that they hold",
            workers,
        )
        .answers::<Workers>(200),
        Route::get("/metrics", Permission::ReadAll, "Prometheus metrics", metrics)
            .answers_in("application/openmetrics-text"),
        Route::get("/healthz", OPEN, "Whether the server is up", async || "ok\n").answers_in("text/plain"),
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

async fn flows(caller: Caller) -> Result<Json<Flows>> {
    let (runtime, is_staff) = (&caller.server.runtime, caller.service.who().may(Permission::ReadAll));
    let flows = caller.service.programs()?.into_iter().map(|program| {
        let info = program.info();
        let mut flow = Flow {
            name: info.name.clone(),
            kind: info.kind.name(),
            description: info.description.clone(),
            input_schema: info.input_schema.clone(),
            triggers: Vec::new(),
            lacks: Vec::new(),
        };
        if is_staff {
            flow.triggers.extend(info.triggers.iter().map(|trigger| trigger.describe()));
            flow.lacks.extend(program.missing_requirements(runtime.settings()));
        }
        flow
    });
    let faults = if is_staff { runtime.registry().faults() } else { Vec::new() };
    let faults = faults.into_iter().map(|(file, message)| Fault { file: file.display().to_string(), message });
    Ok(Json(Flows { flows: flows.collect(), faults: faults.collect(), mode: runtime.settings().mode }))
}

async fn workers(caller: Caller) -> Result<Json<Workers>> {
    Ok(Json(Workers { workers: caller.service.workers().await? }))
}

async fn metrics(caller: Caller) -> Result<Response> {
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, media_type)], caller.server.runtime.metrics().await?).into_response())
}
