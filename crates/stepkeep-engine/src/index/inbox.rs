//! The open gates of all runs, the most urgent first: calls in doubt, then by deadline, then the oldest.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{GateId, GateKind, Run, Timestamp};
use stepkeep_store::IndexedGate;

use super::{skip_unreadable, terms};
use crate::identity::Eligibility;
use crate::{Engine, EngineError, GateDetails, GateReport, Identity};

/// Counting stops here, so that a long inbox costs no more than this.
const MAX_COUNTED: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct InboxQuery {
    /// Each of its words must begin one in the gate's prompt or arguments, or in its run.
    pub text: Option<String>,
    pub flow: Option<String>,
    pub kind: Option<GateKind>,
    /// Only those that the caller may decide, and has not voted at.
    pub mine: bool,
    pub limit: usize,
}

/// The JSON form is a promise: add to it, and change nothing.
#[derive(Serialize, JsonSchema)]
pub struct Inbox {
    pub gates: Vec<GateDetails>,
    /// How many fit, up to 1,000.
    pub count: usize,
}

/// Stores hold this: add to it, and change nothing.
#[derive(Serialize, Deserialize)]
struct Listed {
    run: String,
    gate: GateId,
    eligibility: Eligibility,
}

pub(super) fn indexed(number: u64, run: &Run) -> Vec<IndexedGate> {
    let gates = run.gates().map(|gate| {
        // Nobody need act on an event.
        let urgency = match gate.question.kind {
            GateKind::InDoubt => 0,
            GateKind::Event => 2,
            _ => 1,
        };
        let [deadline, opened] =
            [gate.question.deadline, run.opened_at(gate.id)].map(|time| time.map_or(i64::MAX, Timestamp::millis));
        let listed = Listed { run: run.start().id.clone(), gate: gate.id, eligibility: Eligibility::of(run, gate) };
        IndexedGate {
            gate: gate.id,
            rank: format!("{urgency}{deadline:016x}{opened:016x}{number:016x}{:08x}", gate.id.0),
            terms: terms::of_gate(run.start(), &GateReport::new(run, gate)),
            json: json!(listed).to_string(),
        }
    });
    gates.collect()
}

impl Engine {
    /// The [index](Engine::refresh_index) says which gates. Each is then read from its run, as that now is.
    pub async fn inbox(&self, query: InboxQuery, who: &Identity) -> Result<Inbox, EngineError> {
        let listed = self.listed_gates(&query, who).await?;
        let mut runs = HashMap::new();
        let mut inbox = Inbox { gates: Vec::new(), count: listed.len() };
        for Listed { run: id, gate, .. } in listed {
            if inbox.gates.len() == query.limit {
                break;
            }
            let run = match runs.entry(id.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(skip_unreadable(self.load(&id).await)?),
            };
            match run.as_ref().and_then(|run| Some(GateDetails::new(run, run.decidable_gate(gate)?, who))) {
                Some(details) => inbox.gates.push(details),
                None => inbox.count -= 1,
            }
        }
        Ok(inbox)
    }

    /// One run's, in the order of its report.
    pub async fn inbox_of(&self, id: &str, limit: usize, who: &Identity) -> Result<Inbox, EngineError> {
        let run = self.load(id).await?;
        let open = crate::report::gates_in_order(&run);
        let gates = open.iter().take(limit).map(|gate| GateDetails::new(&run, gate, who)).collect();
        Ok(Inbox { gates, count: open.len().min(MAX_COUNTED) })
    }

    async fn listed_gates(&self, query: &InboxQuery, who: &Identity) -> Result<Vec<Listed>, EngineError> {
        let mut wanted = terms::searched(query.text.as_deref());
        wanted.extend(query.flow.as_deref().map(terms::of_flow).into_iter().chain(query.kind.map(terms::of_kind)));
        let (mut found, mut after) = (Vec::new(), String::new());
        while found.len() < MAX_COUNTED {
            let page = self.store.index().gates(wanted.clone(), after, MAX_COUNTED).await?;
            let listed = page.iter().filter_map(|(_, json)| serde_json::from_str::<Listed>(json).ok());
            found.extend(listed.filter(|gate| !query.mine || gate.eligibility.waits_for(who)));
            match page.get(MAX_COUNTED - 1) {
                Some((rank, _)) => after = rank.clone(),
                None => break,
            }
        }
        found.truncate(MAX_COUNTED);
        Ok(found)
    }
}
