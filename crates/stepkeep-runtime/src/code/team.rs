//! A team that is put together in code.

use std::collections::HashSet;
use std::sync::Arc;

use stepkeep_agent::{Host, INBOX, InboxRule, Peer, Role, SEND_MESSAGE, Team};
use stepkeep_core::Step;
use stepkeep_engine::{Flow, Limits};

use crate::{CodeProgram, Info, Kind, Program};

#[derive(Clone)]
pub struct CodeTeam {
    pub name: String,
    /// The first takes every message that no rule of the inbox does.
    pub roles: Vec<Role>,
    /// Each with the name that roles write to.
    pub peers: Vec<(String, Arc<dyn Program>)>,
    pub inbox: Vec<InboxRule>,
    pub limits: Limits,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidTeam {
    #[error("it has no role")]
    NoRole,
    #[error("the name `{0}` is taken")]
    NameTaken(String),
    #[error("it or another peer is also called `{0}`")]
    FlowNameTaken(String),
    #[error("{0:?} cannot be a role's name: it is empty, or holds `/` or `[`")]
    BadName(String),
    #[error("`{0}` cannot talk to itself")]
    TalksToItself(String),
    #[error("`{0}` gets the tool `{SEND_MESSAGE}`; rename its own")]
    ToolNameTaken(String),
    #[error("`{0}` is named, and never added")]
    Unknown(String),
}

impl CodeTeam {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), roles: Vec::new(), peers: Vec::new(), inbox: Vec::new(), limits: Limits::default() }
    }

    pub fn into_program(mut self) -> Result<CodeProgram, InvalidTeam> {
        let first = self.roles.first().ok_or(InvalidTeam::NoRole)?.name.clone();
        self.check()?;
        self.inbox.push(InboxRule { when: None, to: first });
        let agents = self.roles.iter().map(|role| Arc::new(role.agent.clone())).collect();
        Ok(CodeProgram::new(Info::new(&self.name, Kind::Team), move |host| self.flow(host)).with_agents(agents))
    }

    fn check(&self) -> Result<(), InvalidTeam> {
        let roles = || self.roles.iter().map(|role| &role.name);
        let mut names = HashSet::from([INBOX]);
        if let Some(taken) = roles().chain(self.peers.iter().map(|(name, _)| name)).find(|name| !names.insert(name)) {
            return Err(InvalidTeam::NameTaken(taken.clone()));
        }
        // Conversations are kept by the names of flows.
        let mut flows = HashSet::from([&self.name]);
        if let Some(taken) = self.peers.iter().map(|(_, peer)| &peer.info().name).find(|name| !flows.insert(name)) {
            return Err(InvalidTeam::FlowNameTaken(taken.clone()));
        }
        for Role { name, agent, talks_to } in &self.roles {
            if !Step::is_name(name) {
                return Err(InvalidTeam::BadName(name.clone()));
            }
            if talks_to.contains(name) {
                return Err(InvalidTeam::TalksToItself(name.clone()));
            }
            if !talks_to.is_empty() && agent.tools.iter().any(|tool| tool.name == SEND_MESSAGE) {
                return Err(InvalidTeam::ToolNameTaken(name.clone()));
            }
            if let Some(unknown) = talks_to.iter().find(|name| *name == INBOX || !names.contains(name.as_str())) {
                return Err(InvalidTeam::Unknown(unknown.clone()));
            }
        }
        match self.inbox.iter().find(|rule| roles().all(|role| *role != rule.to)) {
            Some(rule) => Err(InvalidTeam::Unknown(rule.to.clone())),
            None => Ok(()),
        }
    }

    fn flow(&self, host: &Arc<Host>) -> Arc<dyn Flow> {
        let peers = self.peers.iter().map(|(name, program)| {
            let (info, is_file) = (program.info(), program.manifest().is_some());
            let takes_fields = is_file || info.input_schema.as_ref().is_some_and(|schema| schema["type"] == "object");
            Peer {
                name: name.clone(),
                description: if is_file { String::new() } else { info.description.clone() },
                flow: program.flow(host),
                input: if takes_fields { Peer::as_message } else { |text| text.into() },
                schema: None,
                converses: info.kind != Kind::Flow,
            }
        });
        let Self { name, roles, inbox, limits, .. } = self.clone();
        Team { name, roles, peers: peers.collect(), inbox, limits, notice: None, host: host.clone() }.into_flow()
    }
}
