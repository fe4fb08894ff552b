//! What an issuer publishes, and asking it for anything.

use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;
use stepkeep_core::json;
use stepkeep_http::{Client, Method, RequestBuilder, SendError, StatusCode, Url, is_loopback, read_up_to};

use super::OidcError;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 1 << 20;

pub(super) struct Published {
    metadata: Value,
    /// Each with its `kid`.
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl Published {
    pub(super) async fn fetch(client: &Client, issuer: &str) -> Result<Self, OidcError> {
        let address = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let metadata = get(client, &secure_url(&address)?).await?;
        if metadata["issuer"] != issuer {
            let named = json::excerpt(&metadata["issuer"].to_string(), 200);
            return Err(OidcError::Unavailable(format!("it calls itself {named}; write `issuer` exactly so")));
        }
        let mut published = Self { metadata, keys: Vec::new() };
        let key_set = get(client, &published.endpoint("jwks_uri")?).await?;
        // A key of a kind that is not known must not hide the others.
        for key in key_set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok()) {
            if key.common.public_key_use != Some(PublicKeyUse::Encryption)
                && let Ok(decoding) = DecodingKey::from_jwk(&key)
            {
                published.keys.push((key.common.key_id, decoding));
            }
        }
        if published.keys.is_empty() {
            return Err(OidcError::Unavailable("it publishes no key that a signature can be checked with".into()));
        }
        Ok(published)
    }

    pub(super) fn keys_for(&self, key_id: Option<&str>, algorithm: Algorithm) -> impl Iterator<Item = &DecodingKey> {
        let named = self.keys.iter().filter(move |(id, _)| key_id.is_none() || id.as_deref() == key_id);
        named.map(|(_, key)| key).filter(move |key| key.family().algorithms().contains(&algorithm))
    }

    pub(super) fn endpoint(&self, name: &str) -> Result<Url, OidcError> {
        secure_url(self.metadata[name].as_str().ok_or_else(|| OidcError::Unavailable(format!("it names no `{name}`")))?)
    }
}

fn secure_url(address: &str) -> Result<Url, OidcError> {
    let is_secure = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    let url = Url::parse(address).ok().filter(is_secure);
    url.ok_or_else(|| OidcError::Unavailable(format!("`{}` is not an https:// address", json::excerpt(address, 200))))
}

async fn get(client: &Client, url: &Url) -> Result<Value, OidcError> {
    match exchange(client, Method::GET, url, |request| request).await? {
        (status, body) if status.is_success() && body.is_object() => Ok(body),
        (status, _) => {
            Err(OidcError::Unavailable(format!("{url} answered with HTTP {status}, and no JSON object of use")))
        }
    }
}

/// The body is null unless it is JSON. No redirect is followed, since one could lead away from TLS.
pub(super) async fn exchange(
    client: &Client,
    method: Method,
    url: &Url,
    complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<(StatusCode, Value), OidcError> {
    let sent = async {
        let request = client.for_url(url)?.request(method, url.clone()).header("accept", "application/json");
        let mut response = complete(request).timeout(TIMEOUT).send().await?;
        let (body, _) = read_up_to(&mut response, MAX_ANSWER).await?;
        Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
    };
    sent.await.map_err(|error| OidcError::Unavailable(SendError::new(url, error).to_string()))
}
