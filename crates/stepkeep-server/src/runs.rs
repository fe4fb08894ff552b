//! Starting, reading and ending runs.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Data, Mode, Queue, Settings, Status};
use stepkeep_engine::{Report, SummaryReport};
use stepkeep_runtime::{DrivenBy, RunRequest};
use stepkeep_store::{Filter, Summary};

use crate::events::Streams;
use crate::problem::{Problem, Result};
use crate::request::{JsonBody, Limit, cut_page, given, page_size, position};
use crate::route::Route;
use crate::server::{Api, Server};
use crate::waits::WaitQuery;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("/v1/runs", "Queue a run, or find the one with this id", start)
            .query::<WaitQuery>()
            .takes::<StartRun>()
            .answers::<Report>(201)
            .answers::<Report>(200),
        Route::get("/v1/runs", "List runs, newest first", list).query::<RunQuery>().answers::<Runs<Report>>(200),
        Route::get("/v1/summaries", "List runs without reading their journals", summaries)
            .query::<RunQuery>()
            .answers::<Runs<SummaryReport>>(200),
        Route::get("/v1/runs/{id}", "Read a run", show).query::<WaitQuery>().answers::<Report>(200),
        Route::post("/v1/runs/{id}/cancel", "End a run and its children, and undo their calls", cancel)
            .takes::<CancelRun>()
            .answers::<Report>(200),
        Route::post("/v1/runs/{id}/resume", "Queue a failed run again", resume).answers::<Report>(200),
        Route::post(
            "/v1/runs/{id}/fork",
            "Queue a run of the flow as it is served now, which reuses this one's results",
            fork,
        )
        .takes::<ForkRun>()
        .answers::<Report>(201)
        .answers::<Report>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StartRun {
    /// The name of an agent, a flow or a team that the server has loaded.
    flow: String,
    /// Default: an empty object.
    #[serde(default, deserialize_with = "given")]
    input: Option<Data>,
    id: Option<String>,
    user: Option<String>,
    topic: Option<String>,
    /// No looser than the server's own.
    mode: Option<Mode>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForkRun {
    id: Option<String>,
    /// This step, and all after it, run live.
    from: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelRun {
    /// Who cancels it, for the record. Default: `api`.
    by: Option<String>,
    /// Undo nothing.
    #[serde(default)]
    keep: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sender {
    /// Who this comes from, for the record. Default: `api`.
    pub(crate) by: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunQuery {
    status: Option<Status>,
    flow: Option<String>,
    /// Only the forks of this run.
    forked_from: Option<String>,
    /// Only the unfinished runs on this topic of `user`.
    queued_on: Option<String>,
    user: Option<String>,
    cursor: Option<String>,
    limit: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
struct Runs<T> {
    runs: Vec<T>,
    next: Option<String>,
}

impl Server {
    pub(crate) async fn report(&self, id: &str) -> Result<Json<Report>> {
        Ok(Json(self.service().report(id).await?))
    }

    /// One run that cannot be read does not hide the others.
    pub(crate) async fn reports(&self, runs: &[Summary]) -> Vec<Report> {
        let (reports, unreadable) = self.service().reports(runs).await;
        for (run, error) in unreadable {
            tracing::error!(run, %error, "left a run out of a list");
        }
        reports
    }

    async fn queue(&self, request: RunRequest) -> Result<(StatusCode, Json<Report>)> {
        let started = self.service().start(request, DrivenBy::AnyWorker).await?;
        let status = if started.is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, self.report(started.handle.id()).await?))
    }

    async fn page(&self, query: RunQuery) -> Result<Runs<Summary>> {
        if query.user.is_some() && query.queued_on.is_none() {
            return Err(Problem::unfit("`user` says whose topic `queued_on` names, and needs that"));
        }
        let (size, after) = (page_size(query.limit)?, position(query.cursor.as_deref())?);
        let queued_on =
            Settings { user: query.user, topic: query.queued_on, ..Settings::default() }.topic().map(Queue::Topic);
        let filter = Filter {
            status: query.status,
            flow: query.flow,
            forked_from: query.forked_from,
            queued_on,
            newest_first: true,
            after,
            limit: Some(size + 1),
            ..Filter::default()
        };
        let mut runs = self.service().list(filter).await?;
        Ok(Runs { next: cut_page(&mut runs, size, |run| run.number), runs })
    }
}

async fn start(
    State(server): Api,
    Query(query): Query<WaitQuery>,
    Extension(streams): Extension<Streams>,
    JsonBody(asked): JsonBody<StartRun>,
) -> Result<impl IntoResponse> {
    let program = server.runtime.registry().get(&asked.flow)?;
    let own = server.runtime.settings().clone();
    let settings = Settings { user: asked.user, topic: asked.topic, mode: asked.mode.unwrap_or(own.mode), ..own };
    let input = asked.input.unwrap_or_else(|| Arc::new(json!({})));
    let request = RunRequest::new(program, asked.id, input, settings)?;
    let wait = query.check(request.id(), streams)?;
    let (status, report) = server.queue(request).await?;
    Ok((status, wait, report))
}

async fn fork(
    State(server): Api,
    Path(id): Path<String>,
    JsonBody(asked): JsonBody<ForkRun>,
) -> Result<(StatusCode, Json<Report>)> {
    let service = server.service();
    let original = service.start_of(&id).await?;
    let program = server.runtime.registry().get(&original.flow)?;
    let settings = service.settings_for_fork(&original);
    server.queue(RunRequest::fork(&original, asked.from, program, asked.id, settings)?).await
}

async fn list(State(server): Api, Query(query): Query<RunQuery>) -> Result<Json<Runs<Report>>> {
    let Runs { runs, next } = server.page(query).await?;
    Ok(Json(Runs { runs: server.reports(&runs).await, next }))
}

async fn summaries(State(server): Api, Query(query): Query<RunQuery>) -> Result<Json<Runs<SummaryReport>>> {
    let Runs { runs, next } = server.page(query).await?;
    Ok(Json(Runs { runs: runs.into_iter().map(SummaryReport::from).collect(), next }))
}

async fn show(
    State(server): Api,
    Path(id): Path<String>,
    Query(query): Query<WaitQuery>,
    Extension(streams): Extension<Streams>,
) -> Result<impl IntoResponse> {
    Ok((query.check(&id, streams)?, server.report(&id).await?))
}

async fn cancel(
    State(server): Api,
    Path(id): Path<String>,
    JsonBody(CancelRun { by, keep }): JsonBody<CancelRun>,
) -> Result<Json<Report>> {
    server.service_for(by).cancel(&id, keep).await?;
    server.report(&id).await
}

async fn resume(State(server): Api, Path(id): Path<String>) -> Result<Json<Report>> {
    server.service().resume(&id).await?;

    server.report(&id).await
}
