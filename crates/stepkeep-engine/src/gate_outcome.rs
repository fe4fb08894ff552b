//! What has become of a gate, and what came of that. The JSON form is a promise: add to it, and change nothing.

use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_core::{Data, Decision, EffectId, EffectKind, Ending, Entry, Gate, GateId, GateKind, Run, Status, Vote};

use crate::{Engine, EngineError, Identity, Refusal};

/// How many of the writes after a gate are told of.
const MAX_CALLS: usize = 3;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GateOutcome {
    pub status: GateStatus,
    /// In order, with those that an edit has outdated.
    pub decisions: Vec<Vote>,
    /// The call that it was about, or else the first writes after it.
    pub calls: Vec<CallOutcome>,
    pub run_status: Status,
    pub run_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    Open,
    Decided,
    Expired,
    /// The run no longer waits for it.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CallOutcome {
    #[serde(skip)]
    id: EffectId,
    pub tool: String,
    pub status: CallStatus,
    pub output: Option<Data>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    Pending,
    Succeeded,
    Failed,
    InDoubt,
}

/// Follows one gate through a journal.
struct GateTracker {
    id: GateId,
    gate: Option<Gate>,
    is_about_a_call: bool,
    outcome: GateOutcome,
}

impl Engine {
    /// With `who`, only for a gate that was theirs to decide.
    pub async fn gate_outcome(
        &self,
        id: &str,
        gate: GateId,
        who: Option<&Identity>,
    ) -> Result<GateOutcome, EngineError> {
        let run_status = self.store.summary(id).await?.status;
        let outcome = GateOutcome {
            status: GateStatus::Open,
            decisions: Vec::new(),
            calls: Vec::new(),
            run_status,
            run_error: None,
        };
        let mut tracker = GateTracker { id: gate, gate: None, is_about_a_call: false, outcome };
        let run = self.load_showing_entries(id, |run, entry| tracker.apply(run, entry)).await?;
        let found = tracker.gate.ok_or_else(|| Refusal::UnknownGate { run: id.into(), gate })?;
        if let Some(who) = who {
            who.check(&run, &found)?;
        }
        if let Some(ending) = run.ended() {
            tracker.outcome.run_status = ending.status();
        }
        if let Some(Ending::Failed(failure)) = run.ended() {
            tracker.outcome.run_error = Some(failure.message.clone());
        }
        Ok(tracker.outcome)
    }
}

impl GateTracker {
    fn apply(&mut self, run: &Run, entry: &Entry) {
        match entry {
            Entry::GateOpened { gate } if gate.id == self.id => self.open(run, gate),
            _ if self.gate.is_none() => {}
            entry if self.outcome.status == GateStatus::Open => self.while_open(run, entry),
            entry => self.afterwards(entry),
        }
    }

    fn open(&mut self, run: &Run, gate: &Gate) {
        if let Some(id) = &gate.effect
            && let Some(effect) = run.effect(id).filter(|effect| effect.purpose.kind == EffectKind::Tool)
        {
            self.is_about_a_call = true;
            self.add_call(id, &effect.purpose.name);
        }
        self.gate = Some(gate.clone());
    }

    fn while_open(&mut self, run: &Run, entry: &Entry) {
        let is_closed = run.decidable_gate(self.id).is_none();
        let (decision, by, verified, at) = match entry {
            Entry::GateVoted { gate, vote } if *gate == self.id => return self.outcome.decisions.push(vote.clone()),
            Entry::GateDecided { gate, decision: Decision::Expire, .. } if *gate == self.id => {
                self.outcome.status = GateStatus::Expired;
                return;
            }
            Entry::GateDecided { gate, decision, by, verified, at } if *gate == self.id => {
                (decision.clone(), by, *verified, *at)
            }
            Entry::SignalReceived { value, by, at, .. } if is_closed => {
                (Decision::Answer { value: value.clone() }, by, false, *at)
            }
            _ if is_closed => {
                self.outcome.status = GateStatus::Withdrawn;
                return;
            }
            _ => return,
        };
        self.outcome.status = GateStatus::Decided;
        self.outcome.decisions.push(Vote { decision, by: by.clone(), verified, at });
    }

    fn afterwards(&mut self, entry: &Entry) {
        let (id, status, output, error) = match entry {
            Entry::EffectRequested { id, purpose, .. }
                if purpose.kind == EffectKind::Tool && !purpose.effect.is_read() =>
            {
                if !self.is_about_a_call && self.outcome.calls.len() < MAX_CALLS {
                    self.add_call(id, &purpose.name);
                }
                return;
            }
            Entry::EffectFinished { id, output, .. } => (id, CallStatus::Succeeded, Some(output.clone()), None),
            Entry::EffectFailed { id, error, .. } => (id, CallStatus::Failed, None, Some(error.message.clone())),
            Entry::GateOpened { gate: Gate { effect: Some(id), question, .. } }
                if question.kind == GateKind::InDoubt =>
            {
                (id, CallStatus::InDoubt, None, None)
            }
            _ => return,
        };
        if let Some(call) = self.outcome.calls.iter_mut().find(|call| call.id == *id) {
            (call.status, call.output, call.error) = (status, output, error);
        }
    }

    fn add_call(&mut self, id: &EffectId, tool: &str) {
        let call =
            CallOutcome { id: id.clone(), tool: tool.into(), status: CallStatus::Pending, output: None, error: None };
        self.outcome.calls.push(call);
    }
}
