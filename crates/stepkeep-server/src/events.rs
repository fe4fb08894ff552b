//! Readings of one journal: its events, its state at any point, and its graph.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_core::ScopeId;
use stepkeep_draw::Picture;
use stepkeep_runtime::Permission;
use stepkeep_runtime::watch::{Text, Update};

use crate::problem::{Problem, Result};
use crate::route::Route;
use crate::server::Caller;
use crate::streams::sse;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/runs/{id}/events", Permission::ReadOwn, "Follow a run's journal until the run ends", events)
            .query::<EventQuery>()
            .header("Last-Event-ID", "The same as `after`, which it overrules.")
            .answers_in("text/event-stream"),
        Route::get(
            "/v1/runs/{id}/watch",
            Permission::ReadOwn,
            "Follow a run's steps, calls and text, from its beginning",
            watch,
        )
        .answers_in("text/event-stream"),
        Route::get("/v1/runs/{id}/state", Permission::ReadAll, "Read the state as it was after one entry", state)
            .query::<StateQuery>()
            .answers::<StateAt>(200),
        Route::get("/v1/runs/{id}/graph", Permission::ReadAll, "Draw the run's flow", graph)
            .query::<GraphQuery>()
            .answers_in("image/svg+xml"),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EventQuery {
    /// Begin after the entry with this `seq`.
    after: Option<u32>,
    /// With false, it ends at the last entry that there is now.
    follow: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StateQuery {
    /// Default: the last.
    seq: Option<u32>,
    /// That of this child run.
    scope: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GraphQuery {
    /// That of this child run.
    scope: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct StateAt {
    seq: u64,
    state: Value,
    /// The latest output of each step that had finished.
    steps: Value,
}

async fn events(
    caller: Caller,
    Path(id): Path<String>,
    Query(query): Query<EventQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let after = last_event_id(&headers)?.or(query.after).unwrap_or(0).into();
    let mut follower = caller.service.follow(&id, after);
    if query.follow == Some(false) {
        follower = follower.without_waiting();
    }
    // Once the stream has begun, it has no way to say that the journal cannot be read.
    let first = follower.updates().await?;
    let reader = (caller.server.clone(), follower, first, caller.open_stream()?);
    Ok(sse(reader, |(server, mut follower, mut first, permit)| async move {
        let updates = match first.take() {
            Some(updates) => updates,
            // After a fault of the store, the client reconnects.
            None => follower.updates().await.ok()??,
        };
        if updates.is_empty() && server.runtime.is_stopped() {
            return None;
        }
        Some((updates.into_iter().map(to_event).collect(), (server, follower, None, permit)))
    }))
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u32>> {
    let Some(header) = headers.get("last-event-id").filter(|header| !header.is_empty()) else { return Ok(None) };
    match header.to_str().map(str::parse) {
        Ok(Ok(seq)) => Ok(Some(seq)),
        _ => Err(Problem::invalid("Last-Event-ID must be an entry's `seq`")),
    }
}

async fn watch(caller: Caller, Path(id): Path<String>) -> Result<Response> {
    let mut watch = caller.service.watch(&id);
    let first = watch.next().await?;
    Ok(sse(
        (caller.server.clone(), watch, first, caller.open_stream()?),
        |(server, mut watch, mut first, permit)| async move {
            let events = match first.take() {
                Some(events) => events,
                None => watch.next().await.ok()??,
            };
            if events.is_empty() && server.runtime.is_stopped() {
                return None;
            }
            let events = events
                .iter()
                .filter_map(|event| event.to_json())
                .map(|data| Event::default().event(data["type"].as_str().unwrap_or_default()).data(data.to_string()));
            Some((events.collect(), (server, watch, None, permit)))
        },
    ))
}

fn to_event(update: Update) -> Event {
    match update {
        Update::Record(record) => {
            let data = json!(record);
            Event::default()
                .id(record.seq.to_string())
                .event(data["type"].as_str().unwrap_or_default())
                .data(data.to_string())
        }
        Update::Text(Text { effect, text, .. }) => {
            let data =
                json!({"type": "text", "provisional": true, "visit": effect.visit, "key": effect.key, "text": text});
            Event::default().event("text").data(data.to_string())
        }
    }
}

async fn state(caller: Caller, Path(id): Path<String>, Query(query): Query<StateQuery>) -> Result<Json<StateAt>> {
    let run = caller.service.run_at(&id, query.seq.map_or(u64::MAX, u64::from)).await?;
    let view = &run
        .scope(scope(query.scope))
        .ok_or_else(|| Problem::not_found("the run had no such child at that entry"))?
        .view;
    let steps = view.steps.iter().map(|(step, (_, output))| (step.clone(), Value::clone(output))).collect();
    Ok(Json(StateAt { seq: run.seq(), state: view.state.to_value(), steps }))
}

async fn graph(caller: Caller, Path(id): Path<String>, Query(query): Query<GraphQuery>) -> Result<Response> {
    let graph = caller.service.graph(&id, scope(query.scope)).await?;
    let picture = Picture::new(&*graph.ok_or_else(|| Problem::not_found("the run has no such child"))?);
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], picture.svg()).into_response())
}

fn scope(given: Option<u32>) -> ScopeId {
    given.map_or(ScopeId::ROOT, |scope| ScopeId(scope.into()))
}
