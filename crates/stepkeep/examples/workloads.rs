//! The benchmarks' workloads. Run as `workloads STORE rust|yaml WORKLOAD SIZE`, it checks the result and
//! prints the seconds taken.

use std::time::Instant;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep::{Agent, Context, Effect, Flow, Json, Next, Result, Runtime, tool};

/// As in the `stepkeep` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const STEPS_PER_RUN: u64 = 10;
const QUESTION: &str = "What is 1 + 2?";

struct Chain {
    steps: u64,
}

#[stepkeep::flow]
impl Chain {
    #[start]
    async fn count(&self, _: Context, before: u64) -> Result<Next<u64>> {
        let count = before + 1;
        Ok(if count < self.steps { Next::goto(Self::COUNT, count) } else { Next::pass(count) })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Log {
    log: Vec<String>,
}

struct Growth;

#[stepkeep::flow]
impl Growth {
    #[start]
    async fn grow(&self, cx: Context<Log>, left: u64) -> Result<Next<usize>> {
        cx.append(|state| &mut state.log, text(left, 1024))?;
        Ok(if left > 1 { Next::goto(Self::GROW, left - 1) } else { Next::pass(cx.state()?.log.len()) })
    }
}

struct FanOut;

#[stepkeep::flow]
impl FanOut {
    #[start]
    async fn each(&self, cx: Context, items: u64) -> Result<Vec<u64>> {
        let work = |cx: Context, item| async move {
            Ok(cx.effect(Effect::read("double").args(&item), |_| async move { Ok(2 * item) }).await?)
        };
        cx.for_each(0..items, 256, work).await
    }

    #[listen(each)]
    async fn join(&self, _: Context, results: Vec<u64>) -> Result<u64> {
        Ok(results.iter().sum())
    }
}

/// Doubles a number.
#[tool(read)]
async fn double(number: u64) -> u64 {
    2 * number
}

/// Adds two integers.
#[tool(read)]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

fn text(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect()
}

/// A flow with its input, and the output that each run of it must have.
struct Case<I> {
    flow: Flow<I>,
    input: I,
    output: serde_json::Value,
}

impl<I: Json + Clone> Case<I> {
    fn new(flow: Flow<I>, input: I, output: impl Into<serde_json::Value>) -> Self {
        Self { flow, input, output: output.into() }
    }

    /// Returns the seconds that the workload takes.
    async fn time(&self, runtime: &Runtime, workload: &str, size: u64) -> Result<f64> {
        let began = Instant::now();
        match workload {
            "many" | "crowd" => drop(try_join_all((0..size).map(|_| self.run(runtime))).await?),
            "turns" => {
                let topic = runtime.topic("user", "sums");
                for _ in 0..size {
                    self.check(topic.start(&self.flow, self.input.clone()).await?.output().await?)?;
                }
            }
            _ => self.run(runtime).await?,
        }
        Ok(began.elapsed().as_secs_f64())
    }

    async fn run(&self, runtime: &Runtime) -> Result<()> {
        self.check(runtime.start(&self.flow, self.input.clone()).await?.output().await?)
    }

    fn check(&self, output: serde_json::Value) -> Result<()> {
        if output == self.output { Ok(()) } else { Err(format!("the output is {output}, not {}", self.output).into()) }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Ok([_, store, api, workload, size]) = <[_; 5]>::try_from(std::env::args().collect::<Vec<_>>()) else {
        return Err("give a store, `rust` or `yaml`, a workload and a size".into());
    };
    let builder = Runtime::builder().default_model("openai:instant").tool(add).tool(double);
    let runtime = if store.contains("://") { builder.connect(&store).await? } else { builder.open(&store)? };
    let load = |name| runtime.load(format!("{}/../../bench/flows/{name}.yaml", env!("CARGO_MANIFEST_DIR")));
    let size: u64 = size.parse()?;
    let (steps, sum) = (if workload == "many" { STEPS_PER_RUN } else { size }, size * size.saturating_sub(1));
    let (runtime, workload, answer) = (&runtime, workload.as_str(), "The sum is 3.");
    let seconds = match (api.as_str(), workload) {
        ("rust", "turns" | "crowd") => {
            let agent = Agent::new("adder", "You add numbers.").tool(add);
            Case::new(agent.into(), QUESTION.to_owned(), answer).time(runtime, workload, size).await?
        }
        ("rust", _) => {
            let case = match workload {
                "chain" | "many" => Case::new(Chain { steps }.into_flow()?, 0, steps),
                "growth" => Case::new(Growth.into_flow()?, size, size),
                "fan-out" => Case::new(FanOut.into_flow()?, size, sum),
                other => return Err(format!("there is no workload `{other}`").into()),
            };
            case.time(runtime, workload, size).await?
        }
        _ => {
            let case = match (api.as_str(), workload) {
                ("yaml", "chain" | "many") => Case::new(load("chain")?, json!({"steps": steps}), steps),
                ("yaml", "growth") => Case::new(load("growth")?, json!({"steps": size, "text": text(0, 1017)}), size),
                ("yaml", "fan-out") => Case::new(load("fan_out_pure")?, json!({"items": size}), sum),
                ("yaml", "turns" | "crowd") => Case::new(load("agent")?, json!({"message": QUESTION}), answer),
                _ => return Err(format!("there is no workload `{api} {workload}`").into()),
            };
            case.time(runtime, workload, size).await?
        }
    };
    println!("{}", json!({"seconds": seconds}));
    Ok(())
}
