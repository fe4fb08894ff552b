//! Conversations and their lines.

use async_trait::async_trait;
use tokio_postgres::types::ToSql;

use super::PostgresStore;
use super::values::{first_value, get, without_nul};
use crate::conversations::{read_line, topic_key};
use crate::{Conversation, ConversationFilter, Conversations, Line, Result};

#[async_trait]
impl Conversations for PostgresStore {
    async fn list(&self, filter: ConversationFilter) -> Result<Vec<(u64, Conversation)>> {
        let given = ["\"user\"", "topic", "owner", "remote"].into_iter().zip(filter.key());
        let (columns, values): (Vec<_>, Vec<_>) =
            given.filter_map(|(column, value)| Some((column, without_nul(value?)))).unzip();
        let select = format!(
            "SELECT number, \"user\", topic, owner, remote FROM conversations WHERE number{narrow} > $1{} ORDER BY number{narrow} LIMIT $2",
            columns.iter().zip(3..).map(|(column, at)| format!(" AND {column} = ${at}")).collect::<String>(),
            narrow = if filter.user.is_some() { " + 0" } else { "" },
        );
        let (after, limit) =
            (i64::try_from(filter.after).unwrap_or(i64::MAX), filter.limit.and_then(|limit| i64::try_from(limit).ok()));
        let mut params: Vec<&(dyn ToSql + Sync)> = vec![&after, &limit];
        params.extend(values.iter().map(|value| value as &(dyn ToSql + Sync)));
        let read = |row| {
            Ok((
                get::<i64>(row, 0)?.unsigned_abs(),
                Conversation::of_key([get(row, 1)?, get(row, 2)?, get(row, 3)?, get(row, 4)?]),
            ))
        };
        self.db.reads.query(&select, &params).await?.iter().map(read).collect()
    }

    async fn lines_from(&self, conversation: &Conversation, first: u64) -> Result<Vec<(u64, Line)>> {
        let select = "SELECT number, json FROM lines WHERE number >= $5 AND conversation = \
            (SELECT number FROM conversations WHERE (\"user\", topic, owner, remote) = ($1, $2, $3, $4)) ORDER BY number";
        let [user, topic, owner, remote] = conversation.key().map(without_nul);
        let rows = self.db.reads.query(select, &[&user, &topic, &owner, &remote, &first.cast_signed()]).await?;
        rows.iter().map(|row| Ok((get::<i64>(row, 0)?.unsigned_abs(), read_line(get(row, 1)?)?))).collect()
    }

    async fn delete(&self, conversation: &Conversation) -> Result<bool> {
        let (topic, key) = (topic_key(&conversation.topic), conversation.key().map(without_nul).to_vec());
        let rows = self.db.writes.query("SELECT delete_conversation($1, $2)", &[&topic, &key]).await?;
        Ok(first_value(&rows)? == Some(true))
    }
}
