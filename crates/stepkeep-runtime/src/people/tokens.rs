//! The tokens that Stepkeep issues. The store has only their hashes, and is asked on each use, so a revocation holds at
//! once on every server.
//!
//! A *named* token is one person's, and lasts. A *temporary* one is minted for a user's browser or for a session of the UI,
//! and a person may have many.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::json::sha256;
use stepkeep_core::{Data, Timestamp};
use stepkeep_engine::{Engine, EngineError, GateLink, KeyError, Keyring, RunSecrets, check_name, random_hex};
use stepkeep_store::{Item, Items, StoreError};

use super::{Person, Role};
use crate::Error;

/// By the person's name, which the token holds.
const NAMED: &str = "tokens";
/// By the token's hash.
const TEMPORARY: &str = "temporary tokens";
/// When a name was last revoked, by its hash. Links are not stored, so this is what ends them.
const REVOKED: &str = "revoked";

const RANDOM_BYTES: usize = 24;
const NAMED_PREFIX: &str = "stk_";
const TEMPORARY_PREFIX: &str = "stt_";

/// Why a token stands for nobody. It is for the log, and not for whoever sent it.
#[derive(Debug, thiserror::Error)]
pub enum BadToken {
    #[error("it is not of any kind that this server takes")]
    OtherKind,
    #[error("the store has no such token, so it has been revoked, has expired or is forged")]
    Unknown,
    #[error("the token of {name} expired at {at}")]
    Expired { name: String, at: Timestamp },
    #[error("the link is not signed with a key in STEPKEEP_SECRET_KEY")]
    Forged,
    #[error("the link is for {0}, who has been revoked")]
    Revoked(String),
    #[error("the link's run has been removed")]
    RunRemoved,
    #[error("the token's secrets cannot be read: {0}")]
    Secrets(#[from] KeyError),
    /// Nothing is known of the token.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Stores hold this: add to it, and change nothing.
#[derive(Serialize, Deserialize)]
struct StoredToken {
    hash: String,
    #[serde(flatten)]
    report: TokenReport,
    context: Option<Data>,
    /// Encrypted.
    secrets: Option<String>,
}

/// The JSON form is a promise, and is stored: add to it, and change nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Token")]
pub struct TokenReport {
    pub name: String,
    pub role: Role,
    pub groups: Vec<String>,
    pub flows: Option<Vec<String>>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

pub(crate) struct Tokens<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) keyring: &'a Keyring,
}

impl Tokens<'_> {
    pub(crate) async fn create_named(&self, person: &Person) -> Result<String, Error> {
        if person.role == Role::User && !person.groups.is_empty() {
            return Err(Error::InvalidRequest(
                "a user is never among the approvers of a group; leave `--group` out".into(),
            ));
        }
        // The random part has a fixed length, so the name needs nothing to end it.
        let token =
            format!("{NAMED_PREFIX}{}{}", random_hex(RANDOM_BYTES)?, BASE64_URL_SAFE_NO_PAD.encode(&person.name));
        let user = (person.role == Role::User).then(|| person.name.clone());
        let item = Item { value: self.stored(person, &token)?, user, expires: None };
        if !self.items().swap(NAMED, &person.name, None, Some(item)).await? {
            return Err(Error::TokenExists(person.name.clone()));
        }
        Ok(token)
    }

    pub(crate) async fn create_temporary(&self, person: &Person) -> Result<String, Error> {
        let token = format!("{TEMPORARY_PREFIX}{}", random_hex(RANDOM_BYTES)?);
        let item =
            Item { value: self.stored(person, &token)?, user: Some(person.name.clone()), expires: person.expires };
        self.items().remove_expired(self.engine.now()).await?;
        self.items().swap(TEMPORARY, &sha256(token.as_bytes()), None, Some(item)).await?;
        Ok(token)
    }

    pub(crate) async fn list_named(&self) -> Result<Vec<TokenReport>, StoreError> {
        self.items().list(NAMED).await?.iter().map(|item| Ok(read(&item.value)?.report)).collect()
    }

    /// Ends all tokens of this name, and returns how many there were.
    pub(crate) async fn revoke(&self, name: &str) -> Result<usize, StoreError> {
        let named = usize::from(self.remove(NAMED, name).await?);
        Ok(named + self.remove_those_of_user(name).await?)
    }

    /// Ends the links that have been sent to this person, and any that are sent before they have a token again.
    pub(crate) async fn revoke_links(&self, name: &str) -> Result<(), StoreError> {
        let (key, now) = (sha256(name.as_bytes()), self.engine.now());
        let item = Item { value: now.to_string(), user: None, expires: None };
        loop {
            let old = self.items().get(REVOKED, &key).await?;
            if self.items().swap(REVOKED, &key, old.as_deref(), Some(item.clone())).await? {
                return Ok(());
            }
        }
    }

    /// A named token of the staff is no user's, and stays.
    pub(crate) async fn remove_those_of_user(&self, name: &str) -> Result<usize, StoreError> {
        let mut removed = 0;
        for item in self.items().of_user(name).await? {
            if [NAMED, TEMPORARY].contains(&item.namespace.as_str()) {
                removed += usize::from(self.remove(&item.namespace, &item.key).await?);
            }
        }
        Ok(removed)
    }

    /// It does nothing to a token of another kind.
    pub(crate) async fn remove_temporary(&self, token: &str) -> Result<(), StoreError> {
        self.remove(TEMPORARY, &sha256(token.as_bytes())).await.map(drop)
    }

    pub(crate) async fn authenticate(&self, token: &str) -> Result<Person, BadToken> {
        if token.starts_with(GateLink::PREFIX) {
            return self.follow_link(token).await;
        }
        let hash = sha256(token.as_bytes());
        let stored = if token.starts_with(TEMPORARY_PREFIX) {
            self.get(TEMPORARY, &hash).await?
        } else if let Some(rest) = token.strip_prefix(NAMED_PREFIX) {
            self.get(NAMED, &name_in(rest).ok_or(BadToken::Unknown)?).await?
        } else {
            return Err(BadToken::OtherKind);
        };
        let StoredToken { report, context, secrets, .. } =
            stored.filter(|stored| stored.hash == hash).ok_or(BadToken::Unknown)?;
        let TokenReport { name, role, groups, flows, expires_at: expires, .. } = report;
        self.check_expiry(&name, expires)?;
        let secrets = secrets.map(|sealed| RunSecrets::open(self.keyring, &sealed, &hash)).transpose()?;
        Ok(Person { name, role, groups, flows, context, secrets: secrets.unwrap_or_default(), expires, link: None })
    }

    /// A link proves only a name. The role and the groups are those of that name's token, as it is now.
    async fn follow_link(&self, token: &str) -> Result<Person, BadToken> {
        let link = GateLink::of_token(token, self.keyring).ok_or(BadToken::Forged)?;
        self.check_expiry(&link.name, Some(link.expires))?;
        let revoked = self.items().get(REVOKED, &sha256(link.name.as_bytes())).await?;
        if revoked.as_ref().and_then(|at| at.parse::<Timestamp>().ok()).is_some_and(|at| link.issued <= at) {
            return Err(BadToken::Revoked(link.name));
        }
        let run = match self.engine.start_of(&link.run).await {
            Ok(run) if run.turn_prefix() == link.run_mark => run,
            Ok(_) | Err(EngineError::Store(StoreError::NoSuchRun(_))) => return Err(BadToken::RunRemoved),
            Err(error) => return Err(StoreError::Failed(error.to_string()).into()),
        };
        let mut person = Person { expires: Some(link.expires), ..Person::new(&link.name, Role::Approver) };
        if run.settings.user() == link.name {
            person.role = Role::User;
        } else if let Some(StoredToken { report, .. }) = self.get(NAMED, &link.name).await? {
            self.check_expiry(&link.name, report.expires_at)?;
            (person.role, person.groups) = (report.role, report.groups);
        } else if revoked.is_some() {
            return Err(BadToken::Revoked(link.name));
        }
        Ok(Person { link: Some(link), ..person })
    }

    fn check_expiry(&self, name: &str, expires: Option<Timestamp>) -> Result<(), BadToken> {
        match expires {
            Some(at) if at <= self.engine.now() => Err(BadToken::Expired { name: name.into(), at }),
            _ => Ok(()),
        }
    }

    fn stored(&self, person: &Person, token: &str) -> Result<String, Error> {
        person.check()?;
        let Person { name, role, groups, flows, context, secrets, expires, .. } = person.clone();
        let hash = sha256(token.as_bytes());
        let report = TokenReport { name, role, groups, flows, created_at: self.engine.now(), expires_at: expires };
        let secrets = secrets.seal(self.keyring, &hash)?;
        Ok(json!(StoredToken { hash, report, context, secrets }).to_string())
    }

    async fn get(&self, namespace: &str, key: &str) -> Result<Option<StoredToken>, StoreError> {
        self.items().get(namespace, key).await?.as_deref().map(read).transpose()
    }

    /// Returns whether it was there.
    async fn remove(&self, namespace: &str, key: &str) -> Result<bool, StoreError> {
        while let Some(old) = self.items().get(namespace, key).await? {
            if self.items().swap(namespace, key, Some(&old), None).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn items(&self) -> &dyn Items {
        self.engine.store().items()
    }
}

/// From what follows a named token's prefix.
fn name_in(rest: &str) -> Option<String> {
    let name = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(rest.get(2 * RANDOM_BYTES..)?).ok()?).ok()?;
    check_name("name", &name).ok().map(|()| name)
}

fn read(json: &str) -> Result<StoredToken, StoreError> {
    serde_json::from_str(json).map_err(|error| StoreError::Failed(format!("a token is damaged ({error}); revoke it")))
}
