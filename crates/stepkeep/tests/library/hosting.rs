//! Agents, tools, hooks and the runtime's handle.

use std::time::Duration;

use serde_json::{Value, json};
use stepkeep::model::{Message, Model, Reply, Request};
use stepkeep::testing::Script;
use stepkeep::{
    Agent, Call, Context, Decision, Effect, Error, ErrorKind, GateKind, Hook, Result, Runtime, Status, Verdict, Visit,
    tool,
};

use crate::flows::single;

/// Pays
/// a bill.
#[tool]
async fn pay(
    /// In euros.
    amount: u8,
    note: Option<String>,
) -> Result<String> {
    if amount == 0 {
        Err(Error::unanswered("the line went dead").into())
    } else {
        Ok(format!("paid {amount}{}", note.unwrap_or_default()))
    }
}

fn clerk() -> Agent {
    Agent::new("clerk", "You pay.").tool(pay)
}

#[tokio::test]
async fn a_tool_is_described_by_its_comments_and_types() {
    struct Mirror;
    impl Model for Mirror {
        async fn complete(&self, request: Request<'_>) -> Result<Reply> {
            Ok(Reply::text(
                json!([request.model, request.tools[0].description, request.tools[0].parameters]).to_string(),
            ))
        }
    }
    let runtime = Runtime::builder().provider("mirror", Mirror).in_memory();
    let told: String =
        runtime.start(&clerk().model("mirror:big").into(), String::new()).await.unwrap().output().await.unwrap();
    let told: Value = serde_json::from_str(&told).unwrap();
    assert_eq!(
        (&told[0], &told[1], &told[2]["required"]),
        (&json!("big"), &json!("Pays\na bill."), &json!(["amount"]))
    );
    assert_eq!(told[2]["properties"]["amount"]["description"], "In euros.");
    assert_eq!(pay::call(1, None).await.unwrap(), "paid 1");
}

#[tokio::test]
async fn what_a_hook_rewrites_is_what_is_approved_and_what_runs() {
    struct Rules;
    impl Hook for Rules {
        async fn before_step(&self, visit: Visit<'_>) -> Verdict {
            if visit.run == "barred" { Verdict::Deny("not today".into()) } else { Verdict::Continue }
        }
        async fn before_call(&self, call: Call<'_>) -> Verdict {
            if call.is_write { Verdict::Rewrite(json!({"amount": 9})) } else { Verdict::Continue }
        }
        async fn after_step(&self, _: Visit<'_>, result: Result<Value>) -> Result<Value> {
            Ok(result?.as_str().map(str::to_uppercase).into())
        }
    }
    let script = Script::new([Reply::call("pay", json!({"amount": 200})), Reply::text("done")]);
    let runtime = Runtime::builder().hook(Rules).script(script.clone()).in_memory();
    let run = runtime.start(&clerk().into(), "go".to_owned()).await.unwrap();
    run.wait().await.unwrap();
    let gate = runtime.gates().await.unwrap().remove(0);
    assert_eq!((gate.kind, gate.arguments), (GateKind::Approval, Some(json!({"amount": 9}))));
    run.decide(&gate.id, Decision::approve()).await.unwrap();
    assert_eq!(run.decide(&gate.id, Decision::approve()).await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(run.output::<String>().await.unwrap(), "DONE");
    assert!(matches!(&script.heard()[1][2], Message::Results(results) if results[0].text.starts_with("paid 9")));

    let barred = runtime.start_as("barred", &clerk().into(), "go".to_owned()).await.unwrap();
    assert_eq!(barred.output::<String>().await.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn a_host_supplies_the_functions_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("flow.yaml");
    let spec = "{tools: [{name: pay}], steps: {a: {start: true, tool: pay, args: '{{ input }}'}}}";
    std::fs::write(&file, format!("apiVersion: stepkeep/v1\nkind: Flow\nspec: {spec}")).unwrap();
    let runtime = Runtime::builder().tool(pay).in_memory();
    let flow = runtime.load(&file).unwrap();
    assert_eq!(runtime.start(&flow, json!({"amount": 3})).await.unwrap().output::<String>().await.unwrap(), "paid 3");

    let run = runtime.start(&flow, json!({"amount": 0})).await.unwrap();
    assert_eq!(run.wait().await.unwrap().gates[0].kind, GateKind::InDoubt);
    let report = run.cancel().await.unwrap();
    assert_eq!((report.status, &*report.in_doubt[0].tool), (Status::Cancelled, "pay"));
}

#[tokio::test]
async fn events_stream_until_the_run_ends() {
    let flow = single(|cx: Context, ()| async move { Ok(cx.call::<String>(pay, json!({"amount": 2})).await?) });
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    let (mut events, mut kinds) = (run.events(1), Vec::new());
    while let Some(entry) = events.next().await.unwrap() {
        kinds.push(entry.kind);
    }
    assert_eq!(
        kinds,
        ["visit_started", "effect_requested", "effect_started", "effect_finished", "visit_finished", "run_completed"]
    );
}

#[tokio::test]
async fn a_shutdown_lets_a_write_finish_and_the_next_runtime_goes_on() {
    let (folder, (began, mut has_begun)) = (tempfile::tempdir().unwrap(), tokio::sync::mpsc::unbounded_channel());
    let flow = single(move |cx: Context, ()| {
        let began = began.clone();
        async move {
            for name in ["one", "two"] {
                let write = |_| async {
                    began.send(name)?;
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    Ok(())
                };
                cx.effect(Effect::write(name), write).await?;
            }
            Ok(())
        }
    });
    let open = || Runtime::builder().flow(&flow).open(folder.path().join("store.db")).unwrap();
    let first = open();
    first.start(&flow, ()).await.unwrap();
    assert_eq!(has_begun.recv().await, Some("one"));
    first.shutdown().await;
    assert!(has_begun.is_empty());
    open().recover().await.unwrap()[0].output::<()>().await.unwrap();
    assert_eq!((has_begun.recv().await, has_begun.is_empty()), (Some("two"), true));
}

#[tokio::test]
async fn a_hook_keeps_an_agents_fallback_and_a_file_keeps_its_warnings() {
    struct Idle;
    impl Hook for Idle {}
    struct Down;
    impl Model for Down {
        async fn complete(&self, _: Request<'_>) -> Result<Reply> {
            Err(Error::transient("it is down").into())
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (file, spec) =
        (folder.path().join("agent.yaml"), "role: a, rolle: b, errorHandling: {retries: 0, fallback: Sorry.}");
    std::fs::write(&file, format!("{{apiVersion: ossa/v0.4, kind: Agent, spec: {{{spec}}}}}")).unwrap();
    let runtime = Runtime::builder().provider("down", Down).default_model("down:m").hook(Idle).in_memory();
    let flow = runtime.load(&file).unwrap();
    assert!(matches!(&flow.warnings()[..], [warning] if warning.contains("rolle")), "{:?}", flow.warnings());
    let run = runtime.start(&flow, json!({"message": "Hi"})).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "Sorry.");
}

#[tokio::test]
async fn work_returns_after_a_shutdown_and_a_url_is_no_file() {
    let runtime = Runtime::builder().in_memory();
    tokio::join!(runtime.work(), runtime.shutdown()).0.unwrap();
    assert!(Runtime::open("postgres://ann:pw@db/x").is_err_and(|error| error.kind() == ErrorKind::Refused));
}
