//! Removing runs that have ended. It authorises nothing.

use stepkeep_engine::EngineError;
use stepkeep_store::StoreError;

use crate::Runtime;

/// The only way to remove a run, so that none goes before the totals of usage have counted it.
#[derive(Clone, Copy)]
pub struct Remover<'a>(&'a Runtime);

impl Runtime {
    /// For the runs that have ended by now. It brings the index up to date, once for all of them.
    pub async fn remover(&self) -> Result<Remover<'_>, EngineError> {
        self.engine().refresh_index().await?;
        Ok(Remover(self))
    }
}

impl Remover<'_> {
    /// Removes a run with its folder, or returns `false` if it has not ended.
    pub async fn remove(self, id: &str) -> Result<bool, StoreError> {
        let store = self.0.engine().store();
        let is_removed = store.remove(id).await?;
        if is_removed {
            self.0.host().data_folder.remove_run(id, store.items()).await?;
        }
        Ok(is_removed)
    }
}
