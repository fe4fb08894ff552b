//! A hook that caps what any agent may pay, and logs each call.

use serde_json::{Value, json};
use stepkeep::model::Reply;
use stepkeep::testing::Script;
use stepkeep::{Agent, Call, Hook, Mode, Result, Runtime, Verdict, tool};

/// Pays a supplier.
#[tool]
async fn pay(
    /// In euros.
    amount: u32,
    idempotency_key: String,
) -> Result<String> {
    Ok(format!("paid {amount}, reference {}", &idempotency_key[..6]))
}

struct Cap(u64);

impl Hook for Cap {
    async fn before_call(&self, call: Call<'_>) -> Verdict {
        match call.request["amount"].as_u64() {
            Some(amount) if call.name == "pay" && amount > self.0 => Verdict::Rewrite(json!({"amount": self.0})),
            _ => Verdict::Continue,
        }
    }

    async fn after_call(&self, call: Call<'_>, result: Result<Value>) -> Result<Value> {
        if !call.is_model {
            println!("{} {} gave {result:?}", call.name, call.request);
        }
        result
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let script = Script::new([Reply::call("pay", json!({"amount": 9000})), Reply::text("I could pay only a part.")]);
    let runtime = Runtime::builder().hook(Cap(100)).mode(Mode::Auto).script(script).in_memory();
    let agent = Agent::new("clerk", "You pay invoices.").tool(pay);
    let run = runtime.start(&agent.into(), "Pay invoice 7.".to_owned()).await?;
    println!("{}", run.output::<String>().await?);
    Ok(())
}
