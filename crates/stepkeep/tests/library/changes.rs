//! Runs whose code has changed under them.

use serde::{Deserialize, Serialize};
use stepkeep::{Agent, Context, Decision, Effect, Error, ErrorKind, Flow, Graph, Question, Result, Runtime, Step};

use crate::flows::single;

#[derive(Default, Serialize, Deserialize)]
struct Old {
    n: u8,
}

#[derive(Default, Serialize, Deserialize)]
struct New {
    n: String,
}

async fn original(cx: Context<Old>, (): ()) -> Result<u8> {
    let n = cx.effect(Effect::write("pay").args(&5), |_| async { Ok(5) }).await?;
    cx.ask(Question::confirm("Go on?")).await?;
    Ok(n + cx.state()?.n)
}

fn right() -> Flow<()> {
    const RESCUE: Step<Error, u8> = Step::new("rescue");
    let rescue = RESCUE.runs(|_, _| async { Ok(0) });
    Graph::new("single").start(Step::new("only").runs(original).on_error(RESCUE)).step(rescue).build().unwrap()
}

#[tokio::test]
async fn a_run_stops_at_changed_code_and_goes_on_when_the_right_code_is_back() {
    let wrong = [
        (Graph::new("single").start(Step::new("renamed").runs(original)).build().unwrap(), "no longer has the step"),
        (single(|cx: Context<New>, ()| async move { Ok(cx.state()?.n) }), "the state no longer reads"),
        (
            single(|cx: Context<Old>, ()| async move {
                Ok(cx.effect(Effect::write("pay").args(&6), |_| async { Ok(6) }).await.unwrap_or(0))
            }),
            "with 6",
        ),
        (
            single(|cx: Context<Old>, ()| async move { Ok(cx.task::<String>(&Agent::new("a", "a"), "go").await?) }),
            "another kind of effect",
        ),
    ];
    for (flow, cause) in wrong {
        let folder = tempfile::tempdir().unwrap();
        let deploy = |flow: &Flow<()>| Runtime::builder().flow(flow).open(folder.path().join("store.db")).unwrap();
        deploy(&right()).start_as("r", &right(), ()).await.unwrap().wait().await.unwrap();

        let run = deploy(&flow).run("r").await.unwrap();
        run.decide("g1", Decision::approve()).await.unwrap();
        let error = run.output::<u8>().await.unwrap_err();
        assert_eq!((error.kind(), error.step()), (ErrorKind::Changed, Some("only")), "{error}");
        assert!(error.to_string().contains(cause), "{error}");

        let report = deploy(&right()).recover().await.unwrap()[0].wait().await.unwrap();
        assert_eq!((report.output::<u8>().unwrap(), report.usage.tool_calls), (5, 1));
    }
}
