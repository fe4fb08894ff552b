//! Each agent and team as a model, for clients of OpenAI's Chat Completions.

mod messages;

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{EffectId, Settings, Status, VisitId, json, percent_encoded};
use stepkeep_engine::Report;
use stepkeep_runtime::watch::{EventKind, Watch};
use stepkeep_runtime::{DrivenBy, Info, Kind, Permission, Program, RunRequest};

use self::messages::ChatMessage;
use crate::events::sse;
use crate::problem::{Problem, Result};
use crate::request::{JsonBody, origin};
use crate::retries::run_id;
use crate::route::Route;
use crate::server::Caller;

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
    let talkers = caller.service.programs()?.into_iter().filter(|program| program.info().kind != Kind::Flow);
    Ok(Json(json!({"object": "list", "data": talkers.map(|program| as_model(program.info())).collect::<Value>()})))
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
        return Err(Problem::missing(format!("`{name}` is a flow, and only agents and teams are models")));
    }
    Ok(program)
}

async fn complete(caller: Caller, headers: HeaderMap, JsonBody(asked): JsonBody<ChatRequest>) -> Result<Response> {
    let program = find_model(&caller, &asked.model)?;
    let info = program.info();
    // A team's first visit is its inbox.
    let speaker = if info.kind == Kind::Team { Some(VisitId(2)) } else { info.answers_in_text.then_some(VisitId(1)) };
    let input = messages::input(&asked.messages, asked.topic.is_some()).await?;
    let user = asked.user.filter(|user| !user.is_empty());
    let settings = Settings { user, topic: asked.topic, ..caller.server.runtime.settings().clone() };
    let id = run_id(&caller, &headers, info, &input, &settings).await?;
    let request = RunRequest::new(program.clone(), Some(id), input, settings)?;
    let (place, id) = (caller.open_stream()?, request.id().to_owned());
    let mut chat = Chat {
        watch: caller.service.watch(&id),
        caller: caller.clone(),
        link: format!("{}/#/runs/{}", origin(&headers), percent_encoded(&id)),
        head: json!({"id": id, "created": caller.server.runtime.now().millis() / 1000, "model": info.name}),
        id,
        speaker,
        shown: None,
        is_blank: true,
        has_begun: false,
    };
    caller.service.start(request, DrivenBy::AnyWorker).await?;

    if asked.stream != Some(true) {
        // The run has its result, which another try would not change.
        return Ok(([("x-should-retry", "false")], chat.whole().await).into_response());
    }
    let with_usage = asked.stream_options.is_some_and(|options| options["include_usage"] == true);
    Ok(sse(Some((chat, place)), move |state| async move {
        let (mut chat, place) = state?;
        let (chunks, is_last) = chat.chunks(with_usage).await.unwrap_or_else(|problem| (vec![problem.body()], true));
        Some((
            chunks.into_iter().map(|data| Event::default().data(data)).collect(),
            (!is_last).then_some((chat, place)),
        ))
    }))
}

struct Chat {
    caller: Caller,
    watch: Watch,
    id: String,
    link: String,
    /// The fields that every answer and chunk has.
    head: Value,
    /// The visit whose text is streamed.
    speaker: Option<VisitId>,
    /// The call that is being streamed, with all of its text so far.
    shown: Option<(EffectId, String)>,
    is_blank: bool,
    has_begun: bool,
}

impl Chat {
    async fn whole(&mut self) -> Result<Json<Value>> {
        loop {
            if let (_, Some((text, report))) = self.advance().await? {
                let choice =
                    json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
                return Ok(Json(self.with("chat.completion", json!([choice]), usage(&report))));
            }
        }
    }

    /// Waits for the run to move. Returns the speaker's new text, and the answer if there is one now.
    async fn advance(&mut self) -> Result<(String, Option<(String, Report)>)> {
        let Some(events) = self.watch.next().await? else { return Ok((String::new(), self.answer().await?)) };
        let mut text = String::new();
        for event in &events {
            match &event.kind {
                EventKind::TryStarted(effect) if Some(effect.id.visit) == self.speaker => {
                    self.shown = Some((effect.id.clone(), String::new()))
                }
                EventKind::Text { effect, text: more }
                    if self.shown.as_ref().is_some_and(|(shown, _)| *shown == effect.id) =>
                {
                    text += &self.show(more)
                }
                _ => {}
            }
        }
        // While events come the run is moving, and some may be still to read.
        let has_stopped = events.last().is_none_or(|last| matches!(last.kind, EventKind::GateOpened { .. }));
        Ok((text, if has_stopped { self.answer().await? } else { None }))
    }

    /// Also says whether they are the last.
    async fn chunks(&mut self, with_usage: bool) -> Result<(Vec<String>, bool)> {
        let (mut text, answer) = self.advance().await?;
        if let Some((answer, _)) = &answer {
            text += &self.show_rest(answer);
        }

        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let chunk = |choices, usage| self.with("chat.completion.chunk", choices, usage).to_string();
        let delta = |delta, reason| chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null);
        let mut chunks = Vec::new();
        if is_first {
            chunks.push(delta(json!({"role": "assistant", "content": ""}), None));
        }
        if !text.is_empty() {
            chunks.push(delta(json!({"content": text}), None));
        }

        if let Some((_, report)) = &answer {
            chunks.push(delta(json!({}), Some("stop")));
            if with_usage {
                chunks.push(chunk(json!([]), usage(report)));
            }
            chunks.push("[DONE]".into());
        }
        Ok((chunks, answer.is_some()))
    }

    /// What has been sent cannot be taken back, so the text of another try begins a paragraph.
    fn show(&mut self, text: &str) -> String {
        let is_new = self.shown.as_ref().is_none_or(|(_, shown)| shown.is_empty()) && !text.is_empty();
        let gap = if is_new && !std::mem::take(&mut self.is_blank) { "\n\n" } else { "" };
        if let Some((_, shown)) = &mut self.shown {
            *shown += text;
        }
        format!("{gap}{text}")
    }

    /// The part of the answer that has not been streamed.
    fn show_rest(&mut self, answer: &str) -> String {
        match &self.shown {
            Some((_, shown)) if answer.starts_with(shown) => self.show(&answer[shown.len()..]),
            Some((_, shown)) if shown.trim() == answer.trim() => String::new(),
            _ => {
                self.shown = None;
                self.show(answer)
            }
        }
    }

    /// `None` for as long as the run is at work, or soon will be.
    async fn answer(&self) -> Result<Option<(String, Report)>> {
        let (service, link) = (&self.caller.service, &self.link);
        let run = service.summary(&self.id).await?;
        let is_stuck = match (&run.behind, run.status) {
            (Some(holder), _) => service.summary(holder).await.is_ok_and(|holder| holder.status == Status::Waiting),
            (_, Status::Queued) => self.caller.server.runtime.now().since(run.updated).as_secs() > 60,
            _ => false,
        } || self.caller.server.runtime.is_stopped();
        if matches!(run.status, Status::Queued | Status::Running) && !is_stuck {
            return Ok(None);
        }
        let report = service.report(&self.id).await?;
        let is_user = service.who().user().is_some();
        let text = match report.status {
            Status::Completed => json::to_text(&report.output),
            Status::Failed | Status::Cancelled => {
                let why =
                    report.error.as_ref().map_or("it was cancelled".into(), |error| json::to_text(&error["message"]));
                let see = if is_user { String::new() } else { format!("; see {link}") };
                return Err(Problem::new(
                    StatusCode::FAILED_DEPENDENCY,
                    format!("run {} has no answer: {why}{see}", self.id),
                ));
            }
            // They have no use for the UI, and are not shown the staff's gates.
            _ if is_user && (is_stuck || service.is_at_gate(&self.id).await?) => {
                format!("This has to wait. The answer will be the output of run {}.", self.id)
            }
            _ if !report.gates.is_empty() => {
                let gates: String = report.gates.iter().map(|gate| format!("\n- {}", gate.prompt)).collect();
                format!("This is waiting for a person:{gates}\n\nDecide it, and read the answer, at {link}")
            }
            _ if is_stuck => {
                format!(
                    "This is waiting for {}. The answer will be at {link}",
                    report.waiting_for.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
                )
            }
            _ => return Ok(None),
        };
        Ok(Some((text, report)))
    }

    fn with(&self, object: &str, choices: Value, usage: Value) -> Value {
        let mut body = self.head.clone();
        (body["object"], body["choices"], body["usage"]) = (object.into(), choices, usage);
        body
    }
}

fn usage(report: &Report) -> Value {
    let (input, output) = (report.usage.input_tokens, report.usage.output_tokens);
    json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input.saturating_add(output)})
}
