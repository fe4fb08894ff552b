//! The `local` provider: a small Llama-shaped chat model, on the CPU, inside this process.
//!
//! It is there so that a first run needs no key and no server. It makes one call at a time.

mod download;
mod generate;
mod llama;
mod prompt;
mod vocabulary;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use stepkeep_core::Env;
use stepkeep_http::Client;
use stepkeep_llm::{Class, Completion, Model, ModelError, OnText, Price, Provider, Request, Takes};
use tokio::sync::{Mutex, mpsc};

use crate::download::{Hub, Repo};
use crate::generate::Generator;

pub(crate) const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// How far the download of one file has come, in bytes.
pub struct Download<'a> {
    pub model: &'a str,
    pub file: &'a str,
    pub done: u64,
    pub total: Option<u64>,
}

pub struct Local {
    hub: Arc<Hub>,
}

impl Local {
    pub fn new(env: Env, client: Arc<Client>, on_progress: impl Fn(Download<'_>) + Send + Sync + 'static) -> Self {
        Self { hub: Arc::new(Hub { env, client, on_progress: Box::new(on_progress) }) }
    }
}

impl Provider for Local {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let name = if name.is_empty() { DEFAULT_MODEL } else { name };
        let source = match PathBuf::from(name) {
            folder if folder.is_dir() => Source::Folder(folder),
            _ => Source::Hub(self.hub.clone(), Repo::named(name)?),
        };
        Ok(Arc::new(LocalModel { name: name.into(), source, generator: Arc::default() }))
    }

    fn price(&self, _: &str) -> Option<Price> {
        Some(Price::FREE)
    }
}

enum Source {
    Folder(PathBuf),
    Hub(Arc<Hub>, Repo),
}

struct LocalModel {
    name: String,
    source: Source,
    generator: Arc<Mutex<Option<Generator>>>,
}

#[async_trait]
impl Model for LocalModel {
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let (request, warnings) = request.readable(Takes::TEXT_ONLY).await?;
        let mut slot = self.generator.clone().lock_owned().await;
        let folder = match &self.source {
            Source::Folder(folder) => folder.clone(),
            Source::Hub(hub, repo) => hub.fetch(repo).await?,
        };
        let request = request.into_owned();
        // If this call is dropped, so is the receiver, and the work stops at its next token.
        let (texts, mut written) = mpsc::unbounded_channel();
        let work = tokio::task::spawn_blocking(move || {
            let mut generator = match slot.take() {
                Some(generator) => generator,
                None => Generator::load(&folder)?,
            };
            let completion = generator.complete(&request, &texts);
            *slot = Some(generator);
            completion.map(|completion| Completion { warnings, ..completion })
        });
        while let Some(text) = written.recv().await {
            on_text(&text);
        }
        let mut completion = work.await.map_err(invalid)??;
        completion.reply.model = format!("local:{}", self.name);
        Ok(completion)
    }
}

fn invalid(why: impl std::fmt::Display) -> ModelError {
    ModelError::new(Class::Invalid, format!("the local model: {why}"))
}
