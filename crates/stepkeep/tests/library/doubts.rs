//! However a write's own code goes wrong, it is not repeated in silence.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use stepkeep::{
    Context, Decision, Effect, Error, ErrorKind, Flow, GateKind, Hook, Result, Runtime, Tool, Verdict, Visit, tool,
};

use crate::flows::single;

async fn gate_of(flow: Flow<()>) -> Option<GateKind> {
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    run.wait().await.unwrap().gates.first().map(|gate| gate.kind)
}

#[derive(Debug)]
struct Wrapped(Error);

impl fmt::Display for Wrapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bank failed")
    }
}

impl std::error::Error for Wrapped {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

type Fallible<T> = std::result::Result<T, Error>;

/// Loses its line.
#[tool(read)]
async fn flaky() -> Fallible<u8> {
    Err(Error::unanswered("the line went dead"))
}

#[tokio::test]
async fn a_write_that_panics_is_in_doubt() {
    async fn pay(_: stepkeep::Try) -> Result<()> {
        panic!("midway")
    }
    let flow = single(|cx: Context, ()| async move { Ok(cx.effect(Effect::write("pay"), pay).await?) });
    assert_eq!(gate_of(flow).await, Some(GateKind::InDoubt));
}

#[tokio::test]
async fn unanswered_counts_as_the_source_of_another_error() {
    let flow = single(|cx: Context, ()| async move {
        let pay = |_| async { Err::<(), _>(Wrapped(Error::unanswered("cut")).into()) };
        Ok(cx.effect(Effect::write("pay").retry(3), pay).await?)
    });
    assert_eq!(gate_of(flow).await, Some(GateKind::InDoubt));
}

#[tokio::test]
async fn a_read_that_is_made_a_write_is_no_longer_idempotent_and_an_alias_of_result_is_a_result() {
    let flow = single(|cx: Context, ()| async move { Ok(cx.call::<u8>(Tool::from(flaky).write(), json!({})).await?) });
    assert_eq!(gate_of(flow).await, Some(GateKind::InDoubt));
}

#[tokio::test]
async fn a_rejected_step_stays_rejected_when_its_hook_no_longer_asks() {
    struct AsksOnce(AtomicBool);
    impl Hook for AsksOnce {
        async fn before_step(&self, _: Visit<'_>) -> Verdict {
            if self.0.swap(true, Ordering::SeqCst) { Verdict::Continue } else { Verdict::Ask("May it?".into()) }
        }
    }
    let flow = single(|_: Context, ()| async { Ok(()) });
    let run = Runtime::builder().hook(AsksOnce(AtomicBool::new(false))).in_memory().start(&flow, ()).await.unwrap();
    run.decide(&run.wait().await.unwrap().gates[0].id, Decision::reject("no")).await.unwrap();
    assert_eq!(run.output::<()>().await.unwrap_err().kind(), ErrorKind::Rejected);
}
