//! One append, seen through to a definite result.

use std::time::Duration;

use stepkeep_core::Record;
use stepkeep_store::{Appended, Batch, Lease, Mail, StoreError};

use crate::Engine;

const MAX_TRIES: u32 = 5;

pub(super) struct Committed {
    pub(super) appended: Appended,
    pub(super) records: Vec<Record>,
    /// The mail that kept the run from being released.
    pub(super) inbox: Vec<(u64, Mail)>,
}

pub(super) async fn commit(engine: Engine, lease: Lease, batch: Batch) -> Result<Committed, StoreError> {
    let store = &engine.store;
    let mut tries = 0;
    let appended = loop {
        tries += 1;
        match store.append(&lease, &batch).await {
            Err(StoreError::Unclear(_)) if tries < MAX_TRIES => {
                engine.clock.sleep_until(engine.now().plus(Duration::from_millis(50) * tries)).await;
            }
            // The position and the token make a second try safe. If it is refused, the first may
            // have gone through, and only the journal can say.
            Err(refusal @ (StoreError::Stale { .. } | StoreError::Fenced(_))) if tries > 1 => {
                if !same(&store.read(&lease.run, batch.after, batch.records.len()).await?, &batch.records) {
                    return Err(refusal);
                }
                break match refusal {
                    StoreError::Stale { .. } => {
                        Appended::Kept { has_family: store.summary(&lease.run).await?.has_family }
                    }
                    _ if batch.release.is_some() => Appended::Released,
                    _ => return Err(refusal),
                };
            }
            other => break other?,
        }
    };
    let refused_release = batch.release.is_some() && appended != Appended::Released;
    let inbox = if refused_release { store.inbox(&lease.run).await? } else { Vec::new() };
    Ok(Committed { appended, records: batch.records, inbox })
}

/// Compares them as stored, without what a record holds only in memory.
fn same(read: &[Record], written: &[Record]) -> bool {
    serde_json::to_string(read).ok() == serde_json::to_string(written).ok()
}
