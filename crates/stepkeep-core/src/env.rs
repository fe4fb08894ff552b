//! Environment variables, as a value that is handed in.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::Secrets;

#[derive(Clone, Default)]
pub struct Env {
    variables: Arc<BTreeMap<String, String>>,
    secrets: Arc<OnceLock<Secrets>>,
}

/// Of two values for one name, the later holds.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { variables: Arc::new(variables), secrets: Arc::default() }
    }
}

impl Env {
    /// From [`std::env::vars_os`], without those that are not UTF-8.
    pub fn of_os(variables: impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)>) -> Self {
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// As a shell's `:-` sees it: an empty variable counts as not set.
    pub fn filled(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The values that are named like credentials, and the URLs that hold a password.
    pub fn secrets(&self) -> Secrets {
        self.secrets.get_or_init(|| self.find_secrets()).clone()
    }

    fn find_secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for (name, value) in self.iter() {
            if Secrets::is_named_like_one(name) || is_url_with_password(value) {
                secrets.add(name, value);
            }
        }
        secrets
    }
}

fn is_url_with_password(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    authority.and_then(|authority| authority.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_other_variables() {
        let secret = ["SHOP_KEY", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "OPENAI_API_KEY_2"];
        let plain = ["PATH", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "KEYBOARD", "SECRET_KEY_FILE", "MAX_TOKENS"];
        let env: Env = secret.iter().chain(&plain).map(|name| (*name, format!("<value of {name}>"))).collect();
        for (name, value) in env.iter() {
            let mut text = value.to_owned();
            env.secrets().redact_text(&mut text);
            assert_eq!(text != value, secret.contains(&name), "{name}");
        }
        let mut text = "postgres://ann:hunter2@db/x".to_owned();
        Env::from_iter([("DB", text.clone())]).secrets().redact_text(&mut text);
        assert_eq!(text, "${DB}");
    }
}
