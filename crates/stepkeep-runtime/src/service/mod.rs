//! Everything that can be asked of a runtime. Each request is authorised and redacted here, and nowhere else.

mod backlog;
mod conversations;
mod prune;
mod read;
mod start;
mod upgrade;

use futures::future::BoxFuture;
use stepkeep_core::{Decision, GateId, Mode, Secrets};
use stepkeep_engine::{Engine, Signal};

pub(crate) use self::backlog::Backlog;
pub use self::conversations::Deletion;
pub use self::prune::Pruned;
pub use self::start::{DrivenBy, RunRequest, StartedRun};
pub use self::upgrade::{UpgradeReport, UpgradeRequest, UpgradeTarget};
use crate::{ClaimFilter, Error, Runtime};

/// Boxed, so that the engine is not compiled again in every crate that awaits one.
type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Who is asking, and what they may do.
#[derive(Clone)]
pub struct Actor {
    /// For the record.
    pub name: String,
    /// They cannot set a run going in a looser mode.
    pub loosest_mode: Mode,
    /// With this many runs queued, they can start no more.
    pub max_queued: Option<u64>,
}

impl Actor {
    /// One who has the store itself, and so could do anything anyway.
    pub fn trusted(name: impl Into<String>) -> Self {
        Self { name: name.into(), loosest_mode: Mode::Auto, max_queued: None }
    }
}

/// A runtime, as one actor may use it.
#[derive(Clone)]
pub struct Service {
    runtime: Runtime,
    actor: Actor,
}

impl Service {
    pub(crate) fn new(runtime: Runtime, actor: Actor) -> Self {
        Self { runtime, actor }
    }

    /// Decides a gate, or the only one that is open. It takes effect when the run is next driven.
    pub fn decide<'a>(&'a self, id: &'a str, gate: Option<GateId>, mut decision: Decision) -> Answer<'a, ()> {
        Box::pin(async move {
            decision.redact(&self.authorize_mail(id).await?);
            self.engine().decide(id, gate, decision, &self.actor.name).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    pub fn signal<'a>(&'a self, id: &'a str, mut signal: Signal) -> Answer<'a, ()> {
        Box::pin(async move {
            self.authorize_mail(id).await?.redact(&mut signal.value);
            self.engine().signal(id, signal, &self.actor.name).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// Ends a run, and waits for a live owner to stop its calls. It needs none of the run's code, so a run that has calls
    /// to undo is only queued. With `keep`, nothing is undone.
    pub fn cancel<'a>(&'a self, id: &'a str, keep: bool) -> Answer<'a, ()> {
        Box::pin(async move {
            self.engine().cancel(id, &self.actor.name, keep).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// Only records the cancel. It takes effect when the run is next driven.
    pub fn request_cancel<'a>(&'a self, id: &'a str, keep: bool) -> Answer<'a, ()> {
        Box::pin(async move { Ok(self.engine().request_cancel(id, &self.actor.name, keep).await?) })
    }

    /// Takes a run's failure back, and queues it.
    pub fn resume<'a>(&'a self, id: &'a str) -> Answer<'a, ()> {
        Box::pin(async move {
            self.authorize_mode(self.engine().start_of(id).await?.settings.mode)?;
            self.engine().revive(id).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// Checks that the actor may send the run a decision or a signal. Returns the credentials to replace in it,
    /// since the inbox is stored too.
    async fn authorize_mail(&self, id: &str) -> Result<Secrets, Error> {
        let run = self.engine().start_of(id).await?;
        ClaimFilter::of_server(self.actor.loosest_mode).check(&run)?;
        Ok(self.runtime.registry().secrets_of(&run))
    }

    fn authorize_mode(&self, asked: Mode) -> Result<(), Error> {
        let allowed = self.actor.loosest_mode;
        if asked > allowed { Err(Error::Forbidden { allowed, asked }) } else { Ok(()) }
    }

    fn engine(&self) -> &Engine {
        self.runtime.engine()
    }
}
