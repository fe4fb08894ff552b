//! OAuth's client credentials. A token is shared by all runs of a process, and lives only in its memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_core::{Secrets, TryError, json, percent_encoded};
use stepkeep_http::{Client, Method};
use tokio::time::Instant;

use crate::{Body, Bounds, Content, HttpCall, basic_auth, failure};

const RENEWAL_MARGIN: Duration = Duration::from_secs(30);
pub(crate) const MAX_ANSWER: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClientCredentials {
    /// Empty where an MCP server is to name it.
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    /// The further fields of the request, such as `scope` or `audience`.
    pub fields: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Tokens {
    slots: Mutex<HashMap<ClientCredentials, Arc<tokio::sync::Mutex<Slot>>>>,
    /// Each slot's token again, so that it can be read while the slot is being renewed.
    granted: Mutex<HashMap<ClientCredentials, String>>,
}

#[derive(Default)]
struct Slot {
    token: Option<String>,
    renew_at: Option<Instant>,
    /// Its server has refused the secret in a header, and taken it in the body.
    is_secret_in_body: bool,
}

impl ClientCredentials {
    /// A digest of all that it holds.
    pub fn identity(&self) -> String {
        json::digest(&serde_json::json!([self.token_url, self.client_id, self.client_secret, self.fields]))
    }

    async fn ask(&self, is_secret_in_body: bool, client: &Client, timeout: Duration) -> Result<Value, TryError> {
        let mut fields = [vec![("grant_type".into(), "client_credentials".into())], self.fields.clone()].concat();
        let mut headers = vec![("accept".into(), "application/json".into())];
        let basic = basic_auth(&percent_encoded(&self.client_id), &percent_encoded(&self.client_secret));
        if is_secret_in_body {
            fields.push(("client_id".into(), self.client_id.clone()));
            fields.push(("client_secret".into(), self.client_secret.clone()));
        } else {
            headers.push(("authorization".into(), format!("Basic {basic}")));
        }
        let (method, url, body) = (Method::POST, self.token_url.clone(), Body::Form(fields));
        let call = HttpCall { method, url, query: Vec::new(), headers, body, is_write: false };
        match call.send(client, Bounds::new(timeout, MAX_ANSWER)).await.map(|answer| answer.content) {
            Ok(Content::Text(text)) => Ok(serde_json::from_slice(&text.bytes).unwrap_or_default()),
            Ok(Content::Binary { .. }) => Ok(Value::Null),
            Err(mut error) => {
                let mut secrets = Secrets::default();
                secrets.add("client_secret", &basic);
                secrets.redact_text(&mut error.failure_mut().message);
                Err(error)
            }
        }
    }
}

impl Tokens {
    /// With `refused`, it gets a new one, unless another call has done so since. An error is never
    /// [`TryError::Unanswered`], since the call that needs the token has not been sent.
    pub fn get<'a>(
        &'a self,
        credentials: &'a ClientCredentials,
        refused: Option<&'a str>,
        client: &'a Client,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<String, TryError>> {
        Box::pin(async move {
            let slot = self.slots.lock().entry(credentials.clone()).or_default().clone();
            let mut slot = slot.lock().await;
            let is_fresh = slot.renew_at.is_none_or(|time| Instant::now() < time);
            match &slot.token {
                Some(token) if is_fresh && refused != Some(token) => Ok(token.clone()),
                _ => {
                    let token = slot.renew(credentials, client, timeout).await.map_err(before_the_call)?;
                    self.granted.lock().insert(credentials.clone(), token.clone());
                    Ok(token)
                }
            }
        })
    }

    pub fn add_to(&self, secrets: &mut Secrets) {
        for token in self.granted.lock().values() {
            secrets.add("token", token);
        }
    }
}

impl Slot {
    async fn renew(
        &mut self,
        credentials: &ClientCredentials,
        client: &Client,
        timeout: Duration,
    ) -> Result<String, TryError> {
        let asked = Instant::now();
        let grant = match credentials.ask(self.is_secret_in_body, client, timeout).await {
            // The standard has the secret in a header, and many servers read it only from the body.
            Err(TryError::Final(refusal)) if !self.is_secret_in_body && matches!(refusal.status, Some(400..500)) => {
                let grant = credentials.ask(true, client, timeout).await?;
                self.is_secret_in_body = true;
                grant
            }
            grant => grant?,
        };
        let Some(token) = grant["access_token"].as_str().filter(|token| !token.is_empty()) else {
            let error = grant["error"].as_str().unwrap_or("check `token_url`");
            return Err(failure(format!("its answer has no `access_token`: {error}")).into());
        };
        // Some servers give the number as text.
        let lasts = json::to_text(&grant["expires_in"])
            .parse()
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        self.renew_at = lasts.and_then(|lasts| asked.checked_add(renewal_age(lasts)));
        Ok(self.token.insert(token.into()).clone())
    }
}

/// A token is renewed a little before it expires, or halfway if its life is short.
pub(crate) fn renewal_age(lifetime: Duration) -> Duration {
    lifetime - RENEWAL_MARGIN.min(lifetime / 2)
}

fn before_the_call(mut error: TryError) -> TryError {
    let failure = error.failure_mut();
    // The status is not that of the call.
    (failure.message, failure.status) = (format!("cannot get an OAuth token: {}", failure.message), None);
    match error {
        TryError::Unanswered(failure) => TryError::Transient { failure, after: None },
        definite => definite,
    }
}
