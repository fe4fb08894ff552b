//! Everything that can be asked of a runtime. Each request is authorised and redacted here, and nowhere else.

mod actor;
mod attachments;
mod backlog;
mod conversations;
mod erase;
mod gates;
mod memories;
mod prune;
mod read;
mod start;
mod steering;
mod tokens;
mod upgrade;

use futures::future::BoxFuture;
use stepkeep_core::Secrets;
use stepkeep_engine::{Engine, Signal};

pub use self::actor::{Actor, Who};
pub use self::attachments::with_attachments;
pub(crate) use self::backlog::Backlog;
pub use self::conversations::Deletion;
pub use self::erase::Forgotten;
pub use self::memories::MemoryFilter;
pub use self::prune::Pruned;
pub use self::start::{DrivenBy, RunRequest, StartedRun};
pub use self::steering::SteeringRequest;
pub use self::upgrade::{UpgradeReport, UpgradeRequest, UpgradeTarget};
use crate::{ClaimFilter, Error, Permission, Runtime};

/// Boxed, so that the engine is not compiled again in every crate that awaits one.
type ServiceFuture<'a, T> = BoxFuture<'a, Result<T, Error>>;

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

    pub fn signal<'a>(&'a self, id: &'a str, mut signal: Signal) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.authorize(Permission::Operate, id).await?;
            let secrets = self.authorize_mail(id).await?;
            self.keep_attachments(&mut signal.value, id).await?;
            secrets.redact(&mut signal.value);
            self.engine().signal(id, signal, self.who().name()).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// Ends a run, and waits for a live owner to stop its calls. It needs none of the run's code, so a run that has calls
    /// to undo is only queued. With `keep`, nothing is undone.
    pub fn cancel<'a>(&'a self, id: &'a str, keep: bool) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.authorize_cancel(id, keep).await?;
            self.engine().cancel(id, self.who().name(), keep).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    /// Only records the cancel. It takes effect when the run is next driven.
    pub fn request_cancel<'a>(&'a self, id: &'a str, keep: bool) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.authorize_cancel(id, keep).await?;
            Ok(self.engine().request_cancel(id, self.who().name(), keep).await?)
        })
    }

    /// Takes a run's failure back, and queues it.
    pub fn resume<'a>(&'a self, id: &'a str) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.authorize(Permission::Operate, id).await?;
            self.authorize_mode(self.engine().start_of(id).await?.settings.mode)?;
            self.engine().revive(id).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }

    async fn authorize_cancel(&self, id: &str, keep: bool) -> Result<(), Error> {
        self.authorize(Permission::Start, id).await?;
        // Skipping the undos needs more, or a user could cancel a run and keep what it has reserved for them.
        if keep { self.who().require(Permission::Operate) } else { Ok(()) }
    }

    /// Checks that the run's mode lets the actor send it a decision or a signal. Returns the credentials to replace in it,
    /// since the inbox is stored too.
    async fn authorize_mail(&self, id: &str) -> Result<Secrets, Error> {
        let run = self.engine().start_of(id).await?;
        ClaimFilter::of_server(self.actor.loosest_mode).check(&run)?;
        let mut secrets = self.runtime.registry().secrets_of(&run);
        // A process without the key can still take a decision, and the run's owner then replaces these.
        if let Ok(own) = self.engine().secrets_of(&run).await {
            own.add_to(&mut secrets);
        }
        Ok(secrets)
    }

    fn engine(&self) -> &Engine {
        self.runtime.engine()
    }
}
