//! The limits and approvals that a manifest asks for.

use std::time::Duration;

use serde_json::json;
use stepkeep_core::{GateKind, Mode, Status};
use tokio::time::sleep;

use crate::world::{APPROVE, World, calls, says};

/// The model makes these turns, and then answers.
fn turns(world: &World, turns: Vec<Vec<(&'static str, u64)>>) {
    world.script(move |request| {
        let made = turns.get(request.messages.len() / 2).into_iter().flatten();
        let made: Vec<_> =
            made.map(|(tool, seconds)| (*tool, json!({"n": seconds, "millis": seconds * 1000}))).collect();
        Ok(if made.is_empty() { says("done") } else { calls(&made) })
    });
}

#[tokio::test(start_paused = true)]
async fn working_time_leaves_out_gates_and_counts_calls_made_at_once_once() {
    for (last, status) in [(1, Status::Completed), (3, Status::Failed)] {
        let world = World::new(0);
        let agent = world.agent("timeout: 10");
        turns(&world, vec![vec![("look", 4), ("look", 4), ("look", 1)], vec![("pay", 4)], vec![("look", last)]]);
        let gate = world.tell(&agent, "r").await.gates[0].id;
        sleep(Duration::from_secs(86_400)).await;
        world.decide("r", gate, APPROVE).await;
        let report = world.drive("r", &agent).await;
        assert_eq!((report.status, report.error.is_some_and(|error| error["kind"] == "timeout")), (status, last == 3));
        world.assert_replays(&agent).await;
        assert_eq!((world.drive("r", &agent).await.status, world.sent("pay")), (Status::Completed, json!([4])));
    }
}

#[tokio::test(start_paused = true)]
async fn working_time_leaves_out_the_time_that_no_process_had_the_run() {
    let world = World::new(0);
    let agent = world.agent("constraints: {performance: {timeoutSeconds: 10}}");
    turns(&world, vec![vec![("look", 5)]]);
    world.start("r", &agent, None).await;
    let engine = world.engine();
    tokio::time::timeout(Duration::from_secs(2), engine.drive("r", agent.flow(), Default::default()))
        .await
        .unwrap_err();
    drop(engine);
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(world.drive("r", &agent).await.status, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_daily_budget_spans_runs_and_begins_again_the_next_day() {
    // A call uses 100 tokens at a dollar each, and holds about 130.
    for limit in ["maxTokensPerDay: 280", "maxCostPerDay: 280"] {
        let world = World::new(0);
        let agent = world.agent(&format!("llm: {{maxTokens: 100}}\nconstraints: {{cost: {{{limit}}}}}"));
        for message in ["a", "b"] {
            assert_eq!(world.tell(&agent, message).await.status, Status::Completed);
        }
        let error = world.tell(&agent, "c").await.error.unwrap();
        assert!(
            error["kind"] == "limit" && error["message"].as_str().unwrap().contains("has used 200 of its 280"),
            "{error}"
        );
        assert_eq!(world.model_calls(), 2);
        sleep(Duration::from_secs(86_400)).await;
        assert_eq!(world.drive("c", &agent).await.status, Status::Completed);
    }
}

#[tokio::test(start_paused = true)]
async fn each_budget_for_one_task_opens_a_gate() {
    let in_llm = "llm: {maxTokens: 100, cost_tracking: {budget_limit_usd: 200}}".to_owned();
    let constrained = |limit| format!("llm: {{maxTokens: 100}}\nconstraints: {{cost: {{{limit}: 200}}}}");
    for spec in [constrained("maxTokensPerRequest"), constrained("max_cost_per_task"), in_llm] {
        let world = World::new(0);
        turns(&world, vec![vec![("look", 0)]]);
        assert_eq!(
            (world.tell(&world.agent(&spec), "r").await.gates[0].kind, world.model_calls()),
            (GateKind::Budget, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_permission_asks_even_in_auto_mode() {
    let mut world = World::new(0);
    world.mode = Mode::Auto;
    let permissions = "[{tool: look, requires_approval: true}, {tool: pay, requires_approval: false}]";
    let text = format!(
        "apiVersion: ossa/v0.4\nkind: Agent\ngovernance: {{authorization: {{tool_permissions: {permissions}}}}}\nspec: {{tools: [{{name: look}}, {{name: pay}}]}}"
    );
    turns(&world, vec![vec![("look", 0), ("pay", 0)]]);
    let gates = world.tell(&world.load_text("a.yaml", &text), "r").await.gates;
    assert_eq!((gates.len(), gates[0].tool.as_deref(), world.sent("pay")), (1, Some("look"), json!([0])));
}

#[test]
fn a_rule_that_protects_nothing_gets_a_warning_of_its_own() {
    let spec =
        "autonomy: {level: manual, approval_required: [writes, pay], blocked_actions: ['x.*'], approvalRequired: true}";
    let agent = World::new(0).agent(spec);
    let warnings: Vec<_> = agent.warnings.iter().map(|warning| warning.message.as_str()).collect();
    let expected = [
        "`autonomy.level: manual` promises a protection that Stepkeep does not give",
        "these name no tool, so nothing is approved by them: writes",
        "these name no tool, so nothing is blocked by them: x.*",
        "`autonomy.approvalRequired` promises a protection that Stepkeep does not give",
    ];
    assert_eq!(warnings, expected);
}

#[test]
fn a_tool_that_is_off_or_blocked_under_either_name_is_not_offered() {
    let agent = World::new(0)
        .agent("functions: [{name: x.w}, {name: off, enabled: false}]\nautonomy: {blocked_actions: [x_w]}");
    assert_eq!(
        agent.agents().flat_map(|agent| &agent.tools).map(|tool| tool.name.as_str()).collect::<Vec<_>>(),
        ["look", "pay"]
    );
}
