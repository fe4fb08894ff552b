//! AG-UI: a run's events for a web page, with its gates as interrupts.
//!
//! One run spans several of AG-UI's, each of which ends where it has to wait. An interrupt's id says where that was, so any
//! server can go on from there.

mod events;
mod input;
mod interrupts;

use std::time::Duration;

use axum::extract::Path;
use axum::response::Response;
use axum::response::sse::Event;
use serde_json::{Value, json};
use stepkeep_core::{Status, json};
use stepkeep_engine::Report;
use stepkeep_runtime::watch::{EventKind, Watch};
use stepkeep_runtime::{Error, Permission};
use stepkeep_store::Summary;

use self::events::Mapper;
use self::input::RunAgentInput;
use self::interrupts::Position;
use crate::problem::{Problem, Result};
use crate::reports;
use crate::request::JsonBody;
use crate::route::Route;
use crate::server::Caller;
use crate::streams::{StreamPermit, sse};

/// A stream stays open for a timer that is due within this time.
const MAX_PAUSE: Duration = Duration::from_secs(60);

pub(crate) fn routes() -> Vec<Route> {
    // The service asks for more: `Start` for a message, and `Decide` for an interrupt's answer.
    let route = Route::post(
        "/ag-ui/{name}",
        Permission::ReadOwn,
        "Send a message or answer interrupts, and follow the run as AG-UI events",
        run,
    );
    vec![route.long().takes::<RunAgentInput>().answers_in("text/event-stream")]
}

async fn run(caller: Caller, Path(name): Path<String>, JsonBody(asked): JsonBody<RunAgentInput>) -> Result<Response> {
    let (program, permit) = (caller.service.program(&name)?, caller.open_stream()?);
    let start = match asked.resume.as_deref() {
        Some(answers @ [_, ..]) => interrupts::resume(&caller.service, &name, answers).await?,
        _ => Position { run: asked.start(&caller, &program).await?, seq: 0 },
    };
    let ids = json!({"threadId": asked.thread_id, "runId": asked.run_id});
    let started = with_ids(&ids, json!({"type": "RUN_STARTED"}));
    let graph = program.flow(caller.server.runtime.host()).graph();
    let mapper = Mapper::new(start.clone(), graph, program.info().kind, asked.messages);
    let stream = Stream { watch: caller.service.watch(&start.run), caller, start, ids, mapper, _permit: permit };

    Ok(sse(Some((stream, Some(started))), |state| async move {
        let (mut stream, first) = state?;
        let (events, is_last) = match first {
            Some(first) => (vec![first], false),
            None => stream.next().await,
        };
        let events = events.into_iter().map(|event| Event::default().data(event.to_string()));
        Some((events.collect(), (!is_last).then_some((stream, None))))
    }))
}

/// One of AG-UI's runs.
struct Stream {
    caller: Caller,
    watch: Watch,
    start: Position,
    /// The client's own, for its thread and its run.
    ids: Value,
    mapper: Mapper,
    _permit: StreamPermit,
}

impl Stream {
    /// Returns the next events, and whether they are the last.
    async fn next(&mut self) -> (Vec<Value>, bool) {
        let last = self.advance().await.unwrap_or_else(|error| {
            let detail = Problem::from(error).for_caller(&self.caller.service).detail;
            Some(json!({"type": "RUN_ERROR", "code": "unavailable", "message": format!("{detail}; the same request goes on with this run")}))
        });
        let is_last = last.is_some();
        if is_last {
            self.mapper.close_all();
        }
        (self.mapper.take_events().into_iter().chain(last).collect(), is_last)
    }

    /// Waits for the run to move. Returns the last event, if the stream ends here.
    async fn advance(&mut self) -> Result<Option<Value>, Error> {
        let Some(events) = self.watch.next().await? else {
            return Ok(Some(self.ending(&self.caller.service.report(&self.start.run).await?)));
        };
        for event in &events {
            self.mapper.add(event);
        }
        if events.last().is_some_and(|last| matches!(last.kind, EventKind::Text { .. })) {
            return Ok(None);
        }
        let summary = self.caller.service.summary(&self.start.run).await?;
        if summary.status == Status::Waiting
            && summary.last_seq <= self.watch.position()
            && self.has_to_wait(&summary).await?
        {
            return self.interruption().await;
        }
        if events.is_empty() && self.caller.server.runtime.is_stopped() { Err(Error::ShutDown) } else { Ok(None) }
    }

    /// `false` if the run will soon go on by itself, so that the stream can stay open.
    async fn has_to_wait(&self, run: &Summary) -> Result<bool, Error> {
        let service = &self.caller.service;
        if let Some(holder) = &run.behind {
            return Ok(reports::is_waiting(service, holder).await);
        }
        let is_far = run.wake_at.is_none_or(|time| time.since(self.caller.server.runtime.now()) > MAX_PAUSE);
        Ok(is_far || service.is_at_gate(&run.id).await?)
    }

    /// `None` if the client has been told of this very wait, and has come back to see it end.
    async fn interruption(&mut self) -> Result<Option<Value>, Error> {
        let service = &self.caller.service;
        let here = Position { run: self.start.run.clone(), seq: self.watch.position() };
        let report = service.report(&here.run).await?;
        let mut open = interrupts::of_gates(service, &report, &here, |gate| self.mapper.call_at(gate)).await;
        if open.is_empty() {
            if here.seq == self.start.seq || report.status != Status::Waiting {
                return Ok(None);
            }
            open.push(interrupts::waiting(&report, &here));
        }
        self.mapper.add_state(&report.state);
        Ok(Some(self.finished(json!({"type": "interrupt", "interrupts": open}))))
    }

    fn ending(&mut self, report: &Report) -> Value {
        self.mapper.add_state(&report.state);
        match (report.status, &report.error) {
            (Status::Cancelled, _) => self.finished(json!({"type": "cancelled"})),
            (_, Some(error)) => {
                json!({"type": "RUN_ERROR", "code": error["kind"], "message": json::to_text(&error["message"])})
            }
            (_, None) => {
                self.mapper.add_output(&report.output);
                let mut finished = self.finished(json!({"type": "success"}));
                // Clients refuse a null in place of a field that is left out.
                if !report.output.is_null() {
                    finished["result"] = json!(report.output);
                }
                finished["usage"] =
                    json!([{"inputTokens": report.usage.input_tokens, "outputTokens": report.usage.output_tokens}]);
                finished
            }
        }
    }

    fn finished(&self, outcome: Value) -> Value {
        with_ids(&self.ids, json!({"type": "RUN_FINISHED", "outcome": outcome}))
    }
}

fn with_ids(ids: &Value, mut event: Value) -> Value {
    event["threadId"] = ids["threadId"].clone();
    event["runId"] = ids["runId"].clone();
    event
}
