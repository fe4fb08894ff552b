//! What is kept beside the runs: conversations and the ledger.

use async_trait::async_trait;
use rusqlite::{params, params_from_iter};

use super::queries::{Db, failed, limit};
use super::{Fault, SqliteStore};
use crate::conversations::{read_line, topic_key};
use crate::{Conversation, ConversationFilter, Conversations, Ledger, Line, Result, Tallied, Tally};

const NAMED: &str = "SELECT number FROM conversations WHERE user = ? AND topic = ? AND owner = ? AND remote = ?";

impl Db {
    pub(super) fn add_line(&self, conversation: &Conversation, line: &Line) -> Result<(), Fault> {
        let begin = "INSERT OR IGNORE INTO conversations (user, topic, owner, remote) VALUES (?, ?, ?, ?)";
        self.execute(begin, conversation.key())?;
        let json = serde_json::to_string(line).map_err(failed)?;
        let row = conversation.key().into_iter().chain([json.as_str()]);
        self.execute(&format!("INSERT INTO lines (conversation, json) VALUES (({NAMED}), ?)"), params_from_iter(row))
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
        self.writer.read(list).await
    }

    async fn lines(&self, conversation: &Conversation) -> Result<Vec<Line>> {
        let conversation = conversation.clone();
        let select = format!("SELECT json FROM lines WHERE conversation = ({NAMED}) ORDER BY number");
        let lines: Vec<String> =
            self.writer.read(move |db| db.all(&select, conversation.key(), |row| row.get(0))).await?;
        lines.iter().map(|json| read_line(json)).collect()
    }

    async fn delete(&self, conversation: &Conversation) -> Result<bool> {
        let conversation = conversation.clone();
        let delete = move |db: &Db| {
            if db.holder(&topic_key(&conversation.topic))?.is_some() {
                return Ok(false);
            }
            db.execute(&format!("DELETE FROM lines WHERE conversation = ({NAMED})"), conversation.key())?;
            db.execute(&format!("DELETE FROM conversations WHERE number = ({NAMED})"), conversation.key())?;
            Ok(true)
        };
        self.writer.write(delete).await
    }
}

#[async_trait]
impl Ledger for SqliteStore {
    async fn tally(&self, tally: Tally) -> Result<Tallied> {
        let add = move |db: &Db| {
            db.execute("DELETE FROM tallies WHERE expires <= ?", [tally.now.millis()])?;
            let count: i64 =
                db.one("SELECT count FROM tallies WHERE key = ?", [&tally.key], |row| row.get(0))?.unwrap_or(0);
            let sum = count.saturating_add(tally.amount);
            if tally.limit.is_some_and(|limit| sum > limit) {
                return Ok(Tallied::Refused(count));
            }
            db.execute("REPLACE INTO tallies VALUES (?, ?, ?)", params![tally.key, sum, tally.expires.millis()])?;
            Ok(Tallied::Added)
        };
        self.writer.write(add).await
    }

    async fn mark(&self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        self.writer.read(move |db| db.one("SELECT value FROM marks WHERE key = ?", [key], |row| row.get(0))).await
    }

    async fn move_mark(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let (key, old, new) = (key.to_owned(), old.map(String::from), new.to_owned());
        let change = move |db: &Db| match &old {
            Some(old) => db.execute("UPDATE marks SET value = ? WHERE key = ? AND value = ?", [&new, &key, old]),
            None => db.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", [&key, &new]),
        };
        Ok(self.writer.write(change).await? == 1)
    }
}
