//! Conversations and their lines.

use async_trait::async_trait;
use rusqlite::{params, params_from_iter};

use super::db::{Db, failed, limit};
use super::{Fault, SqliteStore};
use crate::attachments::ids_in;
use crate::conversations::{read_line, topic_key};
use crate::{Conversation, ConversationFilter, Conversations, Line, Result};

impl Db {
    pub(super) fn add_line(&self, run: i64, conversation: &Conversation, line: &Line) -> Result<(), Fault> {
        let number = match self.find_conversation(conversation)? {
            Some(number) => number,
            None => {
                let begin = "INSERT INTO conversations (user, topic, owner, remote) VALUES (?, ?, ?, ?)";
                self.execute(begin, conversation.key())?;
                self.connection.last_insert_rowid()
            }
        };
        let json = serde_json::to_string(line).map_err(failed)?;
        self.execute("INSERT INTO lines (conversation, json) VALUES (?, ?)", params![number, json])?;
        for id in ids_in(line) {
            let keep = "INSERT OR IGNORE INTO conversation_blobs SELECT ?, blob FROM blob_uses \
                        WHERE run = ? AND blob = (SELECT number FROM blobs WHERE hash = unhex(?))";
            self.execute(keep, params![number, run, id])?;
        }
        Ok(())
    }

    fn find_conversation(&self, conversation: &Conversation) -> Result<Option<i64>, Fault> {
        let select = "SELECT number FROM conversations WHERE user = ? AND topic = ? AND owner = ? AND remote = ?";
        self.one(select, conversation.key(), |row| row.get(0))
    }
}

#[async_trait]
impl Conversations for SqliteStore {
    async fn list(&self, filter: ConversationFilter) -> Result<Vec<(u64, Conversation)>> {
        let list = move |db: &Db| {
            let given = || {
                ["user", "topic", "owner", "remote"].into_iter().zip(filter.key()).filter(|(_, value)| value.is_some())
            };
            let select = format!(
                "SELECT number, user, topic, owner, remote FROM conversations WHERE number > {}{} ORDER BY number LIMIT {}",
                filter.after,
                given().map(|(column, _)| format!(" AND {column} = ?")).collect::<String>(),
                limit(filter.limit),
            );
            db.all(&select, params_from_iter(given().map(|(_, value)| value)), |row| {
                let (number, user, topic, owner, remote): (i64, _, _, _, _) = row.try_into()?;
                Ok((number.unsigned_abs(), Conversation::of_key([user, topic, owner, remote])))
            })
        };
        self.readers.read(list).await
    }

    async fn lines_from(&self, conversation: &Conversation, first: u64) -> Result<Vec<(u64, Line)>> {
        let conversation = conversation.clone();
        let read = move |db: &Db| {
            let select = "SELECT number, json FROM lines WHERE conversation = ? AND number >= ? ORDER BY number";
            db.all(select, params![db.find_conversation(&conversation)?, first.cast_signed()], |row| row.try_into())
        };
        let lines: Vec<(i64, String)> = self.readers.read(read).await?;
        lines.iter().map(|(number, json)| Ok((number.unsigned_abs(), read_line(json)?))).collect()
    }

    async fn delete(&self, conversation: &Conversation) -> Result<bool> {
        let conversation = conversation.clone();
        let delete = move |db: &Db| {
            if !db.holders(&topic_key(&conversation.topic))?.is_empty() {
                return Ok(false);
            }
            let number = db.find_conversation(&conversation)?;
            for delete in [
                "DELETE FROM blobs WHERE number IN (SELECT blob FROM conversation_blobs WHERE conversation = ?1) \
                 AND NOT EXISTS (SELECT 1 FROM conversation_blobs WHERE blob = blobs.number AND conversation <> ?1) \
                 AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = blobs.number)",
                "DELETE FROM conversation_blobs WHERE conversation = ?",
                "DELETE FROM lines WHERE conversation = ?",
                "DELETE FROM conversations WHERE number = ?",
            ] {
                db.execute(delete, [number])?;
            }
            Ok(true)
        };
        self.writer.write(delete).await
    }
}
