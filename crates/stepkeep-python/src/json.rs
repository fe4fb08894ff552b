//! JSON text from Python.

use std::sync::Arc;
use std::time::Duration;

use pyo3::PyResult;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use stepkeep_core::{Data, json, to_nano_usd};
use stepkeep_engine::{Limits, Retry};
use stepkeep_schema::Schema;

use crate::error::Error;

/// A user's value, if a journal can hold it.
pub(crate) fn data(text: &str) -> PyResult<Data> {
    Ok(Arc::new(json::parse(text).map_err(|fault| Error::new("schema", fault))?))
}

/// Options that the package has written.
pub(crate) fn options<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    Ok(serde_json::from_str(text).map_err(Error::refused)?)
}

pub(crate) fn schema(source: Option<Data>) -> PyResult<Option<Schema>> {
    Ok(source.map(Schema::new).transpose().map_err(|fault| Error::new("schema", fault))?)
}

#[derive(Clone, Copy)]
pub(crate) struct Seconds(pub(crate) Duration);

impl Seconds {
    /// One that is too long to hold never ends.
    pub(crate) fn new(seconds: f64) -> Self {
        Self(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        f64::deserialize(deserializer).map(Self::new)
    }
}

#[derive(Deserialize)]
pub(crate) struct RetryOptions {
    attempts: u32,
    backoff: Seconds,
}

impl From<RetryOptions> for Retry {
    fn from(options: RetryOptions) -> Self {
        Self { attempts: options.attempts, backoff: options.backoff.0 }
    }
}

#[derive(Deserialize)]
pub(crate) struct LimitOptions {
    visits: Option<u64>,
    model_calls: Option<u64>,
    tokens: Option<u64>,
    cost_usd: Option<f64>,
    on_exceed: String,
}

impl From<LimitOptions> for Limits {
    fn from(LimitOptions { visits, model_calls, tokens, cost_usd, on_exceed }: LimitOptions) -> Self {
        let nano_usd = cost_usd.map(to_nano_usd);
        Self { visits, model_calls, tokens, nano_usd, fail: on_exceed == "fail" }
    }
}
