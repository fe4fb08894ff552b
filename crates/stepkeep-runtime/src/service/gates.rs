//! Finding, reading and deciding gates.

use stepkeep_core::GateId;
use stepkeep_engine::{EngineError, GateDecision, GateDetails, GateOutcome, Inbox, InboxQuery, Refusal};

use super::{Service, ServiceFuture};
use crate::people::{details_for_user, outcome_for_user};
use crate::{Error, Permission};

impl Service {
    /// It takes effect when the run is next driven. A gate that needs more people stays open.
    pub fn decide<'a>(&'a self, id: &'a str, mut asked: GateDecision) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.authorize(Permission::Decide, id).await?;
            self.authorize_link(asked.gate)?;
            asked.decision.redact(&self.authorize_mail(id).await?);
            self.engine().decide(id, asked, &self.who().identity()).await.map_err(|error| self.hide_decider(error))?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// A user, and the holder of a link, get only one that is theirs to decide.
    pub fn gate<'a>(&'a self, id: &'a str, gate: GateId) -> ServiceFuture<'a, GateDetails> {
        Box::pin(async move {
            self.authorize(Permission::SignedIn, id).await?;
            self.authorize_link(Some(gate))?;
            let (who, must_be_theirs) = (self.who().identity(), !self.who().may(Permission::ReadAll));
            let gate =
                self.engine().gate(id, gate, &who, must_be_theirs).await.map_err(|error| self.hide_decider(error))?;
            Ok(if self.who().user().is_some() { details_for_user(gate) } else { gate })
        })
    }

    /// For the same gates, open or closed.
    pub fn gate_outcome<'a>(&'a self, id: &'a str, gate: GateId) -> ServiceFuture<'a, GateOutcome> {
        Box::pin(async move {
            self.authorize(Permission::SignedIn, id).await?;
            self.authorize_link(Some(gate))?;
            let who = if self.who().may(Permission::ReadAll) { None } else { Some(self.who().identity()) };
            let outcome = self.engine().gate_outcome(id, gate, who.as_ref()).await?;
            Ok(if self.who().user().is_some() { outcome_for_user(outcome) } else { outcome })
        })
    }

    pub fn inbox(&self, query: InboxQuery) -> ServiceFuture<'_, Inbox> {
        Box::pin(async move {
            self.who().require(Permission::ReadAll)?;
            if query.mine && !self.who().may(Permission::Decide) {
                return Ok(Inbox { gates: Vec::new(), count: 0 });
            }
            self.engine().refresh_index().await?;
            Ok(self.engine().inbox(query, &self.who().identity()).await?)
        })
    }

    pub fn inbox_of<'a>(&'a self, id: &'a str, limit: usize) -> ServiceFuture<'a, Inbox> {
        Box::pin(async move {
            self.who().require(Permission::ReadAll)?;
            Ok(self.engine().inbox_of(id, limit, &self.who().identity()).await?)
        })
    }

    fn authorize_link(&self, gate: Option<GateId>) -> Result<(), Error> {
        match self.who().person().and_then(|person| person.link.as_ref()) {
            Some(link) if gate != Some(link.gate) => {
                Err(Error::NotPermitted(format!("this link is for gate {}", link.gate)))
            }
            _ => Ok(()),
        }
    }

    /// A user is not told who of the staff has decided.
    fn hide_decider(&self, error: EngineError) -> Error {
        match error {
            EngineError::Refused(Refusal::GateClosed { gate, .. }) if self.who().user().is_some() => {
                Refusal::GateClosed { gate, how: "the run no longer waits for it".into() }.into()
            }
            error => error.into(),
        }
    }
}
