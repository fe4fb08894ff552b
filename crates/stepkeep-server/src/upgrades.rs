//! Moving runs to their flows as they are served now.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepkeep_core::Renames;
use stepkeep_runtime::{Error, Permission, UpgradeReport, UpgradeRequest, UpgradeTarget};

use crate::problem::{Problem, Result};
use crate::request::JsonBody;
use crate::route::Route;
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    let summary = "Move unfinished and failed runs to their flows as they now are";
    vec![
        Route::post("/v1/upgrades", Permission::Operate, summary, upgrade)
            .takes::<UpgradeRuns>()
            .answers::<UpgradeReport>(200),
        Route::get("/v1/runs/{id}/flow", Permission::ReadAll, "Say whether the run's flow has changed since", flow)
            .answers::<FlowStatus>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UpgradeRuns {
    /// Default: all runs of `flow` that are unfinished or can be resumed.
    #[serde(default)]
    runs: Vec<String>,
    flow: Option<String>,
    /// The new names of steps, by their old ones.
    #[serde(default)]
    rename: Renames,
    /// Say what would change, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Who upgrades them, for the record. Only the server's own token can say.
    by: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct FlowStatus {
    changed: bool,
    /// Why its file does not load now.
    fault: Option<String>,
}

async fn flow(caller: Caller, Path(id): Path<String>) -> Result<Json<FlowStatus>> {
    Ok(Json(match caller.service.is_outdated(&id).await {
        Err(error @ Error::File(_)) => {
            FlowStatus { changed: true, fault: Some(caller.server.runtime.host().redacted(&error)) }
        }
        changed => FlowStatus { changed: changed?, fault: None },
    }))
}

async fn upgrade(caller: Caller, JsonBody(asked): JsonBody<UpgradeRuns>) -> Result<Json<UpgradeReport>> {
    let UpgradeRuns { runs, flow, rename, dry_run, by } = asked;
    // A caller's empty list must not stand for every run in the store.
    if runs.is_empty() && flow.is_none() {
        return Err(Problem::invalid("name the `runs` to upgrade, or their `flow`"));
    }
    let request = UpgradeRequest { ids: runs, flow, target: UpgradeTarget::Current, renames: rename, dry_run };
    Ok(Json(caller.service_as(by).upgrade(request).await?))
}
