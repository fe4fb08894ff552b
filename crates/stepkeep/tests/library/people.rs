//! Approvers, context and secrets, as Rust code has them.

use serde_json::{Value, json};
use stepkeep::{Approvers, Context, Decision, Flow, Graph, RunFilter, RunOptions, Runtime, Step, Tool, Try};

fn calling(tool: Tool) -> Flow<u32> {
    let call = move |cx: Context<()>, amount: u32| {
        let tool = tool.clone();
        async move { stepkeep::Result::Ok(cx.call::<Value>(tool, json!({"amount": amount})).await?) }
    };
    Graph::new("pay").start(Step::<u32, Value>::new("pay").runs(call)).build().unwrap()
}

#[tokio::test]
async fn a_step_learns_who_approved() {
    let ask = |cx: Context<()>, _: u32| async move {
        let approval = cx.approve_by(Approvers::group("finance", 2), "Ship?").await?;
        stepkeep::Result::Ok(json!([approval.by, approval.verified, cx.run_context()]))
    };
    let flow = Graph::new("ship").start(Step::<u32, Value>::new("ask").runs(ask)).build().unwrap();
    let runtime = Runtime::builder().in_memory();
    let run = runtime.start_with(RunOptions::default().by("dee").context(json!({"n": 1})), &flow, 0).await.unwrap();
    run.wait().await.unwrap();
    assert!(run.decide("g1", Decision::approve().by("dee")).await.unwrap_err().to_string().contains("someone other"));
    run.decide("g1", Decision::approve().by("ann")).await.unwrap();
    assert_eq!(run.wait().await.unwrap().gates[0].voted_by, ["ann"]);
    run.decide("g1", Decision::approve().by("bob")).await.unwrap();
    assert_eq!(run.output::<Value>().await.unwrap(), json!([["ann", "bob"], false, {"n": 1}]));
}

#[tokio::test]
async fn an_approval_of_what_has_since_been_edited_is_refused() {
    let pay = Tool::new("pay", "", |args: Value, _| async move { Ok(args) }).approvers(Approvers::any(2));
    let runtime = Runtime::builder().in_memory();
    let run = runtime.start(&calling(pay), 90).await.unwrap();
    let seen = run.wait().await.unwrap().gates.remove(0);
    run.decide("g1", Decision::approve_with(json!({"amount": 40})).by("ann")).await.unwrap();
    assert!(run.decide("g1", Decision::approve().by("bob").as_shown(&seen)).await.is_err());
    let edited = run.wait().await.unwrap().gates.remove(0);
    run.decide("g1", Decision::approve().by("bob").as_shown(&edited)).await.unwrap();
    assert_eq!(run.output::<Value>().await.unwrap(), json!({"amount": 40}));
}

#[tokio::test]
async fn runs_are_found_by_their_labels_and_their_input() {
    let (runtime, flow) =
        (Runtime::builder().in_memory(), calling(Tool::new("pay", "", |_: Value, _| async { Ok(()) })));
    for (id, team, amount) in [("a", "eu", 1042), ("b", "us", 1042), ("c", "eu", 7)] {
        runtime.start_with(RunOptions::default().id(id).label("team", team), &flow, amount).await.unwrap();
    }
    let found = runtime.runs(RunFilter::default().label("team", "eu").search("104")).await.unwrap();
    assert_eq!(found.iter().map(|run| &run.id).collect::<Vec<_>>(), ["a"]);
}

#[tokio::test]
async fn a_tool_gets_the_secrets_of_a_user_who_can_then_be_forgotten() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(".env"), format!("STEPKEEP_SECRET_KEY={}", "5a".repeat(32))).unwrap();
    let runtime = Runtime::builder().settings(folder.path()).unwrap().in_memory();
    let pay = Tool::new("pay", "", |_: Value, call: Try| async move {
        Ok(json!([call.context["account"], call.secret("bank").map(str::len), call.secret("bank")]))
    });
    let options = RunOptions::default().user("cy").context(json!({"account": 7})).secret("bank", "a-key-of-cys");
    let output: Value = runtime.start_with(options, &calling(pay), 1).await.unwrap().output().await.unwrap();
    assert_eq!(output, json!([7, 12, "${secrets.bank}"]));

    assert_eq!(runtime.runs(RunFilter::default().user("cy")).await.unwrap().len(), 1);
    runtime.forget("cy").await.unwrap();
    assert!(runtime.runs(RunFilter::default()).await.unwrap().is_empty());
}
