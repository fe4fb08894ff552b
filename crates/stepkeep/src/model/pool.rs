//! What `[models]` and `[prices]` say in `stepkeep.toml`, as values.

use std::num::NonZeroU64;

use serde::Deserialize;
use serde_json::json;
use stepkeep_llm::{self as llm, EndpointSpec, ModelName, PoolSpec};

use crate::{Error, ErrorKind};

/// Endpoints that share the calls to one name. Add it with [`Builder::pool`](crate::Builder::pool).
#[derive(Clone, Debug)]
pub struct Pool(pub(crate) PoolSpec);

impl Pool {
    /// A pool has at least one endpoint.
    pub fn new(endpoint: Endpoint) -> Self {
        Self(PoolSpec { endpoints: vec![endpoint.0], fallback: Vec::new() })
    }

    /// Adds another.
    pub fn endpoint(mut self, endpoint: Endpoint) -> Self {
        self.0.endpoints.push(endpoint.0);
        self
    }

    /// Adds a model or a pool for when no endpoint can take a call.
    pub fn fallback(mut self, model: impl Into<String>) -> Self {
        self.0.fallback.push(model.into());
        self
    }
}

/// One model on one server. A limit of 0 counts as 1.
#[derive(Clone, Debug)]
pub struct Endpoint(EndpointSpec);

impl Endpoint {
    /// As in `openai:gpt-4o-mini`.
    pub fn new(model: &str) -> Result<Self, Error> {
        Ok(Self(model_name(model)?.into()))
    }

    /// In place of the provider's own address.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self(EndpointSpec { base_url: Some(url.into()), ..self.0 })
    }

    /// The variable that holds its key.
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        Self(EndpointSpec { api_key_env: Some(variable.into()), ..self.0 })
    }

    /// The most calls at once.
    pub fn max_concurrency(self, calls: u64) -> Self {
        Self(EndpointSpec { max_concurrency: limit(calls), ..self.0 })
    }

    /// The most calls in a minute.
    pub fn requests_per_minute(self, calls: u64) -> Self {
        Self(EndpointSpec { requests_per_minute: limit(calls), ..self.0 })
    }

    /// The most tokens in a minute.
    pub fn tokens_per_minute(self, tokens: u64) -> Self {
        Self(EndpointSpec { tokens_per_minute: limit(tokens), ..self.0 })
    }
}

/// What a model costs. Add it with [`Builder::price`](crate::Builder::price).
#[derive(Clone, Copy, Debug)]
pub struct Price {
    input: f64,
    output: f64,
    cached: Option<f64>,
    cache_write: Option<f64>,
}

impl Price {
    /// In US dollars for a million tokens read, and for a million written.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output, cached: None, cache_write: None }
    }

    /// For input that is read from the provider's cache, and for input that is written to it.
    pub fn cache(self, read: f64, write: f64) -> Self {
        Self { cached: Some(read), cache_write: Some(write), ..self }
    }

    pub(crate) fn of_model(self, model: &str) -> Result<(ModelName, llm::Price), Error> {
        let Self { input, output, cached, cache_write } = self;
        let written = json!({"input": input, "output": output, "cached": cached.unwrap_or(input), "cache_write": cache_write.unwrap_or(input)});
        let price = llm::Price::deserialize(written)
            .map_err(|fault| Error::new(ErrorKind::Refused, format!("the price of `{model}`: {fault}")))?;
        Ok((model_name(model)?, price))
    }
}

fn model_name(model: &str) -> Result<ModelName, Error> {
    model.parse().map_err(|fault| Error::new(ErrorKind::Refused, fault))
}

fn limit(count: u64) -> Option<NonZeroU64> {
    NonZeroU64::new(count.max(1))
}
