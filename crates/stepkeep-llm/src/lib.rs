//! Models. Callers see one [`Request`] and one [`ModelReply`]; each provider translates at the edge.

mod address;
mod answer;
mod attachments;
mod embeddings;
mod error;
mod family;
mod key;
mod message;
mod models;
mod name;
mod number;
mod pool;
mod price;
mod profile;
mod provider;
mod remote;
mod sse;
mod thought;
mod wire;

use async_trait::async_trait;
pub use attachments::{Contents, Takes};
pub use error::{Class, ModelError};
pub use message::{Completion, Message, ModelReply, Native, Origin, Request, Sampling, ToolCall, ToolResult, ToolSpec};
pub use models::{Models, Provider};
pub use name::ModelName;
pub use pool::{EndpointSpec, PoolSpec};
pub use price::{Price, PriceList};
pub use provider::ProviderSpec;
pub use wire::{Dialect, Wire};

/// Takes provisional text as a model writes it.
pub type OnText<'a> = &'a (dyn Fn(&str) + Send + Sync);

#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one try. Dropping the future stops it.
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError>;

    /// A vector for each text, in their order.
    async fn embed(&self, _texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        Err(embeddings::unsupported())
    }

    /// The server that it runs on, if any.
    fn server(&self) -> Option<String> {
        None
    }

    /// Whether it could be called, found out without spending a token.
    async fn probe(&self) -> Result<(), ModelError> {
        Ok(())
    }
}
