//! Reading and deciding one gate.

use stepkeep_core::GateId;
use stepkeep_engine::{EngineError, GateDecision, GateReport, Refusal};

use super::{Answer, Service};
use crate::people::gate_for_user;
use crate::{Error, Permission};

impl Service {
    /// It takes effect when the run is next driven. A gate that needs more people stays open.
    pub fn decide<'a>(&'a self, id: &'a str, mut asked: GateDecision) -> Answer<'a, ()> {
        Box::pin(async move {
            self.authorize(Permission::Decide, id).await?;
            self.authorize_link(asked.gate)?;
            asked.decision.redact(&self.authorize_mail(id).await?);
            self.engine().decide(id, asked, &self.who().identity()).await.map_err(|error| self.discreet(error))?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// A user, and the holder of a link, get only one that is theirs to decide.
    pub fn gate<'a>(&'a self, id: &'a str, gate: GateId) -> Answer<'a, GateReport> {
        Box::pin(async move {
            self.authorize(Permission::SignedIn, id).await?;
            self.authorize_link(Some(gate))?;
            let must_be_theirs = !self.who().may(Permission::ReadAll);
            let by = must_be_theirs.then(|| self.who().identity());
            let gate = self.engine().gate(id, gate, by.as_ref()).await.map_err(|error| self.discreet(error))?;
            Ok(if self.who().user().is_some() { gate_for_user(gate) } else { gate })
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
    fn discreet(&self, error: EngineError) -> Error {
        match error {
            EngineError::Refused(Refusal::GateClosed { gate, .. }) if self.who().user().is_some() => {
                Refusal::GateClosed { gate, how: "the run no longer waits for it".into() }.into()
            }
            error => error.into(),
        }
    }
}
