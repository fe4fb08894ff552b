//! The store's items as typed values.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use stepkeep_store::{Item, StoreError};

use crate::Engine;

type Result<T> = std::result::Result<T, StoreError>;

/// An item as it was read, for a later compare-and-swap.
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
}
