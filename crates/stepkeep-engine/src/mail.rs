//! What others may ask of a run: a decision, a signal, a message or a cancel.

use std::time::Duration;

use stepkeep_core::{Corrupt, Counted, Decision, Ending, Entry, GateId, Record, Run, ScopeId, Status, Vote};
use stepkeep_store::{Mail, Posted, Request, Signal};

use crate::set_aside::is_set_aside;
use crate::undo::not_undone;
use crate::{DriveOptions, Engine, EngineError, GRACE, Refusal, steering};

/// The entries by which an owner takes this mail. There are none if it no longer means anything.
pub(crate) fn entries_for(run: &Run, mail: Mail) -> Vec<Entry> {
    let Mail { by, verified, at, request } = mail;
    let entry = match request {
        // The deadline was its step's, and not the gate's own.
        Request::Decide { gate, decision: Decision::Expire }
            if run.gate(gate).is_some_and(|gate| !gate.question.expires) =>
        {
            Entry::GateWithdrawn { gate }
        }
        // The last vote has come just before it.
        Request::Decide { gate, decision: Decision::Expire } if run.gate(gate).is_none() => return Vec::new(),
        Request::Decide { gate, decision } => Entry::GateDecided { gate, decision, by, verified, at },
        Request::Vote { gate, decision, digest } => {
            return Vec::from_iter(vote_entry(run, gate, Vote { decision, by, verified, at }, &digest));
        }
        Request::Signal(Signal { delivery: Some(delivery), .. }) if run.has_received(&delivery) => return Vec::new(),
        Request::Signal(Signal { event, value, delivery }) => Entry::SignalReceived { event, value, by, at, delivery },
        Request::Steer(message) if run.has_received(&message.delivery) => return Vec::new(),
        Request::Steer(message) => return steering::entries_for(run, message, by, at),
        Request::Cancel { keep } if run.ended().is_none() => return cancel_entries(run, by, keep),
        Request::Cancel { .. } | Request::Wake => return Vec::new(),
    };
    vec![entry]
}

/// A vote counts only for what its sender was shown.
fn vote_entry(run: &Run, gate: GateId, vote: Vote, digest: &str) -> Option<Entry> {
    let open = run.decidable_gate(gate).filter(|open| run.digest_of(open) == digest)?;
    match run.count_vote(open, vote) {
        Counted::Repeated => None,
        Counted::MoreNeeded(vote) => Some(Entry::GateVoted { gate, vote }),
        Counted::Decides(Vote { decision, by, verified, at }) => {
            Some(Entry::GateDecided { gate, decision, by, verified, at })
        }
    }
}

fn cancel_entries(run: &Run, by: String, keep: bool) -> Vec<Entry> {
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
    follow_mail(run, inbox, |_, _| {})
}

/// The same, and shows `each` every entry, with the run as it is after that.
fn follow_mail(run: &mut Run, inbox: Vec<(u64, Mail)>, mut each: impl FnMut(&Run, &Entry)) -> Result<(), Corrupt> {
    for (_, mail) in inbox {
        let time = mail.at;
        for entry in entries_for(run, mail) {
            let record = Record { seq: run.seq() + 1, time, entry };
            run.apply(&record)?;
            each(run, &record.entry);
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

    /// As [`Engine::load`], from the journal's start. It shows `each` every later entry, with the run as it is after
    /// that.
    pub(crate) async fn load_showing_entries(
        &self,
        id: &str,
        mut each: impl FnMut(&Run, &Entry) + Send,
    ) -> Result<Run, EngineError> {
        // The inbox is read first, so that mail which is taken meanwhile is found in the journal.
        let inbox = self.store.inbox(id).await?;
        let mut run = self.run_at(id, 1).await?;
        self.read(id, 1, |record| {
            run.apply(&record)?;
            each(&run, &record.entry);
            Ok::<_, EngineError>(())
        })
        .await?;
        follow_mail(&mut run, inbox, each)?;
        Ok(run)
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

    pub(crate) async fn post(&self, id: &str, request: Request, by: &str) -> Result<(), EngineError> {
        match self.store.post(id, Mail { by: by.into(), verified: false, at: self.now(), request }).await? {
            Posted::Accepted => Ok(()),
            _ => Err(self.refusal_if_ended(id).await?.unwrap_or(Refusal::Held(id.into())).into()),
        }
    }

    pub(crate) async fn refusal_if_ended(&self, id: &str) -> Result<Option<Refusal>, EngineError> {
        let status = self.store.summary(id).await?.status;
        Ok(status.has_ended().then(|| Refusal::Ended { run: id.into(), status }))
    }
}
