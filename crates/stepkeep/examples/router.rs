//! A confidence router, with attributes: a sure answer is sent, and an unsure one goes to a person.

use serde::{Deserialize, Serialize};
use stepkeep::model::Reply;
use stepkeep::testing::Script;
use stepkeep::{Agent, Context, Decision, Effect, Next, Question, Result, Runtime};

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Answer {
    text: String,
    confidence: f64,
}

struct Support {
    agent: Agent,
}

#[stepkeep::flow]
impl Support {
    #[start(retry = 2)]
    async fn answer(&self, cx: Context, question: String) -> Result<Answer> {
        Ok(cx.task(&self.agent, question).await?)
    }

    #[router(answer)]
    async fn judge(&self, _: Context, answer: Answer) -> Result<Next> {
        Ok(match answer.confidence {
            0.8.. => Next::goto(Self::SEND, answer.text),
            _ => Next::interrupt(Question::new(format!("Give a better answer than: {}", answer.text)), Self::SEND),
        })
    }

    #[step]
    async fn send(&self, cx: Context, text: String) -> Result<String> {
        let mail = |_| async { Ok(format!("Sent: {text}")) };
        Ok(cx.effect(Effect::write("mail").args(&text), mail).await?)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flow = Support { agent: Agent::new("support", "You answer customers.") }.into_flow()?;
    let replies = [r#"{"text": "At nine.", "confidence": 0.95}"#, r#"{"text": "Perhaps.", "confidence": 0.3}"#];
    let runtime = Runtime::builder().script(Script::new(replies.map(Reply::text))).in_memory();
    for question in ["When do you open?", "Is this safe for parrots?"] {
        let run = runtime.start(&flow, question.into()).await?;
        for gate in run.wait().await?.gates {
            run.decide(&gate.id, Decision::answer("Please ask your vet.".to_owned())).await?;
        }
        println!("{}", run.output::<String>().await?);
    }
    Ok(())
}
