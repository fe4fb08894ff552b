//! One piece of work for an agent, and its escalation to a second agent.

use std::borrow::Cow;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::json;
use stepkeep_core::{Attachment, Data, Failure, FailureKind, Parties, json};
use stepkeep_engine::Context;
use stepkeep_llm::Message;
use stepkeep_schema::Schema;

use crate::conversation::{History, LineContent};
use crate::transcript::Transcript;
use crate::{Agent, Attach, Caller, Chain, Host, Mcp, MemoryAction, attachments, mcp};

pub struct Task<'a> {
    pub agent: &'a Agent,
    pub prompt: String,
    pub attachments: Vec<Attach>,
    /// Messages that come before the prompt.
    pub earlier: Vec<Message>,
    /// The conversation that the task is a turn of.
    pub conversation: Option<Parties>,
    /// Replaces the agent's own.
    pub schema: Option<&'a Schema>,
    pub escalation: Option<Escalation<'a>>,
}

type IsTooWeak<'a> = dyn Fn(&Data) -> Result<bool, Failure> + Send + Sync + 'a;

/// Who takes the task over if the first agent fails, or if its answer is judged too weak.
pub struct Escalation<'a> {
    pub to: &'a Agent,
    pub when: Box<IsTooWeak<'a>>,
}

impl<'a> Task<'a> {
    pub fn new(agent: &'a Agent, prompt: String) -> Self {
        Self {
            agent,
            prompt,
            attachments: Vec::new(),
            earlier: Vec::new(),
            conversation: None,
            schema: None,
            escalation: None,
        }
    }

    /// The prompt of a task that also says what its answer should be like.
    pub fn prompt_expecting(prompt: &str, expected_output: &str) -> String {
        format!("{prompt}\n\nExpected output: {expected_output}")
    }

    pub fn run(self, cx: &'a Context, host: &'a Arc<Host>) -> BoxFuture<'a, Result<Data, Failure>> {
        Box::pin(async move {
            let attached = &Box::pin(attachments::resolve(cx, &self.attachments)).await?;
            let task = attachments::user_message(&self.prompt, attached);
            let asked: Vec<_> = self.earlier.iter().cloned().chain([task]).map(Arc::new).collect();
            let mut messages = asked.clone();
            let Some(Escalation { to, when }) = &self.escalation else {
                return self.attempt(self.agent, cx, host, attached, &mut messages).await;
            };
            let first = cx.part("first");
            let why = match self.attempt(self.agent, &first, host, attached, &mut messages).await {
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
                messages = asked;
            }
            self.attempt(to, &cx.part("second"), host, attached, &mut messages).await
        })
    }

    /// Adds to `messages` all that is said, even if it fails.
    async fn attempt(
        &self,
        agent: &Agent,
        cx: &Context,
        host: &Arc<Host>,
        attached: &[Attachment],
        messages: &mut Vec<Arc<Message>>,
    ) -> Result<Data, Failure> {
        let cx = if agent.timeout.is_some() { cx.part("timed") } else { cx.clone() };
        let cx = &cx.limited(agent.limits);
        let schema = self.schema.or(agent.output_schema.as_ref());
        let mut transcript = None::<Transcript>;
        let work = async {
            let history = match self.conversation.clone() {
                Some(parties) => Box::pin(History::open(cx, host, agent, parties, &self.prompt, attached)).await?,
                None => History::default(),
            };
            let agent = prepared(cx, host, agent).await?;
            let asked = messages.len().min(self.earlier.len() + 1);
            let transcript = transcript.insert(agent.open_transcript(cx, history, messages.clone(), asked, schema)?);
            let answer = agent.converse(cx, host, transcript, schema).await?;
            transcript.condense_for_later_turns(cx, &agent);
            transcript.history.add_line(cx, &LineContent::Answered { text: json::to_text(&answer) });
            Ok(answer)
        };
        let work = Box::pin(work);
        let result = match agent.timeout {
            Some(timeout) => Box::pin(cx.with_working_timeout(timeout, work)).await,
            None => work.await,
        };
        if let Some(transcript) = transcript {
            *messages = transcript.into_messages();
        }
        result
    }
}

/// The agent with what is only known at run time: the tools of its MCP servers, and its list of skills.
async fn prepared<'a>(cx: &Context, host: &Arc<Host>, agent: &'a Agent) -> Result<Cow<'a, Agent>, Failure> {
    let mut prepared = Cow::Borrowed(agent);
    if agent.tools.iter().any(|tool| tool.is::<Mcp>() || tool.is::<Chain>() || MemoryAction::has_no_agent(tool)) {
        let mut tools = Box::pin(mcp::expand(cx, host, &agent.tools)).await?;
        MemoryAction::give_to(&agent.name, &mut tools);
        Chain::connect(&mut tools);
        prepared.to_mut().tools = tools;
    }
    if let Some(list) = &agent.list_of_skills {
        let skills = list.call(cx, host, "skills", Arc::new(json!({})), Caller::Step).await?;
        prepared.to_mut().system = format!("{}\n\n{}", agent.system, json::to_text(&skills)).trim().into();
    }
    Ok(prepared)
}
