//! Who is asking, and what they may do.

use std::sync::Arc;

use stepkeep_core::Mode;
use stepkeep_engine::{Identity, Proof};
use stepkeep_store::StoreError;

use super::Service;
use crate::{Error, Permission, Person, Role};

#[derive(Clone)]
pub struct Actor {
    pub who: Who,
    /// They cannot set a run going in a looser mode.
    pub loosest_mode: Mode,
    /// With this many runs queued, they can start no more.
    pub max_queued: Option<u64>,
}

#[derive(Clone)]
pub enum Who {
    /// They have the store itself, and so could do anything anyway. This is the name that they give.
    Trusted(String),
    /// The server's own token, a webhook or a trigger. It may do what an admin may, and its label is nobody's name.
    Shared(String),
    Person(Arc<Person>),
}

impl Actor {
    pub fn trusted(name: impl Into<String>) -> Self {
        Self { who: Who::Trusted(name.into()), loosest_mode: Mode::Auto, max_queued: None }
    }

    /// The runtime itself, at one of its own tasks.
    pub(crate) fn runtime(task: &str) -> Self {
        Self { who: Who::Shared(task.into()), ..Self::trusted("") }
    }
}

impl Who {
    /// What the journal records as who did something.
    pub fn name(&self) -> &str {
        match self {
            Self::Trusted(name) | Self::Shared(name) => name,
            Self::Person(person) => &person.name,
        }
    }

    pub fn person(&self) -> Option<&Arc<Person>> {
        if let Self::Person(person) = self { Some(person) } else { None }
    }

    /// The person, if they have the role `user`.
    pub fn user(&self) -> Option<&Arc<Person>> {
        self.person().filter(|person| person.role == Role::User)
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.person().is_none_or(|person| person.may(permission))
    }

    pub fn require(&self, permission: Permission) -> Result<(), Error> {
        let Some(person) = self.person().filter(|person| !person.may(permission)) else { return Ok(()) };
        if person.role.grants(permission) {
            return Err(Error::NotPermitted("a link opens only its own gate; sign in for anything else".into()));
        }
        let roles: Vec<_> = Role::ALL.into_iter().filter(|role| role.grants(permission)).map(Role::name).collect();
        let Person { name, role, .. } = &**person;
        Err(Error::NotPermitted(format!("{name} has the role {role}, and this needs one of: {}", roles.join(", "))))
    }

    pub(super) fn identity(&self) -> Identity {
        match self {
            Self::Trusted(name) => Identity::trusted(name),
            Self::Shared(label) => Identity { name: label.clone(), proof: Proof::Shared },
            Self::Person(person) => person.identity(),
        }
    }
}

impl Service {
    pub fn who(&self) -> &Who {
        &self.actor.who
    }

    /// A front end calls this once for each request from outside. It holds a user to their limit.
    pub fn count_request(&self) -> Result<(), Error> {
        let (Some(user), Some(rate)) = (self.who().user(), self.runtime.people().user_rate_limit) else {
            return Ok(());
        };
        self.runtime.request_counts().count(&user.name, rate, self.runtime.now()).map_err(Error::TooManyRequests)
    }

    /// Another user's run is refused as one that does not exist.
    pub(super) async fn authorize(&self, permission: Permission, id: &str) -> Result<(), Error> {
        self.who().require(permission)?;
        if let Some(person) = self.who().person()
            && (person.role == Role::User || person.link.is_some())
            && !person.can_see(&self.engine().store().summary(id).await?)
        {
            return Err(StoreError::NoSuchRun(id.into()).into());
        }
        Ok(())
    }

    pub(super) fn authorize_mode(&self, asked: Mode) -> Result<(), Error> {
        let allowed = self.actor.loosest_mode;
        if asked > allowed { Err(Error::Forbidden { allowed, asked }) } else { Ok(()) }
    }
}
