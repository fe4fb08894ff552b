//! One call of a tool: waiting for its run, and putting the run's questions to the client.

use std::collections::BTreeMap;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolResponse, CreateTaskResult, ElicitResult, InputRequests, InputRequiredResult, InputResponses,
    ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::GateId;
use stepkeep_engine::Report;
use stepkeep_runtime::watch::{Event, EventKind};
use stepkeep_runtime::{Error, Service};

use super::questions::{Question, open_questions};
use super::results;
use crate::server::Caller;

/// A run that takes longer becomes a task, for a client that has them.
const TASK_AFTER: Duration = Duration::from_secs(1);

/// Any other client then gets the run's id. Most give a call up after a minute, and cancel it.
const MAX_WAIT: Duration = Duration::from_secs(25);

/// How often a run is looked at while it waits for someone else.
const POLL: Duration = Duration::from_millis(250);

pub(super) struct Call<'a> {
    pub(super) caller: &'a Caller,
    pub(super) context: &'a RequestContext<RoleServer>,
    pub(super) run: &'a str,
}

/// What a call waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// Any gate ends the wait, so that the client can say at once who is needed.
    EndOrGate,
    /// Only a question that the client can answer does.
    EndOrQuestion,
}

/// A client sends this back with its answers. It needs no signature, since it gives no right: the caller's own is checked again.
#[derive(Serialize, Deserialize)]
pub(super) struct RequestState {
    pub(super) run: String,
    /// By their keys among the requests.
    gates: BTreeMap<String, GateId>,
}

pub(super) fn supports_forms(context: &RequestContext<RoleServer>) -> bool {
    let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
    elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

impl Call<'_> {
    /// Waits for the run, and asks the client its questions. A run that takes too long gives a task, or a result that says so.
    pub(super) async fn await_result(&self, until: Until) -> Result<CallToolResponse, Error> {
        let service = &self.caller.service;
        let has_tasks =
            self.is_stateless() && self.context.client_capabilities().is_some_and(|client| client.supports_tasks());
        let mut progress = Progress::default();
        loop {
            let report = self.wait(until, if has_tasks { TASK_AFTER } else { MAX_WAIT }, &mut progress).await?;
            if has_tasks && !report.status.has_ended() {
                return Ok(CreateTaskResult::new(results::task(service, &report)).into());
            }
            let questions = if supports_forms(self.context) { open_questions(service, &report) } else { Vec::new() };
            let Some(first) = questions.first() else { return self.current_result().await };
            if self.is_stateless() {
                return Ok(self.ask_in_result(&questions).into());
            }
            if !self.ask_now(first).await? {
                return self.current_result().await;
            }
        }
    }

    /// For a call that comes again with answers. A question that has none is asked again.
    pub(super) async fn resume_with(
        &self,
        state: &RequestState,
        responses: InputResponses,
    ) -> Result<CallToolResponse, Error> {
        let by_gate =
            responses.into_iter().filter_map(|(key, response)| Some((state.gates.get(&key)?.to_string(), response)));
        if apply_responses(&self.caller.service, self.run, by_gate.collect()).await? {
            self.await_result(Until::EndOrGate).await
        } else {
            self.current_result().await
        }
    }

    pub(super) async fn current_result(&self) -> Result<CallToolResponse, Error> {
        let service = &self.caller.service;
        Ok(results::result(service, &service.report(self.run).await?).await.into())
    }

    /// From this revision on, a server sends no requests of its own.
    fn is_stateless(&self) -> bool {
        self.context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
    }

    async fn wait(&self, until: Until, limit: Duration, progress: &mut Progress) -> Result<Report, Error> {
        let service = &self.caller.service;
        let stopped_at_something = async {
            loop {
                service.await_end_or_gate(self.run).await?;
                let seen = service.summary(self.run).await?;
                let report = service.report(self.run).await?;
                if until == Until::EndOrGate
                    || report.status.has_ended()
                    || !open_questions(service, &report).is_empty()
                {
                    return Ok(report);
                }
                while service.summary(self.run).await? == seen {
                    tokio::time::sleep(POLL).await;
                }
            }
        };
        tokio::select! {
            biased;
            () = self.report_progress(progress) => {}
            report = stopped_at_something => return report,
            () = tokio::time::sleep(limit) => {}
            () = self.caller.server.runtime.stopped() => {}
        }
        service.report(self.run).await
    }

    /// It never returns.
    async fn report_progress(&self, progress: &mut Progress) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let mut watch = self.caller.service.watch(self.run);
            while let Ok(Some(events)) = watch.next().await {
                for event in &events {
                    if event.seq <= progress.seq {
                        continue;
                    }
                    let Some(message) = progress_message(event) else { continue };
                    *progress = Progress { seq: event.seq, count: progress.count + 1 };
                    let notification =
                        ProgressNotificationParam::new(token.clone(), progress.count.into()).with_message(message);
                    // A client that has left changes nothing for the run.
                    let _ = self.context.peer.notify_progress(notification).await;
                }
            }
        }
        std::future::pending().await
    }

    /// A question's key is its step's name, where that tells it from the others.
    fn ask_in_result(&self, questions: &[Question<'_>]) -> InputRequiredResult {
        let mut requests = InputRequests::new();
        let mut state = RequestState { run: self.run.into(), gates: BTreeMap::new() };
        for question in questions {
            let (gate, step) = (question.gate.id, &question.gate.step);
            let key =
                if step.is_empty() || requests.contains_key(step) { format!("{step}/{gate}") } else { step.clone() };
            requests.insert(key.clone(), question.input_request());
            state.gates.insert(key, gate);
        }
        InputRequiredResult::new(Some(requests), Some(json!(state).to_string()))
    }

    /// Returns whether it has been decided, by the client or meanwhile by someone else.
    async fn ask_now(&self, question: &Question<'_>) -> Result<bool, Error> {
        let service = &self.caller.service;
        let asked = tokio::select! {
            asked = self.context.peer.create_elicitation(question.elicitation()) => asked,
            () = self.caller.server.runtime.stopped() => return Ok(false),
        };
        let Ok(result) = asked else { return Ok(false) };
        apply_responses(service, self.run, [(question.gate.id.to_string(), json!(result))].into()).await
    }
}

/// `responses` are by their gates, and any for one that is not open is passed over. Returns `false` if the user has dismissed a form.
pub(super) async fn apply_responses(
    service: &Service,
    run: &str,
    mut responses: InputResponses,
) -> Result<bool, Error> {
    let (report, mut are_all_decided) = (service.report(run).await?, true);
    for question in open_questions(service, &report) {
        if let Some(response) = responses.remove(&question.gate.id.to_string()) {
            let result = ElicitResult::deserialize(response)
                .map_err(|fault| Error::InvalidRequest(format!("a response is no answer to a form: {fault}")))?;
            are_all_decided &= question.apply_form(service, result).await?;
        }
    }
    Ok(are_all_decided)
}

/// What has been reported in this call.
#[derive(Default)]
struct Progress {
    seq: u64,
    count: u32,
}

/// A user's view of a run has no names.
fn progress_message(event: &Event) -> Option<String> {
    match &event.kind {
        EventKind::VisitStarted(visit) if !visit.step.is_empty() => Some(format!("Step {}", visit.place())),
        EventKind::TryStarted(effect) if effect.is_model() => Some("Asking the model".into()),
        EventKind::TryStarted(effect) => Some(format!("Calling {}", effect.purpose.name)),
        _ => None,
    }
}
