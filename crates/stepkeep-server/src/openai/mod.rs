//! Each agent and team as a model, for clients of OpenAI's Chat Completions.

mod completion;
mod messages;
mod retries;

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::Settings;
use stepkeep_runtime::{DrivenBy, Info, Kind, Permission, Program, RunRequest};

use self::completion::Completion;
use self::messages::ChatMessage;
use crate::problem::{Problem, Result};
use crate::request::JsonBody;
use crate::route::Route;
use crate::server::Caller;
use crate::streams::sse;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/models", Permission::ReadOwn, "List the agents and teams", models).answers::<Value>(200),
        Route::get("/v1/models/{model}", Permission::ReadOwn, "Look an agent or a team up", model)
            .answers::<Value>(200),
        Route::post(
            "/v1/chat/completions",
            Permission::Start,
            "Send an agent or a team a message, and wait for the answer or a gate",
            complete,
        )
        .long()
        .header("Idempotency-Key", "One run is started for each key.")
        .takes::<ChatRequest>()
        .answers::<Value>(200)
        .answers_in("text/event-stream"),
    ]
}

/// Other fields, such as `tools` and `temperature`, are the agent's own business and are not read.
#[derive(Deserialize, JsonSchema)]
struct ChatRequest {
    model: String,
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<Value>,
    user: Option<String>,
    /// Goes on with the stored conversation on this topic. Only the last message is then read.
    topic: Option<String>,
}

async fn models(caller: Caller) -> Result<Json<Value>> {
    let models = caller.service.programs()?.into_iter().filter(|program| program.info().kind != Kind::Flow);
    Ok(Json(json!({"object": "list", "data": models.map(|program| as_model(program.info())).collect::<Value>()})))
}

async fn model(caller: Caller, Path(model): Path<String>) -> Result<Json<Value>> {
    Ok(Json(as_model(find_model(&caller, &model)?.info())))
}

fn as_model(info: &Info) -> Value {
    json!({"id": info.name, "object": "model", "created": 0, "owned_by": "stepkeep"})
}

fn find_model(caller: &Caller, name: &str) -> Result<Arc<dyn Program>> {
    let program = caller.service.program(name)?;
    if program.info().kind == Kind::Flow {
        return Err(Problem::not_found(format!("`{name}` is a flow, and only agents and teams are models")));
    }
    Ok(program)
}

async fn complete(caller: Caller, headers: HeaderMap, JsonBody(asked): JsonBody<ChatRequest>) -> Result<Response> {
    let program = find_model(&caller, &asked.model)?;
    let info = program.info();
    let input = messages::input(&asked.messages, asked.topic.is_some()).await?;
    let user = asked.user.filter(|user| !user.is_empty());
    let settings = Settings { user, topic: asked.topic, ..caller.server.runtime.settings().clone() };
    let id = retries::run_id(&caller, &headers, info, &input, &settings).await?;
    let request = RunRequest::new(program.clone(), Some(id), input, settings)?;
    let permit = caller.open_stream()?;
    let mut completion =
        Completion::new(caller.clone(), request.id().to_owned(), info, &caller.server.address(&headers));
    caller.service.start(request, DrivenBy::AnyWorker).await?;

    if asked.stream != Some(true) {
        // The run has its result, which another try would not change.
        return Ok(([("x-should-retry", "false")], completion.whole().await).into_response());
    }
    let with_usage = asked.stream_options.is_some_and(|options| options["include_usage"] == true);
    Ok(sse(Some((completion, permit)), move |state| async move {
        let (mut completion, permit) = state?;
        let (chunks, is_last) = completion.next_chunks(with_usage).await;
        let events = chunks.into_iter().map(|data| Event::default().data(data)).collect();
        Some((events, (!is_last).then_some((completion, permit))))
    }))
}
