//! Known people: their roles, their tokens, and what a user may see.

mod requests;
mod role;
mod tokens;
mod view;

use stepkeep_core::{Data, Timestamp};
use stepkeep_engine::{GateLink, Identity, Proof, RunSecrets, check_context, check_name};
use stepkeep_store::Summary;

pub(crate) use self::requests::RequestCounts;
pub use self::role::{Permission, Role};
pub(crate) use self::tokens::Tokens;
pub use self::tokens::{BadToken, TokenReport};
pub(crate) use self::view::{JournalView, details_for_user, outcome_for_user, report_for_link, report_for_user};
use crate::Error;

/// The user of a run that names none.
const DEFAULT_USER: &str = "user";

/// Someone who has signed in.
#[derive(Clone, Debug)]
pub struct Person {
    pub name: String,
    pub role: Role,
    pub groups: Vec<String>,
    /// For a user: the only flows that they can start and see. With none, all.
    pub flows: Option<Vec<String>>,
    /// For a user: what each of their runs gets.
    pub context: Option<Data>,
    pub secrets: RunSecrets,
    pub expires: Option<Timestamp>,
    /// They have come by this link, and can see and decide only its gate.
    pub link: Option<GateLink>,
}

impl Person {
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            groups: Vec::new(),
            flows: None,
            context: None,
            secrets: RunSecrets::default(),
            expires: None,
            link: None,
        }
    }

    pub fn may(&self, permission: Permission) -> bool {
        let is_for_links = matches!(permission, Permission::SignedIn | Permission::Decide);
        self.role.grants(permission) && (self.link.is_none() || is_for_links)
    }

    /// Checks that a token can be made for this person.
    pub fn check(&self) -> Result<(), Error> {
        check_name("person's name", &self.name)?;
        for group in &self.groups {
            check_name("group", group)?;
        }
        if let Some(context) = &self.context {
            check_context(context)?;
        }
        if self.flows.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::InvalidRequest("name the `flows` that this user may start".into()));
        }
        if self.name == DEFAULT_USER {
            return Err(Error::InvalidRequest(format!(
                "`{DEFAULT_USER}` stands for runs that name no user; choose another name"
            )));
        }
        if self.role != Role::User && (self.flows.is_some() || self.context.is_some() || !self.secrets.is_empty()) {
            return Err(Error::InvalidRequest(
                "only the role `user` has flows, a context or secrets of its own".into(),
            ));
        }
        Ok(())
    }

    pub(crate) fn identity(&self) -> Identity {
        let proof = if self.role == Role::User { Proof::User } else { Proof::Staff { groups: self.groups.clone() } };
        Identity { name: self.name.clone(), proof }
    }

    pub(crate) fn has_flow(&self, flow: &str) -> bool {
        self.flows.as_ref().is_none_or(|flows| flows.iter().any(|own| own == flow))
    }

    /// An agent goes by its own name, or by `flow.agent` if it is a part of a flow or a team.
    pub(crate) fn has_agent(&self, name: &str) -> bool {
        self.has_flow(name) || name.rsplit_once('.').is_some_and(|(flow, _)| self.has_flow(flow))
    }

    /// A run that they cannot see is reported to them as one that does not exist.
    pub(crate) fn can_see(&self, run: &Summary) -> bool {
        match &self.link {
            Some(link) => link.run == run.id,
            None => self.role != Role::User || (run.user == self.name && self.has_flow(&run.flow)),
        }
    }
}
