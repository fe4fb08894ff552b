//! Undos, business keys, verifies, limits, reminders and upgrades, as Rust code has them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep::testing::Clock;
use stepkeep::{Context, Decision, Error, Flow, GateKind, Graph, Question, Runtime, Status, Step, Tool, Upgrade, tool};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    order: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Made {
    order: String,
    output: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Reminded {
    prompt: String,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// It notes its arguments, and returns its name.
    fn tool<A: stepkeep::Json + JsonSchema>(&self, name: &'static str) -> Tool {
        let log = self.clone();
        Tool::new(name, "", move |arguments: A, _| {
            log.0.lock().unwrap().push(format!("{name} {}", json!(arguments)));
            async move { Ok(name.to_owned()) }
        })
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Calls `first`, waits in the step `gate`, and then calls `last`.
fn flow(first: &Tool, gate: &'static str, last: &Tool) -> Flow<String> {
    let call = |tool: &Tool| {
        let tool = tool.clone();
        move |cx: Context<()>, order: String| {
            let tool = tool.clone();
            async move {
                cx.call::<Value>(tool, json!({"order": order})).await?;
                stepkeep::Result::Ok(order)
            }
        }
    };
    let (begin, wait, end) =
        (Step::<String, String>::new("first"), Step::<String, String>::new(gate), Step::<String, String>::new("last"));
    let ask = |cx: Context<()>, order: String| async move {
        cx.approve("Go on?").await?;
        stepkeep::Result::Ok(order)
    };
    let graph = Graph::new("order").start(begin.runs(call(first))).step(wait.runs(ask).listen(begin));
    graph.step(end.runs(call(last)).listen(wait)).build().unwrap()
}

#[tokio::test]
async fn a_cancel_without_the_code_leaves_the_undo_to_a_runtime_that_has_it() {
    let (log, folder) = (Log::default(), tempfile::tempdir().unwrap());
    let (store, reserve) =
        (folder.path().join("store.db"), log.tool::<Order>("reserve").undo(log.tool::<Made>("release")));
    let order = flow(&reserve, "gate", &reserve);
    let open = || Runtime::builder().tool(reserve.clone()).flow(&order).open(&store).unwrap();
    let runtime = open();
    for id in ["undone", "kept"] {
        runtime.start_as(id, &order, id.to_owned()).await.unwrap().wait().await.unwrap();
    }
    runtime.shutdown().await;
    log.take();

    let stranger = Runtime::open(&store).unwrap();
    assert_eq!(stranger.run("kept").await.unwrap().cancel_without_undo().await.unwrap().status, Status::Cancelled);
    assert_eq!(stranger.run("undone").await.unwrap().cancel().await.unwrap().status, Status::Queued);
    let report = open().recover().await.unwrap()[0].wait().await.unwrap();
    assert_eq!((report.status, &*report.undone[0].tool), (Status::Cancelled, "reserve"));
    assert_eq!(log.take(), [r#"release {"order":"undone","output":"reserve"}"#]);
}

#[tokio::test]
async fn no_write_is_sent_that_could_not_be_undone_or_verified() {
    let log = Log::default();
    let reserve = || log.tool::<Order>("reserve");
    for (tool, is_added, fault) in [
        (reserve().undo(log.tool::<Made>("release")), false, "`Builder::tool`"),
        (reserve().undo(log.tool::<Reminded>("release")), true, "`release` needs `prompt`"),
        (reserve().undo(reserve().undo(reserve())), true, "has an undo itself"),
        (reserve().verify(log.tool::<Order>("find")), true, "not a read"),
        (reserve().once(|_| String::new()), true, "is empty"),
    ] {
        let runtime = if is_added { Runtime::builder().tool(tool.clone()) } else { Runtime::builder() }.in_memory();
        let run = runtime.start(&flow(&tool, "gate", &tool), "A".to_owned()).await.unwrap();
        let error = run.wait().await.unwrap().error.unwrap().to_string();
        assert!(error.contains(fault), "{error}");
    }
    assert!(log.take().is_empty());
}

/// Finds a payment.
#[tool(read)]
async fn find(order: String, idempotency_key: String) -> Option<String> {
    (order == "found").then_some(idempotency_key)
}

/// Pays, and loses the answer.
#[tool(verify = find, once = |args| args["order"].to_string(), rate_limit(100, DAY), max_concurrency = 2)]
async fn pay(order: String) -> Result<String, Error> {
    Err(Error::unanswered(order))
}

#[tokio::test]
async fn a_verify_settles_a_call_and_its_key_answers_the_next() {
    let runtime = Runtime::builder().in_memory();
    let order = flow(&pay.into(), "gate", &pay.into());
    let found = runtime.start(&order, "found".to_owned()).await.unwrap();
    found.decide(&found.wait().await.unwrap().gates[0].id, Decision::approve()).await.unwrap();
    let report = found.wait().await.unwrap();
    assert_eq!(report.status, Status::Completed);
    assert_eq!(found.export().await.unwrap().matches(r#""name":"find""#).count(), 1);

    let gate = runtime.start(&order, "lost".to_owned()).await.unwrap().wait().await.unwrap().gates.remove(0);
    assert_eq!(gate.kind, GateKind::InDoubt);
}

#[tokio::test]
async fn runs_of_one_key_take_turns_and_a_gate_has_its_reminder() {
    let (log, clock) = (Log::default(), Clock::default());
    let ask = |cx: Context<()>, _: String| async move {
        stepkeep::Result::Ok(cx.ask(Question::<u32>::new("How many?")).await?)
    };
    let step = Step::<String, u32>::new("ask").runs(ask).remind(DAY, log.tool::<Reminded>("tell"));
    let order = Graph::new("order").start(step).build().unwrap().concurrency(1, |customer| customer.clone());
    let runtime = Runtime::builder().clock(clock.clone()).in_memory();
    let first = runtime.start(&order, "ann".to_owned()).await.unwrap();
    let second = runtime.start(&order, "ann".to_owned()).await.unwrap();
    first.wait().await.unwrap();
    assert!(second.idle().await.unwrap().waiting_for[0].contains("`concurrency` key `ann`"));

    clock.advance(DAY);
    first.idle().await.unwrap();
    assert_eq!(log.take(), [r#"tell {"prompt":"How many?"}"#]);
    first.cancel().await.unwrap();
    assert_eq!(second.wait().await.unwrap().gates.len(), 1);
}

#[tokio::test]
async fn a_waiting_run_moves_to_a_graph_that_has_changed() {
    let (log, runtime) = (Log::default(), Runtime::builder().in_memory());
    let [first, wrong, right] = ["first", "wrong", "right"].map(|name| log.tool::<Order>(name));
    let run = runtime.start_as("r", &flow(&first, "gate", &wrong), "A".to_owned()).await.unwrap();
    let gate = run.wait().await.unwrap().gates.remove(0);

    let fixed = flow(&first, "review", &right);
    assert!(runtime.upgrade(Upgrade::to(&fixed)).await.unwrap().refused["r"].contains("`gate`"));
    let report = runtime.upgrade(Upgrade::to(&fixed).rename("gate", "review")).await.unwrap();
    assert_eq!(report.upgraded["r"], ["step `gate` becomes `review`"]);
    run.decide(&gate.id, Decision::approve()).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "A");
    assert_eq!(log.take(), [r#"first {"order":"A"}"#, r#"right {"order":"A"}"#]);
}
