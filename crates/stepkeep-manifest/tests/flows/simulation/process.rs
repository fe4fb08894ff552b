//! The processes that drive runs, and what befalls them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::json;
use stepkeep_core::Run;
use stepkeep_engine::{DriveOptions, Engine, EngineError, Event, Leased, NewRun, Stay};
use stepkeep_store::{DueQuery, StoreError, Taken};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Simulation, Versions};
use crate::faulty::Faulty;

struct Process<'a> {
    world: &'a Arc<Simulation>,
    versions: &'a Versions,
    store: Arc<Faulty>,
    engine: Engine,
    /// As by SIGTERM. A `watch` channel would wake its runs in an order that no seed fixes.
    stop: CancellationToken,
}

/// Starts a run and drives it as far as it goes, as a command does. A start that may have failed is made again.
pub(super) async fn start(world: &Arc<Simulation>, versions: &Versions, run: &str, on_topic: bool) {
    let (manifest, mut is_started) = (versions.first(), false);
    while !is_started {
        sleep(world.up_to(200)).await;
        let process = Process::new(world, versions);
        let mut new =
            NewRun { nonce: run.into(), ..NewRun::new(Some(run.into()), Arc::new(json!({"family": run}))).unwrap() };
        new.settings.topic = on_topic.then(|| "shared".into());
        new.concurrency = manifest.concurrency().map(|concurrency| concurrency.of_run("flow", &new).unwrap());
        let work = async {
            let started = process.engine.start_to_drive(&*manifest.flow(), new, &manifest.secrets()).await;
            is_started = started.is_ok();
            if let Ok((_, Some(leased))) = started {
                let lease = leased.taken.lease.clone();
                if !process.judge(process.drive(leased).await) {
                    process.engine.give_up(&lease, false).await;
                }
            }
        };
        process.live(work).await;
    }
}

/// Each comes at any time in its original's life, and is left to the workers.
pub(super) async fn make_forks(world: &Arc<Simulation>, versions: &Versions) {
    let manifest = versions.first();
    let originals = world.runs[..1].iter().chain(&world.forks);
    for (fork, original) in world.forks.iter().zip(originals) {
        let mut is_started = false;
        while !is_started {
            sleep(world.up_to(1500)).await;
            let (process, flow) = (Process::new(world, versions), manifest.flow());
            let start = async {
                let past = Some(process.engine.prepare_fork(original, &*flow, None).await?);
                let input = Arc::new(json!({"family": world.runs[0]}));
                let new = NewRun { nonce: fork.clone(), past, ..NewRun::new(Some(fork.clone()), input)? };
                process.engine.start(&*flow, new, &manifest.secrets()).await
            };
            process.live(async { is_started = start.await.is_ok() }).await;
        }
    }
}

pub(super) async fn keep_a_worker(world: &Arc<Simulation>, versions: &Versions) {
    while !world.is_over() {
        let process = Process::new(world, versions);
        process.live(process.work()).await;
        sleep(world.up_to(300)).await;
    }
}

impl<'a> Process<'a> {
    fn new(world: &'a Arc<Simulation>, versions: &'a Versions) -> Self {
        let (store, engine) = world.connect();
        Self { world, versions, store, engine, stop: CancellationToken::new() }
    }

    /// Does `work` until that or the process ends.
    async fn live(&self, work: impl Future<Output = ()>) {
        let (world, mut work) = (self.world, pin!(work));
        loop {
            tokio::select! {
                biased;
                () = self.store.died.notified() => break,
                () = sleep(world.up_to(400)), if world.is_stormy() => {}
                () = &mut work => break,
            }
            match world.goes_wrong(6).then(|| world.draw(|chance| chance.u8(..4))) {
                None => {}
                Some(0) => break world.count("crashes"),
                Some(1) => self.stop.cancel(),
                // Cut off, or paused too: `work` stands still meanwhile.
                Some(kind) => {
                    world.count("expired leases");
                    self.store.inner.expire_leases();
                    sleep(world.up_to(if kind == 2 { 0 } else { 2000 })).await;
                }
            }
        }
        self.store.inner.expire_leases();
    }

    async fn work(&self) {
        let mut runs = FuturesUnordered::new();
        let mut look = pin!(self.look().fuse());
        while !self.stop.is_cancelled() && !self.world.is_over() {
            tokio::select! {
                biased;
                Some(()) = runs.next() => {}
                taken = &mut look => {
                    runs.extend(taken.into_iter().map(|taken| self.run_job(taken)));
                    look.set(self.look().fuse());
                }
            }
        }
        while runs.next().await.is_some() {}
    }

    async fn look(&self) -> Vec<Taken> {
        sleep(self.world.up_to(400)).await;
        match self.engine.store().claim_due(DueQuery { now: self.engine.now(), limit: 2, ..DueQuery::default() }).await
        {
            Ok(taken) => taken,
            // It may own runs that it never heard of, and a store lets such leases go.
            Err(_) => {
                sleep(Duration::from_millis(400)).await;
                self.store.inner.expire_leases();
                Vec::new()
            }
        }
    }

    async fn run_job(&self, taken: Taken) {
        let lease = taken.lease.clone();
        let driven = async { self.drive(self.engine.read_leased(taken).await?).await };
        if !self.judge(driven.await) {
            while !matches!(self.engine.store().abandon(&lease).await, Ok(()) | Err(StoreError::Fenced(_))) {}
        }
    }

    async fn drive(&self, leased: Leased) -> Result<Run, EngineError> {
        let manifest = self.versions.of(&leased.run);
        let (world, run) = (self.world.clone(), leased.run.start().id.clone());
        let observer = move |event: Event<'_>| {
            if let Event::Recorded(record) = event {
                let stored = stepkeep_store::Store::read(&world.store, &run, record.seq - 1, 1).now_or_never();
                world.witness.lock().on_shown(record, stored.unwrap().unwrap().first());
            }
        };
        let options = DriveOptions {
            secrets: manifest.secrets(),
            undoer: Some(self.versions.undoer(manifest)),
            stay_for_timers: self.world.draw(|chance| if chance.bool() { Stay::Always } else { Stay::IfCheaper }),
            interrupt: Some(self.stop.clone().cancelled_owned().boxed()),
            observer: Some(Arc::new(observer)),
            ..DriveOptions::default()
        };
        self.engine.drive_keeping_lease(leased, Some(manifest.flow()), options).await
    }

    /// Returns whether the drive gave its lease up.
    fn judge(&self, driven: Result<Run, EngineError>) -> bool {
        match &driven {
            Ok(run) => {
                assert!(run.seq() <= self.world.journal(&run.start().id).len() as u64, "a result is not durable")
            }
            Err(EngineError::Store(StoreError::Fenced(_))) => self.world.count("fenced owners"),
            Err(EngineError::Store(StoreError::Failed(_) | StoreError::Unclear(_))) => {}
            Err(error) => panic!("a drive broke off with no fault to blame: {error}"),
        }
        driven.is_ok()
    }
}
