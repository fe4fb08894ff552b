//! Small values that outlast runs, such as business keys. Any process may change one, by compare-and-swap.

use async_trait::async_trait;
use stepkeep_core::Timestamp;

use crate::Result;

/// The namespace of runs' secrets, by the runs' ids.
pub const SECRETS: &str = "secrets";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Item {
    pub value: String,
    /// Whose data it is.
    pub user: Option<String>,
    /// When [`Items::remove_expired`] may remove it. Until then it is read like any other.
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedItem {
    pub namespace: String,
    pub key: String,
    pub value: String,
}

#[async_trait]
pub trait Items: Send + Sync {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>>;

    /// Returns `false`, and changes nothing, unless the value is still `old`. With no `new`, it removes the item.
    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool>;

    /// The key and the value of the item with the lowest key.
    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>>;

    /// In the order of their keys.
    async fn list(&self, namespace: &str) -> Result<Vec<ListedItem>>;

    /// In the order of their namespaces, and then of their keys.
    async fn of_user(&self, user: &str) -> Result<Vec<ListedItem>>;

    async fn remove_expired(&self, now: Timestamp) -> Result<()>;
}
