//! The queues in which calls wait for a tool's `max_concurrency` or for a business key. All processes share them.

use stepkeep_core::{Timestamp, json};
use stepkeep_store::{Item, Mail, Posted, Request, StoreError};

use crate::Engine;

type Result<T> = std::result::Result<T, StoreError>;

/// The call that has waited longest comes first. Being woken only saves it time, since it also polls.
pub(crate) struct WaitQueue<'a> {
    engine: &'a Engine,
    namespace: String,
}

pub(crate) struct Waiter {
    pub(crate) run: String,
    pub(crate) call: String,
    pub(crate) since: Timestamp,
}

impl<'a> WaitQueue<'a> {
    pub(crate) fn new(engine: &'a Engine, item: &str) -> Self {
        Self { engine, namespace: format!("line {}", json::digest(&item.into())) }
    }

    /// Returns whether it was not in the queue yet.
    pub(crate) async fn join(&self, waiter: &Waiter) -> Result<bool> {
        let item = Item { value: waiter.run.clone(), ..Item::default() };
        self.engine.store.items().swap(&self.namespace, &waiter.key(), None, Some(item)).await
    }

    pub(crate) async fn leave(&self, waiter: &Waiter) -> Result<bool> {
        self.engine.store.items().swap(&self.namespace, &waiter.key(), Some(&waiter.run), None).await
    }

    pub(crate) async fn pop(&self) -> Result<Option<Waiter>> {
        let items = self.engine.store.items();
        while let Some((key, run)) = items.first(&self.namespace).await? {
            if items.swap(&self.namespace, &key, Some(&run), None).await?
                && let Some((since, call)) = key.split_once(' ')
            {
                let since = Timestamp::from_millis(since.parse().unwrap_or_default());
                return Ok(Some(Waiter { run, call: call.into(), since }));
            }
        }
        Ok(None)
    }

    pub(crate) async fn wake_all(&self) -> Result<()> {
        while let Some(waiter) = self.pop().await? {
            self.engine.wake(&waiter.run).await?;
        }
        Ok(())
    }
}

impl Waiter {
    fn key(&self) -> String {
        format!("{:016} {}", self.since.millis(), self.call)
    }
}

impl Engine {
    /// Tells a run that what it waits for may be free. Returns `false` if the run has ended.
    pub(crate) async fn wake(&self, run: &str) -> Result<bool> {
        let mail = Mail { by: String::new(), verified: false, at: self.now(), request: Request::Wake };
        let posted = match self.store.post(run, mail).await {
            Err(StoreError::NoSuchRun(_)) => return Ok(false),
            posted => posted?,
        };
        if let Some(on_wake) = &self.on_wake {
            on_wake(run);
        }
        Ok(posted == Posted::Accepted)
    }
}
