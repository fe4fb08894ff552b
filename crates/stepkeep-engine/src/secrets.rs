//! A run's own secrets. Its journal has only their names.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use stepkeep_core::{Data, Secrets, Start, json};
use stepkeep_store::{SECRETS, StoreError};

use crate::{Engine, KeyError, Keyring, Refusal};

/// In bytes of JSON, for a run's secrets together, and likewise for its context.
pub(crate) const MAX_SIZE: usize = 64 << 10;

/// Values by their names.
#[derive(Clone, Default, Deserialize, schemars::JsonSchema)]
#[schemars(inline)]
pub struct RunSecrets(BTreeMap<String, String>);

impl fmt::Debug for RunSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl FromIterator<(String, String)> for RunSecrets {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(secrets: I) -> Self {
        Self(secrets.into_iter().collect())
    }
}

impl RunSecrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn insert(&mut self, name: String, value: String) {
        self.0.insert(name, value);
    }

    pub fn to_data(&self) -> Data {
        Arc::new(json!(self.0))
    }

    /// Has them kept out of whatever `known` redacts.
    pub fn add_to(&self, known: &mut Secrets) {
        for (name, value) in &self.0 {
            known.add(&format!("secrets.{name}"), value);
        }
    }

    /// `None` if there are none.
    pub fn seal(&self, keyring: &Keyring, bound_to: &str) -> Result<Option<String>, Refusal> {
        if self.is_empty() {
            return Ok(None);
        }
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(name) = self.0.keys().find(|name| !is_name(name)) {
            return Err(Refusal::BadSecretName(json::excerpt(name, 20)));
        }
        let text = json!(self.0).to_string();
        if text.len() > MAX_SIZE {
            return Err(Refusal::TooLarge("secrets"));
        }
        Ok(Some(keyring.seal(&text, bound_to)?))
    }

    pub fn open(keyring: &Keyring, sealed: &str, bound_to: &str) -> Result<Self, KeyError> {
        serde_json::from_str(&keyring.open(sealed, bound_to)?).map_err(|_| KeyError::Altered)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// For a run that sends nothing: each value is its own name.
    pub(crate) fn stand_ins(run: &Start) -> Self {
        run.secrets.iter().flat_map(|sealed| &sealed.names).map(|name| (name.clone(), name.clone())).collect()
    }
}

impl Engine {
    /// There are none once the run is completed or cancelled.
    pub async fn secrets_of(&self, run: &Start) -> Result<RunSecrets, StoreError> {
        if run.secrets.is_none() {
            return Ok(RunSecrets::default());
        }
        let Some(sealed) = self.store.items().get(SECRETS, &run.id).await? else { return Ok(RunSecrets::default()) };
        RunSecrets::open(&self.keyring, &sealed, &run.nonce).map_err(|error| StoreError::Damaged {
            run: run.id.clone(),
            seq: 1,
            reason: error.to_string(),
        })
    }
}
