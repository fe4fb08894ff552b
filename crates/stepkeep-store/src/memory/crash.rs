//! A process that dies at a chosen commit.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use super::MemoryStore;

/// Each commit has two crash points: one before it takes effect, and one before its caller learns that it has.
#[derive(Default)]
pub(super) struct Crash {
    at: Option<usize>,
    passed: AtomicUsize,
    reached: Notify,
}

impl MemoryStore {
    /// From the crash point of this number on, which counts from 0, none of this handle's commits returns.
    pub fn crashing_at(self, point: usize) -> Self {
        Self { crash: Crash { at: Some(point), ..Crash::default() }, ..self }
    }

    /// Resolves once that point has been reached.
    pub async fn crashed(&self) {
        self.crash.reached.notified().await;
    }

    /// For an append, and for a change of an item.
    pub(super) async fn commit<T>(&self, change: impl FnOnce() -> T) -> T {
        self.pass_crash_point().await;
        let result = change();
        self.pass_crash_point().await;
        result
    }

    async fn pass_crash_point(&self) {
        if self.crash.at.is_some_and(|at| self.crash.passed.fetch_add(1, Ordering::SeqCst) >= at) {
            self.crash.reached.notify_one();
            std::future::pending::<()>().await;
        }
    }
}
