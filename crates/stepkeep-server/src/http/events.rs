//! Readings of one journal: its events, its state at any point, and its graph.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_draw::Picture;
use stepkeep_store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Api;
use super::problem::{Problem, Result};
use super::route::Route;
use crate::Server;
use crate::live::{Follower, News};

const MAX_STREAMS: usize = 512;
const PAGE: usize = 256;
const MAX_TEXTS: usize = 2048;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/runs/{id}/events", "Follow a run's journal until the run ends", events)
            .query::<EventQuery>()
            .header("Last-Event-ID", "The same as `after`, which it overrules.")
            .answers_in("text/event-stream"),
        Route::get("/v1/runs/{id}/state", "Read the state as it was after one entry", state)
            .query::<StateQuery>()
            .answers::<StateAt>(200),
        Route::get("/v1/runs/{id}/graph", "Draw the run's flow", graph).answers_in("image/svg+xml"),
    ]
}

/// Bounds the answers that stay open.
#[derive(Clone)]
pub(super) struct Streams(Arc<Semaphore>);

impl Default for Streams {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_STREAMS)))
    }
}

impl Streams {
    pub(super) fn open(self) -> Result<OwnedSemaphorePermit> {
        let full = |_| {
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit of {MAX_STREAMS} streams is reached; close one"),
            )
        };
        self.0.try_acquire_owned().map_err(full)
    }
}

/// Asks `next` for events until it has none. It is asked only as fast as the reader reads.
pub(super) fn sse<S: Send + 'static, F>(source: S, next: impl Fn(S) -> F + Send + 'static) -> Response
where
    F: Future<Output = Option<(Vec<Event>, S)>> + Send + 'static,
{
    let events = stream::unfold(source, next).flat_map(stream::iter).map(Ok::<_, Infallible>);
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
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
}

#[derive(Serialize, JsonSchema)]
struct StateAt {
    seq: u64,
    state: Value,
    /// The latest output of each step that had finished.
    steps: Value,
}

struct Reader {
    server: Arc<Server>,
    id: String,
    after: u64,
    follower: Option<Follower>,
    /// Each waits for the record that it came after.
    texts: Vec<(u64, Event)>,
    _place: OwnedSemaphorePermit,
}

async fn events(
    State(server): Api,
    Path(id): Path<String>,
    Query(query): Query<EventQuery>,
    Extension(streams): Extension<Streams>,
    headers: HeaderMap,
) -> Result<Response> {
    let last = headers
        .get("last-event-id")
        .filter(|last| !last.is_empty())
        .map(|last| last.to_str().ok()?.parse::<u32>().ok());
    let last =
        last.map(|last| last.ok_or_else(|| Problem::unfit("Last-Event-ID must be an entry's `seq`"))).transpose()?;
    let after = last.or(query.after).unwrap_or(0).into();
    // Once the stream has begun, it has no way to say that the journal cannot be read.
    server.engine().store().read(&id, after, PAGE).await?;
    let follower = (query.follow != Some(false)).then(|| server.worker.live.follow(&id));
    let reader = Reader { after, server, id, follower, texts: Vec::new(), _place: streams.open()? };
    // After a fault of the store, the reader reconnects.
    Ok(sse(reader, async |mut reader: Reader| Some((reader.next().await.ok()??, reader))))
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Vec<Event>>, StoreError> {
        let store = self.server.engine().store();
        let has_ended = store.summary(&self.id).await?.status.has_ended();
        let records = store.read(&self.id, self.after, PAGE).await?;
        // A text is told before the record that ends its call, so none of those is still to come.
        let news = self.follower.as_mut().map(Follower::gathered).unwrap_or_default();
        self.keep_texts(news);
        let mut events = self.texts_due();
        for record in &records {
            let data = json!(record);
            events.push(
                Event::default()
                    .id(record.seq.to_string())
                    .event(data["type"].as_str().unwrap_or_default())
                    .data(data.to_string()),
            );
            self.after = record.seq;
            events.extend(self.texts_due());
        }
        if events.is_empty() {
            let Some(follower) = self.follower.as_mut().filter(|_| !has_ended && !self.server.worker.is_stopped())
            else {
                return Ok(None);
            };
            let news = follower.next().await;
            self.keep_texts(news);
        }
        Ok(Some(events))
    }

    fn keep_texts(&mut self, news: Vec<News>) {
        let texts = news.into_iter().filter_map(|news| {
            let News::Text { effect, text, after } = news else { return None };
            let data =
                json!({"type": "text", "provisional": true, "visit": effect.visit, "key": effect.key, "text": text});
            Some((after, Event::default().event("text").data(data.to_string())))
        });
        self.texts.extend(texts.take(MAX_TEXTS.saturating_sub(self.texts.len())));
    }

    fn texts_due(&mut self) -> Vec<Event> {
        let due = self.texts.partition_point(|(after, _)| *after <= self.after);
        self.texts.drain(..due).map(|(_, text)| text).collect()
    }
}

async fn state(State(server): Api, Path(id): Path<String>, Query(query): Query<StateQuery>) -> Result<Json<StateAt>> {
    let run = server.engine().run_at(&id, query.seq.map_or(u64::MAX, u64::from)).await?;
    let view = &run.root().view;
    let steps = view.steps.iter().map(|(step, (_, output))| (step.clone(), Value::clone(output))).collect();
    Ok(Json(StateAt { seq: run.seq(), state: view.state.to_value(), steps }))
}

async fn graph(State(server): Api, Path(id): Path<String>) -> Result<Response> {
    let picture = Picture::new(&server.engine().start_of(&id).await?.graph);
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], picture.svg()).into_response())
}
