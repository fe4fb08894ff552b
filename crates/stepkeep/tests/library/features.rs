//! What the library shares with the command: settings, pools, tools, watching, lists, forks and tracing.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use stepkeep::model::{Endpoint, Message, Model, Pool, Price, Reply, Request, Tokens};
use stepkeep::testing::Script;
use stepkeep::{
    Agent, Context, Effect, Error, ErrorKind, Event, Flow, Fork, Graph, Result, RunFilter, Runtime, Status, Step, Tool,
};
use tokio::sync::Notify;

use crate::flows::single;

/// It answers with its own name, unless that is `down`.
struct Named;

impl Model for Named {
    async fn complete(&self, request: Request<'_>) -> Result<Reply> {
        if request.model == "down" {
            return Err(Error::transient("it is down").into());
        }
        let mut reply = Reply::text(request.model);
        reply.tokens = Some(Tokens::new(1_000_000, 1_000_000));
        Ok(reply)
    }
}

async fn answer_and_cost(runtime: &Runtime, agent: Agent) -> (String, Option<f64>) {
    let report = runtime.start(&agent.into(), "Hi".to_owned()).await.unwrap().wait().await.unwrap();
    (report.output().unwrap(), report.usage.cost_usd)
}

#[tokio::test]
async fn a_pool_falls_back_and_a_price_is_counted() {
    let pool = Pool::new(Endpoint::new("named:down").unwrap().max_concurrency(1)).fallback("named:spare");
    let builder = Runtime::builder().provider("named", Named).pool("main", pool);
    let runtime = builder.price("named:spare", Price::per_million(1.0, 2.0)).unwrap().in_memory();
    assert_eq!(answer_and_cost(&runtime, Agent::new("a", "").model("main")).await, ("spare".into(), Some(3.0)));
    assert!(Runtime::builder().price("named:x", Price::per_million(f64::NAN, 1.0)).is_err());
    assert!(Endpoint::new("no provider").is_err());
}

#[tokio::test]
async fn settings_are_read_when_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let write = |text: &str| std::fs::write(folder.path().join("stepkeep.toml"), text).unwrap();
    write(
        "store = 'runs.db'\nmodel = 'main'\n[models.main]\nendpoints = [{model = 'named:one'}]\n\
         [prices.'named:one']\ninput = 4\noutput = 4",
    );
    let builder = Runtime::builder().provider("named", Named).settings(folder.path()).unwrap();
    let runtime = builder.open_default().await.unwrap();
    assert_eq!(answer_and_cost(&runtime, Agent::new("a", "")).await, ("one".into(), Some(8.0)));
    assert!(folder.path().join("runs.db").exists());

    write("modle = 'main'");
    let error = Runtime::builder().settings(folder.path()).err().unwrap().to_string();
    assert!(error.contains("stepkeep.toml:1") && error.contains("modle"), "{error}");
    assert!(Runtime::builder().settings(folder.path().join("absent")).is_err());
}

#[cfg(unix)]
#[tokio::test]
async fn tools_of_every_type_are_declared_as_in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("note.txt"), "at six").unwrap();
    std::fs::write(folder.path().join(".env"), "SHOP_PIN=12345678").unwrap();
    let whoami =
        Tool::new(
            "whoami",
            "Names the user.",
            |_: Value, each| async move { Ok(format!("{} in {}", each.user, each.run)) },
        );
    let script = Script::new([Reply::call("both", json!({})), Reply::text("done")]);
    let builder = Runtime::builder().settings(folder.path()).unwrap();
    let runtime = builder.tool(whoami.read()).script(script.clone()).in_memory();
    let tools = runtime.tools(json!([
        {"type": "files", "root": folder.path(), "include": ["read_file"]},
        {"type": "command", "name": "leak", "command": ["sh", "-c", "echo pin $API_KEY"], "env": {"API_KEY": "${SHOP_PIN}"}},
        {"name": "whoami"},
        {"type": "chain", "name": "both", "calls": [
            {"id": "note", "tool": "read_file", "args": {"path": "note.txt"}},
            {"id": "who", "tool": "whoami"},
        ]},
    ]));
    let tools = tools.unwrap();

    let agent = Flow::from(Agent::new("a", "").tools(&tools));
    runtime.topic("ann", "t").start_as("r", &agent, "Go".into()).await.unwrap().output::<String>().await.unwrap();
    let Message::Results(results) = &script.heard()[1][2] else { panic!("no results") };
    assert_eq!(results[0].text, r#"{"note":"at six","who":"ann in r"}"#);

    let leak = tools.get("leak").unwrap();
    let flow = single(move |cx: Context, ()| {
        let leak = leak.clone();
        async move { Ok(cx.call::<String>(leak, json!({})).await?) }
    });
    assert_eq!(runtime.start(&flow, ()).await.unwrap().output::<String>().await.unwrap().trim(), "pin ${SHOP_PIN}");

    assert!(tools.get("lek").err().unwrap().to_string().contains("did you mean `leak`"));
    for (declared, cause) in [
        (json!([{"type": "htpp", "name": "a"}]), "did you mean `http`"),
        (json!([{"type": "http", "name": "a", "endpoint": "${NOWHERE_SET}/a"}]), "NOWHERE_SET"),
    ] {
        let error = runtime.tools(declared).err().unwrap();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_flow_is_a_tool() {
    let double = Step::<u8, u8>::new("double").runs(|_: Context, n| async move { Ok(n * 2) });
    let double = Graph::new("double").start(double).build().unwrap();
    let script = Script::new([Reply::call("double", json!({"input": 21})), Reply::text("done")]);
    let agent = Agent::new("a", "").tool(Tool::flow("double", &double));
    let run = Runtime::builder().script(script.clone()).in_memory().start(&agent.into(), String::new()).await;
    run.unwrap().output::<String>().await.unwrap();
    assert!(matches!(&script.heard()[1][2], Message::Results(results) if results[0].text == "42"));
}

#[tokio::test]
async fn a_watcher_gets_a_models_text_as_it_is_written_and_a_late_one_gets_it_whole() {
    struct Typist(Arc<Notify>);
    impl Model for Typist {
        async fn complete(&self, request: Request<'_>) -> Result<Reply> {
            for piece in ["Good ", "morning"] {
                self.0.notified().await;
                request.stream.send(piece);
            }
            Ok(Reply::text("Good morning."))
        }
    }
    let next_piece = Arc::new(Notify::new());
    let runtime = Runtime::builder().provider("typist", Typist(next_piece.clone())).in_memory();
    let run = runtime.start(&Agent::new("a", "").model("typist:m").into(), String::new()).await.unwrap();

    let mut seen = Vec::new();
    for _ in ["live", "late"] {
        let mut watch = run.watch();
        while let Some(event) = watch.next().await.unwrap() {
            match event {
                Event::CallStarted { .. } => next_piece.notify_one(),
                Event::Text { text, .. } => {
                    seen.push(text);
                    next_piece.notify_one();
                }
                Event::Message { step, text, .. } => seen.push(format!("{step}: {text}")),
                Event::Ended { status, .. } => seen.push(format!("{status:?}")),
                _ => {}
            }
        }
    }
    let live = ["Good ", "morning", ".", "a: Good morning.", "Completed"];
    assert_eq!(seen, [&live[..], &["Good morning.", "a: Good morning.", "Completed"]].concat());
}

#[tokio::test]
async fn a_fork_reuses_results_up_to_its_step_and_lists_come_in_pages() {
    const FIRST: Step<(), u64> = Step::new("first");
    const SECOND: Step<u64, (u64, u64)> = Step::new("second");
    let flow = Graph::new("draws")
        .start(FIRST.runs(|cx: Context, ()| async move { Ok(cx.random().await?) }))
        .step(SECOND.runs(|cx: Context, first| async move { Ok((first, cx.random().await?)) }).listen(FIRST))
        .build()
        .unwrap();
    let runtime = Runtime::builder().in_memory();
    let run = runtime.start_as("a", &flow, ()).await.unwrap();
    let original: (u64, u64) = run.output().await.unwrap();
    let same: (u64, u64) = run.fork(Fork::default().id("b")).await.unwrap().output().await.unwrap();
    let later: (u64, u64) =
        run.fork(Fork::default().id("c").from_step("second")).await.unwrap().output().await.unwrap();
    assert!(same == original && later.0 == original.0 && later.1 != original.1);
    assert!(run.fork(Fork::default().from_step("secnod")).await.err().unwrap().to_string().contains("`second`"));

    let filter = RunFilter::default().status(Status::Completed).limit(2);
    let page = runtime.runs(filter.clone()).await.unwrap();
    let next = runtime.runs(filter.before(&page[1])).await.unwrap();
    assert_eq!(page.iter().chain(&next).map(|run| &run.id).collect::<Vec<_>>(), ["c", "b", "a"]);
}

/// Writes each event after the spans that it lies in.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Recorded>>);

#[derive(Default)]
struct Recorded {
    spans: Vec<&'static str>,
    entered: Vec<&'static str>,
    lines: Vec<String>,
}

impl tracing::Subscriber for Recorder {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &tracing::span::Attributes<'_>) -> tracing::Id {
        let spans = &mut self.0.lock().spans;
        spans.push(span.metadata().name());
        tracing::Id::from_u64(spans.len() as u64)
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let Recorded { entered, lines, .. } = &mut *self.0.lock();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            if field.name() == "message" {
                lines.push(format!("{}: {value:?}", entered.join("/")));
            }
        });
    }

    fn enter(&self, span: &tracing::Id) {
        let Recorded { spans, entered, .. } = &mut *self.0.lock();
        entered.push(spans[span.into_u64() as usize - 1]);
    }

    fn exit(&self, _: &tracing::Id) {
        self.0.lock().entered.pop();
    }

    fn record(&self, _: &tracing::Id, _: &tracing::span::Record<'_>) {}

    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
}

#[tokio::test]
async fn a_steps_own_events_lie_in_the_spans_of_its_run_and_its_step() {
    let recorder = Recorder::default();
    // With one subscriber alone, `tracing` lets whichever thread first reaches an event decide for all threads.
    let _second = tracing::Dispatch::new(Recorder::default());
    let _default = tracing::subscriber::set_default(recorder.clone());
    let flow = single(|cx: Context, ()| async move {
        tracing::info!("working");
        Ok(cx.effect(Effect::read("look"), |_| async { Ok(()) }).await?)
    });
    Runtime::builder().in_memory().start(&flow, ()).await.unwrap().output::<()>().await.unwrap();
    assert_eq!(recorder.0.lock().lines, ["run/step: working", "run: call ended", "run: run ended"]);
}

#[tokio::test]
async fn a_value_that_looks_like_an_error_has_still_passed() {
    use stepkeep::{Arrival, Listen};
    const ODD: Step<(), Value> = Step::new("odd");
    const JOIN: Step<(Arrival<Value>,), bool> = Step::new("join");
    let flow = Graph::new("join")
        .start(ODD.runs(|_: Context, ()| async { Ok(json!({"step": "odd", "kind": "tool", "message": "no"})) }))
        .step(
            JOIN.runs(|_, (arrival,)| async move { Ok(matches!(arrival, Arrival::Passed(_))) })
                .listen(Listen::settled((ODD,))),
        )
        .build()
        .unwrap();
    assert!(Runtime::builder().in_memory().start(&flow, ()).await.unwrap().output::<bool>().await.unwrap());
}
