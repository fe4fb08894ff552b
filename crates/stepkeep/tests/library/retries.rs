//! What a step that runs again must not repeat, lose or mix up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep::testing::Clock;
use stepkeep::{Call, Context, Decision, Effect, Flow, GateKind, Graph, Hook, Json, Question, Result, Runtime, Step};

use crate::flows::single;

/// A step with three attempts, and a counter that outlives them.
fn retried<T: Json, F>(code: fn(Context, Arc<AtomicUsize>) -> F) -> (Flow<()>, Arc<AtomicUsize>)
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    let counter = Arc::<AtomicUsize>::default();
    let shared = counter.clone();
    let node = Step::<(), T>::new("a").runs(move |cx, ()| code(cx, shared.clone())).retry(3).backoff(Duration::ZERO);
    (Graph::new("retried").start(node).build().unwrap(), counter)
}

#[tokio::test]
async fn a_write_that_was_dropped_midway_is_in_doubt_and_takes_only_an_answer_of_its_type() {
    let (flow, sent) = retried(|cx, sent| async move {
        let pay = cx.effect(Effect::write("pay"), |_| async {
            sent.fetch_add(1, Ordering::SeqCst);
            std::future::pending::<Result<u8>>().await
        });
        let look = cx.effect(Effect::read("look"), |_| async {
            if sent.fetch_add(10, Ordering::SeqCst) < 10 { Err("down".into()) } else { Ok(()) }
        });
        Ok(futures::try_join!(pay, look)?.0)
    });
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    for answer in [Decision::answer("seven".to_owned()), Decision::answer(7)] {
        let gate = run.wait().await.unwrap().gates.remove(0);
        assert_eq!(gate.kind, GateKind::InDoubt);
        run.decide(&gate.id, answer).await.unwrap();
    }
    assert_eq!((run.output::<u8>().await.unwrap(), sent.load(Ordering::SeqCst)), (7, 21));
}

#[tokio::test]
async fn a_write_whose_result_a_hook_refuses_is_not_made_again() {
    struct Picky;
    impl Hook for Picky {
        async fn after_call(&self, _: Call<'_>, _: Result<Value>) -> Result<Value> {
            Err("the log is full".into())
        }
    }
    let (flow, sent) = retried(|cx, sent| async move {
        Ok(cx.effect(Effect::write("pay"), |_| async { Ok(sent.fetch_add(1, Ordering::SeqCst)) }).await?)
    });
    let run = Runtime::builder().hook(Picky).in_memory().start(&flow, ()).await.unwrap();
    assert!(run.output::<usize>().await.unwrap_err().to_string().contains("the log is full"));
    assert_eq!(sent.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_new_attempt_keeps_the_signal_that_the_last_one_took() {
    let (flow, _) = retried(|cx, tries| async move {
        let paid: u8 = cx.event("paid").await?;
        if tries.fetch_add(1, Ordering::SeqCst) == 0 { Err("hiccup".into()) } else { Ok(paid) }
    });
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    run.signal("paid", 5).await.unwrap();
    assert_eq!(run.wait().await.unwrap().output::<u8>().unwrap(), 5);
}

#[tokio::test]
async fn effects_keep_their_positions_in_whatever_order_they_are_polled() {
    let flow = single(|cx: Context, ()| async move {
        tokio::select! {
            paid = cx.event::<bool>("paid") => Ok(paid?),
            late = cx.sleep(Duration::from_secs(60)) => Ok(late.map(|()| false)?),
        }
    });
    for _ in 0..12 {
        let run = Runtime::builder().clock(Clock::default()).in_memory().start(&flow, ()).await.unwrap();
        run.wait().await.unwrap();
        run.signal("paid", true).await.unwrap();
        assert!(run.output::<bool>().await.unwrap());
    }
}

#[tokio::test]
async fn an_answer_that_looks_like_a_rejection_is_an_answer() {
    #[derive(Serialize, Deserialize, schemars::JsonSchema)]
    struct Review {
        approved: bool,
        reason: String,
    }
    let flow = single(|cx: Context, ()| async move { Ok(cx.ask::<Review>(Question::new("Well?")).await?.reason) });
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    run.wait().await.unwrap();
    run.decide("g1", Decision::answer(Review { approved: false, reason: "too long".into() })).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "too long");
}
