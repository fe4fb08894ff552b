//! Adding a message to a turn that is under way.

use std::time::Duration;

use stepkeep_core::{Decision, Entry, Gate, GateKind, Run, Status, Steering, Timestamp};
use stepkeep_store::{Mail, Request};

use crate::gate_details::asking_reply;
use crate::{Engine, EngineError, Refusal};

/// How long a sender waits for the run's owner to take the message, and how often it looks.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(2);
const DELIVERY_POLL: Duration = Duration::from_millis(10);

/// The entries by which an owner takes such a message. An interruption also turns down the calls that wait for approval.
pub(crate) fn entries_for(run: &Run, message: Steering, by: String, at: Timestamp) -> Vec<Entry> {
    let is_interrupted = |gate: &&Gate| {
        message.interrupt
            && gate.question.kind == GateKind::Approval
            && gate.effect.as_ref().is_some_and(|call| run.can_be_interrupted(call.visit))
            && asking_reply(run, gate).is_some()
    };
    let reject = |gate: &Gate| Entry::GateDecided {
        gate: gate.id,
        decision: Decision::Reject { reason: Some("a new message has interrupted the turn".into()) },
        by: format!("a message from {by}"),
        verified: false,
        at,
    };
    let mut entries: Vec<_> = run.gates().filter(is_interrupted).map(reject).collect();
    entries.insert(0, Entry::SteeringReceived { message, by, at });
    entries
}

impl Engine {
    /// It is refused if the turn ends before its agent has read it, so that the sender can start another.
    pub async fn steer(&self, id: &str, message: Steering, by: &str) -> Result<(), EngineError> {
        if !self.start_of(id).await?.graph.steps().iter().any(|step| step.stream) {
            return Err(Refusal::NoAgentToSteer(id.into()).into());
        }
        let delivery = message.delivery.clone();
        match self.post(id, Request::Steer(message), by).await {
            Ok(()) => {
                tokio::time::timeout(DELIVERY_TIMEOUT, self.await_delivery(id, &delivery)).await.unwrap_or(Ok(()))?
            }
            // An earlier try may have been in time.
            Err(EngineError::Refused(Refusal::Ended { .. })) => {}
            Err(error) => return Err(error),
        }
        let Some(ended) = self.refusal_if_ended(id).await? else { return Ok(()) };
        let run = self.load(id).await?;
        let is_unread = run.unread_steering().iter().any(|message| message.delivery == delivery);
        if is_unread || !run.has_received(&delivery) { Err(ended.into()) } else { Ok(()) }
    }

    /// Resolves once no owner can end the run without having seen the message.
    async fn await_delivery(&self, id: &str, delivery: &str) -> Result<(), EngineError> {
        let is_ours = |mail: &Mail| matches!(&mail.request, Request::Steer(message) if message.delivery == delivery);
        while self.store.summary(id).await?.status == Status::Running
            && self.store.inbox(id).await?.iter().any(|(_, mail)| is_ours(mail))
        {
            tokio::time::sleep(DELIVERY_POLL).await;
        }
        Ok(())
    }
}
