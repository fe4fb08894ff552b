//! One piece of work for an agent, and its way up to a second agent.

use std::sync::Arc;

use stepkeep_core::{Data, Failure, FailureKind, Schema, json};
use stepkeep_engine::Context;
use stepkeep_llm::Message;

use crate::{Agent, Chain, Host, mcp};

pub struct Task<'a> {
    pub agent: &'a Agent,
    pub prompt: String,
    /// Replaces the agent's own.
    pub schema: Option<&'a Schema>,
    pub escalation: Option<Escalation<'a>>,
}

type Judge<'a> = dyn Fn(&Data) -> Result<bool, Failure> + Send + Sync + 'a;

/// Who takes the task over if the first agent fails, or if its answer is judged too weak.
pub struct Escalation<'a> {
    pub to: &'a Agent,
    pub when: Box<Judge<'a>>,
}

impl Task<'_> {
    pub async fn run(self, cx: &Context, host: &Host) -> Result<Data, Failure> {
        let prompt = Arc::new(Message::user(&self.prompt));
        let Some(Escalation { to, when }) = &self.escalation else {
            return self.give(self.agent, cx, host, vec![prompt]).await.0;
        };
        let first = cx.part("first");
        let (result, mut messages) = self.give(self.agent, &first, host, vec![prompt.clone()]).await;
        let why = match result {
            Ok(output) if !when(&output)? => return Ok(output),
            Ok(_) => "its answer was not good enough".to_owned(),
            Err(failure) if failure.kind == FailureKind::Changed => return Err(failure),
            Err(failure) => format!("it failed ({})", json::excerpt(&failure.message, 300)),
        };
        if first.wrote() {
            let note = format!(
                "Another agent did the work above, but {why}. Its calls have taken effect: do not repeat them. Finish the task."
            );
            messages.push(Arc::new(Message::user(note)));
        } else {
            messages = vec![prompt];
        }
        self.give(to, &cx.part("second"), host, messages).await.0
    }

    /// Also returns the conversation, without the agent's examples.
    async fn give(
        &self,
        agent: &Agent,
        cx: &Context,
        host: &Host,
        messages: Vec<Arc<Message>>,
    ) -> (Result<Data, Failure>, Vec<Arc<Message>>) {
        let (cx, schema) = (&cx.limited(agent.limits), self.schema.or(agent.output_schema.as_ref()));
        let agent = match mcp::expand(cx, host, &agent.tools).await {
            Ok(mut tools) => {
                Chain::connect(&mut tools);
                &Agent { tools, ..agent.clone() }
            }
            Err(failure) => return (Err(failure), messages),
        };
        let mut transcript = agent.open(cx, messages, schema);
        let result = agent.converse(cx, host, &mut transcript, schema).await;
        (result, transcript.into_messages().into_iter().skip(agent.examples.len()).collect())
    }
}
