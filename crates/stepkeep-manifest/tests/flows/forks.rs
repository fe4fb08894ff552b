//! A run beside its forks: no write is made twice without a person, and none that is new needs one.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stepkeep_core::{Data, Decision, Failure, FailureKind, GateKind, Status};
use stepkeep_engine::{Call, Context, DriveOptions, Hook, Report};

use crate::world::{APPROVE, REJECT, World};

const APPROVED: &str = "steps: {ok: {start: true, approve: Pay?}, pay: {listen: ok, tool: pay, args: {n: 1}}}";
const AT_ONCE: &str = "steps: {pay: {start: true, tool: pay, args: {n: 1}}}";

fn asks_to_repeat(report: &Report, writer: &str) -> bool {
    let names_writer = |prompt: &str| prompt.contains(&format!("already wrote in run `{writer}`"));
    matches!(&report.gates[..], [gate] if gate.kind == GateKind::Approval && names_writer(&gate.prompt))
}

#[tokio::test(start_paused = true)]
async fn whichever_of_a_run_and_its_fork_comes_second_asks() {
    for (first, second) in [("r", "f"), ("f", "r")] {
        let world = World::new(0);
        let flow = world.load(APPROVED);
        world.run(&flow).await;
        world.start_fork("f", "r", &flow, None).await;
        assert_eq!(world.drive("f", &flow).await.forked_from.as_deref(), Some("r"));
        assert_eq!(world.go_on(first, &flow, APPROVE).await.status, Status::Completed);
        assert!(asks_to_repeat(&world.go_on(second, &flow, APPROVE).await, first));
        assert_eq!(world.sent("pay"), json!([1]));
        world.go_on(second, &flow, APPROVE).await;
        assert_eq!(world.sent("pay"), json!([1, 1]));
        world.assert_run_replays(second, &flow).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_that_is_resumed_after_its_fork_has_paid_and_gone_asks() {
    let world = World::new(0);
    let flow = world.load(AT_ONCE);
    world.service(|_, _| Err("declined".into()));
    world.run(&flow).await;
    world.start_fork("declined", "r", &flow, None).await;
    assert_eq!(world.drive("declined", &flow).await.status, Status::Failed);

    world.service(|_, _| Ok("paid".into()));
    world.start_fork("f", "r", &flow, None).await;
    assert_eq!(world.drive("f", &flow).await.status, Status::Completed);
    assert!(world.engine().store().remove("f").await.unwrap());
    assert!(asks_to_repeat(&world.drive("r", &flow).await, "f"));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_forked_between_two_tries_learns_of_it_before_it_sends() {
    let world = World::new(0);
    let flow = world.load_bare(&format!("tools: [{{name: pay, retry: {{attempts: 2, backoff: 1m}}}}]\n{AT_ONCE}"));
    world.service(|_, _| Err("busy".into()));
    let fork = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        world.service(|_, _| Ok(1.into()));
        world.start_fork("f", "r", &flow, None).await;
        world.drive("f", &flow).await
    };
    let (original, fork) = tokio::join!(world.run(&flow), fork);
    assert_eq!(fork.status, Status::Completed);
    assert!(asks_to_repeat(&original, "f"), "{original:?}");
    assert_eq!(world.sent("pay"), json!([1, 1]), "the try that was turned away, and the fork's");
}

#[tokio::test(start_paused = true)]
async fn items_and_rounds_that_nobody_has_sent_need_no_approval() {
    let items = "steps: {pay: {start: true, for_each: '{{ range(100) | list }}', concurrency: 1, tool: pay, args: {n: '{{ item }}'}}}";
    let rounds = "steps: {pay: {start: true, tool: pay, args: {n: '{{ visits.pay }}'}, route: {if: visits.pay < 100, goto: pay}}}";
    for spec in [items, rounds] {
        let world = World::new(0);
        let flow = world.load(spec);
        world.service(|_, args| if args["n"] == 48 { Err("declined".into()) } else { Ok(1.into()) });
        world.run(&flow).await;
        world.service(|_, _| Ok(1.into()));
        world.start_fork("f", "r", &flow, None).await;
        assert_eq!(world.drive("f", &flow).await.status, Status::Completed);
        assert_eq!(world.sent("pay"), (0..=48).chain(48..100).collect::<serde_json::Value>());
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_counts_as_made_until_a_person_says_that_it_was_not() {
    for (verdict, is_asked) in [(REJECT, false), (Decision::Answer { value: Arc::new(json!(1)) }, true)] {
        let world = World::new(0);
        let flow = world.load(AT_ONCE);
        world.service(|_, _| Err("lost".into()));
        world.run(&flow).await;
        world.service(|_, _| Ok(1.into()));
        for id in ["early", "late"] {
            world.start_fork(id, "r", &flow, None).await;
        }
        assert!(asks_to_repeat(&world.drive("early", &flow).await, "r"));
        world.go_on("r", &flow, verdict).await;
        assert_eq!(asks_to_repeat(&world.drive("late", &flow).await, "r"), is_asked);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_repeat_is_asked_again_by_the_next_attempt_and_one_gate_serves_the_tools_own_rule() {
    let world = World::new(0);
    let spec = "tools: [{name: pay, approval: always}]\nsteps: {pay: {start: true, tool: pay, args: {n: 1}, retry: 2}}";
    let flow = world.load_bare(spec);
    world.run(&flow).await;
    world.go_on("r", &flow, APPROVE).await;
    let edited = world.load_bare(&spec.replace("n: 1", "n: 2"));
    world.start_fork("f", "r", &edited, None).await;
    assert!(asks_to_repeat(&world.drive("f", &edited).await, "r"));
    assert!(asks_to_repeat(&world.go_on("f", &edited, REJECT).await, "r"));
    assert_eq!(world.go_on("f", &edited, APPROVE).await.status, Status::Completed);
    assert_eq!(world.sent("pay"), json!([1, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_its_result_from_outside_counts_as_made() {
    let world = World::new(0);
    let flow = world.load_bare("tools: [{name: unbound}]\nsteps: {a: {start: true, tool: unbound}}");
    assert_eq!(world.run(&flow).await.gates[0].kind, GateKind::Tool);
    for id in ["early", "late"] {
        world.start_fork(id, "r", &flow, None).await;
    }
    assert!(asks_to_repeat(&world.drive("early", &flow).await, "r"));
    world.go_on("r", &flow, REJECT).await;
    assert_eq!(world.drive("late", &flow).await.gates[0].kind, GateKind::Tool);
    assert!(asks_to_repeat(&world.drive("r", &flow).await, "late"));
}

struct RefusesResults;

#[async_trait::async_trait]
impl Hook for RefusesResults {
    async fn after_call(&self, _: &Context, _: &Call, _: Result<Data, Failure>) -> Result<Data, Failure> {
        Err(Failure::new(FailureKind::Tool, "no"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_does_not_repeat_a_write_whose_result_a_hook_refused() {
    let world = World::new(0);
    let flow = world.load("steps: {pay: {start: true, tool: pay, args: {n: 1}, retry: 2}}");
    world.start("r", &flow, None).await;
    world.engine().with_hook(RefusesResults).drive("r", flow.flow(), DriveOptions::default()).await.unwrap();
    world.start_fork("f", "r", &flow, None).await;
    assert_eq!((world.drive("f", &flow).await.status, world.sent("pay")), (Status::Failed, json!([1])));
}
