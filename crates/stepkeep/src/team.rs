use std::sync::Arc;

use stepkeep_agent::{self as agent, Host, INBOX, InboxRule, Peer, Role, SEND_MESSAGE};
use stepkeep_runtime::{CodeProgram, Info, Kind, Program};

use crate::{Agent, Error, ErrorKind, Flow, Limits};

/// Agents that pass messages to each other. As a [`Flow`] it takes a message and gives the reply.
#[derive(Clone)]
pub struct Team {
    name: String,
    roles: Vec<Role>,
    peers: Vec<(String, Arc<dyn Program>)>,
    inbox: Vec<InboxRule>,
    limits: Limits,
}

impl Team {
    /// A stored run finds its code again by this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), roles: Vec::new(), peers: Vec::new(), inbox: Vec::new(), limits: Limits::default() }
    }

    /// Adds a role under the agent's name. It gets the tool `send_message` for the roles and peers in
    /// `talks_to`. The first role takes every message that no [`Team::inbox`] rule does.
    pub fn role(mut self, Agent(agent): Agent, talks_to: &[&str]) -> Self {
        let talks_to = talks_to.iter().map(|name| (*name).into()).collect();
        self.roles.push(Role { name: agent.name.clone(), agent: Arc::unwrap_or_clone(agent), talks_to });
        self
    }

    /// Adds an agent, a team or a flow that roles can write to. A file's input is `{"message": …}`.
    pub fn peer<I>(mut self, name: impl Into<String>, flow: &Flow<I>) -> Self {
        self.peers.push((name.into(), flow.program.clone()));
        self
    }

    /// Gives `role` the messages for which `rule` holds, unless an earlier rule does.
    pub fn inbox(mut self, role: impl Into<String>, rule: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.inbox.push(InboxRule {
            when: Some((String::new(), Arc::new(move |_, text, _| Ok(rule(text))))),
            to: role.into(),
        });
        self
    }

    /// Budgets for a message, and all that it leads to.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Fails if there is no role, if a name is unfit, given twice or never added, or if a role talks to itself.
    pub fn build(mut self) -> Result<Flow<String>, Error> {
        let refuse = |why: String| Err(Error::new(ErrorKind::Refused, format!("team `{}`: {why}", self.name)));
        let Some(first) = self.roles.first() else { return refuse("it has no role".into()) };
        let roles = || self.roles.iter().map(|role| &role.name);
        let mut names = std::collections::HashSet::from([INBOX]);
        if let Some(taken) = roles().chain(self.peers.iter().map(|(name, _)| name)).find(|name| !names.insert(name)) {
            return refuse(format!("the name `{taken}` is taken"));
        }
        // Conversations are kept by the names of flows.
        let mut flows = std::collections::HashSet::from([self.name.clone()]);
        if let Some(taken) =
            self.peers.iter().map(|(_, peer)| peer.info().name.clone()).find(|name| !flows.insert(name.clone()))
        {
            return refuse(format!("it or another peer is also called `{taken}`"));
        }
        for Role { name, agent, talks_to } in &self.roles {
            if !stepkeep_core::Step::is_name(name) {
                return refuse(format!("{name:?} cannot be a role's name: it is empty, or holds `/` or `[`"));
            } else if talks_to.contains(name) {
                return refuse(format!("`{name}` cannot talk to itself"));
            } else if !talks_to.is_empty() && agent.tools.iter().any(|tool| tool.name == SEND_MESSAGE) {
                return refuse(format!("`{name}` gets the tool `{SEND_MESSAGE}`; rename its own"));
            }
        }
        let unknown = self
            .roles
            .iter()
            .flat_map(|role| &role.talks_to)
            .find(|name| *name == INBOX || !names.contains(name.as_str()));
        if let Some(name) =
            unknown.or(self.inbox.iter().map(|rule| &rule.to).find(|to| roles().all(|role| role != *to)))
        {
            return refuse(format!("`{name}` is named, and never added"));
        }
        self.inbox.push(InboxRule { when: None, to: first.name.clone() });
        let info = Info::new(&self.name, Kind::Team);
        Ok(Flow::new(Arc::new(CodeProgram::new(info, move |host| self.flow(host)))))
    }

    fn flow(&self, host: &Arc<Host>) -> Arc<dyn stepkeep_engine::Flow> {
        let peers = self.peers.iter().map(|(name, program)| {
            let is_file = !program.definition().is_null();
            Peer {
                name: name.clone(),
                description: if is_file { String::new() } else { program.info().description.clone() },
                flow: program.flow(host),
                input: if is_file { Peer::as_message } else { |text| text.into() },
                schema: None,
                converses: program.info().kind != Kind::Flow,
            }
        });

        let Self { name, roles, inbox, limits, .. } = self.clone();
        agent::Team { name, roles, peers: peers.collect(), inbox, limits: limits.0, notice: None, host: host.clone() }
            .into_flow()
    }
}
