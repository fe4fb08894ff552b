//! A run as users and scripts see it. The JSON form is a promise: add to it, and change nothing.

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use stepkeep_core::{
    AccountId, Approvers, Data, Decided, EffectKind, Ending, Gate, GateId, GateKind, InDoubt, Labels, Run, Status,
    Timestamp, Undone, Vote,
};
use stepkeep_store::{StoreError, Summary};

use crate::mail::apply_mail;
use crate::set_aside::{is_set_aside, set_aside_failure};
use crate::waits::waits;
use crate::{Engine, EngineError, WaitingFor};

const READS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct Report {
    pub id: String,
    pub flow: String,
    pub user: String,
    pub topic: Option<String>,
    /// The run that this one is a fork of.
    pub forked_from: Option<String>,
    /// Who started it, or forked it. The server's own token and triggers have no name.
    pub started_by: Option<String>,
    pub context: Data,
    pub labels: Labels,
    pub status: Status,
    pub output: Data,
    pub state: Value,
    pub error: Option<Value>,
    pub gates: Vec<GateReport>,
    /// Who has decided what, in order.
    pub decisions: Vec<Decided>,
    pub usage: UsageReport,
    pub in_doubt: Vec<InDoubt>,
    /// In the order in which they were undone.
    pub undone: Vec<Undone>,
    pub warnings: Vec<String>,
    /// In words, all that an unfinished run needs in order to go on.
    #[schemars(with = "Vec<String>")]
    pub waiting_for: Vec<WaitingFor>,

    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// It has failed, and a resume would do more than fail again.
    #[serde(rename = "can_resume")]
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
    /// What the `verify` of a call in doubt has read.
    pub found: Option<Data>,
    pub event: Option<String>,
    pub schema: Option<Data>,
    pub deadline: Option<Timestamp>,
    /// With none, whoever may decide gates.
    pub approvers: Option<Approvers>,
    /// Those that count so far, if it needs several people.
    pub votes: Vec<Vote>,
    /// It changes when the arguments are edited. A decision that names it is refused after that.
    pub digest: String,
    /// A fork has it from its original.
    #[serde(skip)]
    pub is_inherited: bool,
    #[serde(skip)]
    pub is_yes_or_no: bool,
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
    pub fn report<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Report, EngineError>> {
        Box::pin(async move {
            let mut summary = self.store.summary(id).await?;
            let inbox = self.store.inbox(id).await?;
            let (mut run, _) = self.fold(id).await?;
            // It has ended between the two reads, and a report of an ended run is the same each time.
            if run.ended().is_some() && run.seq() > summary.last_seq {
                summary = self.store.summary(id).await?;
            }
            if !is_set_aside(&run, &summary) {
                apply_mail(&mut run, inbox)?;
            }
            Ok(Report::new(&run, &summary))
        })
    }

    /// Also returns those that cannot be read, so that one of them hides no other.
    pub async fn reports(&self, runs: &[Summary]) -> (Vec<Report>, Vec<(String, EngineError)>) {
        let (mut reports, mut unreadable) = (Vec::new(), Vec::new());
        let reads: Vec<_> = runs.iter().map(|run| self.report(&run.id)).collect();
        let results: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
        for (run, result) in runs.iter().zip(results) {
            match result {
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
        let set_aside = is_set_aside(run, summary);
        let (status, output, error) = match run.ended() {
            Some(Ending::Halted(output)) => (Status::Completed, output.clone(), None),
            Some(Ending::Failed(failure)) => (Status::Failed, Data::default(), Some(failure.to_value())),
            Some(Ending::Cancelled { .. }) => (Status::Cancelled, Data::default(), None),
            None if set_aside => (Status::Failed, Data::default(), Some(set_aside_failure().to_value())),
            // It has been revived since the summary was read.
            None if summary.status.has_ended() => (Status::Running, Data::default(), None),
            None => (summary.status, Data::default(), None),
        };
        let gates = if set_aside { Vec::new() } else { gates_in_order(run) };
        let gates: Vec<_> = gates.into_iter().map(|gate| GateReport::new(run, gate)).collect();
        let usage = run.usage();
        let lost = run.unanswered().filter(|(id, _)| status.has_ended() || run.effect(id).is_none());
        let waiting_for = if status.has_ended() { Vec::new() } else { waits(run, summary, &gates) };

        Self {
            id: summary.id.clone(),
            flow: summary.flow.clone(),
            user: run.start().settings.user().into(),
            topic: run.start().settings.topic.clone(),
            forked_from: run.start().forked_from().map(String::from),
            started_by: run.start().started_by.last().filter(|name| !name.is_empty()).cloned(),
            context: run.start().settings.context(),
            labels: run.start().settings.labels.clone(),
            decisions: run.decisions().to_vec(),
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
            undone: run.undone().to_vec(),
            warnings: run.warnings().to_vec(),
            waiting_for,
            can_revive: set_aside || run.can_revive(),
            gates,
            created_at: summary.created,
            updated_at: summary.updated,
        }
    }
}

/// The calls of one reply can reach their gates in any order; they are shown in call order.
pub(crate) fn gates_in_order(run: &Run) -> Vec<&Gate> {
    let mut gates: Vec<_> = run.gates().collect();
    gates.sort_by_key(|gate| gate.effect.as_ref().map(|id| (id.visit, run.effect(id).map(|effect| effect.seq))));
    gates
}

impl GateReport {
    /// The names of its fields in JSON.
    pub const FIELDS: &[&str] = &[
        "id",
        "run",
        "flow",
        "kind",
        "step",
        "path",
        "prompt",
        "tool",
        "arguments",
        "found",
        "event",
        "schema",
        "deadline",
        "approvers",
        "votes",
        "digest",
    ];

    pub fn new(run: &Run, gate: &Gate) -> Self {
        let effect = gate.effect.as_ref().and_then(|id| run.effect(id));
        let of_kind = |kind| effect.filter(|effect| effect.purpose.kind == kind);
        let call = run.call_at(gate);
        Self {
            id: gate.id,
            run: run.start().id.clone(),
            flow: run.start().flow.clone(),
            kind: gate.question.kind,
            step: gate.step.clone(),
            path: run.scope(gate.scope).map(|scope| scope.path.clone()).unwrap_or_default(),
            prompt: gate.question.prompt.clone(),
            tool: call.map(|(tool, _)| tool.into()),
            arguments: call.map(|(_, arguments)| arguments.clone()),
            found: gate.question.found.clone(),
            event: of_kind(EffectKind::Event).map(|effect| effect.purpose.name.clone()),
            schema: gate.question.schema.clone(),
            deadline: gate.question.deadline,
            approvers: gate.question.approvers.clone(),
            votes: run.votes_at(gate.id).to_vec(),
            digest: run.digest_of(gate),
            is_yes_or_no: gate.question.yes_or_no,
            is_inherited: gate.question.inherited.is_some(),
        }
    }
}
