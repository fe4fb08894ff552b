//! The same storm, for runs that move money: with undos, business keys, verifies, limits, reminders and upgrades.

mod bank;
mod flows;

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use futures::future::{join_all, join4};
use serde_json::json;
use stepkeep_core::{Decision, Entry, GateKind, Record, Run};
use stepkeep_engine::{Engine, EngineError, GateDecision, Identity, NewDefinition};
use stepkeep_store::Filter;
use tokio::time::sleep;

use self::bank::{Bank, SETTLING};
use super::{Outcome, Simulation, Versions, in_virtual_time, people, process, promises, run_seeds};
use crate::world::{APPROVE, REJECT};

async fn simulate(seed: u64, folder: &Path) -> Outcome {
    let mut chance = Rng::with_seed(seed);
    let flow = flows::write(folder, &mut chance);
    let (workers, is_calm) = (chance.usize(1..=3), chance.u8(..5) == 0);
    let mut world = Simulation { forks: Vec::new(), ..Simulation::new(chance) };
    if is_calm {
        world.harshness = 0;
    }
    let world = Arc::new(world);
    let bank = Bank::new(world.clone());
    let versions = Versions::load(flow.versions, bank.host());
    let everyone = join4(
        join_all(world.runs.iter().map(|run| process::start(&world, &versions, run, false))),
        join_all((0..workers).map(|_| process::keep_a_worker(&world, &versions))),
        join_all((0..2).map(|_| people::keep_doing(&world, async |engine| attend(&world, &bank, engine).await))),
        people::keep_doing(&world, async |engine| upgrade(&world, &versions, engine).await),
    );
    let journals = world.play(everyone).await;
    bank.judge_calls();
    for journal in &journals {
        let run = Run::of(journal).unwrap();
        bank.judge_run(&run);
        count_entries(&world, journal);
        promises::judge_replay(journal, versions.of(&run)).await;
    }
    // A process that has lost its lease, or stands still, may send its last call late.
    if is_calm && flow.has_limits {
        bank.judge_limits();
    }
    if flow.takes_turns {
        promises::judge_turns(&journals);
    }
    (journals, std::mem::take(&mut world.witness.lock().counts))
}

/// These people look in the bank's books, and say what is true.
async fn attend(world: &Simulation, bank: &Bank, engine: &Engine) -> Result<(), EngineError> {
    people::resume_and_cancel(world, engine).await?;
    for run in world.summaries(Filter { with_open_gates: true, ..Filter::default() }) {
        for gate in engine.report(&run.id).await?.gates {
            sleep(SETTLING).await;
            let is_contrary = world.is_stormy() && world.draw(|chance| chance.u8(..3)) == 0;
            let decision = match (gate.kind, &gate.tool, &gate.arguments) {
                (GateKind::InDoubt, Some(tool), Some(arguments)) => match bank.look_up(&run.id, tool, arguments) {
                    Some(result) => Decision::Answer { value: Arc::new(result) },
                    None if is_contrary => REJECT,
                    None => APPROVE,
                },
                (GateKind::Approval, ..) if is_contrary => REJECT,
                _ => APPROVE,
            };
            engine.decide(&run.id, GateDecision::new(Some(gate.id), decision), &Identity::trusted("someone")).await?;
        }
    }
    Ok(())
}

async fn upgrade(world: &Simulation, versions: &Versions, engine: &Engine) -> Result<(), EngineError> {
    let runs = world.summaries(Filter::default());
    let Some(id) = world.draw(|chance| chance.choice(&runs)).map(|run| &run.id).filter(|_| world.is_stormy()) else {
        return Ok(());
    };
    let run = engine.read_run(id).await?;
    let version = world.draw(|chance| chance.usize(..versions.manifests.len()));
    let (old, new) = (versions.of(&run), &versions.manifests[version]);
    let new = NewDefinition {
        flow: new.flow(),
        definition: Arc::new(json!(version)),
        input: run.start().input.clone(),
        undoer: Some(versions.undoer(new)),
        old_flow: Some(old.flow()),
        renames: flows::renames(version),
        secrets: new.secrets(),
        by: "someone".into(),
    };
    let plan = engine.plan_upgrade(run, &new).await.inspect_err(|_| world.count("refused upgrades"))?;
    engine.apply_upgrade(plan).await.map(drop)
}

fn count_entries(world: &Simulation, journal: &[Record]) {
    for record in journal {
        world.count(match &record.entry {
            Entry::UndoEnded { .. } => "undos",
            Entry::RunUpgraded(_) => "upgrades",
            Entry::ChildUpgraded { .. } => "upgraded children",
            Entry::EffectKept { .. } => "calls kept by an upgrade",
            Entry::EffectDelayed { .. } => "delayed calls",
            Entry::EffectFinished { cached: true, .. } => "calls answered by their key",
            Entry::EffectRequested { id, .. } if id.key.starts_with("verify.") => "verifies",
            Entry::EffectRequested { id, .. } if id.key.starts_with("remind.") => "reminders",
            Entry::GateOpened { gate } if gate.question.kind == GateKind::Undo => "undo gates",
            _ => continue,
        });
    }
}

#[test]
fn every_promise_about_writes_holds_under_faults() {
    let expected = [
        "undos",
        "undo gates",
        "upgrades",
        "upgraded children",
        "calls kept by an upgrade",
        "delayed calls",
        "calls answered by their key",
        "verifies",
        "reminders",
    ];
    run_seeds(simulate, &expected);
}

#[test]
fn seeds_that_have_found_a_fault_pass() {
    let folder = tempfile::tempdir().unwrap();
    for seed in [11, 82, 172, 808, 868] {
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
