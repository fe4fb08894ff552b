//! How each kind of sender signs a delivery, names its event and marks a repeat.

use std::time::Duration;

use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use stepkeep_core::Timestamp;
use stepkeep_core::json::{hex, sha256};

/// How far a signed time may be from ours. Stripe, Slack and Standard Webhooks all advise this.
pub(super) const TOLERANCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Stripe,
    Slack,
    Standard,
    GitHub,
    /// It signs nothing, and has to show the secret itself.
    Other,
}

#[derive(Debug, PartialEq)]
pub(super) enum SignatureError {
    Wrong,
    /// Its signature is right, but may have been recorded by someone else.
    Stale,
}

pub(super) struct Sender<'a> {
    pub(super) kind: Kind,
    headers: &'a HeaderMap,
}

impl<'a> Sender<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Self {
        let signs_in = [
            ("stripe-signature", Kind::Stripe),
            ("x-slack-signature", Kind::Slack),
            ("x-hub-signature-256", Kind::GitHub),
            ("webhook-signature", Kind::Standard),
            ("svix-signature", Kind::Standard),
        ];
        let kind =
            signs_in.iter().find(|(header, _)| headers.contains_key(*header)).map_or(Kind::Other, |(_, kind)| *kind);
        Self { kind, headers }
    }

    fn header(&self, name: &str) -> Option<&'a str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    /// Svix sends Standard Webhooks under its own name.
    fn standard(&self, name: &str) -> Option<&'a str> {
        self.header(&format!("webhook-{name}")).or(self.header(&format!("svix-{name}")))
    }

    /// GitLab signs nothing, and sends the secret itself.
    pub(super) fn has_gitlab_token(&self, secret: &str) -> bool {
        self.header("x-gitlab-token").is_some_and(|token| is_same(token, secret.trim()))
    }

    pub(super) fn check_signature(&self, body: &[u8], secret: &str, now: Timestamp) -> Result<(), SignatureError> {
        let signed = self.signed(body, secret).ok_or(SignatureError::Wrong)?;
        let Signed::At(seconds) = signed else { return Ok(()) };
        let time =
            Timestamp::from_millis(seconds.parse::<i64>().map_err(|_| SignatureError::Wrong)?.saturating_mul(1000));
        if now.since(time).max(time.since(now)) > TOLERANCE { Err(SignatureError::Stale) } else { Ok(()) }
    }

    /// `None` if no signature is right.
    fn signed(&self, body: &[u8], secret: &str) -> Option<Signed<'a>> {
        let key = secret.as_bytes();
        // A sender signs with each of its secrets while it is changing them.
        let (time, given, right): (_, Vec<&str>, _) = match self.kind {
            Kind::Other => return None,
            Kind::GitHub => {
                let right = format!("sha256={}", hex(&hmac(key, "", body)?));
                return is_same(&self.header("x-hub-signature-256")?.to_lowercase(), &right)
                    .then_some(Signed::WithoutTime);
            }
            Kind::Stripe => {
                let fields = || self.header("stripe-signature").unwrap_or_default().split(',').map(str::trim);
                let time = fields().find_map(|field| field.strip_prefix("t="))?;
                (time, fields().collect(), format!("v1={}", hex(&hmac(key, &format!("{time}."), body)?)))
            }
            Kind::Slack => {
                let time = self.header("x-slack-request-timestamp")?;
                let right = format!("v0={}", hex(&hmac(key, &format!("v0:{time}:"), body)?));
                (time, vec![self.header("x-slack-signature")?], right)
            }
            Kind::Standard => {
                let (id, time) = (self.standard("id")?, self.standard("timestamp")?);
                let key = match secret.strip_prefix("whsec_") {
                    Some(encoded) => BASE64_STANDARD.decode(encoded.trim()).ok()?,
                    None => key.into(),
                };
                let right = format!("v1,{}", BASE64_STANDARD.encode(hmac(&key, &format!("{id}.{time}."), body)?));
                (time, self.standard("signature")?.split(' ').collect(), right)
            }
        };
        given.iter().any(|given| is_same(given, &right)).then_some(Signed::At(time))
    }

    pub(super) fn event(&self, body: &Value) -> Option<String> {
        let in_header = self.header("x-github-event").or(self.header("x-gitlab-event"));
        let in_body = match self.kind {
            Kind::Slack => body["event"]["type"].as_str().or(body["command"].as_str()).or(body["type"].as_str()),
            _ => body["type"].as_str(),
        };
        in_header.or(in_body).map(String::from)
    }

    /// A signed value that is the same on each try at one delivery.
    pub(super) fn delivery_id<'b>(&'b self, body: &'b Value) -> Option<&'b str> {
        match self.kind {
            Kind::Stripe => body["id"].as_str(),
            Kind::Slack => body["event_id"].as_str().or(self.header("x-slack-signature")),
            Kind::Standard => self.standard("id"),
            Kind::GitHub | Kind::Other => None,
        }
    }

    /// Whether it only tries the address out.
    pub(super) fn is_probing(&self, body: &Value) -> bool {
        self.header("x-github-event") == Some("ping")
            || (self.kind == Kind::Slack && (body["type"] == "url_verification" || body["ssl_check"] == "1"))
    }
}

enum Signed<'a> {
    /// In seconds since 1970, as the sender wrote it.
    At(&'a str),
    WithoutTime,
}

fn hmac(key: &[u8], before_body: &str, body: &[u8]) -> Option<Vec<u8>> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key).ok()?;
    Some(mac.chain_update(before_body).chain_update(body).finalize().into_bytes().to_vec())
}

/// It compares digests, so the time that it takes tells nothing of either.
fn is_same(given: &str, right: &str) -> bool {
    sha256(given.as_bytes()) == sha256(right.as_bytes())
}
