//! One run that uses every kind of effect, crashed at each of its commits.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{Decision, EffectKind, Entry, GateKind, Status};
use stepkeep_engine::Report;
use stepkeep_llm::Message;

use crate::faulty::Fault;
use crate::world::{APPROVE, World, calls, last_told, says};

const FLOW: &str = r#"
    state: {paid: 0}
    on_gate: {tool: look, args: {n: "{{ gate.run }}", gate: "{{ gate.id }}"}}
    steps:
      plan: {start: true, agent: a, prompt: go}
      nap: {start: true, wait: {for: 1m}}
      each: {listen: nap, for_each: [10, 11, 12], flow: child.yaml, input: {n: "{{ item }}"}, add: {paid: 3}}
      flaky: {start: true, tool: look, args: {n: 30, fail: true}, retry: 2, on_error: rescue}
      rescue: {value: "{{ last.message }}"}
      confirm: {listen: {all: [plan, each, rescue]}, ask: "{{ last }}", timeout: 1h}
      close: {listen: confirm, tool: pay, args: {n: 20}, add: {paid: 1}}
    output: "{{ [steps.plan, steps.each, steps.rescue, steps.close] }}"
"#;

/// Decides as a person would who can look at the outside.
async fn attend(world: &World, report: &Report) {
    for gate in &report.gates {
        let n = gate.arguments.as_ref().map(|args| args["n"].clone()).unwrap_or_default();
        let happened = gate.kind == GateKind::InDoubt && world.sent("pay").as_array().unwrap().contains(&n);
        world.decide("r", gate.id, if happened { Decision::Answer { value: Arc::new(n) } } else { APPROVE }).await;
    }
}

/// The requests that the journal has an answer to.
async fn finished(world: &World) -> Vec<Value> {
    let (mut requests, mut finished) = (HashMap::new(), Vec::new());
    for record in world.records("r").await {
        match record.entry {
            Entry::EffectRequested { id, purpose, request } if purpose.kind == EffectKind::Tool => {
                drop(requests.insert(id, request))
            }
            Entry::EffectFinished { id, .. } => finished.extend(requests.get(&id).map(|request| Value::clone(request))),
            _ => {}
        }
    }
    finished
}

/// Returns whether the run had a commit of this number.
async fn run_with_fault(seed: u64, commit: usize, fault: Fault) -> bool {
    let world = World::new(seed);
    world.script(|request| match &**request.messages.last().unwrap() {
        Message::User { .. } => {
            Ok(calls(&[("pay", json!({"n": 1})), ("look", json!({"n": 2})), ("pay", json!({"n": 3}))]))
        }
        _ => Ok(says(&last_told(request))),
    });
    world.write("child.yaml", r#"steps: {pay: {start: true, tool: pay, args: {n: "{{ input.n }}"}}}"#);
    let (manifest, case) = (world.load(FLOW), format!("seed {seed}, {fault:?} commit {commit}"));
    world.start("r", &manifest, None).await;
    let mut commits = 0;
    let report = loop {
        let (done, sent) = (finished(&world).await, world.outside.lock().sent.len());
        commits += world.drive_into(&manifest, commit.checked_sub(commits).unwrap_or(usize::MAX), fault).await;
        assert!(world.outside.lock().sent[sent..].iter().all(|call| !done.contains(&call.args)), "{case}");
        let report = world.engine().report("r").await.unwrap();
        if report.status.has_ended() {
            break report;
        }
        attend(&world, &report).await;
    };
    assert_eq!(report.status, Status::Completed, "{case}: {:?}", report.error);
    assert_eq!(
        (&*report.output, &report.state),
        (&json!(["1|2|3", [10, 11, 12], "declined", 20]), &json!({"paid": 4})),
        "{case}"
    );
    world.assert_replays(&manifest).await;
    let mut paid: Vec<u64> = serde_json::from_value(world.sent("pay")).unwrap();
    paid.sort_unstable();
    assert_eq!(paid, [1, 3, 10, 11, 12, 20], "{case}");
    assert!(world.model_calls() <= if fault == Fault::Unclear { 2 } else { 3 }, "{case}");
    let outside = world.outside.lock();
    assert!(
        outside
            .sent
            .iter()
            .all(|one| outside.sent.iter().all(|other| (one.key == other.key) == (one.args == other.args))),
        "{case}"
    );

    commits > commit
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_commit_loses_nothing_and_repeats_nothing_finished() {
    for (seed, fault) in
        (0..2).flat_map(|seed| [Fault::DiesBefore, Fault::DiesAfter, Fault::Unclear].map(|fault| (seed, fault)))
    {
        let mut commit = 0;
        while run_with_fault(seed, commit, fault).await {
            commit += 1;
        }
        assert!(commit > 20, "the run made only {commit} commits");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_before_its_intent_is_durable() {
    let world = World::new(0);
    let manifest = world.load("steps: {pay: {start: true, tool: pay, args: {n: 1}}}");
    world.start("r", &manifest, None).await;
    for commit in [0, 1] {
        world.drive_into(&manifest, commit, Fault::DiesBefore).await;
        let has_intent =
            world.records("r").await.iter().any(|record| matches!(record.entry, Entry::EffectStarted { .. }));
        assert_eq!(world.sent("pay"), if has_intent { json!([1]) } else { json!([]) });
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_keeps_killing_its_process_fails_and_can_be_resumed() {
    let world = World::new(0);
    let manifest = world.load("steps: {look: {start: true, tool: look, args: {n: 1, millis: 5000}}}");
    world.start("r", &manifest, None).await;
    for _ in 0..4 {
        let (engine, patience) = (world.engine(), std::time::Duration::from_secs(1));
        let _ = tokio::time::timeout(patience, engine.drive("r", manifest.flow(), Default::default())).await;
    }
    assert_eq!(world.engine().report("r").await.unwrap().error.unwrap()["kind"], "crash");
    assert_eq!(world.sent("look"), json!([1, 1, 1]));
    assert_eq!(*world.drive("r", &manifest).await.output, 1);
}
