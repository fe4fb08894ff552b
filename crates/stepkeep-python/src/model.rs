//! Models that are written in Python.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use stepkeep_agent::Host;
use stepkeep_core::TryError;
use stepkeep_llm::{Class, Completion, Model, ModelError, OnText, Provider, Request, Takes};

use crate::bridge::Target;

/// Serves every model named `python:…`.
pub(crate) struct PythonModels(pub(crate) Target);

impl PythonModels {
    pub(crate) fn add_to(host: &mut Host, callback: Target) {
        host.models.providers.insert("python".into(), Arc::new(Self(callback)));
    }
}

impl Provider for PythonModels {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(PythonModel { callback: self.0.clone(), name: name.into() }))
    }
}

struct PythonModel {
    callback: Target,
    name: String,
}

#[async_trait]
impl Model for PythonModel {
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let (request, _) = request.readable(Takes::ALL).await?;
        match self.callback.ask(&json!({"model": self.name, "request": request}), on_text).await {
            Ok(reply) => Completion::deserialize(&*reply)
                .map_err(|fault| ModelError::new(Class::Invalid, format!("its reply cannot be read: {fault}"))),
            Err(TryError::Final(failure)) => Err(ModelError::new(Class::Invalid, failure.message)),
            Err(TryError::Transient { failure, .. } | TryError::Unanswered(failure)) => {
                Err(ModelError::new(Class::Transient, failure.message))
            }
        }
    }
}
