//! A flow in Rust, served with the web UI: a cron trigger starts it, a pool of models writes, and a person approves.
//!
//! `STEPKEEP_TOKEN=secret cargo run -p stepkeep --features serve --example serve [ADDRESS]`

use serde::{Deserialize, Serialize};
use stepkeep::model::{Endpoint, Model, Pool, Reply, Request};
use stepkeep::{Agent, Context, Effect, Result, Runtime, ServeOptions, Trigger};

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Issue {
    /// What to write about.
    topic: String,
}

struct Newsletter;

#[stepkeep::flow]
impl Newsletter {
    #[start]
    async fn draft(&self, cx: Context, issue: Issue) -> Result<String> {
        let writer = Agent::new("writer", "You write one line for a newsletter.").model("writers");
        Ok(cx.task(&writer, issue.topic).await?)
    }

    #[listen(draft)]
    async fn review(&self, cx: Context, text: String) -> Result<String> {
        cx.approve(format!("Send this?\n{text}")).await?;
        Ok(text)
    }

    #[listen(review)]
    async fn send(&self, cx: Context, text: String) -> Result<String> {
        let mail = |_| async {
            println!("Sent: {text}");
            Ok(())
        };
        cx.effect(Effect::write("mail").args(&text), mail).await?;
        Ok(text)
    }
}

/// It stands in for two servers, so that the example needs no key. A real endpoint is `ollama:qwen3`, say.
struct Demo;

impl Model for Demo {
    async fn complete(&self, request: Request<'_>) -> Result<Reply> {
        Ok(Reply::text(format!("The tide turns at six. (Written on {}.)", request.model)))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let token =
        std::env::var("STEPKEEP_TOKEN").map_err(|_| "set STEPKEEP_TOKEN to the token that requests must have")?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7420".into());

    let every_minute = Trigger::cron("* * * * *", "UTC", Issue { topic: "the tides".into() });
    let flow = Newsletter
        .into_flow()?
        .description("Writes a line, and sends it once that is approved.")
        .with_input_schema()?
        .trigger(every_minute)?;
    let writers = Pool::new(Endpoint::new("demo:north")?.max_concurrency(2))
        .endpoint(Endpoint::new("demo:south")?.max_concurrency(2));
    let runtime = Runtime::builder().provider("demo", Demo).pool("writers", writers).flow(&flow).open_default().await?;

    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("Open http://{}/#token={token}", listener.local_addr()?);
    let stop_at_ctrl_c = async {
        tokio::signal::ctrl_c().await?;
        runtime.shutdown().await;
        Result::<()>::Ok(())
    };
    let serve = async { Ok(runtime.serve(listener, ServeOptions::new(token)).await?) };
    tokio::try_join!(serve, stop_at_ctrl_c)?;
    Ok(())
}
