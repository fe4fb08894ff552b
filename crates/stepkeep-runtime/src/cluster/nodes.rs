//! Model calls that travel through the store, from `nodes:POOL` to a worker that serves POOL.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_agent::Host;
use stepkeep_llm::{Class, Completion, Model, ModelError, OnText, Origin, Provider, Request};
use stepkeep_store::{Called, PostgresStore};
use tokio::task::JoinSet;
use tracing::{error, info, warn};

use super::{WeakStore, unavailable};

pub(super) const PROVIDER: &str = "nodes";

/// The calls that a node takes at once for an endpoint with no `max_concurrency`.
const DEFAULT_CONCURRENCY: u64 = 4;

/// How long a node pauses after a failure. One whose model fails at once would otherwise take every call.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Workers and nodes of different versions exchange this, and the [`Answer`]: add to them, and change nothing.
#[derive(Serialize, Deserialize)]
struct Call {
    request: Request,
    origin: Origin,
}

type Answer = Result<Completion, ModelError>;

pub(super) struct Nodes(pub(super) WeakStore);

struct Pool {
    store: WeakStore,
    name: String,
}

impl Provider for Nodes {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(Pool { store: self.0.clone(), name: name.into() }))
    }
}

impl Pool {
    fn unserved(&self) -> ModelError {
        ModelError::new(
            Class::Transient,
            format!("no node serves `{0}`; start one with `stepkeep worker --serves {0}`", self.name),
        )
    }
}

#[async_trait]
impl Model for Pool {
    async fn complete(&self, request: &Request, _: OnText<'_>) -> Answer {
        let call = json!(Call { request: request.clone(), origin: request.origin.clone() });
        match self.store.get()?.call(&self.name, &call.to_string()).await.map_err(unavailable)? {
            Called::Answered(answer) => serde_json::from_str(&answer).unwrap_or_else(|error| Err(unreadable(&error))),
            Called::Unserved => Err(self.unserved()),
            Called::Lost => {
                Err(ModelError::new(Class::Transient, "the call was lost, with the database or with its nodes"))
            }
        }
    }

    async fn probe(&self) -> Result<(), ModelError> {
        let store = self.store.get()?;
        store.connect().map_err(unavailable)?;
        let owners = stepkeep_store::Store::owners(&*store).await.map_err(unavailable)?;
        if owners.iter().any(|owner| owner.serves.contains(&self.name)) { Ok(()) } else { Err(self.unserved()) }
    }
}

fn unreadable(error: &serde_json::Error) -> ModelError {
    ModelError::new(
        Class::Invalid,
        format!("a node and its caller do not understand each other ({error}); run one version on both"),
    )
}

/// This process as a compute node of one pool.
pub struct Node {
    store: Arc<PostgresStore>,
    host: Arc<Host>,
    pool: String,
    concurrency: usize,
}

impl Node {
    /// `pool` is a pool or a model that this process can call by itself.
    pub fn new(store: Arc<PostgresStore>, host: Arc<Host>, pool: String) -> Result<Self, ModelError> {
        host.models.check(&[&pool])?;
        if host.models.reach(&[&pool]).any(|endpoint| endpoint.model.provider == PROVIDER) {
            return Err(ModelError::new(
                Class::Invalid,
                format!("`{pool}` itself sends calls to nodes, so a node cannot serve it"),
            ));
        }
        let endpoints = host.models.endpoints(&pool)?.into_iter();
        let concurrency = endpoints.fold(0, |sum: u64, endpoint| {
            sum.saturating_add(endpoint.max_concurrency.map_or(DEFAULT_CONCURRENCY, u64::from))
        });
        Ok(Self { store, host, pool, concurrency: concurrency.try_into().unwrap_or(usize::MAX) })
    }

    /// Serves in the background until the process ends. The calls that it then has in hand go to other nodes.
    pub fn spawn(self) {
        tokio::spawn(self.serve());
    }

    async fn serve(self) {
        let node = Arc::new(self);
        let mut calls = JoinSet::new();
        // The id of the call that each task is answering.
        let mut working = HashMap::new();
        while node.store.serve(&node.pool).await.is_err() {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        info!(pool = node.pool, concurrency = node.concurrency, "serving a pool");
        let mut needs_backoff = false;
        loop {
            let done = if calls.len() < node.concurrency {
                calls.try_join_next_with_id()
            } else {
                calls.join_next_with_id().await
            };
            if let Some(done) = done {
                let (task, is_healthy) = done.unwrap_or_else(|panic| (panic.id(), false));
                working.remove(&task);
                needs_backoff |= !is_healthy;
                continue;
            }
            if std::mem::take(&mut needs_backoff) {
                tokio::time::sleep(RETRY_AFTER).await;
                while let Some(done) = calls.try_join_next_with_id() {
                    working.remove(&done.map_or_else(|panic| panic.id(), |(task, _)| task));
                }
            }
            let in_hand: Vec<String> = working.values().cloned().collect();
            match node.store.take_calls(&node.pool, node.concurrency - calls.len(), &in_hand).await {
                Ok(taken) => {
                    for (id, call) in taken {
                        let task = calls.spawn(node.clone().answer(id.clone(), call));
                        working.insert(task.id(), id);
                    }
                }
                Err(error) => {
                    error!(%error, "cannot take calls");
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// Returns whether the node is healthy.
    async fn answer(self: Arc<Self>, id: String, call: String) -> bool {
        let mut answer = match serde_json::from_str(&call) {
            Ok(Call { request, origin }) => {
                self.host.models.complete(&[&self.pool], &Request { origin, ..request }, &|_| {}).await
            }
            Err(error) => Err(unreadable(&error)),
        };
        if let Err(error) = &mut answer {
            // The caller does not know this machine's credentials.
            self.host.secrets().redact_text(&mut error.message);
            warn!(pool = self.pool, %error, "a call failed");
        }
        let is_healthy = !answer.as_ref().is_err_and(|error| error.class.is_transient());
        self.store.answer(&id, &json!(answer).to_string()).await.is_ok() && is_healthy
    }
}
