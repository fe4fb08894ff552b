use async_trait::async_trait;
use stepkeep_core::AttachedFile;

use super::SqliteStore;
use crate::attachments::{of_blob, to_blob};
use crate::{Attachments, Result};

// `CROSS` starts from the blob's few uses, and not from all of the user's runs.
const GET: &str = "SELECT CAST(json AS BLOB) FROM blobs WHERE hash = unhex(?1) AND (\
    EXISTS (SELECT 1 FROM blob_uses CROSS JOIN runs ON runs.number = run WHERE blob = blobs.number AND user = ?2) OR \
    EXISTS (SELECT 1 FROM conversation_blobs CROSS JOIN conversations ON conversations.number = conversation \
            WHERE blob = blobs.number AND user = ?2))";

#[async_trait]
impl Attachments for SqliteStore {
    async fn keep(&self, run: &str, file: &AttachedFile) -> Result<()> {
        let (run, blob) = (run.to_owned(), to_blob(file));
        self.writer.write(move |db| db.keep_blob(db.number_of(&run)?, &blob)).await
    }

    async fn get(&self, user: &str, id: &str) -> Result<Option<String>> {
        let wanted = [id, user].map(String::from);
        let stored: Option<Vec<u8>> =
            self.readers.read(move |db| db.one(GET, wanted.each_ref(), |row| row.get(0))).await?;
        stored.map_or(Ok(None), |stored| of_blob(id, &stored))
    }
}
