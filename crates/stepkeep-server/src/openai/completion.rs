//! Following a run, and writing its answer as a completion or as the chunks of one.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use stepkeep_core::{EffectId, Status, VisitId, json, percent_encoded};
use stepkeep_engine::Report;
use stepkeep_runtime::watch::{EventKind, Watch};
use stepkeep_runtime::{Info, Kind};

use crate::problem::{Problem, Result};
use crate::reports;
use crate::server::Caller;

/// A client whose run has been queued for longer is told so, and waits no more.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(60);

pub(super) struct Completion {
    caller: Caller,
    watch: Watch,
    id: String,
    /// The run's page in the web UI.
    link: String,
    /// The fields that every answer and chunk has.
    head: Value,
    /// The visit whose text is streamed.
    speaker: Option<VisitId>,
    /// The call that is being streamed, with all of its text so far.
    shown: Option<(EffectId, String)>,
    has_sent_text: bool,
    has_sent_role: bool,
}

impl Completion {
    pub(super) fn new(caller: Caller, id: String, program: &Info, origin: &str) -> Self {
        let speaker = match program.kind {
            // A team's first visit is its inbox.
            Kind::Team => Some(VisitId(2)),
            _ if program.answers_in_text => Some(VisitId(1)),
            _ => None,
        };
        Self {
            watch: caller.service.watch(&id),
            link: format!("{origin}/#/runs/{}", percent_encoded(&id)),
            head: json!({"id": id, "created": caller.server.runtime.now().millis() / 1000, "model": program.name}),
            caller,
            id,
            speaker,
            shown: None,
            has_sent_text: false,
            has_sent_role: false,
        }
    }

    pub(super) async fn whole(&mut self) -> Result<Json<Value>> {
        loop {
            if let (_, Some((text, report))) = self.advance().await? {
                let choice =
                    json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
                return Ok(Json(self.body("chat.completion", json!([choice]), usage(&report))));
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

    /// Returns the next chunks, and whether they are the last. An error is the last chunk.
    pub(super) async fn next_chunks(&mut self, with_usage: bool) -> (Vec<String>, bool) {
        match self.chunks(with_usage).await {
            Ok(next) => next,
            // The status has been sent as 200, so the guard cannot withhold the detail.
            Err(problem) => (vec![problem.for_caller(&self.caller.service).body()], true),
        }
    }

    async fn chunks(&mut self, with_usage: bool) -> Result<(Vec<String>, bool)> {
        let (mut text, answer) = self.advance().await?;
        if let Some((answer, _)) = &answer {
            text += &self.show_rest(answer);
        }

        let is_first = !std::mem::replace(&mut self.has_sent_role, true);
        let chunk = |choices, usage| self.body("chat.completion.chunk", choices, usage).to_string();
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
        let gap = if is_new && self.has_sent_text { "\n\n" } else { "" };
        self.has_sent_text |= is_new;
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
        let runtime = &self.caller.server.runtime;
        let is_held_up = match (&run.behind, run.status) {
            (Some(holder), _) => reports::is_waiting(service, holder).await,
            (_, Status::Queued) => runtime.now().since(run.updated) > MAX_QUEUE_TIME,
            _ => false,
        };
        let is_stuck = is_held_up || runtime.is_stopped();
        if matches!(run.status, Status::Queued | Status::Running) && !is_stuck {
            return Ok(None);
        }
        let report = service.report(&self.id).await?;
        let is_user = service.who().user().is_some();
        let text = match report.status {
            Status::Completed => json::to_text(&report.output),
            Status::Failed | Status::Cancelled => {
                let why = reports::why_no_output(&report);
                let see = if is_user { String::new() } else { format!("; see {link}") };
                return Err(Problem::new(
                    StatusCode::FAILED_DEPENDENCY,
                    format!("run {} has no answer: {why}{see}", self.id),
                ));
            }
            // A user cannot open the UI, and is not shown the staff's gates.
            _ if is_user && (is_stuck || service.is_at_gate(&self.id).await?) => {
                format!("This has to wait. The answer will be the output of run {}.", self.id)
            }
            _ if !report.gates.is_empty() => {
                let gates: String = report.gates.iter().map(|gate| format!("\n- {}", gate.prompt)).collect();
                format!("This is waiting for a person:{gates}\n\nDecide it, and read the answer, at {link}")
            }
            _ if is_stuck => {
                format!("This is waiting for {}. The answer will be at {link}", reports::waiting_for(&report))
            }
            _ => return Ok(None),
        };
        Ok(Some((text, report)))
    }

    fn body(&self, object: &str, choices: Value, usage: Value) -> Value {
        let mut body = self.head.clone();
        body["object"] = object.into();
        body["choices"] = choices;
        body["usage"] = usage;
        body
    }
}

fn usage(report: &Report) -> Value {
    let (input, output) = (report.usage.input_tokens, report.usage.output_tokens);
    json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input.saturating_add(output)})
}
