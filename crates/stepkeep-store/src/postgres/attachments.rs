use async_trait::async_trait;
use serde_json::json;
use stepkeep_core::AttachedFile;

use super::PostgresStore;
use super::values::{first_value, without_nul};
use crate::attachments::{of_blob, to_blob};
use crate::{Attachments, Result, StoreError};

const GET: &str = "SELECT json FROM blobs WHERE hash = $1 AND (\
    EXISTS (SELECT FROM blob_uses JOIN runs ON number = run WHERE hash = $1 AND \"user\" || '' = $2) OR \
    EXISTS (SELECT FROM conversation_blobs JOIN conversations ON number = conversation WHERE hash = $1 AND \"user\" || '' = $2))";

#[async_trait]
impl Attachments for PostgresStore {
    async fn keep(&self, run: &str, file: &AttachedFile) -> Result<()> {
        let blob = to_blob(file);
        // The lock keeps the run from being removed meanwhile.
        let keep =
            "SELECT keep_blobs(number, $2::text::jsonb) FROM (SELECT number FROM runs WHERE id = $1 FOR KEY SHARE) run";
        let kept = self.db.writes.query(keep, &[&without_nul(run), &json!({blob.hash: blob.json}).to_string()]).await?;
        if kept.is_empty() { Err(StoreError::NoSuchRun(run.into())) } else { Ok(()) }
    }

    async fn get(&self, user: &str, id: &str) -> Result<Option<String>> {
        let stored: Option<String> =
            first_value(&self.db.reads.query(GET, &[&without_nul(id), &without_nul(user)]).await?)?;
        stored.map_or(Ok(None), |stored| of_blob(id, stored.as_bytes()))
    }
}
