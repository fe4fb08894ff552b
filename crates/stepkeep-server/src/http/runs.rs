//! Starting, reading and ending runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Data, Mode, Settings, Status, Timestamp, did_you_mean, json};
use stepkeep_engine::{NewRun, Report, Started, fork_of};
use stepkeep_store::{Filter, Summary};

use super::Api;
use super::problem::{Problem, Result};
use super::request::{JsonBody, Limit, cut_page, given, page_size, position, sender};
use super::route::Route;
use crate::Server;
use crate::catalog::Served;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/v1/runs", "Queue a run, or find the one with this id", start)
            .takes::<StartRun>()
            .answers::<Report>(201)
            .answers::<Report>(200),
        Route::get("/v1/runs", "List runs, newest first", list).query::<RunQuery>().answers::<Runs<Report>>(200),
        Route::get("/v1/summaries", "List runs without reading their journals", summaries)
            .query::<RunQuery>()
            .answers::<Runs<RunSummary>>(200),
        Route::get("/v1/runs/{id}", "Read a run", show).answers::<Report>(200),
        Route::post("/v1/runs/{id}/cancel", "End a run and its children", cancel)
            .takes::<Sender>()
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
pub(super) struct Sender {
    /// Who this comes from, for the record. Default: `api`.
    pub(super) by: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunQuery {
    status: Option<Status>,
    flow: Option<String>,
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

#[derive(Serialize, JsonSchema)]
struct RunSummary {
    id: String,
    flow: String,
    status: Status,
    created_at: Timestamp,
    updated_at: Timestamp,
}

impl Server {
    pub(super) fn served(&self, name: &str) -> Result<Arc<Served>> {
        self.catalog.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.catalog.all().iter().map(|served| served.name.as_str()));
            Problem::missing(format!("this server has no `{}`; {hint}", json::excerpt(name, 100)))
        })
    }

    /// Starts a run that a request asks for.
    pub(super) async fn accept(&self, served: &Served, new: NewRun) -> Result<Started> {
        if self.is_full().await? && self.engine().store().summary(&new.id).await.is_err() {
            let detail = format!("the queue is at its limit of {} runs; try again later", self.options.max_queued);
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        Ok(self.start(served, new).await?)
    }

    pub(super) async fn report(&self, id: &str) -> Result<Json<Report>> {
        Ok(Json(self.engine().report(id).await?))
    }

    /// One run that cannot be read does not hide the others.
    pub(super) async fn reports(&self, runs: &[Summary]) -> Vec<Report> {
        let (reports, unreadable) = self.engine().reports(runs).await;
        unreadable.iter().for_each(|(id, error)| {
            self.worker.log.error("left a run out of a list", json!({"run": id, "error": error.to_string()}))
        });
        reports
    }

    fn allow(&self, mode: Mode) -> Result<Mode> {
        let own = self.options.settings.mode;
        let detail =
            || format!("the server's mode is {}, so a request cannot set a run going in {}", json!(own), json!(mode));
        if mode > own { Err(Problem::new(StatusCode::FORBIDDEN, detail())) } else { Ok(mode) }
    }

    async fn queue(&self, served: &Served, new: NewRun) -> Result<(StatusCode, Json<Report>)> {
        let id = new.id.clone();
        let status = if self.accept(served, new).await? == Started::New { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, self.report(&id).await?))
    }

    async fn page(&self, query: RunQuery) -> Result<Runs<Summary>> {
        if query.user.is_some() && query.queued_on.is_none() {
            return Err(Problem::unfit("`user` says whose topic `queued_on` names, and needs that"));
        }
        let (size, after) = (page_size(query.limit)?, position(query.cursor.as_deref())?);
        let queued_on = Settings { user: query.user, topic: query.queued_on, ..Settings::default() }.topic();
        let filter = Filter {
            status: query.status,
            flow: query.flow,
            queued_on,
            newest_first: true,
            after,
            limit: Some(size + 1),
            ..Filter::default()
        };
        let mut runs = self.engine().store().list(filter).await?;
        Ok(Runs { next: cut_page(&mut runs, size, |run| run.number), runs })
    }
}

async fn start(State(server): Api, JsonBody(asked): JsonBody<StartRun>) -> Result<(StatusCode, Json<Report>)> {
    let served = server.served(&asked.flow)?;
    let mut new = server.new_run(asked.id, asked.input.unwrap_or_else(|| Arc::new(json!({}))))?;

    (new.settings.user, new.settings.topic) = (asked.user, asked.topic);
    new.settings.mode = server.allow(asked.mode.unwrap_or(new.settings.mode))?;
    server.queue(&served, new).await
}

async fn fork(
    State(server): Api,
    Path(id): Path<String>,
    JsonBody(asked): JsonBody<ForkRun>,
) -> Result<(StatusCode, Json<Report>)> {
    let original = server.engine().start_of(&id).await?;
    let (served, mut new) = (server.served(&original.flow)?, server.new_run(asked.id, original.input.clone())?);
    (new.settings.user, new.settings.topic) = (original.settings.user.clone(), original.settings.topic.clone());
    new.settings.mode = new.settings.mode.min(original.settings.mode);
    new.past = Some(fork_of(server.engine().records(&id).await?, &*served.manifest.flow(), asked.from)?);
    server.queue(&served, new).await
}

async fn list(State(server): Api, Query(query): Query<RunQuery>) -> Result<Json<Runs<Report>>> {
    let Runs { runs, next } = server.page(query).await?;
    Ok(Json(Runs { runs: server.reports(&runs).await, next }))
}

async fn summaries(State(server): Api, Query(query): Query<RunQuery>) -> Result<Json<Runs<RunSummary>>> {
    let Runs { runs, next } = server.page(query).await?;
    let runs = runs.into_iter().map(|run| RunSummary {
        id: run.id,
        flow: run.flow,
        status: run.status,
        created_at: run.created,
        updated_at: run.updated,
    });
    Ok(Json(Runs { runs: runs.collect(), next }))
}

async fn show(State(server): Api, Path(id): Path<String>) -> Result<Json<Report>> {
    server.report(&id).await
}

async fn cancel(
    State(server): Api,
    Path(id): Path<String>,
    JsonBody(Sender { by }): JsonBody<Sender>,
) -> Result<Json<Report>> {
    server.engine().cancel(&id, &sender(by)).await?;
    server.report(&id).await
}

async fn resume(State(server): Api, Path(id): Path<String>) -> Result<Json<Report>> {
    server.allow(server.engine().start_of(&id).await?.settings.mode)?;
    server.engine().revive(&id).await?;
    server.worker.wake();
    server.report(&id).await
}
