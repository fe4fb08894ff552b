//! An agent as a flow of one step, which answers the flow's input.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_core::{Attachment, Data, Failure, Graph, Outcome, Parties, Step, View, json};
use stepkeep_engine::{Context, Flow, GateReport, Limits};
use stepkeep_llm::Message;

use crate::attachments::{for_model, user_message};
use crate::{Agent, Attach, Host, Task, names, send_notices};

pub struct AgentFlow {
    agent: Agent,
    host: Arc<Host>,
    graph: Arc<Graph>,
    limits: Limits,
}

impl AgentFlow {
    /// The agent's limits become the flow's.
    pub fn new(mut agent: Agent, host: Arc<Host>) -> Self {
        let step =
            Step { name: agent.name.clone(), action: "agent".into(), start: true, stream: true, ..Step::default() };
        Self { limits: std::mem::take(&mut agent.limits), graph: Arc::new(vec![step].into()), agent, host }
    }
}

#[async_trait]
impl Flow for AgentFlow {
    fn name(&self) -> &str {
        &self.agent.name
    }

    fn graph(&self) -> Arc<Graph> {
        self.graph.clone()
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    async fn act(&self, cx: &Context) -> Result<Data, Failure> {
        self.agent.answer(cx, &self.host).await
    }

    fn follow(&self, _: &Context, _: &View, output: Data) -> Result<Outcome, Failure> {
        Ok(Outcome { output, ..Outcome::default() })
    }

    async fn notice(&self, cx: &Context, now: &View, gate: &GateReport) -> Result<(), Failure> {
        send_notices([self.agent.notice.as_deref(), None], cx, &self.host, names(cx, now, &self.graph), gate).await
    }
}

impl Agent {
    /// Answers the input of the context's flow, as a turn of the conversation with whoever sent it.
    pub(crate) async fn answer(&self, cx: &Context, host: &Arc<Host>) -> Result<Data, Failure> {
        let settings = &cx.run().settings;
        let user = (cx.is_root() && settings.topic.is_some()).then(|| settings.user().to_owned());
        let remote = if self.stateless { None } else { cx.senders().last().cloned().or(user) };
        let AgentInput { mut earlier, prompt, attachments } = read_input(&cx.view().input);
        if remote.is_some() {
            earlier.clear();
        }
        let conversation = remote.map(|remote| Parties { owner: self.name.clone(), remote });
        Task { earlier, conversation, attachments, ..Task::new(self, prompt) }.run(cx, host).await
    }
}

/// What an agent makes of a flow's input.
pub(crate) struct AgentInput {
    /// The messages that a caller brings along as `history`.
    earlier: Vec<Message>,
    pub(crate) prompt: String,
    attachments: Vec<Attach>,
}

pub(crate) fn read_input(input: &Data) -> AgentInput {
    let message = |said: &Value| match (said["role"].as_str()?, said["content"].as_str()?) {
        ("assistant", text) => Some(Message::assistant(text)),
        (_, text) => Some(user_message(text, &Attachment::all_in(&said["attachments"]))),
    };
    let history =
        input["history"].as_array().and_then(|history| history.iter().map(message).collect::<Option<Vec<_>>>());
    let listed =
        input["attachments"].as_array().filter(|listed| !listed.is_empty() && listed.iter().all(Attachment::is));
    let other_fields = input.as_object().map(|fields| fields.len() - usize::from(listed.is_some()));
    let mut attachments = Value::from(listed.cloned());
    let (earlier, prompt) = match (other_fields, input.get("message"), history) {
        (Some(0), ..) => (Vec::new(), "Begin.".into()),
        (Some(1), Some(message), _) => (Vec::new(), json::to_text(message)),
        (Some(2), Some(message), Some(history)) => (history, json::to_text(message)),
        _ => {
            let (text, found) = for_model(input);
            attachments = json!(found);
            (Vec::new(), text)
        }
    };
    AgentInput { earlier, prompt, attachments: vec![Attach::Value(Arc::new(attachments))] }
}
