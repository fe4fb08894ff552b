//! A signed link, by which one person decides one gate. Nothing of it is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{GateId, Timestamp};

use crate::{KeyError, Keyring};

/// Links that have been sent hold this: add to it, and change nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateLink {
    pub run: String,
    /// Tells the run from a later one with its id.
    pub run_mark: String,
    pub gate: GateId,
    pub name: String,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl GateLink {
    /// How its token begins.
    pub const PREFIX: &str = "stl_";
    pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(3 * 86_400);
    pub const MAX_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

    pub(crate) fn to_token(&self, keyring: &Keyring) -> Result<String, KeyError> {
        Ok(format!("{}{}", Self::PREFIX, keyring.sign(&json!(self).to_string())?))
    }

    /// `None` unless one of these keys has signed it. It may have expired.
    pub fn of_token(token: &str, keyring: &Keyring) -> Option<Self> {
        serde_json::from_slice(&keyring.verify(token.strip_prefix(Self::PREFIX)?)?).ok()
    }
}
