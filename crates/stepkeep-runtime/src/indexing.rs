//! Keeping the index nearly up to date, so that no search has much to wait for.

use std::time::Duration;

use tracing::warn;

use crate::Runtime;

const INTERVAL: Duration = Duration::from_secs(10);

impl Runtime {
    /// It never returns.
    pub async fn keep_indexing(self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Err(error) = self.engine().refresh_index().await {
                warn!(error = self.host().redacted(&error), "cannot update the index");
            }
        }
    }
}
