//! The smallest agent with a tool. Set `STEPKEEP_MODEL`, or build with the `local` feature.

use stepkeep::{Agent, Result, Runtime, tool};

/// Adds two numbers.
#[tool(read)]
async fn add(a: f64, b: f64) -> f64 {
    a + b
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let agent = Agent::new("adder", "You do sums, with your tool.").tool(add);
    let run = Runtime::open(".stepkeep/store.db")?.start(&agent.into(), "What is 1 + 2?".to_owned()).await?;
    println!("{}", run.output::<String>().await?);
    Ok(())
}
