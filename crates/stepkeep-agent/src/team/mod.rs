//! A team as a flow: its inbox is the first step, and each role is another.

mod message;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_core::{Data, Failure, FailureKind, Graph, Next, Outcome, Route, Step, Target, View};
use stepkeep_engine::{Context, Flow, GateReport, Limits};
use stepkeep_schema::Schema;

use self::message::Messenger;
pub use self::message::SEND_MESSAGE;
use crate::agent_flow::read_input;
use crate::{Agent, Host, PlannedCall, Tool, names, send_notices};

/// The name of the first step, which no role can have.
pub const INBOX: &str = "inbox";

#[derive(Clone)]
pub struct Team {
    pub name: String,
    pub roles: Vec<Role>,
    pub peers: Vec<Peer>,
    /// With none, the first role takes every message.
    pub inbox: Vec<InboxRule>,
    pub limits: Limits,
    pub notice: Option<Arc<PlannedCall>>,
    pub host: Arc<Host>,
}

#[derive(Clone)]
pub struct Role {
    pub name: String,
    pub agent: Agent,
    pub talks_to: Vec<String>,
}

/// An agent, a team or a flow that roles can write to.
#[derive(Clone)]
pub struct Peer {
    pub name: String,
    pub description: String,
    pub flow: Arc<dyn Flow>,
    /// Makes its input from a message.
    pub input: fn(&str) -> Value,
    pub schema: Option<Schema>,
    /// It keeps its own side of a conversation, as an agent or a team does.
    pub converses: bool,
}

/// Judges a message by the flow's input, its text and its sender.
pub type Judge = dyn Fn(&Data, &str, &str) -> Result<bool, Failure> + Send + Sync;

#[derive(Clone)]
pub struct InboxRule {
    /// The condition as its author wrote it, and compiled. Without it, the rule takes every message.
    pub when: Option<(String, Arc<Judge>)>,
    pub to: String,
}

struct TeamFlow {
    team: Arc<Team>,
    graph: Arc<Graph>,
}

impl Team {
    pub fn into_flow(mut self) -> Arc<dyn Flow> {
        if self.inbox.is_empty() {
            self.inbox.extend(self.roles.first().map(|role| InboxRule { when: None, to: role.name.clone() }));
        }
        let routes = self.inbox.iter().map(|rule| Route {
            when: rule.when.as_ref().map(|(written, _)| written.clone()),
            to: Target::Goto(vec![rule.to.clone()]),
        });
        let inbox = Step { name: INBOX.into(), start: true, routes: routes.collect(), ..Step::default() };
        let roles = self.roles.iter().map(|role| Step {
            name: role.name.clone(),
            action: "agent".into(),
            talks_to: role.talks_to.clone(),
            stream: true,
            ..Step::default()
        });
        let graph = Arc::new([inbox].into_iter().chain(roles).collect::<Vec<_>>().into());
        Arc::new(TeamFlow { team: Arc::new(self), graph })
    }

    fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| role.name == name)
    }

    /// A role's agent, under the name `team.role` and with the tool `send_message` if it talks to others.
    fn member(self: &Arc<Self>, role: &Role) -> Agent {
        let mut agent = Agent { name: format!("{}.{}", self.name, role.name), ..role.agent.clone() };
        if !role.talks_to.is_empty()
            && let Some(approval) = agent.messaging.clone()
        {
            agent.tools.push(Tool { approval, ..Messenger::tool(self, role, &agent.name) });
        }
        agent
    }

    fn route(&self, cx: &Context) -> Result<&str, Failure> {
        let (input, sender) = (&cx.view().input, cx.senders().last().map_or(cx.run().settings.user(), String::as_str));
        let text = read_input(input).prompt;
        for rule in &self.inbox {
            let takes_message = match &rule.when {
                Some((_, holds)) => holds(input, &text, sender)?,
                None => true,
            };
            if takes_message {
                return Ok(&rule.to);
            }
        }
        let message =
            format!("no inbox rule of `{}` takes this message; end the rules with one that has no `if`", self.name);
        Err(Failure::new(FailureKind::Fail, message))
    }
}

#[async_trait]
impl Flow for TeamFlow {
    fn name(&self) -> &str {
        &self.team.name
    }

    fn graph(&self) -> Arc<Graph> {
        self.graph.clone()
    }

    fn limits(&self) -> Limits {
        self.team.limits
    }

    async fn act(&self, cx: &Context) -> Result<Data, Failure> {
        match (cx.step(), self.team.role(cx.step())) {
            (INBOX, _) => Ok(Arc::new(self.team.route(cx)?.into())),
            (_, Some(role)) => self.team.member(role).answer(cx, &self.team.host).await,
            (step, None) => {
                Err(Failure::new(FailureKind::Changed, format!("`{}` no longer has the role `{step}`", self.team.name)))
            }
        }
    }

    fn follow(&self, cx: &Context, _: &View, output: Data) -> Result<Outcome, Failure> {
        let next = match output.as_str() {
            Some(role) if cx.step() == INBOX => Some(Next::Goto(vec![role.into()])),
            _ => None,
        };
        Ok(Outcome { output, next, ..Outcome::default() })
    }

    async fn notice(&self, cx: &Context, now: &View, gate: &GateReport) -> Result<(), Failure> {
        let own = self.team.role(cx.step()).and_then(|role| role.agent.notice.as_deref());
        send_notices([own, self.team.notice.as_deref()], cx, &self.team.host, names(cx, now, &self.graph), gate).await
    }
}
