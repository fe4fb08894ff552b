//! From a token's claims to a person.

use std::sync::Arc;

use jsonwebtoken::errors::{Error, ErrorKind};
use serde_json::Value;
use stepkeep_core::{Timestamp, json};
use stepkeep_runtime::{OidcConfig, Person, Role};

use super::OidcError;

pub(super) fn person(config: &OidcConfig, claims: &Value) -> Result<Person, OidcError> {
    let name_claim = config.name_claim.as_deref().unwrap_or("sub");
    let Some(name) = claim(claims, name_claim).as_str() else {
        return Err(OidcError::Refused(format!("the token has no text in `{name_claim}`, which is the `name_claim`")));
    };
    // Some issuers write it as text.
    if name_claim == "email" && json::to_text(&claims["email_verified"]) == "false" {
        return Err(OidcError::Refused(format!("the issuer has not verified the address {name}")));
    }
    let groups_claim = config.groups_claim.as_deref().unwrap_or("groups");
    let held = texts(claim(claims, config.roles_claim.as_deref().unwrap_or(groups_claim)));
    // Roles are in order, so this is the one that may do most.
    let role = config.roles.iter().find(|(_, values)| values.iter().any(|value| value == "*" || held.contains(value)));
    let (&role, _) = role.ok_or_else(|| OidcError::NoRole(name.into()))?;

    let mut person = Person::new(name, role);
    person.groups = texts(claim(claims, groups_claim));
    person.expires = claims["exp"].as_f64().map(|seconds| Timestamp::from_millis((seconds * 1000.0) as i64));
    if role == Role::User {
        person.flows.clone_from(&config.user_flows);
        person.context = Some(Arc::new(context(config, claims)));
    }
    person.check().map_err(|error| OidcError::Refused(error.to_string()))?;
    Ok(person)
}

/// A claim that is named by a pointer has the last part of that as its key.
fn context(config: &OidcConfig, claims: &Value) -> Value {
    let fields =
        config.context_claims.iter().map(|name| (name.rsplit('/').next().unwrap_or(name), claim(claims, name)));
    fields.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, value.clone())).collect()
}

fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).or(claims.pointer(name)).unwrap_or(&Value::Null)
}

/// One text, or a list of them.
fn texts(value: &Value) -> Vec<String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(Value::as_str).map(String::from).collect()
}

/// Why a JWT is refused, for the log.
pub(super) fn describe(error: &Error, issuer: &str, audience: &str) -> String {
    match error.kind() {
        ErrorKind::InvalidSignature => "the JWT's signature is wrong".into(),
        ErrorKind::ExpiredSignature => "the JWT has expired".into(),
        ErrorKind::ImmatureSignature => "the JWT is not valid yet; check both clocks".into(),
        ErrorKind::InvalidIssuer => format!("the JWT's issuer is not {issuer}"),
        ErrorKind::InvalidAudience => format!("the JWT's audience is not {audience}"),
        ErrorKind::MissingRequiredClaim(name) => format!("the JWT has no `{name}`"),
        _ => format!("it is not a JWT that can be read ({})", json::excerpt(&error.to_string(), 200)),
    }
}
