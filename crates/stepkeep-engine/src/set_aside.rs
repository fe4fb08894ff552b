//! Runs that cannot be driven. Their row says `failed`, though their journal has no end.

use stepkeep_core::{Failure, FailureKind, Run, Status};
use stepkeep_store::{Batch, Lease, Release, StoreError, Summary};

use crate::Engine;

impl Engine {
    /// Ends a lease after a drive has broken off. The run is queued again, or set aside if another try would fail alike.
    pub async fn give_up(&self, lease: &Lease, would_fail_alike: bool) {
        if would_fail_alike && self.set_aside(lease).await.is_ok() {
            return;
        }
        // If this fails too, the store sees to it later.
        let _ = self.store.abandon(lease).await;
    }

    /// Leaves a run as failed, with nothing added to its journal. It then holds no topic and can be removed, or mended
    /// and resumed. Its mail is kept for then.
    pub async fn set_aside(&self, lease: &Lease) -> Result<(), StoreError> {
        let release = Some(Release { status: Status::Failed, wake_at: None, checkpoint: None });
        let batch = Batch { release, despite_mail: true, ..Batch::default() };
        let appended = match self.store.append(lease, &batch).await {
            Err(StoreError::Stale { actual, .. }) => self.store.append(lease, &Batch { after: actual, ..batch }).await,
            appended => appended,
        };
        appended.map(drop)
    }
}

pub(crate) fn is_set_aside(run: &Run, summary: &Summary) -> bool {
    summary.status == Status::Failed && run.ended().is_none() && run.seq() == summary.last_seq
}

pub(crate) fn set_aside_failure() -> Failure {
    let message =
        "the run was set aside, since a process could not read or record its journal; that process's log has the cause";
    Failure::new(FailureKind::Crash, message)
}
