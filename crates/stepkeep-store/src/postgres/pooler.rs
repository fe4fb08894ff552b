//! Noticing a connection pooler that gives each transaction whichever server connection is free.
//!
//! A store needs sessions of its own, for its settings and to listen. Behind such a pooler its settings would
//! reach other programs' queries, so the check comes before any is made.

use tokio_postgres::{Client, Error, SimpleQueryMessage};

/// Whether two new connections to one host share the server's processes, or move between them.
pub(super) async fn is_pooled(one: &Client, other: &Client) -> Result<bool, Error> {
    // In this order, neither a pooler that reuses its last connection nor one that goes round them all can pass.
    let mut processes = Vec::new();
    for client in [one, one, other, other, one] {
        processes.push(server_process(client).await?);
    }
    let (of_one, of_other) = (&processes[0], &processes[2]);
    Ok(of_one == of_other || !processes.iter().eq([of_one, of_one, of_other, of_other, of_one]))
}

/// By a simple query, which leaves no prepared statement behind.
async fn server_process(client: &Client) -> Result<Option<String>, Error> {
    let messages = client.simple_query("SELECT pg_backend_pid()").await?;
    Ok(messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
        _ => None,
    }))
}
