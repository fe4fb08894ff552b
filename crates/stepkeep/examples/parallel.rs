//! Agents that work at once, with a join, on a model provider of your own.

use stepkeep::model::{Message, Model, Reply, Request};
use stepkeep::{Agent, Context, Result, Runtime};

struct Debate;

#[stepkeep::flow]
impl Debate {
    #[start]
    async fn favour(&self, cx: Context, motion: String) -> Result<String> {
        Ok(cx.task(&Agent::new("advocate", "For"), motion).await?)
    }

    #[start]
    async fn oppose(&self, cx: Context, motion: String) -> Result<Vec<String>> {
        let motion = &motion;
        cx.for_each(["Cost", "Risk"], 2, |cx, role| async move { Ok(cx.task(&Agent::new(role, role), motion).await?) })
            .await
    }

    #[listen(all(favour, oppose))]
    async fn decide(&self, _: Context, (favour, objections): (String, Vec<String>)) -> Result<String> {
        Ok(format!("{favour} But: {}", objections.join(" ")))
    }
}

/// Stands in for a model: it says its role and its task.
struct Parrot;

impl Model for Parrot {
    async fn complete(&self, request: Request<'_>) -> Result<Reply> {
        let Some(Message::User(task)) = request.messages.last() else { return Err("there is no task".into()) };
        Ok(Reply::text(format!("{} of {task}.", request.system)))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let runtime = Runtime::builder().provider("parrot", Parrot).default_model("parrot:grey").in_memory();
    let run = runtime.start(&Debate.into_flow()?, "a rewrite".into()).await?;
    println!("{}", run.output::<String>().await?);
    Ok(())
}
