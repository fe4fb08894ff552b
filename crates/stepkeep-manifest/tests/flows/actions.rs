//! Timeouts, stops, limits and hand-overs, where they meet.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stepkeep_core::{Decision, GateKind, Mode, Status};
use stepkeep_engine::{GateDecision, Identity, Report};
use stepkeep_llm::{Class, Message, ModelError};

use crate::faulty::Fault;
use crate::world::{APPROVE, World, calls, last_told, says};

fn kinds(report: &Report) -> Vec<GateKind> {
    report.gates.iter().map(|gate| gate.kind).collect()
}

#[tokio::test(start_paused = true)]
async fn a_deadline_takes_effect_at_the_next_drive_and_refuses_a_late_decision() {
    let world = World::new(0);
    let manifest = world
        .load("steps: {ask: {start: true, ask: Go?, timeout: 3d, on_error: late}, late: {value: '{{ last.kind }}'}}");
    let gate = world.run(&manifest).await.gates[0].id;
    tokio::time::advance(Duration::from_secs(4 * 86_400)).await;
    assert!(
        world
            .engine()
            .decide("r", GateDecision::new(Some(gate), APPROVE), &Identity::trusted("test"))
            .await
            .unwrap_err()
            .to_string()
            .contains("deadline")
    );
    assert_eq!(*world.drive("r", &manifest).await.output, "timeout");
}

#[tokio::test(start_paused = true)]
async fn a_timely_decision_counts_however_late_the_run_is_driven() {
    let world = World::new(0);
    let manifest = world.load("steps: {ask: {start: true, ask: Go?, timeout: 1h}}");
    world.decide("r", world.run(&manifest).await.gates[0].id, APPROVE).await;
    tokio::time::advance(Duration::from_secs(7200)).await;
    assert_eq!(*world.drive("r", &manifest).await.output, json!({"approved": true}));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlasts_its_timeout_is_in_doubt_and_no_retry_sees_it() {
    let world = World::new(0);
    let manifest = world.load("steps: {pay: {start: true, tool: pay, args: {n: 1, millis: 30000}, timeout: 1s, retry: 3, on_error: continue}}");
    let report = world.run(&manifest).await;
    assert_eq!((kinds(&report), report.gates[0].deadline), (vec![GateKind::InDoubt], None));
    world.decide("r", report.gates[0].id, Decision::Answer { value: Arc::new("receipt".into()) }).await;
    assert_eq!((&*world.drive("r", &manifest).await.output, world.sent("pay")), (&json!("receipt"), json!([1])));
}

#[tokio::test(start_paused = true)]
async fn a_halt_waits_ten_seconds_for_writes_and_lists_the_rest_as_in_doubt() {
    let world = World::new(0);
    let manifest = world.load(
        "steps:
           quick: {start: true, tool: pay, args: {n: 1, millis: 9000}}
           slow: {start: true, tool: pay, args: {n: 2, millis: 30000}}
           after: {listen: quick, tool: pay, args: {n: 3}}
           stop: {start: true, wait: {for: 1s}, route: {halt: enough}}",
    );
    let report = world.run(&manifest).await;
    assert_eq!((&*report.output, world.sent("pay")), (&json!("enough"), json!([1, 2])));
    assert_eq!(report.in_doubt.iter().map(|call| call.step.as_str()).collect::<Vec<_>>(), ["slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_item_starts_no_more_and_resume_repeats_only_that_one() {
    let world = World::new(0);
    let manifest = world.load("steps: {all: {start: true, for_each: [1, 2, 3, 4], concurrency: 2, tool: pay, args: {n: '{{ item }}', millis: '{{ 100 // item }}'}}}");
    world.service(|_, args| if args["n"] == 2 { Err("declined".into()) } else { Ok(args["n"].clone()) });
    assert_eq!(world.run(&manifest).await.error.unwrap()["message"], "item 1: declined");
    assert_eq!(world.sent("pay"), json!([1, 2]));
    world.service(|_, args| Ok(args["n"].clone()));
    assert_eq!(*world.drive("r", &manifest).await.output, json!([1, 2, 3, 4]));
    assert_eq!(world.sent("pay"), json!([1, 2, 2, 3, 4]));
}

#[tokio::test(start_paused = true)]
async fn a_retried_child_keeps_its_writes() {
    let world = World::new(0);
    world.write("child.yaml", "steps: {pay: {start: true, tool: pay, args: {n: 1}}, look: {listen: pay, tool: look, args: {n: 2, fail: true}}}");
    let report = world.run(&world.load("steps: {child: {start: true, flow: child.yaml, retry: 3}}")).await;
    assert_eq!((report.status, world.sent("pay"), world.sent("look")), (Status::Failed, json!([1]), json!([2, 2, 2])));
}

#[tokio::test(start_paused = true)]
async fn escalation_hands_over_the_transcript_only_after_a_write() {
    for (tool, messages) in [("look", 1), ("pay", 4)] {
        let mut world = World::new(0);
        world.mode = Mode::Auto;
        world.script(move |request| match (request.system.as_str(), request.messages.len()) {
            ("a", 1) => Ok(calls(&[(tool, json!({"n": 1}))])),
            ("a", _) => Err(ModelError::new(Class::Invalid, "broken")),
            (_, messages) => Ok(says(&messages.to_string())),
        });
        let report =
            world.run(&world.load("steps: {work: {start: true, agent: a, prompt: go, escalate: {to: b}}}")).await;
        assert_eq!((&*report.output, world.sent(tool)), (&json!(messages.to_string()), json!([1])));
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_and_cost_hold_across_children_parallel_calls_and_restarts() {
    for limit in ["tokens: 1500", "cost_usd: 1500"] {
        let world = World::new(0);
        world.write("child.yaml", "steps: {ask: {start: true, agent: a, prompt: go}}");
        let manifest = world.load(&format!(
            "limits: {{{limit}}}\nsteps: {{all: {{start: true, for_each: '{{{{ range(20) }}}}', flow: child.yaml}}}}"
        ));
        for report in [world.run(&manifest).await, world.drive("r", &manifest).await] {
            // Each call uses 100, and holds about 550 until it has answered.
            assert_eq!((kinds(&report), world.model_calls()), (vec![GateKind::Budget], 10), "{limit}");
        }
        world.decide("r", world.drive("r", &manifest).await.gates[0].id, APPROVE).await;
        assert_eq!(world.drive("r", &manifest).await.usage.cost_usd, Some(2000.0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_loop_stops_at_its_visits() {
    let world = World::new(0);
    let report = world
        .run(
            &world
                .load("limits: {visits: 5, on_exceed: fail}\nsteps: {a: {start: true, add: {n: 1}, route: {goto: a}}}"),
        )
        .await;
    assert_eq!((&report.error.unwrap()["kind"], report.state), (&json!("limit"), json!({"n": 5})));
}

#[tokio::test(start_paused = true)]
async fn read_only_fails_a_step_that_would_write() {
    let mut world = World::new(0);
    world.mode = Mode::ReadOnly;
    let report = world.run(&world.load("steps: {pay: {start: true, tool: pay}}")).await;
    assert_eq!((&report.error.unwrap()["kind"], world.sent("pay")), (&json!("denied"), json!([])));
}

#[tokio::test(start_paused = true)]
async fn no_call_of_a_turn_cut_at_the_token_limit_is_made() {
    let world = World::new(0);
    world.script(|request| match &**request.messages.last().unwrap() {
        Message::User { .. } => Ok(stepkeep_llm::ModelReply { cut: true, ..calls(&[("look", json!({"n": 1}))]) }),
        _ => Ok(says(&last_told(request))),
    });
    let report = world.run(&world.load("steps: {work: {start: true, agent: a, prompt: go}}")).await;
    assert!(report.output.as_str().unwrap().contains("token limit") && report.warnings.len() == 1);
    assert_eq!(world.sent("look"), json!([]));
}

#[tokio::test(start_paused = true)]
async fn settled_joins_that_wait_for_each_other_go_in_the_order_of_the_flow() {
    let world = World::new(0);
    let manifest = world.load(
        "steps:
           top: {start: true}
           early: {listen: {settled: [top, again]}, append: {log: early}}
           late: {listen: {settled: [top, early]}, append: {log: late}, route: {if: false, emit: again}}",
    );
    assert_eq!(world.run(&manifest).await.state["log"], json!(["early", "late"]));
}

#[tokio::test(start_paused = true)]
async fn a_visit_sees_the_state_that_it_began_with_after_a_checkpoint() {
    let world = World::new(0);
    let manifest = world.load(
        "state: {n: 0}
steps:
  ask: {start: true, ask: 'n is {{ state.n }}', set: {seen: '{{ state.n }}'}}
  count: {start: true, add: {n: 1}, route: {if: state.n < 200, goto: count}}",
    );
    let gate = world.run(&manifest).await.gates.remove(0);
    assert!(world.engine().store().checkpoint("r").await.unwrap().is_some());
    world.decide("r", gate.id, APPROVE).await;
    assert_eq!(
        (gate.prompt.as_str(), world.drive("r", &manifest).await.state),
        ("n is 0", json!({"n": 200, "seen": 200}))
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_conversation_is_stored_in_linear_space() {
    let mut sizes = Vec::new();
    for turns in [15, 150] {
        let world = World::new(0);
        world.script(move |request| {
            Ok(if request.messages.len() > 2 * turns {
                says("done")
            } else {
                calls(&[("look", json!({"n": "x".repeat(200)}))])
            })
        });
        assert_eq!(*world.run(&world.load("steps: {work: {start: true, agent: a, prompt: go}}")).await.output, "done");
        sizes.push(json!(world.records("r").await).to_string().len());
    }
    assert!(sizes[1] < 11 * sizes[0], "{sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_cached_answer_serves_an_equal_request_until_it_expires() {
    let world = World::new(0);
    let agent = |role: &str| {
        let text = format!("apiVersion: ossa/v0.4\nkind: Agent\nspec: {{role: {role}, cache: 1h}}");
        world.try_load(world.write_text("agent.yaml", &text)).unwrap_or_else(|_| panic!())
    };
    for (id, role, minutes, calls) in [("a", "one", 0, 1), ("b", "one", 59, 0), ("c", "two", 0, 1), ("d", "one", 2, 1)]
    {
        tokio::time::advance(Duration::from_secs(60 * minutes)).await;
        world.start(id, &agent(role), None).await;
        let report = world.drive(id, &agent(role)).await;
        assert_eq!((&*report.output, report.usage.model_calls), (&json!("Begin."), calls), "{id}");
    }
    assert_eq!(world.model_calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_retried_after_a_timeout_asks_again() {
    let world = World::new(0);
    world.write("child.yaml", "steps: {pay: {start: true, tool: pay, args: {n: 1}}, ask: {listen: pay, ask: Go?}}");
    let manifest =
        world.load("steps: {child: {start: true, flow: child.yaml, timeout: 1m, retry: {attempts: 2, backoff: 0}}}");
    world.run(&manifest).await;
    tokio::time::advance(Duration::from_secs(61)).await;
    world.decide("r", world.drive("r", &manifest).await.gates[0].id, APPROVE).await;
    assert_eq!((world.drive("r", &manifest).await.status, world.sent("pay")), (Status::Completed, json!([1])));
    world.assert_replays(&manifest).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_its_key_when_its_child_run_starts_afresh() {
    let world = World::new(0);
    world.write("child.yaml", "steps: {slow: {start: true, tool: look, args: {millis: 2000}}}");
    let manifest = world.load(
        "steps: {child: {start: true, for_each: [1, 2], flow: child.yaml, timeout: 1s, retry: 3, on_error: continue}}",
    );
    world.run(&manifest).await;
    let keys: Vec<_> = world.outside.lock().sent.iter().map(|sent| sent.key.clone()).collect();
    assert_eq!((keys.len(), keys.iter().collect::<std::collections::HashSet<_>>().len()), (6, 2));
    world.assert_replays(&manifest).await;
}

#[tokio::test(start_paused = true)]
async fn a_race_goes_to_what_came_first_whenever_the_run_is_driven() {
    let (ask, nap) = ("ask: {start: true, ask: Go?}", "nap: {start: true, wait: {for: 1m}}");
    for (steps, seconds) in [[ask, nap], [nap, ask]].into_iter().flat_map(|steps| [(steps, 50), (steps, 70)]) {
        let world = World::new(0);
        let manifest = world.load(&format!("steps: {{{}, end: {{listen: {{first: [ask, nap]}}}}}}", steps.join(", ")));
        world.start("r", &manifest, None).await;
        let run = world.engine().drive("r", manifest.flow(), Default::default()).await.unwrap();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        world.decide("r", run.gates().next().unwrap().id, APPROVE).await;
        tokio::time::advance(Duration::from_secs(100)).await;
        assert_eq!(world.drive("r", &manifest).await.output.is_null(), seconds > 60, "{steps:?}");
        world.assert_replays(&manifest).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_for_the_loser_of_a_race_is_kept() {
    let world = World::new(0);
    let manifest = world.load("steps: {b: {start: true, wait: {event: y}}, a: {start: true, wait: {event: x}}, z: {listen: {first: [a, b]}, wait: {event: y}}}");
    world.run(&manifest).await;
    for event in ["x", "y"] {
        tokio::time::advance(Duration::from_secs(1)).await;
        world
            .engine()
            .signal(
                "r",
                stepkeep_engine::Signal { event: event.into(), value: Arc::new(event.into()), delivery: None },
                "test",
            )
            .await
            .unwrap();
    }
    assert_eq!(*world.drive("r", &manifest).await.output, "y");
    world.assert_replays(&manifest).await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_at_an_approval_is_no_rejection_and_the_approvals_own_deadline_is() {
    for (tool, step, kind) in [
        ("approval: always", "timeout: 1m", "timeout"),
        ("approval: always, approval_timeout: 1m", "timeout: 1h", "rejected"),
    ] {
        let world = World::new(0);
        let text = format!(
            "{{apiVersion: stepkeep/v1, kind: Flow, spec: {{tools: [{{name: pay, {tool}}}], steps: {{a: {{start: true, tool: pay, {step}}}}}}}}}"
        );
        let manifest = world.try_load(world.write_text("flow.yaml", &text)).unwrap_or_else(|_| panic!());
        world.run(&manifest).await;
        tokio::time::advance(Duration::from_secs(61)).await;
        assert_eq!(world.drive("r", &manifest).await.error.unwrap()["kind"], kind);
        world.assert_replays(&manifest).await;
        assert_eq!(kinds(&world.drive("r", &manifest).await), [GateKind::Approval]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_gets_its_defaults_also_in_a_child_run() {
    let world = World::new(0);
    let input =
        "input: {type: object, properties: {n: {default: 7}, m: {default: 8}, k: {type: string, default: null}}}";
    world.write("child.yaml", &format!("{input}\nsteps: {{a: {{start: true, value: '{{{{ input }}}}'}}}}"));
    let manifest = world.load(&format!("{input}\nsteps: {{a: {{start: true, flow: child.yaml, input: {{m: 1}}}}}}"));
    assert_eq!(*manifest.accept(Arc::new(json!({"n": 1}))).unwrap(), json!({"n": 1, "m": 8}));
    assert_eq!(*world.run(&manifest).await.output, json!({"m": 1, "n": 7}));
}

#[tokio::test(start_paused = true)]
async fn a_decision_needs_no_gate_where_the_others_only_wait_for_events() {
    let world = World::new(0);
    let manifest = world.load("steps: {a: {start: true, wait: {event: go}}, b: {start: true, ask: Go?}}");
    assert_eq!(kinds(&world.run(&manifest).await).len(), 2);
    world.engine().decide("r", GateDecision::new(None, APPROVE), &Identity::trusted("test")).await.unwrap();
    assert_eq!(kinds(&world.drive("r", &manifest).await), [GateKind::Event]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_a_run_whenever_it_meets_items_that_have_a_timeout() {
    let flow =
        "steps: {each: {start: true, for_each: [1, 2], timeout: 1d, flow: child.yaml, input: {n: '{{ item }}'}}}";
    let child = "steps:
      first: {start: true, route: [{if: input.n == 1, goto: pay}, {goto: look}]}
      pay: {tool: pay, args: {n: 1, millis: 100000000}}
      look: {tool: look, args: {n: '{{ visits.look }}', millis: 0}, route: [{goto: look}]}";
    for millis in 0..12 {
        let world = World::new(0);
        world.write("child.yaml", child);
        let manifest = world.load(flow);
        world.start("r", &manifest, None).await;
        let cancel = async {
            tokio::time::sleep(Duration::from_millis(20 + millis)).await;
            world.engine().request_cancel("r", "test", false).await.unwrap();
        };
        let began = tokio::time::Instant::now();
        tokio::join!(world.drive_into(&manifest, usize::MAX, Fault::Lost), cancel);
        assert!(began.elapsed() < 2 * stepkeep_engine::GRACE);
        assert_eq!(world.engine().report("r").await.unwrap().status, Status::Cancelled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_reaches_a_wait_whose_gate_went_with_a_failure() {
    let world = World::new(0);
    world.service(|_, _| Err("down".into()));
    let manifest = world.load("steps: {hear: {start: true, wait: {event: go}}, look: {start: true, tool: look}}");
    assert_eq!(world.run(&manifest).await.status, Status::Failed);
    world.service(|_, _| Ok(json!(1)));
    world.engine().revive("r").await.unwrap();
    let signal = stepkeep_engine::Signal { event: "go".into(), ..Default::default() };
    world.engine().signal("r", signal, "test").await.unwrap();
    assert_eq!(world.drive("r", &manifest).await.status, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn no_resume_or_retry_passes_a_fail_because_another_branch_failed_too() {
    let steps = "steps:
  pay: {start: true, tool: pay, args: {n: 1, millis: 500, fail: true}}
  refuse: {start: true, wait: {for: 100ms}, route: {fail: Refused.}}";
    for is_child in [false, true] {
        let world = World::new(0);
        world.write("child.yaml", steps);
        let flow = world.load(if is_child { "steps: {a: {start: true, flow: child.yaml, retry: 3}}" } else { steps });
        world.run(&flow).await;
        let error = world.drive("r", &flow).await.error.unwrap();
        assert!(error.to_string().contains("Refused."), "{error}");
    }
}
