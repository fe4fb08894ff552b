//! A write that has gone unanswered is never called failed.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use stepkeep_core::{Decision, GateKind, Status};
use stepkeep_engine::Report;
use stepkeep_manifest::Manifest;

use crate::world::{APPROVE, REJECT, World, calls, says};

/// `put` gets these errors in turn, and then succeeds.
fn reserving(errors: &'static [&'static str], fields: &str) -> (World, Manifest) {
    let (world, errors) = (World::new(0), Mutex::new(errors.iter()));
    world.service(move |name, _| match name {
        "put" => errors.lock().next().map_or(Ok("kept".into()), |error| Err(error.to_string())),
        _ => Ok("released".into()),
    });
    let flow = world.load_bare(&format!(
        "tools: [{{name: put, retry: {{attempts: 3, backoff: 10s}}}}, {{name: pay}}]
steps: {{put: {{start: true, tool: put, on_error: release, {fields}}}, release: {{tool: pay, args: {{n: 0}}}}}}"
    ));
    (world, flow)
}

fn is_in_doubt(report: &Report) -> bool {
    matches!(&report.gates[..], [gate] if gate.kind == GateKind::InDoubt)
}

#[tokio::test(start_paused = true)]
async fn it_is_in_doubt_when_its_tries_run_out_whichever_of_them_had_no_answer() {
    let cases: [&[&str]; 4] =
        [&["lost", "lost", "lost"], &["lost", "busy", "busy"], &["busy", "busy", "lost"], &["lost", "declined"]];
    for errors in cases {
        let (world, flow) = reserving(errors, "retry: 2");
        assert!(is_in_doubt(&world.run(&flow).await), "{errors:?}");
        assert!(is_in_doubt(&world.drive("r", &flow).await), "{errors:?}");
        assert_eq!(world.outside.lock().sent.len(), errors.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_settles_it_and_definite_failures_alone_are_a_failure() {
    for (errors, output) in [(&["lost", "lost"][..], "kept"), (&["busy", "busy", "busy"], "released")] {
        let (world, flow) = reserving(errors, "");
        let report = world.run(&flow).await;
        assert_eq!((&*report.output, report.in_doubt.len()), (&json!(output), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn each_decision_settles_it_and_a_resend_has_the_same_key() {
    let seen = Decision::Answer { value: Arc::new(json!("seen")) };
    for (decision, output) in [(APPROVE, "kept"), (REJECT, "released"), (seen, "seen")] {
        let (world, flow) = reserving(&["lost", "declined"], "");
        world.run(&flow).await;
        let report = world.go_on("r", &flow, decision).await;
        assert_eq!((&*report.output, report.in_doubt.len()), (&json!(output), 0));
        let sent = world.outside.lock().sent.clone();
        assert!(sent.iter().filter(|call| call.name == "put").all(|call| call.key == sent[0].key));
        world.assert_replays(&flow).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_in_doubt_when_its_step_times_out_in_a_try_or_between_two() {
    for fields in ["timeout: 1s, args: {millis: 5000}", "timeout: 1s"] {
        let (world, flow) = reserving(&["lost"], fields);
        assert!(is_in_doubt(&world.run(&flow).await), "{fields}");
        assert_eq!(*world.go_on("r", &flow, REJECT).await.output, "released");
        world.assert_replays(&flow).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_listed_when_its_run_fails_and_sent_again_when_that_is_resumed() {
    let world = World::new(0);
    let flow = world.load_bare(
        "tools: [{name: put}, {name: look}]
steps: {a: {start: true, tool: put, args: {n: 1, millis: 5000}}, b: {start: true, tool: look, args: {n: 2}}}",
    );
    world.service(|name, _| if name == "look" { Err("down".into()) } else { Ok(1.into()) });
    let report = world.run(&flow).await;
    assert_eq!((report.status, report.in_doubt[0].tool.as_str()), (Status::Failed, "put"));
    world.service(|_, _| Ok(1.into()));
    let report = world.drive("r", &flow).await;
    assert_eq!((report.status, report.in_doubt.len(), world.sent("put")), (Status::Completed, 0, json!([1, 1])));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_sent_again_from_its_gate_and_fails_is_still_in_doubt() {
    let world = World::new(0);
    let flow =
        world.load_bare("tools: [{name: pay, retry: 3}]\nsteps: {a: {start: true, tool: pay, args: {n: 1}, retry: 3}}");
    world.service(|_, _| Err("lost".into()));
    world.run(&flow).await;
    world.service(|_, _| Err("busy".into()));
    assert!(is_in_doubt(&world.go_on("r", &flow, APPROVE).await));
    assert_eq!(world.sent("pay"), json!([1, 1]));
}

#[tokio::test(start_paused = true)]
async fn it_has_time_to_answer_when_another_item_fails() {
    let items = "for_each: [{n: 1, millis: 2000}, {n: 2, millis: 1, fail: true}], args: '{{ item }}'";
    let (world, flow) = reserving(&[], items);
    world.service(|_, args| if args["fail"] == true { Err("declined".into()) } else { Ok(1.into()) });
    let report = world.run(&flow).await;
    assert_eq!((report.status, report.in_doubt.len(), world.sent("pay")), (Status::Completed, 0, json!([0])));
}

#[tokio::test(start_paused = true)]
async fn a_run_warns_if_its_model_could_repeat_a_write_inside_a_tool_that_failed() {
    let world = World::new(0);
    world.write("child.yaml", "steps: {a: {start: true, tool: pay}, b: {listen: a, tool: look, args: {fail: true}}}");
    world.script(|request| Ok(if request.messages.len() == 1 { calls(&[("both", json!({}))]) } else { says("sorry") }));
    let agent = "agents: {a: {role: a, tools: [{type: agent, name: both, file: child.yaml}]}}";
    let report =
        world.run(&world.load_bare(&format!("{agent}\nsteps: {{a: {{start: true, agent: a, prompt: go}}}}"))).await;
    assert!(report.warnings[0].contains("had taken effect"), "{report:?}");
}
