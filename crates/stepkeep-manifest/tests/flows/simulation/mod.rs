//! The real engine in a made-up world: several processes and people share a store, while the network, the
//! store and the processes fail at random. After a while the storm ends, and every run must then end too.
//!
//! A seed decides everything. `SEEDS=100000` runs more of them, and `SEED=7` shows the journals of one.

mod flows;
mod outside;
mod people;
mod process;
mod promises;
mod transactions;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use futures::future::{join_all, join4};
use parking_lot::Mutex;
use stepkeep_agent::{Host, with_policy};
use stepkeep_core::{Record, Run};
use stepkeep_engine::{Engine, Undoer};
use stepkeep_manifest::{Definition, Manifest};
use stepkeep_store::{Filter, MemoryStore, Store, Summary};
use tokio::time::{Instant, sleep, timeout};

use self::promises::Witness;
use crate::faulty::{Contact, Fault, Faulty, Trip};
use crate::world::TestClock;

/// Far longer than any run needs once the storm is over.
const TIMEOUT: Duration = Duration::from_secs(600);

struct Simulation {
    store: MemoryStore,
    clock: Arc<TestClock>,
    chance: Mutex<Rng>,
    storm: Duration,
    /// Of a thousand contacts in the storm, how many go wrong.
    harshness: u32,
    runs: Vec<String>,
    /// Each is forked from the one before it, and the first from the first run.
    forks: Vec<String>,
    witness: Mutex<Witness>,
}

/// A flow as it was first written, and as it was changed. An upgraded run has its version's number as its definition.
struct Versions {
    manifests: Vec<Manifest>,
    host: Arc<Host>,
}

impl Versions {
    fn load(definitions: impl IntoIterator<Item = Definition>, host: Host) -> Self {
        let host = Arc::new(host);
        let load =
            |definition| Manifest::load(definition, &host).unwrap_or_else(|faults| panic!("{}", faults.render(false)));
        Self { manifests: definitions.into_iter().map(load).collect(), host }
    }

    fn first(&self) -> &Manifest {
        &self.manifests[0]
    }

    fn of(&self, run: &Run) -> &Manifest {
        &self.manifests[run.start().definition.as_u64().unwrap_or(0) as usize]
    }

    fn undoer(&self, manifest: &Manifest) -> Arc<dyn Undoer> {
        manifest.undos.clone().undoer(self.host.clone())
    }
}

/// The journals of all runs, and how often each thing of note has happened.
type Outcome = (Vec<Vec<Record>>, BTreeMap<&'static str, u64>);

impl Simulation {
    fn new(mut chance: Rng) -> Self {
        Self {
            store: MemoryStore::default(),
            clock: Arc::new(TestClock(Instant::now())),
            storm: Duration::from_millis(chance.u64(500..12_000)),
            harshness: [5, 30, 100][chance.usize(..3)],
            runs: (0..chance.usize(1..=3)).map(|run| format!("r{run}")).collect(),
            forks: (0..[0, 0, 1, 2][chance.usize(..4)]).map(|fork| format!("f{fork}")).collect(),
            chance: Mutex::new(chance),
            witness: Mutex::default(),
        }
    }

    /// Returns the journals, once all runs are over and whatever was still on the wire has arrived.
    async fn play(&self, everyone: impl Future) -> Vec<Vec<Record>> {
        let ended = timeout(TIMEOUT, everyone).await;
        let journals = || self.runs.iter().chain(&self.forks).map(|run| self.journal(run)).collect::<Vec<_>>();
        let at_the_end = journals();
        if std::env::var_os("SEED").is_some() && std::env::var_os("SEEDS").is_none() {
            at_the_end.iter().flatten().for_each(|record| println!("{}", serde_json::json!(record)));
        }
        assert!(ended.is_ok(), "a run or its driver hangs: {:?}", self.summaries(Filter::default()));
        sleep(Duration::from_secs(60)).await;
        assert!(at_the_end == journals(), "a run that had ended has changed");
        at_the_end
    }

    fn draw<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.chance.lock())
    }

    fn up_to(&self, millis: u64) -> Duration {
        Duration::from_millis(self.draw(|chance| chance.u64(..=millis)))
    }

    fn is_stormy(&self) -> bool {
        self.clock.0.elapsed() < self.storm
    }

    fn goes_wrong(&self, times_as_often: u32) -> bool {
        self.is_stormy() && self.draw(|chance| chance.u32(..1000)) < self.harshness * times_as_often
    }

    fn count(&self, what: &'static str) {
        *self.witness.lock().counts.entry(what).or_default() += 1;
    }

    /// A new process's way to the store.
    fn connect(self: &Arc<Self>) -> (Arc<Faulty>, Engine) {
        let this = self.clone();
        let store = Faulty::new(&self.store, move |contact| {
            let faults = [
                ("refused requests", Fault::Refused),
                ("crashes", Fault::DiesBefore),
                ("crashes", Fault::DiesAfter),
                ("unclear commits", Fault::Unclear),
                ("unclear commits", Fault::Lost),
                ("unclear commits", Fault::Late(this.up_to(300))),
            ];
            let faults = if contact == Contact::Read { &faults[..2] } else { &faults[..] };
            let fault = this.goes_wrong(1).then(|| faults[this.draw(|chance| chance.usize(..faults.len()))]);
            fault.iter().for_each(|(name, _)| this.count(name));
            Trip { there: this.up_to(6), back: this.up_to(6), fault: fault.map(|(_, fault)| fault) }
        });
        (store.clone(), with_policy(Engine::new(store)).with_clock(self.clock.clone()))
    }

    /// What is durable now, which no process can know.
    fn journal(&self, run: &str) -> Vec<Record> {
        self.store.read(run, 0, usize::MAX).now_or_never().unwrap().unwrap()
    }

    fn summaries(&self, filter: Filter) -> Vec<Summary> {
        self.store.list(filter).now_or_never().unwrap().unwrap()
    }

    fn is_over(&self) -> bool {
        let is_final =
            |run: &&Summary| run.status.has_ended() && !Run::of(&self.journal(&run.id)).unwrap().can_revive();
        self.summaries(Filter::default()).iter().filter(is_final).count() == self.runs.len() + self.forks.len()
    }
}

async fn simulate(seed: u64, folder: &Path) -> Outcome {
    let mut chance = Rng::with_seed(seed);
    let (definition, branches) = flows::write(folder, &mut chance);
    let (workers, shares_topic) = (chance.usize(1..=3), chance.u8(..4) == 0);
    let world = Arc::new(Simulation::new(chance));
    let versions = outside::load(&world, definition);
    let everyone = join4(
        process::make_forks(&world, &versions),
        join_all(world.runs.iter().map(|run| process::start(&world, &versions, run, shares_topic))),
        join_all((0..workers).map(|_| process::keep_a_worker(&world, &versions))),
        join_all((0..2).map(|_| people::keep_doing(&world, async |engine| people::look(&world, engine).await))),
    );
    let journals = world.play(everyone).await;
    for (run, journal) in world.runs.iter().chain(&world.forks).zip(&journals) {
        world.witness.lock().judge(run, journal, branches);
        promises::judge_replay(journal, versions.first()).await;
    }
    world.witness.lock().judge_family(&journals);
    if shares_topic {
        promises::judge_turns(&journals[..world.runs.len()]);
    }
    (journals, std::mem::take(&mut world.witness.lock().counts))
}

fn in_virtual_time(simulation: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(simulation)
}

/// Fails if a seed breaks a promise, or if no seed meets one of `expected`.
fn run_seeds(scenario: impl AsyncFn(u64, &Path) -> Outcome, expected: &[&str]) {
    let number = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = number("SEED").unwrap_or(0);
    let seeds = first..first + number("SEEDS").or(number("SEED").map(|_| 1)).unwrap_or(300);
    let (folder, mut totals, mut broken) = (tempfile::tempdir().unwrap(), BTreeMap::<_, u64>::new(), Vec::new());
    for seed in seeds.clone() {
        match catch_unwind(AssertUnwindSafe(|| in_virtual_time(scenario(seed, folder.path())))) {
            Ok((_, counts)) => counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count),
            Err(_) => {
                eprintln!("that was seed {seed}");
                broken.push(seed);
            }
        }
    }
    println!("{totals:#?}");
    assert!(broken.is_empty(), "{} seeds broke a promise: {:?}", broken.len(), &broken[..broken.len().min(20)]);
    for what in ["crashes", "unclear commits", "fenced owners"].iter().chain(expected) {
        assert!(totals.contains_key(what) || seeds.clone().count() < 100, "no seed met any {what}");
    }
}

#[test]
fn every_promise_holds_under_faults() {
    let expected = [
        "decisions that lost a race",
        "calls in doubt",
        "idempotent writes in doubt",
        "writes that a relative had made",
    ];
    run_seeds(simulate, &expected);
}

#[test]
fn seeds_that_have_found_a_fault_pass() {
    let folder = tempfile::tempdir().unwrap();
    for seed in [301, 449, 52_117] {
        in_virtual_time(simulate(seed, folder.path()));
    }
}

#[test]
fn a_seed_always_gives_the_same_journals() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..10 {
        let run = || in_virtual_time(simulate(seed, folder.path()));
        assert_eq!(run(), run(), "seed {seed}");
    }
}
