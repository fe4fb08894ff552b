//! The settings for known people: `[users]` and `[oidc]`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use stepkeep_agent::Daily;
use stepkeep_core::{parse_duration, to_nano_usd};
use stepkeep_engine::Rate;
use stepkeep_http::{Url, is_loopback};

use crate::Role;

#[derive(Clone, Default)]
pub struct PeopleConfig {
    /// The web pages, besides the server's own, whose scripts may call it.
    pub allowed_origins: Vec<String>,
    pub user_rate_limit: Option<Rate>,
    pub oidc: Option<OidcConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct UsersTable {
    #[serde(deserialize_with = "origins")]
    pub(super) allowed_origins: Vec<String>,
    #[serde(deserialize_with = "rate")]
    pub(super) rate_limit: Option<Rate>,
    daily_tokens: Option<u64>,
    #[serde(rename = "daily_cost_usd", deserialize_with = "nano_usd")]
    daily_nano_usd: Option<u64>,
}

impl UsersTable {
    pub(super) fn budget(&self) -> Daily {
        Daily { account: String::new(), tokens: self.daily_tokens, nano_usd: self.daily_nano_usd }
    }
}

/// A claim is named as it is, or by a JSON Pointer such as `/realm_access/roles`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcConfig {
    #[serde(deserialize_with = "issuer")]
    pub issuer: String,
    pub client_id: String,
    pub client_secret_env: Option<String>,
    /// What the API wants in `aud`. Default: the client's id.
    pub audience: Option<String>,
    /// Besides `openid`.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// Default: `sub`.
    pub name_claim: Option<String>,
    /// Default: `groups`.
    pub groups_claim: Option<String>,
    /// Default: the one for groups.
    pub roles_claim: Option<String>,
    /// The values of that claim that give each role. `*` stands for everyone.
    pub roles: BTreeMap<Role, Vec<String>>,
    /// For the role `user`: the claims that become the context of their runs, and the flows that they have.
    #[serde(default)]
    pub context_claims: Vec<String>,
    pub user_flows: Option<Vec<String>>,
    /// How long a sign-in to the UI lasts.
    #[serde(default = "default_session", deserialize_with = "session")]
    pub session: Duration,
}

/// The address of a server, with no final slash.
pub(super) fn public_url(written: &str) -> Result<String, String> {
    let url = web_address(written)?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err("the server's address can have no `?` or `#`".into());
    }
    Ok(url.as_str().trim_end_matches('/').into())
}

fn web_address(written: &str) -> Result<Url, String> {
    let url = Url::parse(written).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| format!("`{written}` is not an address that begins with https:// or http://"))
}

fn issuer<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let written = String::deserialize(field)?;
    let url = web_address(&written).map_err(D::Error::custom)?;
    if url.scheme() != "https" && !is_loopback(&url) {
        return Err(D::Error::custom("an issuer's keys must come over https://, unless it is on this machine"));
    }
    Ok(written)
}

fn origins<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<String>, D::Error> {
    let origin = |written: String| match web_address(&written) {
        Ok(url) if url.path() == "/" && !written.contains('*') => Ok(url.origin().ascii_serialization()),
        _ => Err(D::Error::custom(format!("`{written}` is not an origin, such as https://shop.example.com"))),
    };
    Vec::deserialize(field)?.into_iter().map(origin).collect()
}

fn rate<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Rate>, D::Error> {
    String::deserialize(field)?.parse().map(Some).map_err(D::Error::custom)
}

fn nano_usd<'de, D: Deserializer<'de>>(field: D) -> Result<Option<u64>, D::Error> {
    match f64::deserialize(field)? {
        dollars if dollars >= 0.0 => Ok(Some(to_nano_usd(dollars))),
        _ => Err(D::Error::custom("a budget must be a number of dollars, 0 or more")),
    }
}

fn default_session() -> Duration {
    Duration::from_secs(8 * 3600)
}

fn session<'de, D: Deserializer<'de>>(field: D) -> Result<Duration, D::Error> {
    match parse_duration(&String::deserialize(field)?).map_err(D::Error::custom)? {
        session if (1..=86_400).contains(&session.as_secs()) => Ok(session),
        _ => Err(D::Error::custom("a session lasts from 1s to 1d")),
    }
}
