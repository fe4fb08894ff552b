//! Rotation between flows. The store hands runs out by how long they have been due, so one flow's backlog would
//! otherwise hold up every other flow until it is gone.

use std::collections::BTreeSet;
use std::time::Instant;

use stepkeep_store::{DueQuery, Store, StoreError, Taken};

/// A search for other flows may read the whole queue. The next waits this many times as long as it took.
const SEARCH_PAUSE_FACTOR: u32 = 10;

#[derive(Default)]
pub(super) struct RoundRobin {
    /// The flows that have had runs claimed in this round.
    served: BTreeSet<String>,
    next_search: Option<Instant>,
}

impl RoundRobin {
    pub(super) async fn claim(&mut self, store: &dyn Store, due: DueQuery) -> Result<Vec<Taken>, StoreError> {
        let limit = due.limit;
        let mut taken = self.claim_for_other_flows(store, &due).await?;
        if taken.is_empty() {
            taken = store.claim_due(due).await?;
            if taken.len() < limit {
                // Nothing is left waiting, so no flow is being held up.
                self.served.clear();
                return Ok(taken);
            }
        }
        self.served.extend(taken.iter().map(|taken| taken.flow.clone()));
        Ok(taken)
    }

    async fn claim_for_other_flows(&mut self, store: &dyn Store, due: &DueQuery) -> Result<Vec<Taken>, StoreError> {
        let began = Instant::now();
        if self.served.is_empty() || self.next_search.is_some_and(|time| began < time) {
            return Ok(Vec::new());
        }
        let taken =
            store.claim_due(DueQuery { except_flows: self.served.iter().cloned().collect(), ..due.clone() }).await?;
        self.next_search = Some(Instant::now() + began.elapsed() * SEARCH_PAUSE_FACTOR);
        if taken.is_empty() {
            self.served.clear();
        }
        Ok(taken)
    }
}
