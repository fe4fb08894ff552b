use async_trait::async_trait;
use stepkeep_core::AttachedFile;

use super::MemoryStore;
use crate::{Attachments, Result};

#[async_trait]
impl Attachments for MemoryStore {
    async fn keep(&self, run: &str, file: &AttachedFile) -> Result<()> {
        self.tables().run(run)?.header.attachments.push(file.clone());
        Ok(())
    }

    async fn get(&self, user: &str, id: &str) -> Result<Option<String>> {
        let tables = self.tables();
        let runs = tables.runs.values().filter(|run| run.header.user == user);
        let conversations = tables.attachments.iter().filter(|(conversation, _)| conversation.topic.user == user);
        let mut files = runs.flat_map(|run| &run.header.attachments).chain(conversations.flat_map(|(_, files)| files));
        Ok(files.find(|file| file.attachment.id == id).map(|file| file.base64.clone()))
    }
}
