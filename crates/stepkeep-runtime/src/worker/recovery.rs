//! Finding again, after a restart, the runs that this process should drive.

use futures::future::BoxFuture;
use stepkeep_core::{Entry, FailureKind, Status, Timestamp};
use stepkeep_store::{Filter, Summary};

use super::own::POLL;
use crate::{ClaimFilter, Error, RunHandle, Runtime};

/// How many failed runs are listed at a time.
const PAGE: usize = 1000;

impl Runtime {
    /// Of the runs that this process can drive, it takes on those that are due or have a timer, and those that
    /// failed because their code had changed. It reads no run that is completed, cancelled or only at a gate.
    pub fn recover(&self) -> BoxFuture<'_, Result<Vec<RunHandle>, Error>> {
        Box::pin(async move {
            let of_status = |status| Filter { status: Some(status), ..Filter::default() };
            let with_timer = Filter { wakes_by: Some(Timestamp::from_millis(i64::MAX)), ..of_status(Status::Waiting) };
            let mut runs = Vec::new();
            for filter in [of_status(Status::Running), of_status(Status::Queued), with_timer] {
                runs.extend(self.engine().store().list(filter).await?.into_iter().filter(|run| !run.owner_alive));
            }
            runs.extend(self.runs_with_changed_code().await?);
            // A run that has moved on between two of the lists is in both.
            runs.sort_by_key(|run| run.number);
            runs.dedup_by_key(|run| run.number);

            let mut recovered = Vec::new();
            for run in runs {
                let handle = self.handle(&run.id);
                if handle.drive_in_background(run.status == Status::Failed).await.is_ok() {
                    recovered.push(handle);
                }
            }
            Ok(recovered)
        })
    }

    /// The part of [`Runtime::recover`] that [`Runtime::work`] does not do by itself. It tries until the store answers.
    pub fn revive_changed_runs(&self, filter: ClaimFilter) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            while !self.is_stopped() {
                if let Ok(runs) = self.runs_with_changed_code().await {
                    for run in runs {
                        if self.engine().start_of(&run.id).await.is_ok_and(|start| filter.check(&start).is_ok()) {
                            // One whose code is not here is left to another process.
                            let _ = self.handle(&run.id).drive_in_background(true).await;
                        }
                    }
                    return;
                }
                tokio::time::sleep(POLL).await;
            }
        })
    }

    /// It reads only the end of each failed run.
    async fn runs_with_changed_code(&self) -> Result<Vec<Summary>, Error> {
        let store = self.engine().store();
        let (mut changed, mut after) = (Vec::new(), None);
        loop {
            let page = store
                .list(Filter { status: Some(Status::Failed), after, limit: Some(PAGE), ..Filter::default() })
                .await?;
            let Some(last) = page.last() else { return Ok(changed) };
            after = Some(last.number);
            for run in page {
                if self.failure_kind(&run).await == Some(FailureKind::Changed) {
                    changed.push(run);
                }
            }
        }
    }

    /// `None` if its journal cannot be read, or has no end.
    async fn failure_kind(&self, run: &Summary) -> Option<FailureKind> {
        for after in (0..run.last_seq).rev() {
            match self.engine().store().read(&run.id, after, 1).await.ok()?.pop()?.entry {
                Entry::RunFailed { error } => return Some(error.kind),
                // Mail that raced with the end is recorded after it.
                Entry::SignalReceived { .. }
                | Entry::SteeringReceived { .. }
                | Entry::GateVoted { .. }
                | Entry::GateDecided { .. }
                | Entry::GateWithdrawn { .. } => {}
                // So is an upgrade.
                Entry::RunUpgraded(_)
                | Entry::ChildUpgraded { .. }
                | Entry::EffectKept { .. }
                | Entry::EffectDropped { .. }
                | Entry::UndoRegistered(_) => {}
                _ => return None,
            }
        }
        None
    }
}
