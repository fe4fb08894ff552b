//! Driving a run: taking its lease, and advancing it until it ends or can only wait.

mod commit;
mod driver;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use stepkeep_core::{EffectId, Ending, Entry, Failure, FailureKind, Record, Run, ScopeId, Secrets, VisitId};
use stepkeep_store::{Claim, Lease, Mail, Taken};
use tokio::sync::Mutex;

use self::driver::Driver;
pub(crate) use self::visit::panicked;
use crate::folds::ReadCost;
use crate::live::Shared;
use crate::upgrade::Rehearsal;
use crate::{Engine, EngineError, Flow, Refusal, RunSecrets, Undoer};

/// How long a stop waits for the answer to a call that must not be repeated.
pub const GRACE: Duration = Duration::from_secs(10);

/// A run that has killed this many owners in a row is not given another.
pub(crate) const MAX_CRASHES: u32 = 3;

/// What happens while a run is driven.
pub enum Event<'a> {
    /// The run as the journal had it, before anything new.
    Loaded(&'a Run),
    /// This is now durable.
    Recorded(&'a Record),
    /// Provisional: a model is writing this. It follows `offset` bytes of the same try; a new try starts again at 0.
    Text { effect: &'a EffectId, offset: usize, text: &'a str },
    /// Provisional: how far a visit is with its items.
    Items { visit: VisitId, done: usize, total: usize },
}

pub type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Whether a process holds the lease while a timer runs. Deadlines never keep one.
#[derive(Clone, Copy, Default)]
pub enum Stay {
    #[default]
    Never,
    /// While the drive is still short beside the work of taking the run up again, as in a long `for_each`.
    IfCheaper,
    Always,
}

#[derive(Default)]
pub struct DriveOptions {
    /// A person asked for this run by name: revive it if it has failed, however often it crashed.
    pub resume: bool,
    pub stay_for_timers: Stay,
    /// When this resolves, the process stops work on the run and leaves it to be resumed.
    pub interrupt: Option<BoxFuture<'static, ()>>,
    pub observer: Option<Observer>,
    pub secrets: Secrets,
    pub undoer: Option<Arc<dyn Undoer>>,
    /// A run whose owner has died twice holds this lock until it makes progress. If it kills this process too, the
    /// other suspects were not running, and the crash does not count against them.
    pub quarantine: Option<Arc<Mutex<()>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dry {
    /// An effect that the run's past does not answer waits for ever.
    Replay,
    /// See [`Shared::is_rehearsal`].
    Rehearsal,
}

/// A run whose lease this process holds, as its journal has it.
pub struct Leased {
    /// Boxed, since each future that hands it on keeps room for it.
    pub run: Box<Run>,
    pub taken: Taken,
    cost: ReadCost,
    inbox: Vec<(u64, Mail)>,
}

impl Leased {
    pub(crate) fn new(run: Run, cost: ReadCost, taken: Taken) -> Self {
        Self { run: run.into(), taken, cost, inbox: Vec::new() }
    }
}

/// What came of asking for a run's lease.
pub enum Claimed {
    Taken(Taken),
    /// It has ended, or been set aside, and is not to be resumed.
    Ended(Box<Run>),
}

impl Engine {
    /// Takes a run's lease. With `resume`, also that of a run whose failure another try could mend.
    pub async fn claim(&self, id: &str, resume: bool) -> Result<Claimed, EngineError> {
        match self.store.claim(id, false).await? {
            Claim::Ended => {
                let (run, _) = self.fold(id).await?;
                if resume && (run.ended().is_none() || run.can_revive()) {
                    self.claim_ended(id).await.map(Claimed::Taken)
                } else {
                    Ok(Claimed::Ended(Box::new(run)))
                }
            }
            claim => taken(id, claim).map(Claimed::Taken),
        }
    }

    pub(crate) async fn claim_ended(&self, id: &str) -> Result<Taken, EngineError> {
        taken(id, self.store.claim(id, true).await?)
    }

    /// Claims a run and drives it. Returns it as it was when its lease was given up.
    pub async fn drive(&self, id: &str, flow: Arc<dyn Flow>, options: DriveOptions) -> Result<Run, EngineError> {
        self.drive_with(id, Some(flow), options).await
    }

    /// With no flow, it only takes the run's mail.
    pub(crate) async fn drive_with(
        &self,
        id: &str,
        flow: Option<Arc<dyn Flow>>,
        options: DriveOptions,
    ) -> Result<Run, EngineError> {
        let taken = match self.claim(id, options.resume).await? {
            Claimed::Taken(taken) => taken,
            Claimed::Ended(run) => return Ok(*run),
        };
        let lease = taken.lease.clone();
        let driving = async { self.drive_keeping_lease(self.read_leased(taken).await?, flow, options).await };
        let driven = driving.await;
        if let Err(error) = &driven {
            self.give_up(&lease, error.is_damage()).await;
        }
        driven
    }

    pub async fn read_leased(&self, taken: Taken) -> Result<Leased, EngineError> {
        let (folded, inbox) = futures::join!(self.fold(&taken.lease.run), self.store.inbox(&taken.lease.run));
        let (run, cost) = folded?;
        Ok(Leased { run: run.into(), taken, cost, inbox: inbox? })
    }

    /// After an error the lease is still held, for the caller to [give up](Self::give_up).
    pub fn drive_keeping_lease(
        &self,
        leased: Leased,
        flow: Option<Arc<dyn Flow>>,
        options: DriveOptions,
    ) -> BoxFuture<'_, Result<Run, EngineError>> {
        Box::pin(self.run_driver(leased, flow, options))
    }

    /// Drives a run that is only in memory, as far as it goes without sending anything.
    pub(crate) fn drive_dry(
        &self,
        run: Run,
        flow: Arc<dyn Flow>,
        secrets: Secrets,
        dry: Dry,
    ) -> BoxFuture<'_, Result<(Run, Rehearsal), EngineError>> {
        Box::pin(async move {
            let lease = Lease { run: run.start().id.clone(), token: 0 };
            let options = DriveOptions { secrets, ..DriveOptions::default() };
            let run_secrets = RunSecrets::stand_ins(run.start());
            let shared = Shared::new(self.clone(), run, lease.token, options, run_secrets, Some(dry));
            Driver::new(shared.clone(), lease, Some(flow), ReadCost::default(), Stay::Never, None).await?;
            let rehearsal = std::mem::take(&mut shared.lock().rehearsal);
            Ok((Shared::into_run(shared), rehearsal))
        })
    }

    async fn run_driver(
        &self,
        leased: Leased,
        flow: Option<Arc<dyn Flow>>,
        mut options: DriveOptions,
    ) -> Result<Run, EngineError> {
        let Leased { run, taken: Taken { lease, recovered, has_family, .. }, cost, inbox } = leased;
        let quarantine = match options.quarantine.take() {
            Some(quarantine) if recovered && run.crashes() > 0 => Some(quarantine.lock_owned().await),
            _ => None,
        };
        let resume = options.resume;
        let stay_for_timers = options.stay_for_timers;
        let interrupt = options.interrupt.take();
        let run_secrets = if flow.is_some() { self.secrets_of(run.start()).await? } else { RunSecrets::default() };
        run_secrets.add_to(&mut options.secrets);
        let shared = Shared::new(self.clone(), *run, lease.token, options, run_secrets, None);
        let driver = Driver::new(shared.clone(), lease, flow, cost, stay_for_timers, interrupt);
        {
            let live = &mut *shared.lock();
            live.has_family = has_family;
            shared.observe(Event::Loaded(&live.run));
            if recovered && live.run.ended().is_none() {
                live.record(Entry::RunRecovered);
                live.recovered_at = live.run.seq();
            }
            if resume && live.run.can_revive() {
                live.record(Entry::RunResumed);
                live.revived = true;
            }
            live.take_mail(inbox);
            if recovered && !resume && live.run.ended().is_none() && live.run.crashes() >= MAX_CRASHES {
                let message =
                    format!("{MAX_CRASHES} processes in a row died while driving this run; resume it to try again");
                let ending = Ending::Failed(Failure::new(FailureKind::Crash, message));
                live.record(Entry::RunStopping { scope: ScopeId::ROOT, ending });
            }
        }
        let end_quarantine = async {
            if quarantine.is_some() {
                shared.until(|live| (live.run.crashes() == 0).then_some(())).await;
            }
            drop(quarantine);
            std::future::pending().await
        };
        let cost = tokio::select! { biased; driven = driver => driven?, never = end_quarantine => never };
        let durable = shared.lock().durable;
        let run = Shared::into_run(shared);
        if run.seq() == durable {
            self.keep_fold(&run, cost).await;
        }
        Ok(run)
    }
}

fn taken(id: &str, claim: Claim) -> Result<Taken, EngineError> {
    match claim {
        Claim::Taken(taken) => Ok(taken),
        Claim::Held | Claim::Ended => Err(Refusal::Held(id.into()).into()),
        Claim::Behind(holder) => Err(Refusal::Behind { run: id.into(), holder }.into()),
    }
}
