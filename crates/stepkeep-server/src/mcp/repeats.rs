//! Finding the run of a call that its client has sent before.
//!
//! A client that has lost its connection sends a call again, with nothing to say so. So a call is noted in the store until it has
//! been answered, and an equal one that finds the note joins its run.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use stepkeep_core::{Status, Timestamp, json};
use stepkeep_engine::random_hex;
use stepkeep_runtime::Error;
use stepkeep_store::Item;

use crate::server::Caller;

/// The ids of the runs that calls start begin so. No other run can be reached through MCP.
pub(super) const ID_PREFIX: &str = "mcp-";

const NAMESPACE: &str = "mcp calls";

/// After this long, an equal call is a new one.
const MAX_AGE: Duration = Duration::from_secs(600);

/// The digests of the calls that this process is answering now. One that is equal to these is no repeat, since its client still waits.
#[derive(Default)]
pub(super) struct Repeats(Mutex<HashSet<String>>);

/// A call's run, and its note if it has one.
pub(super) struct NotedCall {
    pub(super) run: String,
    note: Option<Note>,
}

struct Note {
    repeats: Arc<Repeats>,
    digest: String,
    value: String,
}

impl Drop for Note {
    fn drop(&mut self) {
        self.repeats.0.lock().remove(&self.digest);
    }
}

impl Repeats {
    /// `key` is the client's own word for the call. Without one, it is known by its arguments.
    pub(super) async fn note(
        self: &Arc<Self>,
        caller: &Caller,
        tool: &str,
        key: Option<&str>,
        arguments: &Value,
    ) -> Result<NotedCall, Error> {
        let sender = json!([caller.service.who().name(), caller.service.who().person().is_some(), tool]);
        if let Some(key) = key {
            return Ok(NotedCall {
                run: format!("{ID_PREFIX}{:.24}", json::digest(&json!([sender, key]))),
                note: None,
            });
        }
        let (digest, new_run) = (json::digest_list(&[&sender, arguments]), format!("{ID_PREFIX}{}", random_hex(12)?));
        if !self.0.lock().insert(digest.clone()) {
            return Ok(NotedCall { run: new_run, note: None });
        }
        let mut note = Note { repeats: self.clone(), digest, value: String::new() };

        let (store, now) = (caller.server.runtime.engine().store(), caller.server.runtime.now());
        let old = store.items().get(NAMESPACE, &note.digest).await?;
        if let Some(value) = &old
            && let Ok((run, expires)) = serde_json::from_str::<(String, Timestamp)>(value)
            && now < expires
            && !store.summary(&run).await.is_ok_and(|run| run.status == Status::Cancelled)
        {
            note.value.clone_from(value);
            return Ok(NotedCall { run, note: Some(note) });
        }
        let expires = now.plus(MAX_AGE);
        note.value = json!([new_run, expires]).to_string();
        let item = Item { value: note.value.clone(), user: None, expires: Some(expires) };
        store.items().swap(NAMESPACE, &note.digest, old.as_deref(), Some(item)).await?;
        Ok(NotedCall { run: new_run, note: Some(note) })
    }
}

impl NotedCall {
    /// An equal call is a new one from now on.
    pub(super) async fn answered(self, caller: &Caller) {
        let Some(note) = &self.note else { return };
        let items = caller.server.runtime.engine().store().items();
        if let Err(error) = items.swap(NAMESPACE, &note.digest, Some(&note.value), None).await {
            tracing::warn!(run = self.run, %error, "an equal call may be taken for a repeat of this run's");
        }
    }
}
