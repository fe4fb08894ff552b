//! Messages between roles, and to peers.

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{Decision, GateKind};
use stepkeep_llm::{Message, ModelReply, Request};
use stepkeep_manifest::Manifest;

use crate::faulty::Fault;
use crate::world::{APPROVE, World, calls, last_told, says};

fn team(world: &World, spec: &str) -> Manifest {
    world.try_load(world.write_team("team.yaml", spec)).unwrap_or_else(|faults| panic!("{}", faults.render(false)))
}

/// Each role makes its calls, if it has any, and then answers with the last that it was told.
fn script(world: &World, first: impl Fn(&str) -> Vec<(&'static str, Value)> + Send + Sync + 'static) {
    let turn = move |request: &Request| -> ModelReply {
        match (&**request.messages.last().unwrap(), first(&request.system)) {
            (Message::User { .. }, made) if !made.is_empty() => calls(&made),
            _ => says(&format!("{}({})", request.system, last_told(request))),
        }
    };
    world.script(move |request| Ok(turn(request)));
}

fn send(to: &str, message: &str) -> (&'static str, Value) {
    ("send_message", json!({"to": to, "message": message}))
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_commit_leaves_each_message_once_on_each_side() {
    for fault in [Fault::DiesBefore, Fault::DiesAfter, Fault::Unclear] {
        for commit in 0.. {
            let mut world = World::new(commit as u64);
            world.topic = Some("t".into());
            world.write("audit.yaml", r#"steps: {note: {start: true, value: "noted {{ input.message }}"}}"#);
            world.write_team("legal.yaml", "roles: {c: {role: c}}");
            let team = team(
                &world,
                "roles: {a: {role: a, talks_to: [b, audit, legal]}, b: {role: b, tools: [{name: pay}]}}\npeers: {audit: audit.yaml, legal: legal.yaml}",
            );
            script(&world, |role| match role {
                "a" => vec![send("b", "x"), send("audit", "y"), send("legal", "z")],
                "b" => vec![("pay", json!({"n": 7}))],
                _ => vec![],
            });
            world.start_with("r", &team, json!({"message": "go"}), None).await;
            let mut commits = 0;
            while !world.engine().report("r").await.unwrap().status.has_ended() {
                commits +=
                    world.drive_into(&team, usize::checked_sub(commit, commits).unwrap_or(usize::MAX), fault).await;
                for gate in world.engine().report("r").await.unwrap().gates {
                    let happened = gate.kind == GateKind::InDoubt && world.sent("pay") != json!([]);
                    world
                        .decide(
                            "r",
                            gate.id,
                            if happened { Decision::Answer { value: Arc::new(7.into()) } } else { APPROVE },
                        )
                        .await;
                }
            }
            let expected = json!({
                "team.a>user": ["go", "a(b(7)|noted y|c(z))"],
                "team.a>team.b": ["x", "b(7)"], "team.b>team.a": ["x", "b(7)"],
                "team.a>audit": ["y", "noted y"], "audit>team.a": ["y", "noted y"],
                "team.a>legal": ["z", "c(z)"], "legal.c>team.a": ["z", "c(z)"],
            });
            assert_eq!((world.conversations().await, world.sent("pay")), (expected, json!([7])), "{fault:?} {commit}");
            world.assert_replays(&team).await;
            if commits <= commit {
                assert!(commit > 10);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn messages_to_one_role_take_turns_even_with_no_topic() {
    let world = World::new(0);
    let team = team(&world, "roles: {a: {role: a, talks_to: [b]}, b: {role: b}}");
    script(&world, |role| if role == "a" { vec![send("b", "1"), send("team.b", "2"), send("c", "3")] } else { vec![] });
    assert_eq!(*world.tell(&team, "r").await.output, "a(b(1)|b(2)|you cannot write to `c`; did you mean `b`?)");
    let lengths: Vec<_> = world
        .outside
        .lock()
        .requests
        .iter()
        .filter(|asked| asked.system == "b")
        .map(|asked| asked.messages.len())
        .collect();
    assert_eq!((lengths, world.conversations().await), (vec![1, 3], json!({})));
    world.assert_replays(&team).await;
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_messages_ends_at_the_limit_of_child_runs() {
    let world = World::new(0);
    let roles: String = (0..20).map(|n| format!("r{n}: {{role: '{n}', talks_to: r{}}}, ", (n + 1) % 20)).collect();
    script(&world, |role| vec![send(&format!("r{}", role.parse::<u32>().unwrap() + 1), "on")]);
    let output = world.tell(&team(&world, &format!("roles: {{{roles}}}")), "r").await.output;
    assert!(output.as_str().unwrap().contains("16(`team.r17` would pass the limit of 16"), "{output}");
}

#[tokio::test(start_paused = true)]
async fn a_team_is_a_tool_whose_gates_show_on_the_root() {
    let world = World::new(0);
    world.write_team("crew.yaml", "roles: {b: {role: b, tools: [{name: pay}]}}");
    let agent = world.agent("functions: [{type: agent, name: crew, file: crew.yaml}]");
    script(&world, |role| vec![if role == "a" { ("crew", json!({"message": "x"})) } else { ("pay", json!({"n": 1})) }]);
    let gate = &world.tell(&agent, "r").await.gates[0];
    world.decide("r", gate.id, APPROVE).await;
    assert_eq!(*world.drive("r", &agent).await.output, "a(b(1))");
}

#[tokio::test(start_paused = true)]
async fn roles_that_are_at_work_twice_over_see_no_open_turn_and_replay() {
    for seed in 0..20 {
        let world = World::new(seed);
        let roles = "a: {role: a, talks_to: [b, c]}, b: {role: b, talks_to: [c, d]}, c: {role: c, talks_to: [b, d]}, d: {role: d}";
        let team = team(&world, &format!("roles: {{{roles}}}"));
        script(&world, |role| {
            ["b", "c", "d"].into_iter().filter(|to| role != "d" && role != *to).map(|to| send(to, "x")).collect()
        });
        world.tell(&team, "r").await;
        assert!(!json!(world.outside.lock().requests).to_string().contains("gave no answer"), "seed {seed}");
        world.assert_replays(&team).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_asks_a_role_again_whose_earlier_turn_has_changed() {
    let world = World::new(0);
    let spec = "roles: {a: {role: a, talks_to: [b]}, b: {role: b}}";
    let messages = |first: &'static str| {
        script(&world, move |role| if role == "a" { vec![send("b", first), send("b", "2")] } else { vec![] })
    };
    messages("1");
    world.tell(&team(&world, spec), "r").await;
    let edited = team(&world, &spec.replace("role: a,", "role: a, llm: {temperature: 1},"));
    messages("other");
    let past = world.engine().prepare_fork("r", &*edited.flow(), None).await.unwrap();
    world.start_with("fork", &edited, json!({"message": "r"}), Some(past)).await;
    assert_eq!(world.drive("fork", &edited).await.usage.model_calls, 4);
}

#[tokio::test(start_paused = true)]
async fn a_roles_own_rules_cover_its_messages() {
    for (rule, gates) in [
        ("approval_required: true", 1),
        ("approval_required: [send_message]", 1),
        ("blocked_actions: [send_message]", 0),
    ] {
        let world = World::new(0);
        script(&world, |_| vec![send("b", "x")]);
        let team =
            team(&world, &format!("roles: {{a: {{role: a, talks_to: [b], autonomy: {{{rule}}}}}, b: {{role: b}}}}"));
        assert_eq!(world.tell(&team, "r").await.gates.len(), gates);
        assert!(world.outside.lock().requests.iter().all(|request| request.system == "a"));
    }
}

#[test]
fn two_peers_of_one_name_are_refused() {
    let world = World::new(0);
    world.write_team("p.yaml", "roles: {c: {role: c}}");
    let faults =
        world.try_load(world.write_team("team.yaml", "roles: {a: {talks_to: [x, y]}}\npeers: {x: p.yaml, y: p.yaml}"));
    assert!(faults.err().unwrap().render(false).contains("also called `p`"));
}

#[test]
fn a_wrong_name_in_a_team_is_found_where_it_is_written() {
    let world = World::new(0);
    let spec = "roles:\n  desk: {role: d, talks_to: [biling, desk]}\n  billing: {role: b}\n  inbox: {role: i}\ninbox: [{to: dsk}]";
    let faults = world.try_load(world.write_team("team.yaml", spec)).err().unwrap();
    let errors: Vec<_> = faults
        .iter()
        .filter(|fault| fault.is_error)
        .map(|fault| (fault.position().unwrap().1, &*fault.message))
        .collect();
    let inbox = "a role's name cannot be empty or `inbox`, or hold `/` or `[`";
    assert_eq!(
        errors,
        [
            (5, "there is no role or peer `biling`"),
            (5, "a role cannot talk to itself"),
            (7, inbox),
            (8, "there is no role `dsk`")
        ]
    );
}
