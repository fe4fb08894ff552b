//! Finding the passages that best answer a query, among the documents of a folder.
//!
//! Tantivy ranks them by BM25. With an embedding model, that ranking is fused with one by meaning.

mod documents;
mod index;
mod passages;
mod vectors;
mod watcher;
mod words;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use stepkeep_core::{TryError, text};

use crate::index::FolderIndex;
pub use crate::passages::Passage;
pub use crate::words::{Language, rank};

/// What an index is made of. Each source has an index of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub root: PathBuf,
    pub language: Language,
    pub embedding_model: Option<String>,
}

/// Gives a vector for each text, from the source's embedding model.
pub type Embed = Arc<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Vec<Vec<f32>>, TryError>> + Send + Sync>;

pub struct Query {
    pub text: String,
    pub limit: usize,
}

pub struct Found {
    /// The best first.
    pub passages: Vec<Passage>,
    /// What is wrong with each file that could not be read.
    pub unread: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("cannot read the folder {}: {}", .0.display(), .1)]
    Folder(PathBuf, std::io::Error),
    #[error("the embedding model failed")]
    Embedding(TryError),
    #[error("the embedding model now gives {now} numbers for a text, and gave {before} for the index")]
    OtherModel { before: usize, now: usize },
    #[error(transparent)]
    Index(#[from] tantivy::TantivyError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

type Slot = Arc<tokio::sync::Mutex<Option<FolderIndex>>>;

/// The indexes that a process has open.
#[derive(Default)]
pub struct Indexes(Mutex<HashMap<Source, Slot>>);

impl Indexes {
    /// First brings the source's index, which lies under `cache`, up to date. That goes on if the search is dropped.
    pub fn search<'a>(
        &'a self,
        cache: &'a Path,
        source: &'a Source,
        embed: Option<Embed>,
        mut query: Query,
    ) -> BoxFuture<'a, Result<Found, SearchError>> {
        Box::pin(async move {
            query.text.truncate(text::start(&query.text, passages::MAX_PASSAGE).len());
            let vector = match &embed {
                Some(embed) if !query.text.trim().is_empty() => {
                    embed(vec![query.text.clone()]).await.map_err(SearchError::Embedding)?.pop()
                }
                _ => None,
            };
            let slot = self.0.lock().entry(source.clone()).or_default().clone();
            let (mut slot, cache, source) = (slot.lock_owned().await, cache.to_owned(), source.clone());
            let work = tokio::task::spawn_blocking(move || {
                // An error leaves the slot empty, so the next search opens the index anew.
                let mut index = match slot.take() {
                    Some(index) => index,
                    None => FolderIndex::open(&cache, source)?,
                };
                index.refresh(embed.as_ref())?;
                let passages = index.search(&query, vector)?;
                let unread = index.unread().to_vec();
                *slot = Some(index);
                Ok(Found { passages, unread })
            });
            work.await.map_err(std::io::Error::other)?
        })
    }
}
