//! The benchmarks' workloads on the Rust API. Run as `workloads STORE WORKLOAD SIZE`, it prints the seconds taken.

use std::time::Instant;

use futures::future::try_join_all;
use stepkeep::{Context, Flow, Next, Result, Runtime};

const STEPS_PER_RUN: u64 = 10;

struct Counter;

#[stepkeep::flow]
impl Counter {
    #[start]
    async fn count(&self, _: Context, progress: (u64, u64)) -> Result<Next<u64>> {
        let (count, limit) = (progress.0 + 1, progress.1);
        Ok(if count < limit { Next::goto(Self::COUNT, (count, limit)) } else { Next::pass(count) })
    }
}

async fn count(runtime: &Runtime, flow: &Flow<(u64, u64)>, steps: u64) -> Result<u64> {
    Ok(runtime.start(flow, (0, steps)).await?.output().await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let Ok([_, store, workload, size]) = <[_; 4]>::try_from(std::env::args().collect::<Vec<_>>()) else {
        return Err("give a store, `chain` or `many`, and a size".into());
    };
    let runtime = if store.contains("://") { Runtime::builder().connect(&store)? } else { Runtime::open(&store)? };
    let (flow, size, began) = (Counter.into_flow()?, size.parse()?, Instant::now());
    let (found, wanted) = match workload.as_str() {
        "chain" => (count(&runtime, &flow, size).await?, size),
        "many" => (
            try_join_all((0..size).map(|_| count(&runtime, &flow, STEPS_PER_RUN))).await?.iter().sum(),
            size * STEPS_PER_RUN,
        ),
        other => return Err(format!("there is no workload `{other}`").into()),
    };
    println!("{}", began.elapsed().as_secs_f64());
    if found == wanted { Ok(()) } else { Err(format!("it counted to {found}, not to {wanted}").into()) }
}
