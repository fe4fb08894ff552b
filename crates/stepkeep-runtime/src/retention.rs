//! Pruning ended runs, and their folders, while a runtime works.

use std::time::Duration;

use stepkeep_store::StoreError;
use tracing::{error, info};

use crate::{Actor, Pruned, Runtime};

/// Runs are pruned ten times in a retention period, within these bounds.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(3600);

const FOLDER_INTERVAL: Duration = Duration::from_secs(3600);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

/// It never returns.
pub(crate) async fn keep_pruning(runtime: &Runtime, retention: Option<Duration>) {
    let Some(retention) = retention else { return std::future::pending().await };
    let service = runtime.service(Actor::runtime("retention"));
    loop {
        let (mut removed, mut spared) = (0, 0);
        let pruning = service.prune(retention, |_, pruned| match pruned {
            Pruned::Removed => removed += 1,
            Pruned::Spared(_) => spared += 1,
        });
        if let Err(error) = pruning.await {
            error!(error = runtime.host().redacted(&error), "cannot prune runs");
        }
        if removed > 0 {
            info!(removed, spared, "pruned runs that had ended");
        }
        tokio::time::sleep((retention / 10).clamp(MIN_INTERVAL, MAX_INTERVAL)).await;
    }
}

/// For the folders of runs that another machine has removed. It never returns.
pub(crate) async fn keep_removing_folders(runtime: &Runtime) {
    let (folder, store) = (&runtime.host().data_folder, runtime.engine().store());
    loop {
        for id in folder.own_runs() {
            if let Err(StoreError::NoSuchRun(_)) = store.summary(&id).await
                && let Err(error) = folder.remove_run(&id, store.items()).await
            {
                error!(run = id, error = runtime.host().redacted(&error), "cannot remove a run's folder");
            }
        }
        tokio::time::sleep(FOLDER_INTERVAL).await;
    }
}

/// It never returns.
pub(crate) async fn keep_removing_expired_items(runtime: &Runtime) {
    loop {
        // Not at the start, where it would add a commit to every restart.
        tokio::time::sleep(EXPIRY_INTERVAL).await;
        if let Err(error) = runtime.engine().store().items().remove_expired(runtime.now()).await {
            error!(error = runtime.host().redacted(&error), "cannot remove what has expired");
        }
    }
}
