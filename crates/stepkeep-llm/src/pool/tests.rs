use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{EndpointSpec, Pool};
use crate::{Class, Completion, Model, ModelError, OnText, Origin, Request};

/// Takes a second for each call, and notes in which second each began and for which run.
struct Fake {
    began: Instant,
    calls: Mutex<Vec<(u64, String)>>,
    error: Mutex<Option<ModelError>>,
}

#[async_trait]
impl Model for Fake {
    async fn complete(&self, request: &Request, _: OnText<'_>) -> Result<Completion, ModelError> {
        self.calls.lock().push((self.began.elapsed().as_secs(), request.origin.run.clone()));
        sleep(Duration::from_secs(1)).await;
        self.error.lock().clone().map_or(Ok(Completion::default()), Err)
    }
}

impl Fake {
    fn seconds(&self) -> Vec<u64> {
        self.calls.lock().iter().map(|(second, _)| *second).collect()
    }
}

fn pool<const N: usize>(limits: [Value; N]) -> (Arc<Pool>, [Arc<Fake>; N]) {
    let specs = limits.map(|mut spec| {
        spec["model"] = "openai:m".into();
        serde_json::from_value::<EndpointSpec>(spec).unwrap()
    });
    let fakes =
        [(); N].map(|()| Arc::new(Fake { began: Instant::now(), calls: Mutex::default(), error: Mutex::default() }));
    (Pool::new(specs.iter().zip(&fakes).map(|(spec, fake)| (spec, fake.clone() as Arc<dyn Model>)).collect()), fakes)
}

async fn call(pool: &Arc<Pool>, run: &str, conversation: &str) -> Result<Completion, ModelError> {
    let origin = Origin { run: run.into(), conversation: conversation.into() };
    pool.complete(&Request { system: "x".repeat(300), origin, ..Request::default() }, false, &|_| {}).await
}

async fn burst(pool: &Arc<Pool>, calls: usize) -> usize {
    join_all((0..calls).map(|_| call(pool, "", ""))).await.iter().filter(|result| result.is_ok()).count()
}

#[tokio::test(start_paused = true)]
async fn endpoints_fill_in_proportion_and_never_past_their_limit() {
    let (pool, [big, small]) = pool([json!({"max_concurrency": 4}), json!({"max_concurrency": 2})]);
    burst(&pool, 3).await;
    burst(&pool, 12).await;
    assert_eq!((big.seconds(), small.seconds()), (vec![0, 0, 1, 1, 1, 1, 2, 2, 2, 2], vec![0, 1, 1, 2, 2]));
}

#[tokio::test(start_paused = true)]
async fn requests_and_tokens_keep_to_their_minute() {
    for limit in [json!({"requests_per_minute": 2}), json!({"tokens_per_minute": 250})] {
        let (pool, [fake]) = pool([limit]);
        burst(&pool, 5).await;
        assert_eq!(fake.seconds(), [0, 0, 60, 60, 120]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_conversation_stays_at_its_endpoint_while_that_has_room() {
    let (pool, [home, other]) = pool([json!({"max_concurrency": 1}), json!({"max_concurrency": 1})]);
    for _ in 0..3 {
        call(&pool, "", "talk").await.unwrap();
    }
    join_all([call(&pool, "", "talk"), call(&pool, "", "talk")]).await;
    assert_eq!((home.seconds(), other.seconds()), (vec![0, 1, 2, 3], vec![3]));
}

#[tokio::test(start_paused = true)]
async fn runs_take_turns() {
    let (pool, [fake]) = pool([json!({"max_concurrency": 1})]);
    join_all(["a", "a", "a", "a", "a", "b", "b"].map(|run| call(&pool, run, ""))).await;
    assert_eq!(fake.calls.lock().iter().map(|(_, run)| run.as_str()).collect::<String>(), "aababaa");
}

#[tokio::test(start_paused = true)]
async fn one_retry_after_pauses_every_call_and_a_long_one_is_handed_back() {
    let (pool, [fake]) = pool([json!({})]);
    let pause = |seconds| {
        Some(ModelError {
            retry_after: Some(Duration::from_secs(seconds)),
            ..ModelError::new(Class::RateLimit, "wait")
        })
    };
    *fake.error.lock() = pause(10);
    burst(&pool, 1).await;
    *fake.error.lock() = pause(3600);
    burst(&pool, 2).await;
    assert_eq!(call(&pool, "", "").await.unwrap_err().retry_after, Some(Duration::from_secs(3600)));
    assert_eq!(fake.seconds(), [0, 11, 11]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_endpoint_is_probed_and_comes_back() {
    let (pool, [sick, _]) = pool([json!({}), json!({})]);
    *sick.error.lock() = Some(ModelError::new(Class::Transient, "down"));
    for _ in 0..10 {
        assert_eq!(burst(&pool, 6).await, 6);
    }
    assert_eq!(sick.seconds(), [0, 0, 0, 3, 7]);
    *sick.error.lock() = None;
    sleep(Duration::from_secs(60)).await;
    burst(&pool, 6).await;
    burst(&pool, 6).await;
    assert_eq!(sick.seconds().len(), 5 + 1 + 3);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_request_goes_to_no_second_endpoint() {
    let (pool, fakes) = pool([json!({}), json!({})]);
    fakes.iter().for_each(|fake| {
        *fake.error.lock() = Some(ModelError { status: Some(400), ..ModelError::new(Class::Invalid, "no") })
    });
    assert_eq!((burst(&pool, 1).await, fakes.map(|fake| fake.seconds().len())), (0, [1, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_frees_its_place() {
    let (pool, [fake]) = pool([json!({"max_concurrency": 1})]);
    assert!(timeout(Duration::from_millis(10), burst(&pool, 3)).await.is_err());
    assert_eq!(timeout(Duration::from_secs(2), burst(&pool, 1)).await, Ok(1));
    assert_eq!(fake.seconds(), [0, 0]);
}
