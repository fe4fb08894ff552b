//! Models. Callers see one [`Request`] and one [`Turn`]; each provider translates at the edge.

mod answer;
mod error;
mod message;
mod models;
mod price;
mod provider;
mod remote;
mod sse;
mod wire;

use async_trait::async_trait;
pub use error::{Class, ModelError};
pub use message::{Completion, Message, Native, Request, Sampling, ToolCall, ToolResult, ToolSpec, Turn};
pub use models::{ModelName, Models, Provider};
pub use price::Price;

/// Takes provisional text as a model writes it.
pub type OnText<'a> = &'a (dyn Fn(&str) + Send + Sync);

#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one try. Dropping the future stops it.
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError>;
}
