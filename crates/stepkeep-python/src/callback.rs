//! Asking Python code for one answer: a tool, a model or a hook.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;
use serde_json::Value;
use stepkeep_core::{Data, Failure, FailureKind, TryError};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::bridge::Target;
use crate::json;

enum ReplyPart {
    Text(String),
    Answer(Result<Data, TryError>),
}

/// Where the answer goes. Any thread may use it.
#[pyclass(frozen)]
pub(crate) struct Reply {
    #[pyo3(get)]
    id: u64,
    sender: UnboundedSender<ReplyPart>,
}

#[pymethods]
impl Reply {
    fn send(&self, value: &str) -> PyResult<()> {
        let _ = self.sender.send(ReplyPart::Answer(Ok(json::data(value)?)));
        Ok(())
    }

    /// `outcome` is `final`, `transient` or `unanswered`.
    fn fail(&self, outcome: &str, message: String) {
        let failure = Failure::new(FailureKind::Tool, message);
        let _ = self.sender.send(ReplyPart::Answer(Err(match outcome {
            "final" => TryError::Final(failure),
            "transient" => TryError::Transient { failure, after: None },
            _ => TryError::Unanswered(failure),
        })));
    }

    /// The next piece of what a model writes.
    fn stream(&self, text: String) {
        let _ = self.sender.send(ReplyPart::Text(text));
    }
}

/// Tells the target that nobody waits for its answer any more.
struct CancelGuard<'a> {
    target: &'a Target,
    id: u64,
    is_answered: bool,
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.target.post("cancel", (self.id,));
        }
    }
}

/// Tells each call and each attempt from all others in the process.
pub(crate) fn next_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Target {
    /// Calls `start(reply, request)`, and `cancel(reply.id)` if this is dropped before the answer.
    pub(crate) async fn ask(&self, request: &Value, on_text: &(dyn Fn(&str) + Sync)) -> Result<Data, TryError> {
        let (sender, mut parts) = unbounded_channel();
        let id = next_id();
        self.post("start", (Reply { id, sender }, request.to_string()));
        let mut guard = CancelGuard { target: self, id, is_answered: false };
        loop {
            match parts.recv().await {
                Some(ReplyPart::Text(text)) => on_text(&text),
                Some(ReplyPart::Answer(answer)) => {
                    guard.is_answered = true;
                    return answer;
                }
                None => return Err(TryError::Unanswered(Failure::new(FailureKind::Tool, "it was never answered"))),
            }
        }
    }
}
