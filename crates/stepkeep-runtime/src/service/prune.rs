//! Removing old runs. A fork holds its own copy of what it reuses, and business keys are kept apart, so neither is harmed.

use std::time::Duration;

use futures::{StreamExt, stream};
use stepkeep_core::Timestamp;
use stepkeep_store::{Filter, StoreError, Summary};

use super::{Service, ServiceFuture};
use crate::{Error, Permission, Remover};

/// How many runs are listed at a time.
const BATCH: usize = 500;

/// How many runs are removed at a time, and so can share a commit. More would hold other work up.
const CONCURRENCY: usize = 16;

/// What has become of one run that is old enough.
pub enum Pruned {
    Removed,
    /// With why.
    Spared(String),
}

impl Service {
    /// Removes the runs that ended at least so long ago.
    pub fn prune<'a>(
        &'a self,
        older_than: Duration,
        mut each: impl FnMut(String, Pruned) + Send + 'a,
    ) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            self.who().require(Permission::Administer)?;
            let cutoff = self.engine().now().minus(older_than);
            let remover = self.runtime.remover().await?;
            let mut after = None;
            loop {
                let mut batch = self.list(Filter { after, limit: Some(BATCH), ..Filter::default() }).await?;
                // Runs are listed oldest first, and one that was created after the cutoff cannot have ended before it.
                let is_last = batch.len() < BATCH || batch.iter().all(|run| run.created > cutoff);
                after = batch.last().map(|run| run.number);
                batch.retain(|run| is_old(run, cutoff));
                let prune = |run: Summary| async move { (self.prune_run(remover, &run.id).await, run.id) };
                let mut results = stream::iter(batch).map(prune).buffered(CONCURRENCY);
                while let Some((pruned, id)) = results.next().await {
                    if let Some(pruned) = pruned? {
                        each(id, pruned);
                    }
                }
                if is_last {
                    return Ok(());
                }
            }
        })
    }

    /// `None` if another process has removed it.
    async fn prune_run(&self, remover: Remover<'_>, id: &str) -> Result<Option<Pruned>, Error> {
        let removed = match self.report(id).await {
            Ok(report) if !report.in_doubt.is_empty() => {
                return Ok(Some(Pruned::Spared("it has a call in doubt".into())));
            }
            Ok(_) => remover.remove(id).await,
            Err(error) if matches!(error.store_error(), Some(StoreError::NoSuchRun(_))) => return Ok(None),
            Err(error) => return Ok(Some(Pruned::Spared(error.to_string()))),
        };
        match removed {
            Ok(true) => Ok(Some(Pruned::Removed)),
            Ok(false) => Ok(Some(Pruned::Spared("it has just been resumed".into()))),
            Err(StoreError::NoSuchRun(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

fn is_old(run: &Summary, cutoff: Timestamp) -> bool {
    run.status.has_ended() && run.updated <= cutoff
}
