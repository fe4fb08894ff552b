//! Takes the runs that are due, and drives each until it ends or can only wait. One that waits is
//! then nothing but its rows in the store.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use stepkeep_agent::Host;
use stepkeep_core::{Secrets, Start};
use stepkeep_engine::{Drive, Engine, EngineError, Event};
use stepkeep_manifest::{Definition, Manifest};
use stepkeep_store::{Due, Lease, StoreError, Taken};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::Log;
use crate::live::Live;
use crate::telemetry::Telemetry;

/// After this long, files are loaded afresh, and what was lacking is looked for again.
const MEMORY: Duration = Duration::from_secs(60);

/// The pause after the store has failed.
const PAUSE: Duration = Duration::from_secs(1);

const MAX_REFUSALS: u32 = 3;

/// Of [`PAUSE`], while the disk stays full: to about four minutes.
const MAX_DOUBLINGS: u32 = 8;

pub struct Worker {
    pub(crate) engine: Engine,
    pub(crate) host: Arc<Host>,
    pub(crate) log: Log,
    pub(crate) live: Arc<Live>,
    pub(crate) telemetry: Arc<Telemetry>,
    concurrency: usize,
    woken: Notify,
    stop: watch::Sender<bool>,
    quarantine: Arc<tokio::sync::Mutex<()>>,
    /// By run.
    refusals: Mutex<HashMap<String, u32>>,
    /// By what runs need.
    known: Mutex<HashMap<String, Known>>,
}

/// When some runs' files were loaded, and the result. `None` if this process cannot run them.
type Known = (Instant, Option<Arc<Manifest>>);

impl Worker {
    pub fn new(engine: Engine, host: Arc<Host>, log: Log, concurrency: usize) -> Arc<Self> {
        let telemetry = Arc::new(Telemetry::new(&host, log.clone()));
        let (live, woken, stop, quarantine, refusals, known) = Default::default();
        Arc::new(Self { engine, host, log, live, telemetry, concurrency, woken, stop, quarantine, refusals, known })
    }

    /// Returns after [`Worker::stop`], once every run has been handed back.
    pub async fn work(self: &Arc<Self>) {
        tokio::join!(self.telemetry.export(), async {
            self.take_runs().await;
            self.telemetry.close();
        });
    }

    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    pub(crate) fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.wait_for(|stop| *stop).await) }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }

    /// Saves it waiting for the store to say that something is due.
    pub(crate) fn wake(&self) {
        self.woken.notify_one();
    }

    /// The inbox is stored too, so credentials are replaced before anything is put there.
    pub(crate) async fn secrets_of(&self, id: &str) -> Result<Secrets, EngineError> {
        Ok(self
            .load(&*self.engine.start_of(id).await?)
            .map_or_else(|_| self.host.secrets(), |manifest| manifest.secrets()))
    }

    async fn take_runs(self: &Arc<Self>) {
        let (mut runs, mut is_failing) = (JoinSet::new(), false);
        while !self.is_stopped() {
            while runs.try_join_next().is_some() {}
            let limit = self.concurrency - runs.len();
            self.telemetry.metrics.driving(runs.len());
            match self.claim(limit).await {
                Ok(claimed) => {
                    if std::mem::take(&mut is_failing) {
                        self.log.info("the store is back", json!({}));
                    }
                    claimed.into_iter().for_each(|taken| drop(runs.spawn(self.clone().attend(taken))));
                }
                Err(error) if !std::mem::replace(&mut is_failing, true) => {
                    self.log.error("cannot take runs", json!({"error": error.to_string()}));
                }
                Err(_) => {}
            }
            let has_room = runs.len() < self.concurrency && !is_failing;
            tokio::select! {
                () = self.stopped() => {}
                () = tokio::time::sleep(PAUSE) => {}
                () = self.woken.notified(), if has_room => {}
                () = self.engine.store().await_work(), if has_room => {}
                Some(_) = runs.join_next() => {}
            }
        }
        self.log.info("stopping", json!({"runs": runs.len()}));
        while runs.join_next().await.is_some() {}
    }

    async fn claim(&self, limit: usize) -> Result<Vec<Taken>, StoreError> {
        let except = {
            let mut known = self.known.lock();
            known.retain(|_, (since, _)| since.elapsed() < MEMORY);
            known.iter().filter(|(_, (_, manifest))| manifest.is_none()).map(|(needs, _)| needs.clone()).collect()
        };
        if limit == 0 {
            Ok(Vec::new())
        } else {
            self.engine
                .store()
                .claim_due(Due { now: self.engine.now(), limit, except_needs: except, ..Due::default() })
                .await
        }
    }

    async fn attend(self: Arc<Self>, taken: Taken) {
        let (lease, needs) = (taken.lease.clone(), taken.needs.clone());
        let about = |error: &dyn ToString| json!({"run": lease.run, "error": error.to_string()});
        match AssertUnwindSafe(self.drive(taken)).catch_unwind().await {
            Ok(Ok(())) => drop(self.refusals.lock().remove(&lease.run)),
            Ok(Err(Halt::Lacks(lack))) => {
                if self.known.lock().insert(needs, (Instant::now(), None)).is_none_or(|(_, was)| was.is_some()) {
                    self.log.warn("leaving a run to a process that has what it needs", about(&lack));
                }
                self.hand_back(&lease).await;
            }
            Ok(Err(Halt::Engine(error @ EngineError::Store(StoreError::Fenced(_))))) => {
                self.log.warn("lost a run", about(&error))
            }
            Ok(Err(Halt::Engine(error))) if error.is_damage() => self.set_aside(&lease, about(&error)).await,
            // Each new try may pay for a call again.
            Ok(Err(Halt::Engine(error @ EngineError::Store(StoreError::Failed(_)))))
                if self.count_refusal(&lease.run) >= MAX_REFUSALS =>
            {
                self.refusals.lock().remove(&lease.run);
                self.set_aside(&lease, about(&error)).await
            }
            Err(_) => self.set_aside(&lease, about(&"its driver panicked")).await,
            Ok(Err(Halt::Engine(error))) => {
                self.log.error("a run broke off, and will be taken up again", about(&error));
                // A disk that is nearly full may take a call's intent each time, and never its answer.
                let is_full = matches!(error, EngineError::Store(StoreError::Full(_)));
                let doublings = if is_full { self.count_refusal(&lease.run).min(MAX_DOUBLINGS) } else { 0 };
                let _ = tokio::time::timeout(PAUSE * (1 << doublings), self.stopped()).await;
                self.hand_back(&lease).await;
            }
        }
    }

    async fn drive(&self, taken: Taken) -> Result<(), Halt> {
        let (id, needs) = (taken.lease.run.clone(), taken.needs.clone());
        let leased = self.engine.read_leased(taken).await?;
        let manifest = self.manifest(needs, leased.run.start()).map_err(Halt::Lacks)?;
        let (live, watch) = (self.live.clone(), Mutex::new(self.telemetry.watch(&leased.run)));
        let seq = AtomicU64::new(leased.run.seq());
        let observer = move |event: Event<'_>| {
            live.tell(&id, &event, seq.load(Ordering::Relaxed));
            if let Event::Recorded(record) = event {
                seq.store(record.seq, Ordering::Relaxed);
                watch.lock().record(record);
            }
        };
        let options = Drive {
            secrets: manifest.secrets(),
            interrupt: Some(self.stopped().boxed()),
            observer: Some(Arc::new(observer)),
            quarantine: Some(self.quarantine.clone()),
            ..Drive::default()
        };
        Ok(self.engine.drive_keeping_lease(leased, Some(manifest.flow()), options).await.map(drop)?)
    }

    fn manifest(&self, needs: String, start: &Start) -> Result<Arc<Manifest>, String> {
        let known = self.known.lock().get(&needs).and_then(|(_, manifest)| manifest.clone());
        let manifest = known.map_or_else(|| self.load(start).map(Arc::new), Ok)?;
        manifest.missing_requirements(&start.settings).pop_first().map_or(Ok(()), Err)?;
        self.known.lock().entry(needs).or_insert_with(|| (Instant::now(), Some(manifest.clone())));
        Ok(manifest)
    }

    fn load(&self, start: &Start) -> Result<Manifest, String> {
        let definition = Definition::of_run(start).ok_or("only the program that started it has its code")?;
        Manifest::load(definition, &self.host).map_err(|faults| faults.render(false))
    }

    /// How often in a row the store has now refused what this run records.
    fn count_refusal(&self, run: &str) -> u32 {
        *self.refusals.lock().entry(run.into()).and_modify(|count| *count += 1).or_insert(1)
    }

    async fn set_aside(&self, lease: &Lease, about: serde_json::Value) {
        self.log.error("set a run aside as failed", about);
        while !matches!(
            self.engine.set_aside(lease).await,
            Ok(()) | Err(StoreError::Fenced(_) | StoreError::NoSuchRun(_))
        ) && !self.is_stopped()
        {
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// If this fails, the store sees to it later.
    async fn hand_back(&self, lease: &Lease) {
        let _ = self.engine.store().abandon(lease).await;
    }
}

/// Why a run was not driven to its next wait.
enum Halt {
    Lacks(String),
    Engine(EngineError),
}

impl From<EngineError> for Halt {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Store(newer @ StoreError::NewerRun { .. }) => Self::Lacks(newer.to_string()),
            error => Self::Engine(error),
        }
    }
}
