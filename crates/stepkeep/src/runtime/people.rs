//! Tokens for users, and forgetting them.

use std::time::Duration;

use serde_json::Value;
use stepkeep_runtime::{Person, Role};

use super::Runtime;
use crate::Error;

/// What [`Runtime::mint_token`] makes a token of.
#[derive(Clone, Debug)]
pub struct UserToken {
    person: Person,
    lifetime: Option<Duration>,
}

impl UserToken {
    /// The user can start and see only the flows of these names.
    pub fn new(user: impl Into<String>, flows: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let flows = Some(flows.into_iter().map(Into::into).collect());
        Self { person: Person { flows, ..Person::new(user, Role::User) }, lifetime: None }
    }

    /// The [context](crate::RunOptions::context) of each of their runs.
    pub fn context(mut self, context: Value) -> Self {
        self.person.context = Some(context.into());
        self
    }

    /// A [secret](crate::RunOptions::secret) of each of their runs. The token does not show it.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.person.secrets.insert(name.into(), value.into());
        self
    }

    /// The default is an hour, and the most is a day.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }
}

impl Runtime {
    /// A short-lived token for a user's browser. Every server on this store takes it.
    pub async fn mint_token(&self, token: UserToken) -> Result<String, Error> {
        let (token, _) = self.service().mint_token(token.person, token.lifetime).await.map_err(Error::of_runtime)?;
        Ok(token)
    }

    /// Removes a user's runs, conversations, memories and tokens. It is refused while one of the runs is unfinished.
    pub async fn forget(&self, user: &str) -> Result<(), Error> {
        self.service().forget(user).await.map(drop).map_err(Error::of_runtime)
    }
}
