//! Small values that outlast runs, such as business keys. Any process may change one, if it is still as that last read it.

use async_trait::async_trait;

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub value: String,
    /// Whose data it is.
    pub user: Option<String>,
}

#[async_trait]
pub trait Items: Send + Sync {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>>;

    /// Returns `false`, and changes nothing, unless the value is still `old`. With no `new`, it removes the item.
    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool>;

    /// The key and the value of the item with the lowest key.
    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>>;
}
