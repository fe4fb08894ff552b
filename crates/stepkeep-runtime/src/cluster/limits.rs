//! An endpoint's limits, counted in the store. Each process's pool still queues and chooses by itself.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use stepkeep_core::json;
use stepkeep_http::{Url, is_loopback};
use stepkeep_llm::{Completion, EndpointSpec, Model, ModelError, OnText, Request};
use stepkeep_store::host_name;

use super::{WeakStore, nodes, unavailable};

const MINUTE: Duration = Duration::from_secs(60);

struct LimitedModel {
    store: WeakStore,
    spec: EndpointSpec,
    key: String,
    model: Arc<dyn Model>,
}

/// Makes the model keep to its endpoint's limits together with all other processes.
pub(super) fn with_shared_limits(store: &WeakStore, spec: &EndpointSpec, model: Arc<dyn Model>) -> Arc<dyn Model> {
    if spec.max_concurrency.or(spec.requests_per_minute).or(spec.tokens_per_minute).is_none() {
        return model;
    }
    // The same loopback address on two machines is two servers.
    let is_on_this_machine = match model.server().and_then(|server| server.parse::<Url>().ok()) {
        Some(url) => is_loopback(&url),
        None => spec.model.provider != nodes::PROVIDER,
    };
    let key = json::digest(&json!([
        spec.model.to_string(),
        model.server(),
        spec.base_url,
        spec.api_key_env,
        is_on_this_machine.then(host_name)
    ]));
    Arc::new(LimitedModel { store: store.clone(), spec: spec.clone(), key, model })
}

#[async_trait]
impl Model for LimitedModel {
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let store = self.store.get()?;
        let _place = match self.spec.max_concurrency {
            Some(limit) => Some(store.take_place(&self.key, limit.get()).await.map_err(unavailable)?),
            None => None,
        };
        let tokens = request.input_tokens().saturating_add(request.sampling.max_tokens.unwrap_or(0));
        for (what, amount, limit) in
            [("tokens", tokens, self.spec.tokens_per_minute), ("requests", 1, self.spec.requests_per_minute)]
        {
            if let Some(limit) = limit {
                store
                    .take_rate(&format!("{} {what}", self.key), amount, limit.get(), MINUTE)
                    .await
                    .map_err(unavailable)?;
            }
        }
        self.model.complete(request, on_text).await
    }
}
