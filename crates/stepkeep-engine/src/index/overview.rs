//! What a list shows of a run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep_core::{
    EffectId, EffectKind, Entry, GateId, GateKind, Labels, Record, Status, Timestamp, Usage, json, to_usd,
};
use stepkeep_store::{Summary, Totals};

use super::usage::{UsageDelta, totals_of};

const EXCERPT: usize = 160;

/// A run in a list. The JSON form is a promise: add to it, and change nothing.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RunSummary")]
pub struct SummaryReport {
    pub id: String,
    pub flow: String,
    pub status: Status,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub user: String,
    pub topic: Option<String>,
    pub forked_from: Option<String>,
    pub labels: Labels,
    /// The start of its input, as a line of text.
    pub about: String,
    /// The start of the reason why it has failed.
    pub failure: Option<String>,
    /// Null if a model has no price, or none has been called.
    pub cost_usd: Option<f64>,
}

/// With no more than a user may see of their own run.
impl From<Summary> for SummaryReport {
    fn from(run: Summary) -> Self {
        Self {
            id: run.id,
            flow: run.flow,
            status: run.status,
            created_at: run.created,
            updated_at: run.updated,
            user: run.user,
            topic: None,
            forked_from: None,
            labels: Labels::new(),
            about: String::new(),
            failure: None,
            cost_usd: None,
        }
    }
}

impl SummaryReport {
    pub(super) fn new(run: Summary, overview: Overview) -> Self {
        let Overview { topic, labels, about, failure, nano_usd, has_unpriced_calls, .. } = overview;
        let cost_usd = if has_unpriced_calls { None } else { nano_usd.map(to_usd) };
        let forked_from = run.forked_from.clone();
        let failure = failure.map(|(_, message)| message);
        Self { topic, forked_from, labels, about, failure, cost_usd, ..run.into() }
    }
}

/// A small fold of a journal, which goes on from where it was stored. Stores hold this: add to it, and change nothing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Overview {
    topic: Option<String>,
    labels: Labels,
    about: String,
    /// With its time, so that a resume can take it off that day's count.
    failure: Option<(Timestamp, String)>,
    nano_usd: Option<u64>,
    has_unpriced_calls: bool,
    /// When each open gate opened. One that waits for an event has no time, since it waits for no person.
    gates: BTreeMap<GateId, Option<Timestamp>>,
    /// The model of each call that is under way.
    models: BTreeMap<String, String>,
}

impl Overview {
    pub(super) fn may_have_gates(&self) -> bool {
        !self.gates.is_empty()
    }

    pub(super) fn apply(&mut self, Record { time, entry, .. }: &Record, added: &mut UsageDelta) {
        match entry {
            Entry::RunStarted(start) => {
                self.topic = start.settings.topic.clone();
                self.labels = start.settings.labels.clone();
                self.about = json::excerpt(&as_line(&start.input), EXCERPT);
                added.add(*time, "", Totals { runs: 1, ..Totals::default() });
            }
            Entry::RunFailed { error } => {
                self.take_failure_back(added);
                self.failure = Some((*time, json::excerpt(&error.message, EXCERPT)));
                added.add(*time, "", Totals { failures: 1, ..Totals::default() });
            }
            Entry::RunResumed => self.take_failure_back(added),
            Entry::RunCompleted { .. } | Entry::RunCancelled { .. } => {
                self.gates.clear();
                self.models.clear();
            }
            Entry::EffectRequested { id, purpose, .. } if purpose.kind == EffectKind::Model => {
                self.models.insert(name_of(id), purpose.name.clone());
            }
            Entry::EffectFinished { id, usage, reused, .. } => {
                let model = self.models.remove(&name_of(id));
                if !*reused && let Some(usage) = usage {
                    self.charge(usage);
                    added.add(*time, model.as_deref().unwrap_or_default(), totals_of(usage));
                }
            }
            Entry::GateOpened { gate } => {
                self.gates.insert(gate.id, (gate.question.kind != GateKind::Event).then_some(*time));
            }
            Entry::GateDecided { gate, at, .. } => self.close_gate(*gate, *at, added),
            Entry::GateWithdrawn { gate } => self.close_gate(*gate, *time, added),
            _ => {}
        }
    }

    fn take_failure_back(&mut self, added: &mut UsageDelta) {
        if let Some((time, _)) = self.failure.take() {
            added.add(time, "", Totals { failures: -1, ..Totals::default() });
        }
    }

    fn charge(&mut self, usage: &Usage) {
        match usage.cost_nano_usd {
            Some(cost) => self.nano_usd = Some(self.nano_usd.unwrap_or(0).saturating_add(cost)),
            None => self.has_unpriced_calls = true,
        }
    }

    fn close_gate(&mut self, gate: GateId, at: Timestamp, added: &mut UsageDelta) {
        if let Some(Some(opened)) = self.gates.remove(&gate) {
            added.add(
                at,
                "",
                Totals { gates: 1, gate_ms: (at.millis() - opened.millis()).max(0), ..Totals::default() },
            );
        }
    }
}

fn name_of(id: &EffectId) -> String {
    format!("{} {}", id.visit.0, id.key)
}

/// A lone message stands as it is, and the fields of any other object are named.
fn as_line(input: &Value) -> String {
    let line = match input {
        Value::Object(fields) if fields.len() == 1 && fields.contains_key("message") => {
            json::to_text(&input["message"])
        }
        Value::Object(fields) => {
            let shown =
                fields.iter().map(|(name, value)| format!("{name}: {}", json::excerpt(&json::to_text(value), 60)));
            shown.take(EXCERPT).collect::<Vec<_>>().join(", ")
        }
        other => json::to_text(other),
    };
    line.split_whitespace().take(EXCERPT).collect::<Vec<_>>().join(" ")
}
