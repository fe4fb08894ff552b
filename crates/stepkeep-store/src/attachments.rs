//! The bytes of attachments. They are blobs, like the long texts of journals, and each stays for as long as a run or a
//! conversation refers to it. A fork refers to all that its original does.

use async_trait::async_trait;
use stepkeep_core::{AttachedFile, Attachment, json};

use crate::codec::Blob;
use crate::{Line, Result, StoreError};

#[async_trait]
pub trait Attachments: Send + Sync {
    /// Durably, for as long as this run is kept.
    async fn keep(&self, run: &str, file: &AttachedFile) -> Result<()>;

    /// In base64. `None` unless one of this user's runs or conversations has it.
    async fn get(&self, user: &str, id: &str) -> Result<Option<String>>;
}

pub(crate) fn to_blob(file: &AttachedFile) -> Blob {
    Blob { hash: file.attachment.id.clone(), json: format!("\"{}\"", file.base64) }
}

pub(crate) fn of_blob(id: &str, stored: &[u8]) -> Result<Option<String>> {
    if json::sha256(stored) != id {
        return Err(StoreError::Failed(format!("the attachment {id} is damaged; restore the store from a backup")));
    }
    Ok(serde_json::from_slice(stored).ok())
}

/// The attachments that a line names. Its conversation keeps only those that belong to the line's run.
pub(crate) fn ids_in(line: &Line) -> Vec<String> {
    Attachment::all_in(&line.content).into_iter().map(|attachment| attachment.id).collect()
}
