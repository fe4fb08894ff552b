//! Replay and fork.

use serde_json::json;
use stepkeep_core::{Entry, GateKind, Record, Run, Secrets};
use stepkeep_engine::{Difference, Engine, Report};

use crate::world::{APPROVE, World};

const FLOW: &str = "steps:
  draft: {start: true, agent: a, prompt: 'one {{ now }}'}
  pay: {listen: draft, for_each: [1, 2], tool: pay, args: {n: '{{ item }}'}}
  nap: {listen: pay, wait: {for: 2d}}
  last: {listen: nap, agent: a, prompt: two}";

async fn replay(world: &World, spec: &str) -> Option<Difference> {
    Engine::replay(&world.records("r").await, world.load(spec).flow(), Secrets::default()).await.unwrap()
}

async fn fork(world: &World, spec: &str, from: Option<&str>) -> Report {
    let manifest = world.load(spec);
    world.start_fork("f", "r", &manifest, from).await;
    world.drive("f", &manifest).await
}

#[tokio::test(start_paused = true)]
async fn a_replay_names_the_step_of_a_changed_an_added_or_a_dropped_request() {
    let world = World::new(0);
    world.run(&world.load(FLOW)).await;
    assert!(replay(&world, FLOW).await.is_none());
    for (from, to, step) in
        [("two", "three", "last"), ("[1, 2]", "[1, 2, 3]", "pay"), ("[1, 2]", "[1]", "pay"), ("2d", "3d", "nap")]
    {
        assert_eq!(replay(&world, &FLOW.replace(from, to)).await.unwrap().place.unwrap().step, step, "{to}");
    }
    assert_eq!(
        replay(&world, &format!("{FLOW}\noutput: other")).await.unwrap().replayed,
        Some(json!({"output": "other"}))
    );
    assert_eq!((world.model_calls(), world.sent("pay")), (2, json!([1, 2])));
}

#[tokio::test(start_paused = true)]
async fn a_changed_write_needs_approval_unless_the_fork_is_from_there() {
    let changed = FLOW.replace("[1, 2]", "[1, 5]");
    let world = World::new(0);
    world.run(&world.load(FLOW)).await;
    let gates = fork(&world, &changed, None).await.gates;
    assert_eq!((gates.len(), gates[0].kind, world.sent("pay")), (1, GateKind::Approval, json!([1, 2])));
    world.decide("f", gates[0].id, APPROVE).await;
    world.drive("f", &world.load(&changed)).await;
    assert_eq!(world.sent("pay"), json!([1, 2, 5]));

    let world = World::new(0);
    world.run(&world.load(FLOW)).await;
    assert!(fork(&world, &changed, Some("pay")).await.gates.is_empty());
    assert_eq!(world.sent("pay"), json!([1, 2, 1, 5]));
}

#[tokio::test(start_paused = true)]
async fn a_fork_of_a_failed_run_makes_the_failed_call_again() {
    let (world, flow) =
        (World::new(0), "steps: {a: {start: true, tool: pay, args: {n: 1}}, b: {listen: a, tool: look, args: {n: 2}}}");
    world.service(|name, _| if name == "look" { Err("down".into()) } else { Ok(0.into()) });
    world.run(&world.load(flow)).await;
    assert!(replay(&world, flow).await.is_none());
    world.service(|_, _| Ok("up".into()));
    assert_eq!((&*fork(&world, flow, None).await.output, world.sent("pay")), (&json!("up"), json!([1])));
}

#[tokio::test(start_paused = true)]
async fn what_was_stopped_replays_as_it_went() {
    for spec in [
        "steps: {a: {start: true, tool: pay, args: {n: 1, millis: 2000}, timeout: 1s}}",
        "steps: {a: {start: true, flow: child.yaml, on_error: continue}}",
        "steps: {a: {start: true, tool: pay, args: {millis: 30000}}, b: {start: true, wait: {for: 1s}}, c: {listen: {first: [a, b]}}}",
    ] {
        let world = World::new(0);
        world.write("child.yaml", "limits: {model_calls: 1, on_exceed: fail}\nsteps: {a: {start: true, agent: a, prompt: go, route: {goto: a}}}");
        let manifest = world.load(spec);
        world.run(&manifest).await;
        world.assert_replays(&manifest).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_needs_approval_wherever_its_item_has_moved_and_in_a_fork_of_a_fork() {
    let world = World::new(0);
    world.write("child.yaml", "steps: {pay: {start: true, tool: pay, args: {n: '{{ input }}'}}}");
    let over = |items: &str| {
        format!("steps: {{each: {{start: true, for_each: {items}, flow: child.yaml, input: '{{{{ item }}}}'}}}}")
    };
    world.run(&world.load(&over("[1]"))).await;
    assert_eq!(fork(&world, &over("[2, 1]"), None).await.gates.len(), 2);
    let manifest = world.load(&over("[3]"));
    world.start_fork("g", "f", &manifest, None).await;
    assert_eq!((world.drive("g", &manifest).await.gates.len(), world.sent("pay")), (1, json!([1])));
}

#[tokio::test(start_paused = true)]
async fn a_fork_in_another_mode_is_not_bound_by_the_old_one() {
    let (mut world, flow) = (World::new(0), "steps: {a: {start: true, tool: pay, args: {n: 1}, on_error: continue}}");
    world.mode = stepkeep_core::Mode::ReadOnly;
    world.run(&world.load(flow)).await;
    world.mode = stepkeep_core::Mode::Auto;
    assert_eq!(*fork(&world, flow, None).await.output, 1);
}

#[tokio::test(start_paused = true)]
async fn an_export_with_two_children_for_one_effect_or_a_misnumbered_start_is_refused() {
    let world = World::new(0);
    let mut inner = "steps: {a: {start: true, value: 1}}".to_owned();
    for depth in 0..2 {
        world.write(&format!("{depth}.yaml"), &inner);
        inner = format!("steps: {{a: {{start: true, flow: {depth}.yaml}}}}");
    }
    world.run(&world.load(&inner)).await;
    let records = world.records("r").await;
    let at = records.iter().position(|record| matches!(record.entry, Entry::ChildStarted(_))).unwrap();
    let mut twin = Record { seq: records[at].seq + 1, ..records[at].clone() };
    if let Entry::ChildStarted(child) = &mut twin.entry {
        child.scope.0 += 1;
    }
    let error = Run::of(&[&records[..=at], &[twin]].concat()).unwrap_err();
    assert!(error.to_string().contains("has a child run already"), "{error}");
    Run::begin(&Record { seq: u64::MAX, ..records[0].clone() }).unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_run_replays_as_far_as_it_came_wherever_its_journal_ends() {
    let world = World::new(0);
    let manifest = world.load(FLOW);
    world.run(&manifest).await;
    let records = world.records("r").await;
    // A visit's successor is opened in the same commit as its end.
    let is_cut = |end: &usize| !matches!(records[*end].entry, Entry::VisitStarted { .. }) || *end == 1;
    for end in (1..records.len()).filter(is_cut) {
        let difference = Engine::replay(&records[..end], manifest.flow(), Secrets::default()).await.unwrap();
        assert!(difference.is_none(), "{end}: {difference:?}");
    }
}
