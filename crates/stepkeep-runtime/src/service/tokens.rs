//! Making, listing and revoking tokens.

use std::time::Duration;

use stepkeep_core::{format_duration, json};
use stepkeep_engine::check_name;

use super::{Service, ServiceFuture, Who};
use crate::{Error, Permission, Person, TokenReport};

/// These two are for a temporary token.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_LIFETIME: Duration = Duration::from_secs(86_400);

impl Service {
    /// Makes a named token, of which a person has at most one. Only a caller with the store itself may, or an admin
    /// could approve as any number of people.
    pub fn create_token<'a>(&'a self, person: &'a Person) -> ServiceFuture<'a, String> {
        Box::pin(async move {
            if !matches!(self.who(), Who::Trusted(_)) {
                return Err(Error::NotPermitted("only `stepkeep tokens create` makes a named token".into()));
            }
            self.runtime.tokens().create_named(person).await
        })
    }

    /// A temporary token, for a user's browser or for a session. Also returns the person, with `expires` set.
    pub fn mint_token(&self, mut person: Person, lifetime: Option<Duration>) -> ServiceFuture<'_, (String, Person)> {
        Box::pin(async move {
            self.who().require(Permission::Administer)?;
            let lifetime = lifetime.unwrap_or(DEFAULT_LIFETIME);
            if lifetime.is_zero() || lifetime > MAX_LIFETIME {
                return Err(Error::InvalidRequest(format!(
                    "a token's life must be above 0, and at most {}",
                    format_duration(MAX_LIFETIME)
                )));
            }
            person.expires = Some(self.runtime.now().plus(lifetime));
            Ok((self.runtime.tokens().create_temporary(&person).await?, person))
        })
    }

    /// The named ones.
    pub async fn tokens(&self) -> Result<Vec<TokenReport>, Error> {
        self.who().require(Permission::Administer)?;
        Ok(self.runtime.tokens().list_named().await?)
    }

    /// Ends this name's token, its temporary ones and its links. Returns how many tokens that was.
    pub fn revoke_tokens<'a>(&'a self, name: &'a str) -> ServiceFuture<'a, usize> {
        Box::pin(async move {
            self.who().require(Permission::Administer)?;
            check_name("person's name", name)?;
            self.runtime.tokens().revoke_links(name).await?;
            match self.runtime.tokens().revoke(name).await? {
                0 => Err(Error::NoToken(json::excerpt(name, 100))),
                revoked => Ok(revoked),
            }
        })
    }

    /// Ends this token, if it is a temporary one.
    pub async fn sign_out(&self, token: &str) -> Result<(), Error> {
        Ok(self.runtime.tokens().remove_temporary(token).await?)
    }
}
