//! The sessions of clients that begin with a handshake. They are in the store, so any server can go on with one.

use std::time::Duration;

use async_trait::async_trait;
use rmcp::transport::streamable_http_server::session::{SessionState, SessionStore, SessionStoreError};
use stepkeep_runtime::Runtime;
use stepkeep_store::{Item, Items};

const NAMESPACE: &str = "mcp sessions";

/// After this long, a client has to begin another session.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);

/// In bytes. A session with a larger handshake lasts only as long as its server remembers it.
const MAX_HANDSHAKE: usize = 16 << 10;

pub(super) struct Sessions(pub(super) Runtime);

impl Sessions {
    fn items(&self) -> &dyn Items {
        self.0.engine().store().items()
    }
}

#[async_trait]
impl SessionStore for Sessions {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        Ok(self.items().get(NAMESPACE, id).await?.and_then(|state| serde_json::from_str(&state).ok()))
    }

    async fn store(&self, id: &str, state: &SessionState) -> Result<(), SessionStoreError> {
        let value = serde_json::to_string(state)?;
        if value.len() <= MAX_HANDSHAKE {
            let item = Item { value, user: None, expires: Some(self.0.now().plus(LIFETIME)) };
            self.items().swap(NAMESPACE, id, None, Some(item)).await?;
        }
        Ok(())
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        if let Some(state) = self.items().get(NAMESPACE, id).await? {
            self.items().swap(NAMESPACE, id, Some(&state), None).await?;
        }
        Ok(())
    }
}
