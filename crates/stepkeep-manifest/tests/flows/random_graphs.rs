//! Random graphs, run in random orders and crashed at random, against the reference.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use stepkeep_core::{Decision, Entry, GateKind, Status};
use stepkeep_engine::Report;

use crate::faulty::Fault;
use crate::reference::{Exit, LABELS, LENGTH, Listen, Reference, Step, result};
use crate::world::{APPROVE, REJECT, World};

fn some_of(chance: &mut Rng, all: &[usize], most: usize) -> Vec<usize> {
    (0..chance.usize(1..=most)).map(|_| all[chance.usize(..all.len())]).collect::<BTreeSet<_>>().into_iter().collect()
}

fn random_steps(chance: &mut Rng) -> Vec<Step> {
    let count = chance.usize(3..9);
    let (names, extra): (Vec<_>, Vec<_>) = ((0..count).collect(), (count..count + LABELS).collect());
    let step = |at: usize| Step {
        start: at == 0 || chance.u8(..5) == 0,
        listen: Listen::Never,
        exit: match chance.u8(..24) {
            0..7 => Some(Exit::Goto(some_of(chance, &names, 2))),
            7..12 => Some(Exit::Emit(some_of(chance, &extra, 2))),
            12 => Some(Exit::Halt),
            13 => Some(Exit::Fail),
            _ => None,
        },
        on_error: (at + 1 < count && chance.u8(..4) == 0).then(|| chance.usize(at + 1..count)),
        may_fail: chance.u8(..20) == 0,
        adds: chance.u8(..4) == 0,
    };
    let mut steps: Vec<_> = (0..count).map(step).collect();
    let emitted = steps
        .iter()
        .flat_map(|step| if let Some(Exit::Emit(labels)) = &step.exit { labels.clone() } else { Vec::new() });
    let labels: Vec<_> = names.iter().copied().chain(emitted).collect();
    let mut has_settled = false;
    for (at, step) in steps.iter_mut().enumerate().skip(1) {
        // Mostly earlier steps, so that most joins can be reached.
        let heard = if chance.u8(..3) == 0 { some_of(chance, &labels, 3) } else { some_of(chance, &names[..at], 3) };
        step.listen = match chance.u8(..10) {
            0..2 => Listen::All(heard),
            // How `settled` joins that wait for each other are freed has a test of its own.
            2..5 if !std::mem::replace(&mut has_settled, true) => Listen::Settled(heard),
            5..7 => Listen::First(heard),
            7 => Listen::State,
            _ => Listen::Any(heard),
        };
        // A loop of nothing but failures would never end.
        step.may_fail = (step.may_fail || step.on_error.is_some()) && !matches!(step.listen, Listen::Settled(_));
    }
    steps
}

fn to_spec(steps: &[Step], chance: &mut Rng) -> String {
    let names = |all: &[usize]| all.iter().map(|at| format!("s{at}")).collect::<Value>();
    let declared = steps.iter().enumerate().map(|(at, step)| {
        let mut fields = match chance.u8(..5) {
            0 if !step.may_fail => json!({"ask": format!("{{\"step\": {at}, \"n\": {{{{ state.log | length }}}} }}")}),
            kind => json!({"tool": if kind == 1 { "pay" } else { "look" }, "args": {"step": at, "n": "{{ state.log | length }}"}}),
        };
        fields["start"] = step.start.into();
        fields["on_error"] = step.on_error.map(|to| format!("s{to}")).into();
        fields["append"] = json!({"log": at});
        fields["add"] = step.adds.then(|| json!({"k": 1})).into();
        fields["listen"] = match &step.listen {
            Listen::Never => Value::Null,
            Listen::Any(labels) => names(labels),
            Listen::All(labels) => json!({"all": names(labels)}),
            Listen::Settled(labels) => json!({"settled": names(labels)}),
            Listen::First(labels) => json!({"first": names(labels)}),
            Listen::State => json!({"state": "state.k is odd and state.k < 6"}),
        };
        let exit = step.exit.iter().map(|exit| match exit {
            Exit::Goto(steps) => json!({"if": "output == 1", "goto": names(steps)}),
            Exit::Emit(labels) => json!({"if": "output == 1", "emit": names(labels)}),
            Exit::Halt => json!({"if": "output == 1", "halt": 1}),
            Exit::Fail => json!({"if": "output == 1", "fail": "no"}),
        });
        fields["route"] = [json!({"if": format!("state.log | length > {LENGTH}"), "emit": "end"})].into_iter().chain(exit).collect();
        format!("\n  s{at}: {fields}")
    });
    format!("state: {{log: [], k: 0}}\nsteps:{}", declared.collect::<String>())
}

fn result_for(seed: u64, steps: &[Step], args: &Value) -> Option<u64> {
    result(seed, steps, args["step"].as_u64().unwrap() as usize, args["n"].as_u64().unwrap() as usize)
}

async fn run_to_the_end(seed: u64, steps: &[Step], spec: &str, chance: &mut Rng) -> (World, Report) {
    let (world, owned) = (World::new(seed), steps.to_vec());
    world.service(move |_, args| result_for(seed, &owned, args).map(Value::from).ok_or("no".into()));
    let manifest = world.load(spec);
    world.start("r", &manifest, None).await;
    loop {
        world
            .drive_into(&manifest, chance.usize(..25), if chance.bool() { Fault::DiesBefore } else { Fault::DiesAfter })
            .await;
        let report = world.engine().report("r").await.unwrap();
        if report.status.has_ended() {
            world.assert_replays(&manifest).await;
            return (world, report);
        }
        let is_waiting = report.status == Status::Waiting;
        assert!(
            !report.waiting_for.is_empty()
                && is_waiting != matches!(report.waiting_for[0], stepkeep_engine::WaitingFor::Process { .. }),
            "{report:?}"
        );
        assert!(!(is_waiting && report.gates.is_empty()), "{report:?}");
        if let Some(gate) = chance.choice(&report.gates) {
            let answer = |args| Decision::Answer { value: Arc::new(result_for(seed, steps, &args).into()) };
            let decision = match (gate.kind, &gate.arguments) {
                (GateKind::InDoubt, Some(args)) if result_for(seed, steps, args).is_none() => REJECT,
                (GateKind::InDoubt, _) => APPROVE,
                _ => answer(serde_json::from_str(&gate.prompt).unwrap()),
            };
            world.decide("r", gate.id, decision).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn random_graphs_do_what_the_reference_does() {
    let seeds = std::env::var("SEEDS").map_or(250, |seeds| seeds.parse().unwrap());
    let mut seen = BTreeSet::new();
    for seed in 0..seeds {
        let chance = &mut Rng::with_seed(seed);
        let steps = random_steps(chance);
        let spec = to_spec(&steps, chance);
        let _shown = ShownOnPanic(format!("seed {seed}:\n{spec}"));
        let (world, report) = run_to_the_end(seed, &steps, &spec, chance).await;

        let mut reference = Reference::new(seed, &steps);
        for record in world.records("r").await {
            let (visit, how) = match &record.entry {
                Entry::VisitStarted { visit, step, .. } => {
                    reference.begin(visit.0, step[1..].parse().unwrap());
                    continue;
                }
                Entry::VisitFinished { visit, .. } => (visit, "finished"),
                Entry::VisitFailed { visit, .. } => (visit, "failed"),
                Entry::VisitWithdrawn { visit } => (visit, "withdrawn"),
                _ => continue,
            };
            assert_eq!(how, reference.end(visit.0), "entry {}", record.seq);
            seen.insert(how);
        }
        let ending = match report.error.as_ref().map_or("completed", |error| error["kind"].as_str().unwrap()) {
            // A person has said that a failing call did not happen.
            "rejected" => "tool",
            ending => ending,
        };
        assert_eq!((ending, &report.state["log"]), (reference.ending(), &json!(reference.log)));
        seen.insert(reference.ending());
    }
    assert_eq!(seen, ["completed", "fail", "failed", "finished", "join", "tool", "withdrawn"].into());
}

struct ShownOnPanic(String);

impl Drop for ShownOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}
