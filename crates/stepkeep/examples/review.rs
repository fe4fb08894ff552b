//! Draft, review and revise, with an approval: a typed graph with no macros.

use serde::{Deserialize, Serialize};
use stepkeep::model::Reply;
use stepkeep::testing::Script;
use stepkeep::{Agent, Context, Decision, Graph, Listen, Next, Question, Result, Runtime, Step};

#[derive(Default, Serialize, Deserialize)]
struct Article {
    versions: Vec<String>,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Verdict {
    confidence: f64,
    advice: String,
}

const DRAFT: Step<String, String> = Step::new("draft");
const REVIEW: Step<String> = Step::new("review");
const REVISE: Step<String, String> = Step::new("revise");

fn writer() -> Agent {
    Agent::new("writer", "You write short articles.")
}

async fn draft(cx: Context<Article>, topic: String) -> Result<String> {
    Ok(cx.task(&writer(), format!("Write about {topic}.")).await?)
}

async fn review(cx: Context<Article>, text: String) -> Result<Next> {
    cx.update(|article| article.versions.push(text.clone()))?;
    let verdict: Verdict = cx.task(&Agent::new("critic", "You review articles."), &text).await?;
    if verdict.confidence > 0.8 && cx.ask(Question::confirm(format!("Publish this? {text}"))).await? {
        return Ok(Next::halt(text));
    }
    Ok(Next::goto(REVISE, format!("{text}\n\nAdvice: {}", verdict.advice)))
}

async fn revise(cx: Context<Article>, notes: String) -> Result<String> {
    Ok(cx.task(&writer(), format!("Revise this: {notes}")).await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flow = Graph::<Article, String>::new("article")
        .start(DRAFT.runs(draft))
        .step(REVIEW.runs(review).listen(Listen::any((DRAFT, REVISE))).goes_to(REVISE))
        .step(REVISE.runs(revise))
        .build()?;
    // With `.default_model("anthropic:claude-haiku-4-5")` and `.open("runs.db")?`, this is for real.
    let replies = [
        "The sea goes up and then, later, down.",
        r#"{"confidence": 0.4, "advice": "Say why."}"#,
        "The moon pulls the sea up twice a day.",
        r#"{"confidence": 0.9, "advice": "None."}"#,
    ];
    let runtime = Runtime::builder().script(Script::new(replies.map(Reply::text))).in_memory();

    let run = runtime.start(&flow, "the tides".into()).await?;
    for gate in run.wait().await?.gates {
        println!("{}", gate.prompt);
        run.decide(&gate.id, Decision::approve().by("the editor")).await?;
    }
    let report = run.wait().await?;
    println!("Published after {} versions: {}", report.state::<Article>()?.versions.len(), report.output::<String>()?);
    Ok(())
}
