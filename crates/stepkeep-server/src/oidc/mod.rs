//! An OpenID Connect issuer: its keys, and the people whom its tokens stand for.

mod claims;
mod code_flow;
mod discovery;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::crypto::rust_crypto;
use jsonwebtoken::{Algorithm, AlgorithmFamily, Validation, decode, decode_header};
use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_agent::Host;
use stepkeep_core::json::sha256;
use stepkeep_engine::{Clock, SystemClock};
use stepkeep_http::Client;
use stepkeep_runtime::{OidcConfig, Person};

pub(crate) use self::code_flow::Challenge;
use self::discovery::Published;

/// A token with an unknown key makes the server ask for the keys again, but no more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
/// After this long the keys are fetched again in the background, so that one which has been withdrawn stops working.
const REFRESH_AFTER: Duration = Duration::from_secs(600);
/// How far ahead the issuer's clock may be, in seconds.
const CLOCK_SKEW: u64 = 60;
const MAX_VERIFIED: usize = 10_000;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum OidcError {
    #[error("the issuer cannot be used: {0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
    #[error("{0} has none of the values under [oidc.roles]")]
    NoRole(String),
}

type Fetched = Result<Arc<Published>, OidcError>;

pub(crate) struct Issuer {
    pub(crate) config: OidcConfig,
    client: Arc<Client>,
    /// The error names a variable that is not set.
    client_secret: Option<Result<String, OidcError>>,
    /// It is kept through any outage of the issuer.
    published: Mutex<Option<Arc<Published>>>,
    /// When `published` was last fetched, and the result.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Fetched)>>,
    /// A cache of people by the hashes of their tokens, since checking a signature costs more than most requests.
    verified: Mutex<HashMap<String, Arc<Person>>>,
}

impl Issuer {
    pub(crate) fn new(config: OidcConfig, host: &Host) -> Self {
        // jsonwebtoken cannot choose a back end by itself in a program that has enabled both.
        let _ = rust_crypto::DEFAULT_PROVIDER.install_default();
        let client_secret = config.client_secret_env.as_ref().map(|name| {
            let unset =
                || OidcError::Unavailable(format!("the variable {name} is not set, and holds the client's secret"));
            host.env.filled(name).map(String::from).ok_or_else(unset)
        });
        Self {
            config,
            client: host.client.clone(),
            client_secret,
            published: Mutex::default(),
            last_fetch: tokio::sync::Mutex::default(),
            verified: Mutex::default(),
        }
    }

    /// `resource` is the address of the route that is asked for, if that counts as an audience beside the server's own.
    pub(crate) async fn authenticate(
        self: &Arc<Self>,
        token: &str,
        resource: Option<String>,
    ) -> Result<Arc<Person>, OidcError> {
        self.refresh_if_old();
        let hash = sha256(token.as_bytes()) + resource.as_deref().unwrap_or_default();
        let verified = self.verified.lock().get(&hash).cloned();
        let person = match verified {
            Some(person) => person,
            None => {
                let own = self.config.audience.as_ref().unwrap_or(&self.config.client_id);
                let audiences: Vec<_> = [own].into_iter().chain(&resource).map(String::as_str).collect();
                let person = Arc::new(claims::person(&self.config, &self.verify(token, &audiences).await?)?);
                let mut verified = self.verified.lock();
                if verified.len() >= MAX_VERIFIED {
                    verified.clear();
                }
                verified.insert(hash, person.clone());
                person
            }
        };
        match person.expires {
            Some(at) if at <= SystemClock.now() => {
                Err(OidcError::Refused(format!("the JWT of {} expired at {at}", person.name)))
            }
            _ => Ok(person),
        }
    }

    /// Returns its claims.
    async fn verify(&self, token: &str, audiences: &[&str]) -> Result<Value, OidcError> {
        let refused =
            |error| OidcError::Refused(claims::describe(&error, &self.config.issuer, &audiences.join(" or ")));
        let header = decode_header(token).map_err(refused)?;
        let (algorithm, key_id) = (header.alg, header.kid.as_deref());
        // With a shared secret, whoever knows the public key could sign.
        if is_symmetric(algorithm) {
            return Err(OidcError::Refused(format!("the JWT is signed with {algorithm:?}, and not with a public key")));
        }
        let mut published = self.published().await?;
        if published.keys_for(key_id, algorithm).next().is_none() {
            published = self.fetch().await.unwrap_or(published);
        }

        let mut rules = Validation::new(algorithm);
        rules.set_issuer(&[&self.config.issuer]);
        rules.set_audience(audiences);
        rules.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        rules.validate_nbf = true;
        rules.leeway = CLOCK_SKEW;
        let mut result = Err(OidcError::Refused("the JWT's key is not one that the issuer has published".into()));
        for key in published.keys_for(key_id, algorithm) {
            result = decode(token, key, &rules).map(|decoded| decoded.claims).map_err(refused);
            if result.is_ok() {
                break;
            }
        }
        result
    }

    async fn published(&self) -> Fetched {
        let known = self.published.lock().clone();
        match known {
            Some(known) => Ok(known),
            None => self.fetch().await,
        }
    }

    async fn fetch(&self) -> Fetched {
        let mut last_fetch = self.last_fetch.lock().await;
        if let Some((at, result)) = &*last_fetch
            && at.elapsed() < MIN_FETCH_INTERVAL
        {
            return result.clone();
        }
        let result = Published::fetch(&self.client, &self.config.issuer).await.map(Arc::new);
        match &result {
            Ok(published) => {
                *self.published.lock() = Some(published.clone());
                self.verified.lock().clear();
            }
            Err(error) => {
                tracing::warn!(%error, "cannot fetch the issuer's keys; any that were fetched before still count")
            }
        }
        *last_fetch = Some((Instant::now(), result.clone()));
        result
    }

    /// No request waits for it.
    fn refresh_if_old(self: &Arc<Self>) {
        let Ok(last_fetch) = self.last_fetch.try_lock() else { return };
        if last_fetch.as_ref().is_some_and(|(at, _)| at.elapsed() >= REFRESH_AFTER) {
            let issuer = self.clone();
            tokio::spawn(async move { drop(issuer.fetch().await) });
        }
    }
}

fn is_symmetric(algorithm: Algorithm) -> bool {
    AlgorithmFamily::Hmac.algorithms().contains(&algorithm)
}
