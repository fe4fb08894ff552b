//! Gates, and what decides them.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepkeep_core::{Data, Decision, GateId, GateKind};
use stepkeep_engine::{GateDecision, GateDetails, GateOutcome, GateReport, Inbox, InboxQuery, Report, Signal};
use stepkeep_runtime::Permission;
use stepkeep_store::Filter;

use crate::problem::{Problem, Result};
use crate::request::{JsonBody, Limit, RawBody, cut_page, delivery, given, page_size, parse_cursor};
use crate::route::Route;
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/gates", Permission::ReadOwn, "List the open gates of all runs, oldest run first", list)
            .query::<GateQuery>()
            .answers::<GatePage>(200),
        Route::get("/v1/inbox", Permission::ReadAll, "Search the open gates, most urgent first", inbox)
            .query::<InboxSearch>()
            .answers::<Inbox>(200),
        Route::get("/v1/runs/{id}/gates", Permission::ReadAll, "Read a run's open gates", inbox_of)
            .query::<FirstGates>()
            .answers::<Inbox>(200),
        Route::get("/v1/runs/{id}/gates/{gate}", Permission::SignedIn, "Read an open gate", show)
            .answers::<GateDetails>(200),
        Route::get(
            "/v1/runs/{id}/gates/{gate}/outcome",
            Permission::SignedIn,
            "Read what has become of a gate",
            outcome,
        )
        .answers::<GateOutcome>(200),
        Route::post("/v1/runs/{id}/gates/{gate}", Permission::Decide, "Decide a gate", decide)
            .takes::<Decide>()
            .answers::<Report>(200),
        Route::post(
            "/v1/runs/{id}/signals/{event}",
            Permission::Operate,
            "Send an event, whose value is the body",
            signal,
        )
        .query::<SignalQuery>()
        .header("Idempotency-Key", "The run takes one signal for each key.")
        .takes::<serde_json::Value>()
        .answers::<Report>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GateQuery {
    flow: Option<String>,
    cursor: Option<String>,
    /// Of runs, each with all its gates.
    limit: Option<Limit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct InboxSearch {
    /// Words that begin those of its prompt, its arguments or its run.
    search: Option<String>,
    flow: Option<String>,
    kind: Option<GateKind>,
    /// Only those that wait for the caller.
    #[serde(default)]
    mine: bool,
    limit: Option<Limit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FirstGates {
    limit: Option<Limit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SignalQuery {
    /// Who this comes from, for the record. Only the server's own token can say.
    by: Option<String>,
    /// It is refused if this gate has closed, so that it does not end a later wait.
    gate: Option<GateId>,
}

#[derive(Serialize, JsonSchema)]
struct GatePage {
    gates: Vec<GateReport>,
    next: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Decide {
    decision: Verb,
    /// With `approve`: the arguments to run the tool with instead.
    args: Option<Data>,
    /// With `reject`.
    reason: Option<String>,
    /// With `answer`.
    #[serde(default, deserialize_with = "given")]
    value: Option<Data>,
    /// The gate's `digest` as you saw it. The decision is refused if the arguments have been edited since.
    digest: Option<String>,
    /// Who decides, for the record. Only the server's own token can say.
    by: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Verb {
    Approve,
    Reject,
    Answer,
}

async fn list(caller: Caller, Query(query): Query<GateQuery>) -> Result<Json<GatePage>> {
    let (size, after) = (page_size(query.limit)?, parse_cursor(query.cursor.as_deref())?);
    let filter = Filter { with_open_gates: true, flow: query.flow, after, limit: Some(size + 1), ..Filter::default() };
    let mut runs = caller.service.list(filter).await?;
    let next = cut_page(&mut runs, size, |run| run.number);
    Ok(Json(GatePage { gates: caller.reports(&runs).await.into_iter().flat_map(|run| run.gates).collect(), next }))
}

async fn show(caller: Caller, Path((id, gate)): Path<(String, String)>) -> Result<Json<GateDetails>> {
    Ok(Json(caller.service.gate(&id, gate.parse().map_err(Problem::not_found)?).await?))
}

async fn inbox(caller: Caller, Query(asked): Query<InboxSearch>) -> Result<Json<Inbox>> {
    let InboxSearch { search: text, flow, kind, mine, limit } = asked;
    Ok(Json(caller.service.inbox(InboxQuery { text, flow, kind, mine, limit: page_size(limit)? }).await?))
}

async fn inbox_of(caller: Caller, Path(id): Path<String>, Query(asked): Query<FirstGates>) -> Result<Json<Inbox>> {
    Ok(Json(caller.service.inbox_of(&id, page_size(asked.limit)?).await?))
}

async fn outcome(caller: Caller, Path((id, gate)): Path<(String, String)>) -> Result<Json<GateOutcome>> {
    Ok(Json(caller.service.gate_outcome(&id, gate.parse().map_err(Problem::not_found)?).await?))
}

async fn decide(
    caller: Caller,
    Path((id, gate)): Path<(String, String)>,
    JsonBody(asked): JsonBody<Decide>,
) -> Result<Json<Report>> {
    let gate = gate.parse().map_err(Problem::not_found)?;
    let has_value = asked.value.as_ref().is_some_and(|value| !value.is_null());
    let decision = match (asked.decision, asked.args, asked.reason, asked.value) {
        (Verb::Approve, args, None, _) if !has_value => Decision::Approve { args },
        (Verb::Reject, None, reason, _) if !has_value => Decision::Reject { reason },
        (Verb::Answer, None, None, Some(value)) => Decision::Answer { value },
        _ => {
            return Err(Problem::invalid(
                "`approve` may have `args`, `reject` may have `reason`, and `answer` needs `value`",
            ));
        }
    };
    caller.service_as(asked.by).decide(&id, GateDecision { gate: Some(gate), decision, digest: asked.digest }).await?;
    caller.report(&id).await
}

async fn signal(
    caller: Caller,
    Path((id, event)): Path<(String, String)>,
    Query(SignalQuery { by, gate }): Query<SignalQuery>,
    headers: HeaderMap,
    body: RawBody,
) -> Result<Json<Report>> {
    if let Some(gate) = gate {
        caller.service.gate(&id, gate).await?;
    }
    let signal = Signal { delivery: delivery(&headers, &event), event, value: body.json()?.unwrap_or_default().into() };
    caller.service_as(by).signal(&id, signal).await?;
    caller.report(&id).await
}
