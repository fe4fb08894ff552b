//! One name for several endpoints. Every model is a pool, if only of one.
//!
//! A pool's limits and health are those that this process sees. [`Models::wrap`](crate::Models::wrap) can add those
//! of other processes.

mod endpoint;
mod queue;
#[cfg(test)]
mod tests;

use std::num::NonZeroU64;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::time::Instant;

use self::endpoint::Endpoint;
use self::queue::{Demand, Queue, Unavailable};
use crate::{Class, Completion, Model, ModelError, ModelName, OnText, Request};

/// A pool as `stepkeep.toml` declares it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolSpec {
    pub endpoints: Vec<EndpointSpec>,
    /// Models or pools for when no endpoint can take a call.
    #[serde(default)]
    pub fallback: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndpointSpec {
    pub model: ModelName,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    #[serde(default, deserialize_with = "crate::number::limit")]
    pub max_concurrency: Option<NonZeroU64>,
    #[serde(default, deserialize_with = "crate::number::limit")]
    pub requests_per_minute: Option<NonZeroU64>,
    #[serde(default, deserialize_with = "crate::number::limit")]
    pub tokens_per_minute: Option<NonZeroU64>,
}

impl From<ModelName> for EndpointSpec {
    fn from(model: ModelName) -> Self {
        Self {
            model,
            base_url: None,
            api_key_env: None,
            max_concurrency: None,
            requests_per_minute: None,
            tokens_per_minute: None,
        }
    }
}

pub(crate) struct Pool {
    models: Vec<(ModelName, Arc<dyn Model>)>,
    queue: Mutex<Queue<oneshot::Sender<Result<Slot, Unavailable>>>>,
    /// When a timer will next look at the queue.
    alarm: Mutex<Option<Instant>>,
}

/// The right to make one call at an endpoint. Dropping it passes the room on.
struct Slot {
    pool: Arc<Pool>,
    endpoint: usize,
    ticket: u64,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.queue.lock().endpoints[self.endpoint].release();
        self.pool.dispatch();
    }
}

impl Pool {
    pub(crate) fn new(endpoints: Vec<(&EndpointSpec, Arc<dyn Model>)>) -> Arc<Self> {
        let queue = Mutex::new(Queue::new(endpoints.iter().map(|(spec, _)| Endpoint::new(spec)).collect()));
        let models = endpoints.into_iter().map(|(spec, model)| (spec.model.clone(), model)).collect();
        Arc::new(Self { models, queue, alarm: Mutex::default() })
    }

    /// Tries each endpoint at most once. With a fallback, it does not wait for one that is down.
    pub(crate) async fn complete(
        self: &Arc<Self>,
        request: &Request,
        has_fallback: bool,
        on_text: OnText<'_>,
    ) -> Result<Completion, ModelError> {
        let tokens = request.input_tokens().saturating_add(request.sampling.max_tokens.unwrap_or(0));
        let mut demand =
            Demand { conversation: request.origin.conversation.clone(), tokens, tried: Vec::new(), has_fallback };
        let mut failed: Option<ModelError> = None;
        loop {
            let (grant, granted) = oneshot::channel();
            self.queue.lock().push(&request.origin.run, demand.clone(), grant);
            self.dispatch();
            let slot = match granted.await.unwrap_or(Err(Unavailable(None))) {
                Ok(slot) => slot,
                Err(Unavailable(retry_after)) => {
                    let message = "every endpoint is failing, or has asked for a pause";
                    return Err(
                        failed.unwrap_or(ModelError { retry_after, ..ModelError::new(Class::Transient, message) })
                    );
                }
            };
            let (name, model) = &self.models[slot.endpoint];
            let result = model.complete(request, on_text).await;
            self.queue.lock().endpoints[slot.endpoint].record_result(slot.ticket, &result, Instant::now());
            demand.tried.push(slot.endpoint);
            match result {
                Ok(mut completion) => {
                    if completion.reply.model.is_empty() {
                        completion.reply.model = name.to_string();
                    }
                    completion.wasted.extend(failed.into_iter().flat_map(|failed| failed.wasted));
                    return Ok(completion);
                }
                Err(error) if !error.is_endpoint_fault() => return Err(error.with_waste_of(failed)),
                Err(error) => failed = Some(error.merged_with(failed)),
            }
        }
    }

    fn dispatch(self: &Arc<Self>) {
        let (grants, wake) = self.queue.lock().dispatch(Instant::now(), oneshot::Sender::is_closed);
        // Sent outside the lock, since a slot that nobody takes is dropped here.
        for (grant, placement) in grants {
            let _ = grant.send(placement.map(|(endpoint, ticket)| Slot { pool: self.clone(), endpoint, ticket }));
        }
        let mut alarm = self.alarm.lock();
        if let Some(wake) = wake
            && alarm.is_none_or(|set| wake < set || set <= Instant::now())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let pool = Arc::downgrade(self);
            *alarm = Some(wake);
            runtime.spawn(async move {
                tokio::time::sleep_until(wake).await;
                if let Some(pool) = pool.upgrade() {
                    pool.dispatch();
                }
            });
        }
    }
}
