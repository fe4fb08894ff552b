use std::sync::Arc;

use stepkeep_agent::{InboxRule, Role};
use stepkeep_runtime::code::CodeTeam;

use crate::{Agent, Error, ErrorKind, Flow, Limits};

/// Agents that pass messages to each other. As a [`Flow`] it takes a message and gives the reply.
#[derive(Clone)]
pub struct Team(CodeTeam);

impl Team {
    /// A stored run finds its code again by this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(CodeTeam::new(name))
    }

    /// Adds a role under the agent's name. It gets the tool `send_message` for the roles and peers in
    /// `talks_to`. The first role takes every message that no [`Team::inbox`] rule does.
    pub fn role(mut self, Agent(agent): Agent, talks_to: &[&str]) -> Self {
        let talks_to = talks_to.iter().map(|name| (*name).into()).collect();
        self.0.roles.push(Role { name: agent.name.clone(), agent: Arc::unwrap_or_clone(agent), talks_to });
        self
    }

    /// Adds an agent, a team or a flow that roles can write to. A file's input is `{"message": …}`.
    pub fn peer<I>(mut self, name: impl Into<String>, flow: &Flow<I>) -> Self {
        self.0.peers.push((name.into(), flow.program.clone()));
        self
    }

    /// Gives `role` the messages for which `rule` holds, unless an earlier rule does.
    pub fn inbox(mut self, role: impl Into<String>, rule: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.0.inbox.push(InboxRule {
            when: Some((String::new(), Arc::new(move |_, text, _| Ok(rule(text))))),
            to: role.into(),
        });
        self
    }

    /// Budgets for a message, and all that it leads to.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits.0;
        self
    }

    /// Fails if there is no role, if a name is unfit, given twice or never added, or if a role talks to itself.
    pub fn build(self) -> Result<Flow<String>, Error> {
        let name = self.0.name.clone();
        match self.0.into_program() {
            Ok(program) => Ok(Flow::new(Arc::new(program))),
            Err(fault) => Err(Error::new(ErrorKind::Refused, format!("team `{name}`: {fault}"))),
        }
    }
}
