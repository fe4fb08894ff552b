//! Driving a run: taking its lease, and advancing it until it ends or can only wait.

mod commit;
mod driver;
pub(crate) mod live;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use stepkeep_core::{EffectId, Ending, Entry, Failure, FailureKind, Record, Run, ScopeId, Secrets, VisitId};
use stepkeep_store::{Claim, Lease};

use self::driver::Driver;
use self::live::Shared;
use crate::{Engine, EngineError, Flow, Refusal};

/// How long a stop waits for the answer to a call that must not be repeated.
pub const GRACE: Duration = Duration::from_secs(10);

/// A run that has killed this many owners in a row is not given another.
const MAX_CRASHES: u32 = 3;

/// What happens while a run is driven.
pub enum Event<'a> {
    /// The run as the journal had it, before anything new.
    Loaded(&'a Run),
    /// This is now durable.
    Recorded(&'a Record),
    /// Provisional: a model is writing this. A new try starts the text again.
    Text { effect: &'a EffectId, text: &'a str },
    /// Provisional: how far a visit is with its items.
    Items { visit: VisitId, done: usize, total: usize },
}

pub(crate) type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Default)]
pub struct Drive {
    /// A person asked for this run by name: revive it if it has failed, however often it crashed.
    pub resume: bool,
    /// Stay, holding the lease, while a timer runs. Deadlines never keep a process.
    pub sleep: bool,
    /// When this resolves, the process stops work on the run and leaves it to be resumed.
    pub interrupt: Option<BoxFuture<'static, ()>>,
    pub observer: Option<Observer>,
    pub secrets: Secrets,
    /// Nothing runs live: an effect that the run's past does not answer waits for ever.
    pub replay: bool,
}

impl Engine {
    /// Returns the run as it was when its lease was given up.
    pub async fn drive(&self, id: &str, flow: Arc<dyn Flow>, options: Drive) -> Result<Run, EngineError> {
        self.drive_with(id, Some(flow), options).await
    }

    /// With no flow, it only takes the run's mail.
    pub(crate) async fn drive_with(
        &self,
        id: &str,
        flow: Option<Arc<dyn Flow>>,
        options: Drive,
    ) -> Result<Run, EngineError> {
        if self.store.summary(id).await?.status.has_ended() {
            let (run, _) = self.fold(id).await?;
            if run.ended().is_some() && !(options.resume && run.can_revive()) {
                return Ok(run);
            }
        }
        let Claim::Taken { lease, recovered } = self.store.claim(id).await? else {
            return Err(Refusal::Held(id.into()).into());
        };
        let driven = self.drive_leased(&lease, recovered, flow, options).await;
        if driven.is_err() {
            // If this fails too, the lease ends with the process.
            let _ = self.store.abandon(&lease).await;
        }
        driven
    }

    async fn drive_leased(
        &self,
        lease: &Lease,
        recovered: bool,
        flow: Option<Arc<dyn Flow>>,
        mut options: Drive,
    ) -> Result<Run, EngineError> {
        let (run, checkpointed) = self.fold(&lease.run).await?;
        let inbox = self.store.inbox(&lease.run).await?;
        let (resume, sleep, interrupt) = (options.resume, options.sleep, options.interrupt.take());
        let shared = Shared::new(self.clone(), run, options);
        let driver = Driver::new(shared.clone(), lease.clone(), flow, checkpointed, sleep, interrupt);
        {
            let live = &mut *shared.lock();
            shared.observe(Event::Loaded(&live.run));
            if recovered && live.run.ended().is_none() {
                live.record(Entry::RunRecovered);
            }
            if resume && live.run.can_revive() {
                live.record(Entry::RunResumed);
                live.revived = true;
            }
            live.take_mail(inbox);
            if recovered && !resume && live.run.crashes() >= MAX_CRASHES {
                let message =
                    format!("{MAX_CRASHES} processes in a row died while driving this run; resume it to try again");
                let ending = Ending::Failed(Failure::new(FailureKind::Crash, message));
                live.record(Entry::RunStopping { scope: ScopeId::ROOT, ending });
            }
        }
        driver.await?;
        Ok(shared.lock().run.clone())
    }
}
