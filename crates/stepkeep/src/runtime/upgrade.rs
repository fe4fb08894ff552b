use std::collections::BTreeMap;

use stepkeep_runtime::{UpgradeRequest, UpgradeTarget};

use super::Runtime;
use crate::{Error, Flow};

/// Which runs [`Runtime::upgrade`] moves, and how.
pub struct Upgrade(UpgradeRequest);

impl Upgrade {
    /// All runs of this flow's name that are unfinished or can be resumed. As with any start, it then drives them all.
    pub fn to<I>(flow: &Flow<I>) -> Self {
        Self(UpgradeRequest { target: UpgradeTarget::Program(flow.program.clone()), ..UpgradeRequest::default() })
    }

    /// Only this run, and any others that are named.
    pub fn run(mut self, id: impl Into<String>) -> Self {
        self.0.ids.push(id.into());
        self
    }

    /// A step has a new name.
    pub fn rename(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.0.renames.insert(old.into(), new.into());
        self
    }

    /// Says what would change, and changes nothing.
    pub fn dry_run(mut self) -> Self {
        self.0.dry_run = true;
        self
    }
}

/// What an upgrade has done, or would do. Both maps are by the runs' ids.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpgradeReport {
    /// What changes for each, in words.
    pub upgraded: BTreeMap<String, Vec<String>>,
    /// Why each is left as it was.
    pub refused: BTreeMap<String, String>,
}

impl Runtime {
    /// Moves runs to a flow as it now is. They keep their state, gates and timers, and repeat nothing. It drives none.
    pub async fn upgrade(&self, upgrade: Upgrade) -> Result<UpgradeReport, Error> {
        let report = self.service().upgrade(upgrade.0).await.map_err(Error::of_runtime)?;
        Ok(UpgradeReport {
            upgraded: report.changes,
            refused: report.refused.into_iter().map(|run| (run.id, run.reason)).collect(),
        })
    }
}
