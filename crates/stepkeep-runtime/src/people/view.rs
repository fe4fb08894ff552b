//! What a user is shown of their own run: how it stands, its output, the text that is meant for them, and their own gates.
//!
//! Everything here is built up field by field, so that what is added to a run later stays hidden until it is named.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_agent::is_summary_call;
use stepkeep_core::{
    Approvers, Attachment, Data, EffectId, EffectInfo, EffectKind, Entry, Failure, FailureKind, Gate, GateId, Graph,
    Labels, Outcome, Question, Record, ScopeId, Settings, Spend, Start, VisitId,
};
use stepkeep_engine::{GateDetails, GateOutcome, GateReport, Report, UsageReport, WaitingFor};

pub(crate) fn report_for_user(report: Report) -> Report {
    let Report { id, flow, user, topic, status, output, error, gates, decisions, usage, .. } = report;
    let gates: Vec<_> = gates.into_iter().filter(|gate| gate.approvers == Some(Approvers::User)).collect();
    let mut waiting_for = Vec::new();
    for gate in &gates {
        waiting_for.push(WaitingFor::Decision { step: user.clone(), gate: gate.id, kind: gate.kind });
    }
    if gates.is_empty() && !status.has_ended() {
        waiting_for.push(WaitingFor::Undisclosed);
    }
    let mut decisions: Vec<_> = decisions.into_iter().filter(|decided| decided.by == user).collect();
    for decided in &mut decisions {
        decided.step.clear();
    }
    let kind_of = |error: Value| serde_json::from_value(error["kind"].clone()).unwrap_or(FailureKind::Fail);
    Report {
        id,
        flow,
        user,
        topic,
        forked_from: None,
        started_by: None,
        context: Arc::new(json!({})),
        labels: Labels::new(),
        status,
        output,
        state: json!({}),
        error: error.map(|error| failure_for_user(kind_of(error)).to_value()),
        gates: gates.into_iter().map(gate_for_user).collect(),
        decisions,
        usage: UsageReport { tool_calls: 0, cost_usd: None, ..usage },
        in_doubt: Vec::new(),
        undone: Vec::new(),
        warnings: Vec::new(),
        waiting_for,
        created_at: report.created_at,
        updated_at: report.updated_at,
        can_revive: false,
    }
}

/// Nothing of the run but its status, and the link's gate while that is open.
pub(crate) fn report_for_link(mut report: Report, gate: Option<GateReport>) -> Report {
    report.user.clear();
    report.topic = None;
    report.output = Data::default();
    report.gates.clear();
    report.decisions.clear();
    let usage = UsageReport {
        model_calls: 0,
        input_tokens: 0,
        output_tokens: 0,
        cached_tokens: 0,
        reasoning_tokens: 0,
        ..report.usage
    };
    Report { gates: Vec::from_iter(gate), ..report_for_user(Report { usage, ..report }) }
}

/// For a gate that is theirs. They see the call that they approve, unless a fork has only put the gate before it.
fn gate_for_user(mut gate: GateReport) -> GateReport {
    if gate.is_inherited {
        gate.tool = None;
        gate.arguments = None;
    }
    GateReport { step: String::new(), path: String::new(), ..gate }
}

pub(crate) fn details_for_user(details: GateDetails) -> GateDetails {
    let GateDetails { gate, opened_at, choices, .. } = details;
    let gate = gate_for_user(gate);
    let attachments = gate.arguments.as_deref().map(Attachment::all_in).unwrap_or_default();
    GateDetails {
        gate,
        opened_at,
        input: Data::default(),
        attachments,
        by_agent: false,
        reason: None,
        description: None,
        sent_at: None,
        idempotency_key: None,
        choices,
        not_yours: None,
    }
}

pub(crate) fn outcome_for_user(outcome: GateOutcome) -> GateOutcome {
    let GateOutcome { status, decisions, run_status, .. } = outcome;
    GateOutcome { status, decisions, calls: Vec::new(), run_status, run_error: None }
}

/// A failure's own words may quote a tool, a prompt or a file.
fn failure_for_user(kind: FailureKind) -> Failure {
    let message = match kind {
        FailureKind::Limit => "a limit has been reached; try again later",
        FailureKind::Rejected | FailureKind::Denied => "it was not allowed",
        FailureKind::Timeout => "it took too long",
        _ => "it could not be completed",
    };
    Failure::new(kind, message)
}

/// Turns a journal, from its first record, into one with only what its user may see. Each stream is made from that one.
#[derive(Default)]
pub(crate) struct JournalView {
    /// The names of the steps with `stream`.
    steps: HashSet<String>,
    /// The visits of those, their calls of models, and the user's own gates.
    visits: HashSet<VisitId>,
    calls: HashSet<EffectId>,
    gates: HashSet<GateId>,
}

impl JournalView {
    pub(crate) fn shows_text_of(&self, effect: &EffectId) -> bool {
        self.calls.contains(effect)
    }

    pub(crate) fn show(&mut self, record: Record) -> Option<Record> {
        Some(Record { entry: self.show_entry(record.entry)?, ..record })
    }

    fn show_entry(&mut self, entry: Entry) -> Option<Entry> {
        Some(match entry {
            Entry::RunStarted(start) => {
                self.steps = streaming_steps(&start.graph);
                Entry::RunStarted(Arc::new(start_for_user(&start)))
            }
            Entry::RunUpgraded(upgrade) => {
                self.steps = streaming_steps(&upgrade.shape.graph);
                return None;
            }
            Entry::RunResumed | Entry::RunCompleted { .. } => entry,
            Entry::RunFailed { error } => Entry::RunFailed { error: failure_for_user(error.kind) },
            Entry::RunCancelled { .. } => Entry::RunCancelled { by: String::new() },

            Entry::VisitStarted { visit, scope: ScopeId::ROOT, step } if self.steps.contains(&step) => {
                self.visits.insert(visit);
                Entry::VisitStarted { visit, scope: ScopeId::ROOT, step: String::new() }
            }
            Entry::VisitFinished { visit, .. } if self.visits.remove(&visit) => {
                Entry::VisitFinished { visit, outcome: Outcome::default() }
            }
            Entry::EffectRequested { id, purpose, .. }
                if purpose.kind == EffectKind::Model
                    && self.visits.contains(&id.visit)
                    && !is_summary_call(&id.key) =>
            {
                self.calls.insert(id.clone());
                let purpose = EffectInfo { name: String::new(), hash: String::new(), ..purpose };
                Entry::EffectRequested { id, purpose, request: Data::default() }
            }
            Entry::EffectStarted { id, .. } if self.calls.contains(&id) => {
                Entry::EffectStarted { id, reserved: Spend::default(), accounts: Vec::new() }
            }
            Entry::EffectFinished { id, output, .. } if self.calls.remove(&id) => {
                let mut shown = json!({"text": output["text"]});
                if output["partial"] == true {
                    shown["partial"] = true.into();
                }
                let output = Arc::new(shown);
                Entry::EffectFinished { id, output, usage: None, reused: false, cached: false }
            }
            Entry::EffectFailed { id, error, .. } if self.calls.remove(&id) => {
                Entry::EffectFailed { id, error: failure_for_user(error.kind), reused: false, happened: false }
            }

            Entry::GateOpened { gate } if gate.question.approvers == Some(Approvers::User) => {
                self.gates.insert(gate.id);
                let Question { kind, prompt, schema, deadline, approvers, .. } = gate.question;
                let question = Question { schema, deadline, approvers, ..Question::new(kind, prompt) };
                let gate = Gate {
                    id: gate.id,
                    scope: ScopeId::ROOT,
                    step: String::new(),
                    question,
                    effect: None,
                    limit: None,
                };
                Entry::GateOpened { gate }
            }
            Entry::GateDecided { gate, .. } | Entry::GateWithdrawn { gate } if self.gates.remove(&gate) => entry,
            _ => return None,
        })
    }
}

fn streaming_steps(graph: &Graph) -> HashSet<String> {
    graph.steps().iter().filter(|step| step.stream).map(|step| step.name.clone()).collect()
}

fn start_for_user(start: &Start) -> Start {
    let Settings { user, topic, .. } = start.settings.clone();
    Start {
        version: start.version,
        id: start.id.clone(),
        flow: start.flow.clone(),
        // A back end that starts a run for a user may put anything here.
        input: if start.started_by == [start.settings.user()] { start.input.clone() } else { Data::default() },
        settings: Settings { user, topic, ..Settings::default() },
        nonce: String::new(),
        state: Data::default(),
        graph: Arc::new(Vec::new().into()),
        definition: Data::default(),
        past: None,
        concurrency: None,
        started_by: Vec::new(),
        secrets: None,
    }
}
