//! Deciding a gate: which one, whether this person may, and whether it takes that decision.

use stepkeep_core::{Counted, Decision, EffectKind, Entry, Gate, GateId, GateKind, Run, Vote};
use stepkeep_schema::Schema;
use stepkeep_store::{Mail, Posted, Request};

use crate::{Engine, EngineError, GateDetails, Identity, Proof, Refusal};

pub struct GateDecision {
    /// With none, the only one that is open.
    pub gate: Option<GateId>,
    pub decision: Decision,
    /// The [digest](crate::GateReport::digest) of the gate as the person saw it.
    pub digest: Option<String>,
}

impl GateDecision {
    pub fn new(gate: Option<GateId>, decision: Decision) -> Self {
        Self { gate, decision, digest: None }
    }
}

impl Engine {
    /// It takes effect when the run is next driven. A gate that needs more people stays open.
    pub async fn decide(&self, id: &str, asked: GateDecision, by: &Identity) -> Result<GateId, EngineError> {
        let GateDecision { gate, decision, digest } = asked;
        let run = self.load(id).await?;
        let gate = self.find_gate(&run, gate).await?;
        by.check(&run, gate)?;
        check_fit(&run, gate, &decision)?;
        if by.proof == Proof::User && matches!(decision, Decision::Approve { args: Some(_) }) {
            let why = "is for you to approve or reject, and only the staff can edit a call".into();
            return Err(Refusal::NotAnApprover { gate: gate.id, why }.into());
        }
        let at = self.now();
        let verified = by.is_verified();
        let current = run.digest_of(gate);
        if let Some(deadline) = gate.question.deadline.filter(|deadline| at >= *deadline) {
            return Err(Refusal::TooLate { gate: gate.id, deadline }.into());
        }
        if digest.is_some_and(|digest| digest != current) {
            return Err(Refusal::Edited(gate.id).into());
        }

        let by = by.name.clone();
        if gate.question.approvers.as_ref().is_some_and(|approvers| approvers.count() > 1) {
            let vote = Vote { decision, by, verified, at };
            if let Counted::Repeated = run.count_vote(gate, vote.clone()) {
                return Err(Refusal::Voted { gate: gate.id, by: vote.by }.into());
            }
            return self.vote(id, gate.id, vote, current).await.map(|()| gate.id);
        }
        let request = Request::Decide { gate: gate.id, decision };
        match self.store.post(id, Mail { by, verified, at, request }).await? {
            Posted::Accepted => Ok(gate.id),
            Posted::GateClosed | Posted::RunEnded => Err(self.why_closed(id, gate.id).await?.into()),
        }
    }

    /// The gate as this person finds it, if it is open.
    pub async fn gate(
        &self,
        id: &str,
        gate: GateId,
        who: &Identity,
        must_be_theirs: bool,
    ) -> Result<GateDetails, EngineError> {
        let run = self.load(id).await?;
        let gate = self.find_gate(&run, Some(gate)).await?;
        if must_be_theirs {
            who.check(&run, gate)?;
        }
        Ok(GateDetails::new(&run, gate, who))
    }

    async fn find_gate<'a>(&self, run: &'a Run, named: Option<GateId>) -> Result<&'a Gate, EngineError> {
        let id = &run.start().id;
        let mut open: Vec<_> = run.gates().filter(|open| named.is_none_or(|named| named == open.id)).collect();
        // No decision can be meant for a gate that only a signal closes.
        if open.iter().any(|gate| gate.question.kind != GateKind::Event) {
            open.retain(|gate| gate.question.kind != GateKind::Event);
        }
        let refusal = match (open.as_slice(), named) {
            ([gate], _) => return Ok(gate),
            ([], Some(named)) if named < run.next_gate() => self.why_closed(id, named).await?,
            ([], Some(gate)) => Refusal::UnknownGate { run: id.into(), gate },
            ([], None) => self.refusal_if_ended(id).await?.unwrap_or(Refusal::NoGate(id.into())),
            (several, _) => {
                let open = several.iter().map(|gate| gate.id.to_string()).collect::<Vec<_>>().join(", ");
                Refusal::SeveralGates { run: id.into(), open }
            }
        };
        Err(refusal.into())
    }

    /// The store takes any vote, and the order of the inbox says which ones count. So this looks at what has become of
    /// it.
    async fn vote(&self, id: &str, gate: GateId, vote: Vote, digest: String) -> Result<(), EngineError> {
        let Vote { decision, by, verified, at } = vote;
        let mail =
            Mail { by: by.clone(), verified, at, request: Request::Vote { gate, decision, digest: digest.clone() } };
        if self.store.post(id, mail).await? != Posted::Accepted {
            return Err(self.why_closed(id, gate).await?.into());
        }
        let run = self.load(id).await?;
        if run.decisions().iter().rev().any(|decided| (decided.gate, &decided.by, decided.at) == (gate, &by, at)) {
            return Ok(());
        }
        let refusal = match run.decidable_gate(gate) {
            None => self.why_closed(id, gate).await?,
            Some(open) if run.digest_of(open) != digest => Refusal::Edited(gate),
            Some(_) => Refusal::Voted { gate, by },
        };
        Err(refusal.into())
    }

    async fn why_closed(&self, id: &str, gate: GateId) -> Result<Refusal, EngineError> {
        let mut how = None;
        self.load_showing_entries(id, |_, entry| {
            if how.is_none() {
                how = how_decided(entry, gate);
            }
        })
        .await?;
        Ok(match (how, self.refusal_if_ended(id).await?) {
            (None, Some(ended)) => ended,
            (how, _) => Refusal::GateClosed { gate, how: how.unwrap_or("the run no longer waits for it".into()) },
        })
    }
}

fn how_decided(entry: &Entry, id: GateId) -> Option<String> {
    match entry {
        Entry::GateDecided { gate, .. } if *gate != id => None,
        Entry::GateDecided { decision: Decision::Expire, at, .. } => Some(format!("it timed out at {at}")),
        Entry::GateDecided { decision, by, at, .. } => Some(format!("{by} {} it at {at}", decision.past_tense())),
        _ => None,
    }
}

/// Whether this kind of gate takes this decision.
pub(crate) fn check_fit(run: &Run, gate: &Gate, decision: &Decision) -> Result<(), Refusal> {
    use {Decision as D, GateKind as G};
    let refuse = |rule: &str| Err(Refusal::WrongDecision { gate: gate.id, rule: rule.into() });
    let effect = gate.effect.as_ref().and_then(|id| run.effect(id));
    let is_for_a_call =
        gate.question.call.is_some() || effect.is_some_and(|effect| effect.purpose.kind != EffectKind::Question);
    let value = match (gate.question.kind, decision) {
        (G::Event, _) => return refuse("waits for an event, and only `signal` decides it"),
        (_, D::Expire) => return refuse("times out only at its deadline"),
        (G::Approval | G::Budget, D::Answer { .. }) => return refuse("takes `approve` or `reject`, not a value"),
        (G::Tool, D::Approve { .. }) => return refuse("needs the tool's result: use `answer`, or `reject`"),
        (G::Question, D::Approve { .. }) if gate.question.schema.is_some() => {
            return refuse("needs a value that fits its schema: use `answer`, or `reject`");
        }
        (G::Approval, D::Approve { args: Some(_) }) if !is_for_a_call => return refuse("has no arguments to edit"),
        (_, D::Approve { args: Some(_) }) if gate.question.inherited.is_some() => {
            return refuse("is asked again in a fork, and its arguments cannot be edited");
        }
        (G::Approval, D::Approve { args: Some(args) }) if !args.is_object() => {
            return refuse("takes its arguments as a JSON object");
        }
        (G::Approval, D::Approve { args: Some(value) }) | (_, D::Answer { value }) => value,
        (G::InDoubt | G::Undo, D::Approve { args: Some(_) }) => {
            return refuse("repeats the very same call, so its arguments cannot be edited");
        }
        (_, D::Approve { args: Some(_) }) => return refuse("has no arguments to edit"),
        (_, D::Approve { .. } | D::Reject { .. }) => return Ok(()),
    };
    let Some(schema) = &gate.question.schema else { return Ok(()) };
    let fits = Schema::new(schema.clone()).and_then(|schema| schema.check(value));
    fits.map_err(|fault| Refusal::OffSchema { gate: gate.id, fault })
}
