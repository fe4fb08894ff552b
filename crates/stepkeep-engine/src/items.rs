//! The store's items as typed values, and the lines in which runs wait for what one stands for.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use stepkeep_core::{Timestamp, json};
use stepkeep_store::{Item, Mail, Posted, Request, StoreError};

use crate::Engine;

type Result<T> = std::result::Result<T, StoreError>;

/// An item as it was read.
pub(crate) struct Seen<T> {
    namespace: &'static str,
    key: String,
    text: Option<String>,
    pub(crate) value: Option<T>,
}

impl Engine {
    pub(crate) async fn read_item<T: DeserializeOwned>(&self, namespace: &'static str, key: &str) -> Result<Seen<T>> {
        let text = self.store.items().get(namespace, key).await?;
        let damaged = |error| StoreError::Failed(format!("the item `{key}` in `{namespace}` is damaged: {error}"));
        let value = text.as_deref().map(serde_json::from_str).transpose().map_err(damaged)?;
        Ok(Seen { namespace, key: key.into(), text, value })
    }

    /// Returns `false` if the item has changed since it was seen.
    pub(crate) async fn replace_item<T: Serialize>(
        &self,
        seen: &Seen<T>,
        new: Option<&T>,
        user: Option<&str>,
    ) -> Result<bool> {
        let new =
            new.map(|value| Item { value: json!(value).to_string(), user: user.map(String::from), expires: None });
        self.store.items().swap(seen.namespace, &seen.key, seen.text.as_deref(), new).await
    }

    /// Returns `false` if the run has ended.
    pub(crate) async fn wake(&self, run: &str) -> Result<bool> {
        let posted = match self
            .store
            .post(run, Mail { by: String::new(), verified: false, at: self.now(), request: Request::Wake })
            .await
        {
            Err(StoreError::NoSuchRun(_)) => return Ok(false),
            posted => posted?,
        };
        if let Some(on_wake) = &self.on_wake {
            on_wake(run);
        }
        Ok(posted == Posted::Accepted)
    }
}

/// Calls that wait, longest first. A line only spares them a pause: each also looks again by itself.
pub(crate) struct Line<'a> {
    engine: &'a Engine,
    namespace: String,
}

pub(crate) struct Waiter {
    pub(crate) run: String,
    pub(crate) call: String,
    pub(crate) since: Timestamp,
}

impl<'a> Line<'a> {
    pub(crate) fn new(engine: &'a Engine, item: &str) -> Self {
        Self { engine, namespace: format!("line {}", json::digest(&item.into())) }
    }

    /// Returns whether it was not in the line yet.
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
