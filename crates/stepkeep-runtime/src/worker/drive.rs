//! One drive of one run: from its lease to its next wait.

use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use stepkeep_core::{Entry, Run};
use stepkeep_engine::{self as engine, Claimed, DriveOptions, Leased, Stay};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Level, info_span};

use super::{Job, Notification, WorkerState};
use crate::telemetry::{RunInfo, log_event};
use crate::watch::{Observer, Tracker};
use crate::{Error, Program};

#[derive(Default)]
pub(super) struct DriveRequest {
    /// Take the run's failure back, if it has failed.
    pub(super) resume: bool,
    pub(super) stay_for_timers: Stay,
    /// The default is the worker's own stop.
    pub(super) interrupt: Option<CancellationToken>,
    pub(super) observer: Option<Observer>,
}

impl WorkerState {
    pub(super) fn background_request(&self) -> DriveRequest {
        DriveRequest { stay_for_timers: self.stay_for_timers, ..DriveRequest::default() }
    }

    /// Claims the run, unless it is `leased` already, and drives it. The lease is given up whatever happens.
    pub(super) fn claim_and_drive<'a>(
        self: &'a Arc<Self>,
        job: &'a Arc<Job>,
        program: &'a dyn Program,
        leased: Option<Box<Leased>>,
        request: DriveRequest,
    ) -> BoxFuture<'a, Result<Run, Error>> {
        Box::pin(async move {
            let taken = match &leased {
                Some(leased) => leased.taken.clone(),
                None => match self.engine.claim(&job.id, request.resume).await? {
                    Claimed::Ended(run) => return Ok(*run),
                    Claimed::Taken(taken) => taken,
                },
            };
            let lease = taken.lease.clone();
            let driving = async {
                let leased = match leased {
                    Some(leased) => leased,
                    None => Box::new(self.engine.read_leased(taken).await?),
                };
                self.drive(job, program, *leased, request).await
            };
            let result = catch_panic(&job.id, pin!(driving)).await;
            if let Err(error) = &result {
                self.engine.give_up(&lease, must_set_aside(error)).await;
            }
            result
        })
    }

    /// Returns the run as it was when its lease was released. After an error the lease is still held.
    pub(super) fn drive<'a>(
        self: &'a Arc<Self>,
        job: &'a Arc<Job>,
        program: &dyn Program,
        leased: Leased,
        request: DriveRequest,
    ) -> impl Future<Output = Result<Run, Error>> + use<'a> {
        let start = leased.run.start();
        let span = info_span!("run", run = start.id, flow = start.flow);
        let options = DriveOptions {
            resume: request.resume,
            stay_for_timers: request.stay_for_timers,
            interrupt: Some(request.interrupt.unwrap_or_else(|| self.stop.clone()).cancelled_owned().boxed()),
            observer: Some(self.observer(job.clone(), &leased.run, request.observer)),
            secrets: program.secrets(&self.host),
            undoer: Some(program.undos().undoer(self.host.clone())),
            quarantine: Some(self.quarantine.clone()),
        };
        let driving = self.engine.drive_keeping_lease(leased, Some(program.flow(&self.host)), options);
        async move {
            let run = driving.instrument(span).await?;
            if run.ended().is_some() && run.start().queue().is_some() {
                self.run_ended.notify_waiters();
            }
            Ok(run)
        }
    }

    /// Tells the run's watchers what happens, and makes typed events of it if anyone wants them.
    fn observer(self: &Arc<Self>, job: Arc<Job>, run: &Run, observer: Option<Observer>) -> engine::Observer {
        let wants_events = observer.is_some() || self.telemetry.get().is_some() || tracing::enabled!(Level::WARN);
        let tracker = wants_events.then(|| Box::new((Mutex::new(Tracker::default()), RunInfo::of(run))));
        let (worker, durable) = (self.clone(), AtomicU64::new(run.seq()));
        Arc::new(move |happened| {
            match &happened {
                engine::Event::Recorded(record) => {
                    durable.store(record.seq, Ordering::Relaxed);
                    if let Entry::EffectFinished { id, .. }
                    | Entry::EffectFailed { id, .. }
                    | Entry::EffectRetried { id, .. } = &record.entry
                    {
                        job.drop_text(id);
                    }
                    job.notify_watchers(|| Notification::Changed);
                }
                engine::Event::Text { effect, offset, text } => {
                    job.add_text(effect, *offset, text, durable.load(Ordering::Relaxed))
                }
                engine::Event::Loaded(_) | engine::Event::Items { .. } => {}
            }
            let Some((tracker, run)) = tracker.as_deref() else { return };
            let events = tracker.lock().observe(&happened);
            for event in &events {
                log_event(run, event);
                if let Some(telemetry) = worker.telemetry.get() {
                    telemetry.observe(run, event);
                }
                if let Some(observer) = &observer {
                    observer(event);
                }
            }
        })
    }
}

/// A panic must not end a task that holds a lease, or the run would stay `running` under a live owner.
pub(super) async fn catch_panic(
    id: &str,
    driving: Pin<&mut impl Future<Output = Result<Run, Error>>>,
) -> Result<Run, Error> {
    AssertUnwindSafe(driving).catch_unwind().await.unwrap_or_else(|_| Err(Error::Panicked(id.into())))
}

/// Whether another try would only fail alike.
pub(super) fn must_set_aside(error: &Error) -> bool {
    match error {
        Error::Engine(error) => error.is_damage(),
        Error::Panicked(_) => true,
        _ => false,
    }
}
