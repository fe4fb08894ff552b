//! Totals.

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use stepkeep_engine::{UsageQuery, UsageSummary};
use stepkeep_runtime::Permission;

use crate::problem::Result;
use crate::request::parse_time;
use crate::route::Route;
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    let summary = "Total runs, tokens, cost and time at gates, by day, flow, model and user";
    vec![Route::get("/v1/usage", Permission::ReadAll, summary, usage).query::<Period>().answers::<UsageSummary>(200)]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Period {
    /// A date. Default: 30 days before `until`.
    since: Option<String>,
    /// The period ends before this date. Default: tomorrow.
    until: Option<String>,
    flow: Option<String>,
    user: Option<String>,
}

async fn usage(
    caller: Caller,
    Query(Period { since, until, flow, user }): Query<Period>,
) -> Result<Json<UsageSummary>> {
    let query = UsageQuery { since: parse_time(since.as_deref())?, until: parse_time(until.as_deref())?, flow, user };
    Ok(Json(caller.service.usage(query).await?))
}
