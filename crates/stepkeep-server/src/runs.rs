//! Starting, reading and ending runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Data, Labels, Mode, Queue, Settings, Status, parse_label};
use stepkeep_engine::{Report, RunSecrets, Search, SummaryReport};
use stepkeep_runtime::{DrivenBy, Permission, RunRequest, SteeringRequest, with_attachments};
use stepkeep_store::{Filter, Summary};

use crate::problem::{Problem, Result};
use crate::request::{JsonBody, Limit, cut_page, delivery, given, page_size, parse_cursor, parse_time};
use crate::route::Route;
use crate::server::Caller;
use crate::uploads::{JsonOrForm, Upload};
use crate::waits::WaitQuery;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("/v1/runs", Permission::Start, "Queue a run, or find the one with this id", start)
            .query::<WaitQuery>()
            .takes::<StartRun>()
            .answers::<Report>(201)
            .answers::<Report>(200),
        Route::get("/v1/runs", Permission::ReadOwn, "List runs, newest first", list)
            .query::<RunQuery>()
            .answers::<Runs<Report>>(200),
        Route::get("/v1/summaries", Permission::ReadOwn, "List runs in brief, from the index", summaries)
            .query::<RunQuery>()
            .answers::<Runs<SummaryReport>>(200),
        Route::get("/v1/runs/{id}", Permission::ReadOwn, "Read a run", show)
            .query::<WaitQuery>()
            .answers::<Report>(200),
        Route::delete("/v1/runs/{id}", Permission::Administer, "Remove a run that has ended", remove)
            .answers::<Removed>(200),
        Route::post(
            "/v1/runs/{id}/cancel",
            Permission::Start,
            "End a run and its children, and undo their calls",
            cancel,
        )
        .takes::<CancelRun>()
        .answers::<Report>(200),
        Route::post(
            "/v1/runs/{id}/messages",
            Permission::Start,
            "Add a message to a running turn, or interrupt it",
            steer,
        )
        .header("Idempotency-Key", "The run takes one message for each key.")
        .takes::<SteerRun>()
        .answers::<Report>(200),
        Route::get(
            "/v1/runs/{id}/attachments/{attachment}",
            Permission::SignedIn,
            "Read an image or a PDF",
            attachment,
        )
        .answers_in("*/*"),
        Route::post("/v1/runs/{id}/resume", Permission::Operate, "Queue a failed run again", resume)
            .answers::<Report>(200),
        Route::post(
            "/v1/runs/{id}/fork",
            Permission::Operate,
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
    /// They are added to the input's `attachments`.
    #[serde(default)]
    attachments: Vec<Upload>,
    id: Option<String>,
    user: Option<String>,
    topic: Option<String>,
    /// No looser than the server's own.
    mode: Option<Mode>,
    /// An object, for templates and tools to read. A user's comes from their token.
    context: Option<Data>,
    /// Names and values to find it by.
    #[serde(default)]
    labels: Labels,
    /// For tools alone. They are stored encrypted, until the run is completed or cancelled.
    #[serde(default)]
    secrets: RunSecrets,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SteerRun {
    #[serde(default)]
    message: String,
    #[serde(default)]
    attachments: Vec<Upload>,
    /// The agent stops what it can, and reads the message at once.
    #[serde(default)]
    interrupt: bool,
    /// Who sends it, for the record. Only the server's own token can say.
    by: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForkRun {
    id: Option<String>,
    /// This step, and all after it, run live.
    from: Option<String>,
    /// It does not get the original's.
    #[serde(default)]
    secrets: RunSecrets,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelRun {
    /// Who cancels it, for the record. Only the server's own token can say.
    by: Option<String>,
    /// Undo nothing.
    #[serde(default)]
    keep: bool,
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
    /// Only this user's runs.
    user: Option<String>,
    topic: Option<String>,
    /// Words that begin those of its id, flow, user, topic, labels or input.
    search: Option<String>,
    /// `NAME=VALUE`.
    label: Option<String>,
    /// Only those started at this time or later, and before that one. A date stands for its start in UTC.
    since: Option<String>,
    until: Option<String>,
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
struct Removed {
    removed: String,
}

impl Caller {
    pub(crate) async fn report(&self, id: &str) -> Result<Json<Report>> {
        Ok(Json(self.service.report(id).await?))
    }

    /// One run that cannot be read does not hide the others.
    pub(crate) async fn reports(&self, runs: &[Summary]) -> Vec<Report> {
        let (reports, unreadable) = self.service.reports(runs).await;
        for (run, error) in unreadable {
            tracing::error!(run, %error, "left a run out of a list");
        }
        reports
    }

    async fn queue(&self, request: RunRequest) -> Result<(StatusCode, Json<Report>)> {
        let started = self.service.start(request, DrivenBy::AnyWorker).await?;
        let status = if started.is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, self.report(started.handle.id()).await?))
    }

    async fn page(&self, query: RunQuery) -> Result<Runs<Summary>> {
        let user = query.user.or(self.service.who().user().map(|user| user.name.clone()));
        let (size, after) = (page_size(query.limit)?, parse_cursor(query.cursor.as_deref())?);
        let queued_on =
            Settings { user: user.clone(), topic: query.queued_on, ..Settings::default() }.topic().map(Queue::Topic);
        let label = query.label.as_deref().map(parse_label).transpose().map_err(Problem::invalid)?;
        let search = Search { text: query.search, labels: label.into_iter().collect(), topic: query.topic };
        let filter = Filter {
            terms: search.terms(),
            since: parse_time(query.since.as_deref())?,
            until: parse_time(query.until.as_deref())?,
            status: query.status,
            flow: query.flow,
            user,
            forked_from: query.forked_from,
            queued_on,
            newest_first: true,
            after,
            limit: Some(size + 1),
            ..Filter::default()
        };
        let mut runs = self.service.list(filter).await?;
        Ok(Runs { next: cut_page(&mut runs, size, |run| run.number), runs })
    }
}

async fn start(
    caller: Caller,
    Query(query): Query<WaitQuery>,
    JsonOrForm(asked): JsonOrForm<StartRun>,
) -> Result<impl IntoResponse> {
    let StartRun { flow, input, attachments, id, user, topic, mode, context, labels, secrets } = asked;
    let program = caller.service.program(&flow)?;
    let own = caller.server.runtime.settings().clone();
    let settings = Settings { user, topic, context, labels, mode: mode.unwrap_or(own.mode), ..own };
    let attachments = attachments.into_iter().map(Upload::inline).collect();
    let input = with_attachments(input.unwrap_or_else(|| Arc::new(json!({}))), attachments)?;
    let request = RunRequest::new(program, id, input, settings)?.with_secrets(secrets);
    let wait = query.check(request.id(), &caller)?;
    let (status, report) = caller.queue(request).await?;
    Ok((status, wait, report))
}

async fn fork(
    caller: Caller,
    Path(id): Path<String>,
    JsonBody(asked): JsonBody<ForkRun>,
) -> Result<(StatusCode, Json<Report>)> {
    let original = caller.service.start_of(&id).await?;
    let program = caller.service.program_for_fork(&original.flow)?;
    let settings = caller.service.settings_for_fork(&original);
    caller
        .queue(RunRequest::fork(&original, asked.from, program, asked.id, settings)?.with_secrets(asked.secrets))
        .await
}

async fn list(caller: Caller, Query(query): Query<RunQuery>) -> Result<Json<Runs<Report>>> {
    let Runs { runs, next } = caller.page(query).await?;
    Ok(Json(Runs { runs: caller.reports(&runs).await, next }))
}

async fn summaries(caller: Caller, Query(query): Query<RunQuery>) -> Result<Json<Runs<SummaryReport>>> {
    let Runs { runs, next } = caller.page(query).await?;
    Ok(Json(Runs { runs: caller.service.summaries(runs).await?, next }))
}

async fn show(caller: Caller, Path(id): Path<String>, Query(query): Query<WaitQuery>) -> Result<impl IntoResponse> {
    Ok((query.check(&id, &caller)?, caller.report(&id).await?))
}

async fn remove(caller: Caller, Path(id): Path<String>) -> Result<Json<Removed>> {
    caller.service.remove(&id).await?;
    Ok(Json(Removed { removed: id }))
}

async fn cancel(
    caller: Caller,
    Path(id): Path<String>,
    JsonBody(CancelRun { by, keep }): JsonBody<CancelRun>,
) -> Result<Json<Report>> {
    caller.service_as(by).cancel(&id, keep).await?;
    caller.report(&id).await
}

async fn steer(
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    JsonOrForm(asked): JsonOrForm<SteerRun>,
) -> Result<Json<Report>> {
    let SteerRun { message, attachments, interrupt, by } = asked;
    let attachments = attachments.into_iter().map(Upload::inline).collect();
    let request = SteeringRequest { text: message, attachments, interrupt, delivery: delivery(&headers, "message") };
    caller.service_as(by).steer(&id, request).await?;
    caller.report(&id).await
}

async fn attachment(caller: Caller, Path((id, attachment)): Path<(String, String)>) -> Result<impl IntoResponse> {
    let (media_type, bytes) = caller.service.attachment(&id, &attachment).await?;
    Ok(([(header::CONTENT_TYPE, media_type)], bytes))
}

async fn resume(caller: Caller, Path(id): Path<String>) -> Result<Json<Report>> {
    caller.service.resume(&id).await?;
    caller.report(&id).await
}
