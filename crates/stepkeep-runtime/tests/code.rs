//! The untyped layer, as another language would use it.
#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use stepkeep_agent::Host;
use stepkeep_core::{Data, Decision, Entry, Env, Failure, FailureKind, Record, Settings, Steering};
use stepkeep_engine::{GateDecision, Limits, Report};
use stepkeep_runtime::code::{CodeFlow, CodeStep, StepContext, StepOutput};
use stepkeep_runtime::{Actor, DrivenBy, Options, RunHandle, RunRequest, Runtime, Until};
use stepkeep_store::{Amendment, MemoryStore};

async fn start<F>(code: impl Fn(StepContext) -> F + Send + Sync + 'static) -> RunHandle
where
    F: Future<Output = Result<Value, Failure>> + Send + 'static,
{
    let mut step = CodeStep::new(
        "only",
        Box::new(move |cx, _| {
            let running = code(cx);
            Box::pin(async move { Ok(StepOutput { output: Arc::new(running.await?), next: None }) })
        }),
    );
    step.shape.start = true;
    let flow =
        CodeFlow { name: "flow".into(), initial_state: Data::default(), limits: Limits::default(), steps: vec![step] };
    let runtime =
        Runtime::new(Arc::new(MemoryStore::default()), Arc::new(Host::new(Env::default())), Options::default());
    let request = RunRequest::new(Arc::new(flow.into_program().unwrap()), None, Data::default(), Settings::default());
    runtime.service(Actor::trusted("test")).start(request.unwrap(), DrivenBy::ThisRuntime).await.unwrap().handle
}

async fn approve_and_finish(run: &RunHandle) -> Report {
    let service = run.runtime().service(Actor::trusted("test"));
    service.decide(run.id(), GateDecision::new(None, Decision::Approve { args: None })).await.unwrap();
    run.wait(Until::Ended).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn named_keys_give_each_effect_its_own_result_in_whatever_order_they_resume() {
    let (is_resumed, drawn) = (Arc::new(AtomicBool::new(false)), Arc::new(parking_lot::Mutex::new(Vec::new())));
    let seen = drawn.clone();
    let run = start(move |cx| {
        let (keys, drawn) =
            (if is_resumed.swap(true, Ordering::SeqCst) { ["b", "a"] } else { ["a", "b"] }, drawn.clone());
        async move {
            let mut numbers = json!({});
            for key in keys {
                // The future is owned, so another task can poll it.
                numbers[key] = Value::clone(&*tokio::spawn(cx.random(key)).await.unwrap()?);
            }
            drawn.lock().push(numbers.clone());
            cx.ask("go", "Go on?".into(), None, None).await?;
            Ok(numbers)
        }
    })
    .await;
    run.wait(Until::AtGate).await.unwrap();
    let output = approve_and_finish(&run).await.output;
    assert_eq!(*seen.lock(), [Value::clone(&output), Value::clone(&output)]);
    assert_ne!(output["a"], output["b"]);
}

#[tokio::test]
async fn a_key_that_could_give_one_effect_anothers_result_is_refused() {
    for (keys, cause) in [(["a", "a"], "is used for two effects"), (["a", "b/c"], "holds `/`")] {
        let run =
            start(move |cx| async move { Ok(json!([cx.random(keys[0]).await?, cx.random(keys[1]).await?])) }).await;
        let error = run.wait(Until::Ended).await.unwrap().error.unwrap();
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_run_whose_code_had_changed_is_recovered_though_a_message_was_recorded_after_its_end() {
    let run = start(|_| async { Err(Failure::new(FailureKind::Changed, "it has changed")) }).await;
    run.wait(Until::Ended).await.unwrap();
    let (store, now) = (run.runtime().engine().store(), run.runtime().now());
    let after = store.summary(run.id()).await.unwrap().last_seq;
    let entry = Entry::SteeringReceived { message: Steering::default(), by: "test".into(), at: now };
    let records = vec![Record { seq: after + 1, time: now, entry }];
    assert!(store.amend(run.id(), Amendment { after, records, ..Amendment::default() }).await.unwrap());
    assert_eq!(run.runtime().recover().await.unwrap().len(), 1);
}
