//! Conversations and their lines.

use async_trait::async_trait;
use rusqlite::params_from_iter;

use super::queries::{Db, failed, limit};
use super::{Fault, SqliteStore};
use crate::conversations::{read_line, topic_key};
use crate::{Conversation, ConversationFilter, Conversations, Line, Result};

const FIND_CONVERSATION: &str =
    "SELECT number FROM conversations WHERE user = ? AND topic = ? AND owner = ? AND remote = ?";

impl Db {
    pub(super) fn add_line(&self, conversation: &Conversation, line: &Line) -> Result<(), Fault> {
        let begin = "INSERT OR IGNORE INTO conversations (user, topic, owner, remote) VALUES (?, ?, ?, ?)";
        self.execute(begin, conversation.key())?;
        let json = serde_json::to_string(line).map_err(failed)?;
        let row = conversation.key().into_iter().chain([json.as_str()]);
        self.execute(
            &format!("INSERT INTO lines (conversation, json) VALUES (({FIND_CONVERSATION}), ?)"),
            params_from_iter(row),
        )
        .map(drop)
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

    async fn lines(&self, conversation: &Conversation) -> Result<Vec<Line>> {
        let conversation = conversation.clone();
        let select = format!("SELECT json FROM lines WHERE conversation = ({FIND_CONVERSATION}) ORDER BY number");
        let lines: Vec<String> =
            self.readers.read(move |db| db.all(&select, conversation.key(), |row| row.get(0))).await?;
        lines.iter().map(|json| read_line(json)).collect()
    }

    async fn delete(&self, conversation: &Conversation) -> Result<bool> {
        let conversation = conversation.clone();
        let delete = move |db: &Db| {
            if !db.holders(&topic_key(&conversation.topic))?.is_empty() {
                return Ok(false);
            }
            db.execute(&format!("DELETE FROM lines WHERE conversation = ({FIND_CONVERSATION})"), conversation.key())?;
            db.execute(&format!("DELETE FROM conversations WHERE number = ({FIND_CONVERSATION})"), conversation.key())?;
            Ok(true)
        };
        self.writer.write(delete).await
    }
}
