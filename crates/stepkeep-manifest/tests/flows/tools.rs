//! Chains, agents as tools, the tools that a declaration offers, and the files that a step may attach.

use serde_json::json;
use stepkeep_core::{GateKind, Mode};
use stepkeep_llm::Message;
use stepkeep_manifest::Manifest;

use crate::world::{APPROVE, World, calls, last_told, says};

const REPORT: &str = "{type: chain, name: report, calls: [{id: a, tool: look, args: {n: '{{ args.n }}'}},
    {parallel: [{id: b, tool: pay, args: {n: '{{ calls.a + 1 }}'}}, {id: c, tool: look, args: {n: 9, fail: '{{ args.n == 0 }}'}}]}]}";

fn text(tools: &str, more: &str) -> String {
    format!(
        "{{apiVersion: ossa/v0.4, kind: Agent, spec: {{role: parent, tools: [{{name: look}}, {{name: pay}}, {tools}], {more}}}}}"
    )
}

/// An agent whose model calls `tool` once, and then answers with the result.
fn caller(world: &World, tools: &str, more: &str, tool: &'static str, args: serde_json::Value) -> Manifest {
    world.script(move |request| match (&**request.messages.last().unwrap(), request.system.as_str()) {
        (Message::User { .. }, "parent") => Ok(calls(&[(tool, args.clone())])),
        (Message::User { .. }, _) => Ok(calls(&[("pay", json!({"n": 7}))])),
        _ => Ok(says(&last_told(request))),
    });
    world
        .try_load(world.write_text("agent.yaml", &text(tools, more)))
        .unwrap_or_else(|faults| panic!("{}", faults.render(false)))
}

#[tokio::test(start_paused = true)]
async fn the_links_of_a_chain_keep_their_gates_and_are_not_repeated() {
    let world = World::new(0);
    let manifest = caller(&world, REPORT, "", "report", json!({"n": 1}));
    let gate = world.run(&manifest).await.gates.remove(0);
    assert_eq!((gate.tool.as_deref(), gate.arguments.as_deref()), (Some("pay"), Some(&json!({"n": 2}))));
    world.decide("r", gate.id, APPROVE).await;
    assert_eq!(*world.drive("r", &manifest).await.output, r#"{"a":1,"b":2,"c":9}"#);
    assert_eq!((world.sent("look"), world.model_calls()), (json!([1, 9]), 2));
    world.assert_replays(&manifest).await;
}

#[tokio::test(start_paused = true)]
async fn a_chain_that_fails_says_what_has_happened() {
    let mut world = World::new(0);
    world.mode = Mode::Auto;
    let told = world.run(&caller(&world, REPORT, "", "report", json!({"n": 0}))).await.output;
    assert_eq!(*told, "link `c` failed: declined\nThe links that succeeded gave {\"a\":0,\"b\":1}");
}

#[tokio::test(start_paused = true)]
async fn a_changed_link_fails_the_run_though_a_link_beside_it_has_failed_too() {
    let world = World::new(0);
    let paying = |n: u32| {
        let links =
            format!("{{id: a, tool: look, args: {{n: 1, fail: true}}}}, {{id: b, tool: pay, args: {{n: {n}}}}}");
        caller(&world, &format!("{{type: chain, name: both, calls: [{{parallel: [{links}]}}]}}"), "", "both", json!({}))
    };
    let gate = world.run(&paying(1)).await.gates.remove(0);
    world.decide("r", gate.id, APPROVE).await;
    assert_eq!(world.drive("r", &paying(2)).await.error.unwrap()["kind"], "changed");
    assert_eq!((world.sent("pay"), world.model_calls()), (json!([]), 1));
}

#[tokio::test(start_paused = true)]
async fn a_model_cannot_chain_its_way_around_the_manifests_rules() {
    let plan = json!({"calls": [{"id": "a", "tool": "look", "args": {"n": 1}}, {"id": "b", "tool": "pay", "args": {"n": "{{ calls.a }}"}}]});
    for (rule, gates) in [("blocked_actions", 0), ("approval_required", 1)] {
        let mut world = World::new(0);
        world.mode = Mode::Auto;
        let manifest =
            caller(&world, "{type: chain, name: plan}", &format!("autonomy: {{{rule}: [pay]}}"), "plan", plan.clone());
        assert_eq!((world.run(&manifest).await.gates.len(), world.sent("pay")), (gates, json!([])));
        assert_eq!(world.sent("look").as_array().unwrap().len(), gates);
    }
}

#[test]
fn a_cycle_and_a_reference_to_a_later_link_are_found_before_a_run() {
    let world = World::new(0);
    for (tools, fault) in [
        (
            "{type: chain, name: x, calls: [{id: a, tool: y}]}, {type: chain, name: y, calls: [{id: a, tool: x}]}",
            "`x` cannot call the chain `y`",
        ),
        (
            "{type: chain, name: x, calls: [{id: a, tool: look, args: {n: '{{ calls.b }}'}}, {id: b, tool: look}]}",
            "no earlier link `b`",
        ),
        ("{type: agent, name: me, file: agent.yaml}", "includes itself"),
    ] {
        let faults = world.try_load(world.write_text("agent.yaml", &text(tools, ""))).err().unwrap();
        assert!(faults.errors() == 1 && faults.render(false).contains(fault), "{}", faults.render(false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_agent_has_its_callers_mode_and_budget() {
    let world = World::new(0);
    world.write_text("child.yaml", "{apiVersion: ossa/v0.4, kind: Agent, spec: {role: child, tools: [{name: pay}]}}");
    let manifest = caller(
        &world,
        "{type: agent, name: helper, file: child.yaml}",
        "limits: {model_calls: 3}",
        "helper",
        json!({"message": "go"}),
    );
    world.start("r", &manifest, None).await;
    for kind in [GateKind::Approval, GateKind::Budget] {
        let gate = world.drive("r", &manifest).await.gates.remove(0);
        assert_eq!(gate.kind, kind);
        world.decide("r", gate.id, APPROVE).await;
    }
    assert_eq!((&*world.drive("r", &manifest).await.output, world.sent("pay")), (&json!("7"), json!([7])));
    world.assert_replays(&manifest).await;
}

/// Its second operation alone says where it is served.
const API: &str = "openapi: 3.1.0
paths:
  /a: {get: {operationId: a}}
  /b: {get: {operationId: b, servers: [{url: 'https://shop.example'}]}}";

/// An agent with `look`, `pay` and this declaration, and the names of the tools that the declaration adds.
fn declaring(declaration: &str) -> (Manifest, Vec<String>) {
    let world = World::new(0);
    world.write_text("api.yaml", API);
    let manifest = world.load_text("agent.yaml", &text(declaration, ""));
    let added = manifest.agents().flat_map(|agent| &agent.tools).skip(2).map(|tool| tool.name.clone()).collect();
    (manifest, added)
}

#[test]
fn tool_names_is_the_same_as_include() {
    assert_eq!(declaring("{type: files, root: ., toolNames: [read_file]}").1, ["read_file"]);
    assert_eq!(declaring("{type: openapi, spec: api.yaml, endpoint: 'https://shop.example', toolNames: [b]}").1, ["b"]);
}

#[test]
fn an_operation_with_no_server_does_not_hide_those_after_it() {
    let (manifest, added) = declaring("{type: openapi, spec: api.yaml}");
    assert_eq!(added, ["b"]);
    assert!(manifest.warnings.render(false).contains("`endpoint` is missing"));
}

#[test]
fn an_auth_that_sends_nothing_is_warned_of() {
    let (manifest, _) =
        declaring("{type: http, name: get, endpoint: 'https://shop.example', auth: {username: u, password: p}}");
    assert!(manifest.warnings.render(false).contains("so nothing is sent"));
}

#[tokio::test(start_paused = true)]
async fn no_form_of_template_lets_an_attachments_path_leave_the_folder() {
    let private = tempfile::NamedTempFile::new().unwrap();
    for path in ["{{ input.path }}", "{{ input.path[:999] }}"] {
        let world = World::new(0);
        let step = format!("{{start: true, agent: a, prompt: read, attachments: {{file: '{path}'}}}}");
        let manifest = world.load(&format!("steps: {{read: {step}}}"));
        world.start_with("r", &manifest, json!({"path": private.path()}), None).await;
        let error = world.drive("r", &manifest).await.error.unwrap();
        assert!(error.to_string().contains("outside the folder"), "{path}: {error}");
    }
}
