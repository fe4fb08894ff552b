//! A run as users and scripts see it. The JSON form is a promise: add to it, and change nothing.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use stepkeep_core::{
    AccountId, Data, EffectKind, Ending, Gate, GateId, GateKind, InDoubt, Progress, Run, Status, Timestamp,
};
use stepkeep_store::{StoreError, Summary};

use crate::{Engine, EngineError};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct Report {
    pub id: String,
    pub flow: String,
    pub user: String,
    pub topic: Option<String>,
    pub status: Status,
    pub output: Data,
    pub state: Value,
    pub error: Option<Value>,
    pub gates: Vec<GateReport>,
    pub usage: UsageReport,
    pub in_doubt: Vec<InDoubt>,
    pub warnings: Vec<String>,
    /// In words, all that an unfinished run needs in order to go on.
    pub waiting_for: Vec<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The run that holds its topic.
    #[serde(skip)]
    pub behind: Option<String>,
    /// It could go on, and no process has it.
    #[serde(skip)]
    pub needs_process: bool,
    /// Those of `waiting_for` that are no gate.
    #[serde(skip)]
    pub other_waits: Vec<String>,
    #[serde(skip)]
    pub can_revive: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Gate")]
pub struct GateReport {
    pub id: GateId,
    pub run: String,
    pub flow: String,
    pub kind: GateKind,
    pub step: String,
    /// The steps that lead to the child run that it is in. Empty in the run itself.
    pub path: String,
    pub prompt: String,
    pub tool: Option<String>,
    pub arguments: Option<Data>,
    pub event: Option<String>,
    pub schema: Option<Data>,
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Usage")]
pub struct UsageReport {
    pub model_calls: u64,
    pub tool_calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub reasoning_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Engine {
    pub async fn report(&self, id: &str) -> Result<Report, EngineError> {
        let summary = self.store.summary(id).await?;
        Ok(Report::new(&self.load(id).await?, &summary))
    }

    /// Also returns those that cannot be read, so that one of them hides no other.
    pub async fn reports(&self, runs: &[Summary]) -> (Vec<Report>, Vec<(String, EngineError)>) {
        let (mut reports, mut unreadable) = (Vec::new(), Vec::new());
        for run in runs {
            match self.report(&run.id).await {
                Ok(report) => reports.push(report),
                Err(EngineError::Store(StoreError::NoSuchRun(_))) => {}
                Err(error) => unreadable.push((run.id.clone(), error)),
            }
        }
        (reports, unreadable)
    }
}

impl Report {
    pub fn new(run: &Run, summary: &Summary) -> Self {
        let (status, output, error) = match run.ended() {
            Some(Ending::Halted(output)) => (Status::Completed, output.clone(), None),
            Some(Ending::Failed(failure)) => (Status::Failed, Data::default(), Some(failure.to_value())),
            Some(Ending::Cancelled { .. }) => (Status::Cancelled, Data::default(), None),
            // It has been revived since the summary was read.
            None if summary.status.has_ended() => (Status::Running, Data::default(), None),
            None => (summary.status, Data::default(), None),
        };
        // Calls of one turn can reach their gates in any order; they are shown in call order.
        let mut gates: Vec<_> = run.gates().collect();
        gates.sort_by_key(|gate| gate.effect.as_ref().map(|id| (id.visit, run.effect(id).map(|effect| effect.seq))));
        let gates: Vec<_> = gates.into_iter().map(|gate| GateReport::new(run, gate)).collect();
        let usage = run.usage();
        let lost = run.unanswered().filter(|(id, _)| status.has_ended() || run.effect(id).is_none());
        let (mut waiting_for, mut other_waits) = (Vec::new(), Vec::new());
        if !status.has_ended() {
            let (before, after) = (waits_to_run(summary), waits_in_steps(run));
            waiting_for =
                before.iter().cloned().chain(gates.iter().map(GateReport::wait)).chain(after.clone()).collect();
            other_waits = [before, after].concat();
            if waiting_for.is_empty() {
                waiting_for.push("the process that is driving it".into());
                other_waits.clone_from(&waiting_for);
            }
        }
        Self {
            id: summary.id.clone(),
            flow: summary.flow.clone(),
            user: run.start().settings.user().into(),
            topic: run.start().settings.topic.clone(),
            status,
            output,
            state: run.root().view.state.to_value(),
            error,
            usage: UsageReport {
                model_calls: run.account(&AccountId::default()).model_calls,
                tool_calls: run.tool_calls(),
                input_tokens: usage.input_tokens,
                output_tokens: usage.output_tokens,
                cached_tokens: usage.cached_tokens,
                reasoning_tokens: usage.reasoning_tokens,
                cost_usd: usage.cost_usd(),
            },
            in_doubt: lost.map(|(_, call)| call.clone()).collect(),
            warnings: run.warnings().to_vec(),
            waiting_for,
            other_waits,
            behind: summary.behind.clone(),
            needs_process: summary.status == Status::Queued
                || (summary.status == Status::Running && !summary.owner_alive),
            can_revive: run.can_revive(),
            gates,
            created_at: summary.created,
            updated_at: summary.updated,
        }
    }
}

impl GateReport {
    pub fn new(run: &Run, gate: &Gate) -> Self {
        let effect = gate.effect.as_ref().and_then(|id| run.effect(id));
        let of_kind = |kind| effect.filter(|effect| effect.purpose.kind == kind);
        Self {
            id: gate.id,
            run: run.start().id.clone(),
            flow: run.start().flow.clone(),
            kind: gate.question.kind,
            step: gate.step.clone(),
            path: run.scope(gate.scope).map(|scope| scope.path.clone()).unwrap_or_default(),
            prompt: gate.question.prompt.clone(),
            tool: of_kind(EffectKind::Tool).map(|effect| effect.purpose.name.clone()),
            arguments: of_kind(EffectKind::Tool).map(|effect| effect.request.clone()),
            event: of_kind(EffectKind::Event).map(|effect| effect.purpose.name.clone()),
            schema: gate.question.schema.clone(),
            deadline: gate.question.deadline,
        }
    }

    fn wait(&self) -> String {
        match &self.event {
            Some(event) => format!("{}{}: the event `{event}`", self.path, self.step),
            None => format!("{}{}: a decision at {} gate {}", self.path, self.step, self.kind.name(), self.id),
        }
    }
}

fn waits_to_run(summary: &Summary) -> Vec<String> {
    let mut waits = Vec::new();
    match summary.status {
        Status::Queued => waits.push("a process to drive it".to_owned()),
        Status::Running if !summary.owner_alive => waits.push("a process to drive it: the last one died".to_owned()),
        _ => {}
    }
    waits.extend(summary.behind.iter().map(|holder| format!("run `{holder}`, which holds its topic")));
    waits
}

fn waits_in_steps(run: &Run) -> Vec<String> {
    let mut waits = Vec::new();
    for (_, scope) in run.scopes().filter(|(id, _)| !run.scope_is_stopped(*id)) {
        for visit in scope.visits().filter_map(|id| run.visit(id)) {
            let open = visit.effects.values().filter(|effect| effect.gate.is_none()).filter_map(|effect| {
                let name = &effect.purpose.name;
                match (&effect.progress, effect.due()) {
                    (Progress::Requested, Some(due)) if effect.purpose.kind == EffectKind::Timer => {
                        Some(format!("a timer, until {due}"))
                    }
                    (Progress::Retrying(at), _) => Some(format!("the next try of `{name}`, at {at}")),
                    (Progress::Started, _) => Some(format!("the answer of `{name}`")),
                    _ => None,
                }
            });
            waits.extend(open.map(|what| format!("{}{}: {what}", scope.path, visit.step)));
        }
        let joins = scope.half_met().filter(|(_, missing)| !missing.is_empty());
        waits.extend(joins.map(|(step, missing)| format!("{}{step}: `{}`", scope.path, missing.join("`, `"))));
    }
    waits
}
