//! What others may ask of a run: a decision, a signal or a cancel.

use std::time::Duration;

use stepkeep_core::{
    Corrupt, Decision, EffectKind, Ending, Entry, Gate, GateId, GateKind, Record, Run, ScopeId, Status,
};
use stepkeep_schema::Schema;
use stepkeep_store::{Mail, Posted, Request, Signal};

use crate::set_aside::is_set_aside;
use crate::undo::not_undone;
use crate::{DriveOptions, Engine, EngineError, GRACE, Refusal};

/// The entries by which an owner takes this mail. There are none if it no longer means anything.
pub(crate) fn entries_for(run: &Run, mail: Mail) -> Vec<Entry> {
    let Mail { by, at, request } = mail;
    vec![match request {
        Request::Decide { gate, decision: Decision::Expire }
            if run.gate(gate).is_some_and(|gate| !gate.question.expires) =>
        {
            Entry::GateWithdrawn { gate }
        }
        Request::Decide { gate, decision } => Entry::GateDecided { gate, decision, by, at },
        Request::Signal(Signal { delivery: Some(delivery), .. }) if run.has_received(&delivery) => return Vec::new(),
        Request::Signal(Signal { event, value, delivery }) => Entry::SignalReceived { event, value, by, at, delivery },
        Request::Cancel { keep } if run.ended().is_none() => return cancel(run, by, keep),
        Request::Cancel { .. } | Request::Wake => return Vec::new(),
    }]
}

fn cancel(run: &Run, by: String, keep: bool) -> Vec<Entry> {
    let may_undo = run.undoables().next().is_some()
        || run.unsettled().any(|id| run.effect(&id).is_some_and(|call| call.purpose.has_undo));
    let mut entries = Vec::new();
    if may_undo && keep {
        entries.extend(run.undos_due().iter().map(|call| Entry::Warning { message: not_undone(call) }));
        entries.push(Entry::UndoWaived { by: by.clone() });
    } else if may_undo {
        // The store has closed all gates. Those that the undo needs are opened anew.
        entries.extend(run.gates().map(|gate| Entry::GateWithdrawn { gate: gate.id }));
    }
    entries.push(Entry::RunStopping { scope: ScopeId::ROOT, ending: Ending::Cancelled { by } });
    entries
}

/// Brings a run to where it will be once its owner has taken this mail.
pub(crate) fn apply_mail(run: &mut Run, inbox: Vec<(u64, Mail)>) -> Result<(), Corrupt> {
    for (_, mail) in inbox {
        let time = mail.at;
        for entry in entries_for(run, mail) {
            run.apply(&Record { seq: run.seq() + 1, time, entry })?;
        }
    }
    Ok(())
}

impl Engine {
    /// The run as it will be once its owner has read its inbox.
    pub async fn load(&self, id: &str) -> Result<Run, EngineError> {
        let inbox = self.store.inbox(id).await?;
        let (mut run, _) = self.fold(id).await?;
        apply_mail(&mut run, inbox)?;
        Ok(run)
    }

    /// Decides a gate, or the only one that is open. It takes effect when the run is next driven.
    pub async fn decide(
        &self,
        id: &str,
        gate: Option<GateId>,
        decision: Decision,
        by: &str,
    ) -> Result<GateId, EngineError> {
        let run = self.load(id).await?;
        let mut open: Vec<_> = run.gates().filter(|open| gate.is_none_or(|named| named == open.id)).collect();
        // No decision can be meant for a gate that only a signal closes.
        if open.iter().any(|gate| gate.question.kind != GateKind::Event) {
            open.retain(|gate| gate.question.kind != GateKind::Event);
        }
        let gate = match (open.as_slice(), gate) {
            ([gate], _) => *gate,
            ([], Some(named)) if named < run.next_gate() => return Err(self.why_closed(id, named).await?.into()),
            ([], Some(gate)) => return Err(Refusal::UnknownGate { run: id.into(), gate }.into()),
            ([], None) => return Err(self.ended(id).await?.unwrap_or(Refusal::NoGate(id.into())).into()),
            (several, _) => {
                let open = several.iter().map(|gate| gate.id.to_string()).collect::<Vec<_>>().join(", ");
                return Err(Refusal::SeveralGates { run: id.into(), open }.into());
            }
        };
        check(&run, gate, &decision)?;
        let at = self.now();
        if let Some(deadline) = gate.question.deadline.filter(|deadline| at >= *deadline) {
            return Err(Refusal::TooLate { gate: gate.id, deadline }.into());
        }
        let request = Request::Decide { gate: gate.id, decision };
        match self.store.post(id, Mail { by: by.into(), at, request }).await? {
            Posted::Accepted => Ok(gate.id),
            Posted::GateClosed | Posted::RunEnded => Err(self.why_closed(id, gate.id).await?.into()),
        }
    }

    pub async fn signal(&self, id: &str, signal: Signal, by: &str) -> Result<(), EngineError> {
        let delivery = signal.delivery.clone();
        match (self.post(id, Request::Signal(signal), by).await, delivery) {
            // It may be this very signal that ended the run.
            (Err(EngineError::Refused(Refusal::Ended { .. })), Some(delivery))
                if self.load(id).await?.has_received(&delivery) =>
            {
                Ok(())
            }
            (posted, _) => posted,
        }
    }

    /// Takes a run's failure back, and queues it. It needs none of the run's code.
    pub async fn revive(&self, id: &str) -> Result<(), EngineError> {
        if !self.report(id).await?.can_revive {
            return Err(Refusal::NotRevivable(id.into()).into());
        }
        self.drive_with(id, None, DriveOptions { resume: true, ..DriveOptions::default() }).await.map(drop)
    }

    /// It takes effect when the run is next driven. With `keep`, nothing is undone.
    pub async fn request_cancel(&self, id: &str, by: &str, keep: bool) -> Result<(), EngineError> {
        match self.post(id, Request::Cancel { keep }, by).await {
            Err(EngineError::Refused(Refusal::Ended { status: Status::Failed, .. })) if self.is_set_aside(id).await => {
                // Only an unfinished run takes mail. While this process holds it, no worker can go on with it.
                let lease = self.claim_ended(id).await?.lease;
                let posted = self.post(id, Request::Cancel { keep }, by).await;
                match posted {
                    Ok(()) => self.store.abandon(&lease).await?,
                    Err(_) => self.set_aside(&lease).await?,
                }
                posted
            }
            posted => posted,
        }
    }

    /// `false` if its journal cannot be read: such a run can only be mended or removed.
    async fn is_set_aside(&self, id: &str) -> bool {
        match (self.store.summary(id).await, self.fold(id).await, self.store.inbox(id).await) {
            (Ok(summary), Ok((run, _)), Ok(_)) => is_set_aside(&run, &summary),
            _ => false,
        }
    }

    /// Ends a run, and waits for a live owner to stop its calls. It needs none of the run's code, so a run with
    /// something to undo is left queued for a process that has that.
    pub async fn cancel(&self, id: &str, by: &str, keep: bool) -> Result<(), EngineError> {
        self.request_cancel(id, by, keep).await?;
        let deadline = self.now().plus(GRACE + Duration::from_secs(5));
        while self.now() < deadline {
            match self.drive_with(id, None, DriveOptions::default()).await {
                Err(EngineError::Refused(Refusal::Held(_))) => {}
                other => return other.map(drop),
            }
            self.clock.sleep_until(self.now().plus(Duration::from_millis(50))).await;
        }
        Ok(())
    }

    async fn post(&self, id: &str, request: Request, by: &str) -> Result<(), EngineError> {
        match self.store.post(id, Mail { by: by.into(), at: self.now(), request }).await? {
            Posted::Accepted => Ok(()),
            _ => Err(self.ended(id).await?.unwrap_or(Refusal::Held(id.into())).into()),
        }
    }

    async fn ended(&self, id: &str) -> Result<Option<Refusal>, EngineError> {
        let status = self.store.summary(id).await?.status;
        Ok(status.has_ended().then(|| Refusal::Ended { run: id.into(), status }))
    }

    async fn why_closed(&self, id: &str, gate: GateId) -> Result<Refusal, EngineError> {
        let mut how = None;
        let mut note = |decided: GateId, decision: &Decision, by: &str, at| match decision {
            _ if decided != gate => {}
            Decision::Expire => how = Some(format!("it timed out at {at}")),
            _ => how = Some(format!("{by} {} it at {at}", decision.past_tense())),
        };
        for (_, mail) in self.store.inbox(id).await? {
            if let Request::Decide { gate, decision } = &mail.request {
                note(*gate, decision, &mail.by, mail.at);
            }
        }
        self.read(id, 0, |record| {
            if let Entry::GateDecided { gate, decision, by, at } = &record.entry {
                note(*gate, decision, by, *at);
            }
            Ok::<_, EngineError>(())
        })
        .await?;
        Ok(match (how, self.ended(id).await?) {
            (None, Some(ended)) => ended,
            (how, _) => Refusal::GateClosed { gate, how: how.unwrap_or("the run no longer waits for it".into()) },
        })
    }
}

/// Whether this kind of gate takes this decision.
fn check(run: &Run, gate: &Gate, decision: &Decision) -> Result<(), Refusal> {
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
