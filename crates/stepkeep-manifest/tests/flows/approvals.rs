//! The `approve` step, the warning of an `ask` that nothing reads, and the approval of a tool that is made of calls.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stepkeep_core::{Decision, GateKind};
use stepkeep_engine::{GateDecision, Identity};

use crate::world::{APPROVE, REJECT, World};

fn edit(n: serde_json::Value) -> Decision {
    Decision::Approve { args: Some(Arc::new(json!({"n": n}))) }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_fails_the_step_and_an_approval_says_who_gave_it() {
    let world = World::new(0);
    let flow =
        world.load("steps: {ok: {start: true, approve: Pay?}, pay: {listen: ok, tool: pay, args: {n: '{{ last }}'}}}");
    let gate = world.run(&flow).await.gates.remove(0);
    assert_eq!((gate.kind, gate.prompt.as_str(), gate.arguments), (GateKind::Approval, "Pay?", None));
    for unfit in [edit(json!(1)), Decision::Answer { value: Arc::new(json!(true)) }] {
        world.engine().decide("r", GateDecision::new(None, unfit), &Identity::trusted("test")).await.unwrap_err();
    }
    let error = world.go_on("r", &flow, Decision::Reject { reason: Some("too much".into()) }).await.error;
    assert_eq!(error, Some(json!({"step": "ok", "kind": "rejected", "message": "test rejected it: too much"})));

    assert_eq!(world.drive("r", &flow).await.gates.len(), 1, "a resume asks again");
    world.go_on("r", &flow, APPROVE).await;
    assert_eq!(world.sent("pay"), json!([{"by": ["test"]}]));
    world.assert_replays(&flow).await;
}

#[test]
fn a_question_is_warned_of_only_if_nothing_reads_its_answer() {
    let world = World::new(0);
    for (question, rest, is_unread) in [
        ("", ", b: {listen: a, tool: pay}}", true),
        (", route: {goto: b}", ", b: {tool: pay}}", true),
        ("", ", b: {listen: a}, c: {listen: b, tool: pay}}", true),
        ("", "}\noutput: done", true),
        ("", "}", false),
        ("", "}\noutput: '{{ last }}'", false),
        (", route: {if: output.approved, goto: b}", ", b: {tool: pay}}", false),
        (", set: {answer: '{{ output }}'}", ", b: {listen: a, tool: pay}}", false),
        ("", ", b: {listen: a, tool: pay, args: {n: '{{ last }}'}}}", false),
        ("", ", b: {listen: a}, c: {listen: b, value: '{{ last }}'}}", false),
        ("", ", b: {listen: a, value: 1}, c: {listen: b, value: '{{ steps.a }}'}}", false),
    ] {
        let spec = format!("steps: {{a: {{start: true, ask: Pay{question}}}{rest}");
        assert_eq!(world.load(&spec).warnings.render(false).contains("write `approve`"), is_unread, "{spec}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_chain_or_an_agent_tool_has_an_ordinary_approval() {
    for tool in ["type: chain, calls: [{id: a, tool: pay, args: {n: '{{ args.n }}'}}]", "type: agent, file: child.yaml"]
    {
        let world = World::new(0);
        world.write("child.yaml", "steps: {a: {start: true, tool: pay, args: {n: '{{ input.n }}'}}}");
        let flow = world.load_bare(&format!(
            "tools: [{{name: pay}}, {{name: both, approval: always, approval_timeout: 1h, parameters: {{n: {{type: integer}}}}, {tool}}}]
steps: {{a: {{start: true, tool: both, args: {{n: 1}}, retry: 3}}}}"
        ));
        let gate = world.run(&flow).await.gates.remove(0);
        assert_eq!((gate.kind, gate.tool.as_deref()), (GateKind::Approval, Some("both")));
        assert_eq!(gate.arguments.as_deref(), Some(&json!({"n": 1})));
        world
            .engine()
            .decide("r", GateDecision::new(None, edit(json!("many"))), &Identity::trusted("test"))
            .await
            .unwrap_err();

        world.go_on("r", &flow, REJECT).await;
        tokio::time::sleep(Duration::from_secs(7200)).await;
        assert_eq!(world.drive("r", &flow).await.gates[0].id.0, 3, "the second has timed out");
        world.go_on("r", &flow, edit(json!(2))).await;
        assert_eq!(world.sent("pay"), json!([2]));
        world.assert_replays(&flow).await;
    }
}
