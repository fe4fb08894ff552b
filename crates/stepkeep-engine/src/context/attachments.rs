//! The bytes of attachments, which no journal holds.

use stepkeep_core::{AttachedFile, Attachment};

use super::Context;

impl Context {
    /// It is durable when this returns, so a record can then describe it.
    pub async fn keep_attachment(&self, file: &AttachedFile) {
        if !self.shared.is_dry() {
            self.ask_store(self.shared.engine.store.attachments().keep(&self.run().id, file)).await;
        }
    }

    /// In base64, if the run's user has it. For use within a try at a call.
    pub async fn load_attachment(&self, attachment: &Attachment) -> Option<String> {
        self.ask_store(self.shared.engine.store.attachments().get(self.run().settings.user(), &attachment.id)).await
    }
}
