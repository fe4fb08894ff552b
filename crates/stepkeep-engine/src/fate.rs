//! Whether a call's result has been taken by another run, or is to be undone.
//!
//! Stores hold [`Fate`]: add to it, and change nothing.

use serde::{Deserialize, Serialize};
use stepkeep_store::StoreError;

use crate::Engine;

const RESULTS: &str = "result";

/// Whichever comes first holds: a result is either taken by another run or undone, unless a person overrules that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    Taken {
        by: String,
    },
    /// Another part of its own run has taken it, which may outlast the child run that made it.
    Shared,
    Undone,
}

impl Engine {
    /// Gives the result of this call a fate, unless it has one. Returns the one that holds.
    pub(crate) async fn propose_fate(&self, call: &str, fate: Fate) -> Result<Fate, StoreError> {
        loop {
            let seen = self.read_item(RESULTS, call).await?;
            match seen.value {
                Some(Fate::Shared) if matches!(fate, Fate::Taken { .. }) => {}
                Some(earlier) => return Ok(earlier),
                None => {}
            }
            if self.replace_item(&seen, Some(&fate), None).await? {
                return Ok(fate);
            }
        }
    }

    pub(crate) async fn fate_of(&self, call: &str) -> Result<Option<Fate>, StoreError> {
        Ok(self.read_item(RESULTS, call).await?.value)
    }

    /// For a result that is to be undone with all that shares it. Returns the fate that holds.
    pub(crate) async fn undo_shared(&self, call: &str) -> Result<Fate, StoreError> {
        loop {
            let seen = self.read_item(RESULTS, call).await?;
            match seen.value {
                Some(taken @ Fate::Taken { .. }) => return Ok(taken),
                _ if self.replace_item(&seen, Some(&Fate::Undone), None).await? => return Ok(Fate::Undone),
                _ => {}
            }
        }
    }

    pub(crate) async fn set_fate(&self, call: &str, fate: Option<Fate>) -> Result<(), StoreError> {
        while !self.replace_item(&self.read_item(RESULTS, call).await?, fate.as_ref(), None).await? {}
        Ok(())
    }
}
