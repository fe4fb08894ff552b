//! Each agent and team as a model, for clients of OpenAI's Chat Completions.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectId, Status, VisitId, json, percent_encoded};
use stepkeep_engine::Report;
use stepkeep_manifest::Kind;

use super::Api;
use super::events::{Streams, sse};
use super::problem::{Problem, Result};
use super::request::{JsonBody, delivery};
use super::route::Route;
use crate::Server;
use crate::live::{Follower, News};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/models", "List the agents and teams", models).answers::<Value>(200),
        Route::post(
            "/v1/chat/completions",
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

#[derive(Deserialize, JsonSchema)]
struct ChatMessage {
    role: String,
    /// Text, or a list of parts that are text.
    #[serde(default)]
    content: Value,
}

async fn models(State(server): Api) -> Json<Value> {
    let talkers = server.catalog.all().into_iter().filter(|served| served.manifest.kind() != Kind::Flow);
    let data: Value = talkers
        .map(|served| json!({"id": served.name, "object": "model", "created": 0, "owned_by": "stepkeep"}))
        .collect();
    Json(json!({"object": "list", "data": data}))
}

impl ChatRequest {
    fn input(&self) -> Result<Data> {
        let Some((last, earlier)) = self.messages.split_last().filter(|(last, _)| last.role == "user") else {
            return Err(Problem::unfit("`messages` must end with one whose role is `user`"));
        };
        let mut input = json!({"message": last.text()?});
        if self.topic.is_none() && !earlier.is_empty() {
            let history = earlier.iter().map(|message| Ok(json!({"role": message.role, "content": message.text()?})));
            input["history"] = history.collect::<Result<_>>()?;
        }
        Ok(Arc::new(input))
    }
}

impl ChatMessage {
    fn text(&self) -> Result<String> {
        let text = match &self.content {
            Value::Null => Some(String::new()),
            Value::Array(parts) => {
                parts.iter().map(|part| part["text"].as_str()).collect::<Option<Vec<_>>>().map(|texts| texts.join("\n"))
            }
            other => other.as_str().map(String::from),
        };
        text.ok_or_else(|| Problem::unfit("a message's `content` can hold only text"))
    }
}

async fn complete(
    State(server): Api,
    Extension(streams): Extension<Streams>,
    headers: HeaderMap,
    JsonBody(asked): JsonBody<ChatRequest>,
) -> Result<Response> {
    let served = server.served(&asked.model)?;
    // A team's first visit is its inbox.
    let speaker = match served.manifest.kind() {
        Kind::Flow => {
            return Err(Problem::missing(format!("`{}` is a flow, and only agents and teams are models", served.name)));
        }
        Kind::Agent => served.manifest.answers_in_text().then_some(VisitId(1)),
        Kind::Team => Some(VisitId(2)),
    };
    let mut new = server.new_run(delivery(&headers, "chat").map(|key| served.id_for(&key)), asked.input()?)?;
    (new.settings.user, new.settings.topic) = (asked.user.filter(|user| !user.is_empty()), asked.topic);
    let (place, id) = (streams.open()?, new.id.clone());
    let head = json!({"id": id, "created": server.engine().now().millis() / 1000, "model": served.name});
    let link = format!("{}/#/runs/{}", origin(&headers), percent_encoded(&id));
    let mut chat = Chat {
        follower: server.worker.live.follow(&id),
        server: server.clone(),
        id,
        link,
        head,
        speaker,
        shown: None,
        is_blank: true,
        has_begun: false,
    };
    server.accept(&served, new).await?;
    if asked.stream != Some(true) {
        // A client that tried again by itself would start a second run.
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

fn origin(headers: &HeaderMap) -> String {
    let is_plain = |host: &&str| host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(is_plain);
    let scheme =
        if headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") { "https" } else { "http" };
    host.map(|host| format!("{scheme}://{host}")).unwrap_or_default()
}

struct Chat {
    server: Arc<Server>,
    follower: Follower,
    id: String,
    link: String,
    /// The fields that every answer and chunk has.
    head: Value,
    /// The visit whose text is streamed.
    speaker: Option<VisitId>,
    /// The try that is being streamed, with all of its text so far.
    shown: Option<(EffectId, String)>,
    is_blank: bool,
    has_begun: bool,
}

impl Chat {
    async fn whole(&mut self) -> Result<Json<Value>> {
        loop {
            if let Some((text, report)) = self.answer().await? {
                let choice =
                    json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
                return Ok(Json(self.with("chat.completion", json!([choice]), usage(&report))));
            }
            while self.follower.next().await.iter().all(|news| matches!(news, News::Text { .. })) {}
        }
    }

    /// Also says whether they are the last.
    async fn chunks(&mut self, with_usage: bool) -> Result<(Vec<String>, bool)> {
        let (mut texts, mut may_have_ended) = (Vec::new(), false);
        for news in self.follower.next().await {
            may_have_ended |= !matches!(news, News::Text { .. });
            match news {
                News::Began(effect) if Some(effect.visit) == self.speaker => self.shown = Some((effect, String::new())),
                News::Text { effect, text, .. } if self.shown.as_ref().is_some_and(|(shown, _)| *shown == effect) => {
                    texts.push(self.show(&text))
                }
                News::Gap => self.shown = None,
                _ => {}
            }
        }
        let answer = if may_have_ended { self.answer().await? } else { None };
        if let Some((answer, _)) = &answer {
            let rest = self
                .shown
                .as_ref()
                .and_then(|(_, shown)| answer.strip_prefix(shown).or((shown.trim() == answer.trim()).then_some("")));
            self.shown = self.shown.take().filter(|_| rest.is_some());
            texts.push(self.show(rest.unwrap_or(answer)));
        }
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let chunk = |choices, usage| self.with("chat.completion.chunk", choices, usage).to_string();
        let delta = |delta, reason| chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null);
        let text = Some(texts.concat()).filter(|text| !text.is_empty());
        let deltas =
            [is_first.then(|| json!({"role": "assistant", "content": ""})), text.map(|text| json!({"content": text}))];
        let mut chunks: Vec<_> = deltas.into_iter().flatten().map(|said| delta(said, None)).collect();
        if let Some((_, report)) = &answer {
            chunks.push(delta(json!({}), Some("stop")));
            chunks.extend(with_usage.then(|| chunk(json!([]), usage(report))));
            chunks.push("[DONE]".into());
        }
        Ok((chunks, answer.is_some()))
    }

    /// What has been sent cannot be taken back, so the text of another try begins a paragraph.
    fn show(&mut self, text: &str) -> String {
        let is_new = self.shown.as_ref().is_none_or(|(_, shown)| shown.is_empty()) && !text.is_empty();
        let gap = if is_new && !std::mem::take(&mut self.is_blank) { "\n\n" } else { "" };
        self.shown.iter_mut().for_each(|(_, shown)| *shown += text);
        format!("{gap}{text}")
    }

    /// `None` for as long as the run is at work, or soon will be.
    async fn answer(&self) -> Result<Option<(String, Report)>> {
        let (store, link) = (self.server.engine().store(), &self.link);
        let run = store.summary(&self.id).await?;
        let is_stuck = match (&run.behind, run.status) {
            (Some(holder), _) => store.summary(holder).await.is_ok_and(|holder| holder.status == Status::Waiting),
            (_, Status::Queued) => self.server.engine().now().since(run.updated).as_secs() > 60,
            _ => false,
        } || self.server.worker.is_stopped();
        if matches!(run.status, Status::Queued | Status::Running) && !is_stuck {
            return Ok(None);
        }
        let report = self.server.engine().report(&self.id).await?;
        let text = match report.status {
            Status::Completed => json::to_text(&report.output),
            Status::Failed | Status::Cancelled => {
                let why =
                    report.error.as_ref().map_or("it was cancelled".into(), |error| json::to_text(&error["message"]));
                return Err(Problem::new(
                    StatusCode::FAILED_DEPENDENCY,
                    format!("run {} has no answer: {why}; see {link}", self.id),
                ));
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
