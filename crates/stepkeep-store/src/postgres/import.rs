//! Copying a SQLite store in, table by table and in one transaction.

use std::path::Path;

use super::PostgresStore;
use super::values::get;
use crate::sqlite::Snapshot;
use crate::{Result, StoreError};

/// About how many bytes go in one statement.
const BYTES_PER_STATEMENT: usize = 4 << 20;

/// Each table, with the SQLite query that gives its rows as JSON. The cache is left behind.
/// A width is cut to the most that PostgreSQL's column holds.
const TABLES: &[(&str, &str)] = &[
    (
        "runs",
        "json_object('number', number, 'id', id, 'flow', flow, 'needs', needs, 'status', status, 'created', created, \
           'updated', updated, 'last', last, 'ended', ended, 'wake_at', iif(status = 'waiting', wake_at, NULL), \
           'owner', owner, 'claims', claims, 'gated', gated, 'queue', queue, 'place', place, \
           'width', min(width, 2147483647), 'user', user, 'original', original, 'family', family, \
           'end_number', end_number, 'indexed', indexed) FROM runs",
    ),
    (
        "journal",
        "json_object('position', position, 'time', time, 'entry', entry, \
           'blobs', iif(json_valid(entry), (SELECT group_concat(value ->> 1) FROM json_each(entry, '$.blobs')), NULL)) FROM journal",
    ),
    ("blobs", "json_object('hash', lower(hex(hash)), 'json', json) FROM blobs"),
    ("blob_uses", "json_object('run', run, 'hash', lower(hex(hash))) FROM blob_uses JOIN blobs ON number = blob"),
    ("gates", "json_object('run', run, 'gate', gate) FROM gates"),
    ("inbox", "json_object('run', run, 'number', number, 'mail', mail) FROM inbox"),
    ("checkpoints", "json_object('run', run, 'fold', fold) FROM checkpoints"),
    (
        "conversations",
        "json_object('number', number, 'user', user, 'topic', topic, 'owner', owner, 'remote', remote) FROM conversations",
    ),
    ("lines", "json_object('conversation', conversation, 'number', number, 'json', json) FROM lines"),
    (
        "conversation_blobs",
        "json_object('conversation', conversation, 'hash', lower(hex(hash))) FROM conversation_blobs JOIN blobs ON number = blob",
    ),
    (
        "writes",
        "json_object('run', run, 'seq', seq, 'family', family, 'writer', writer, 'place', place, 'request', request) FROM writes",
    ),
    ("summaries", "json_object('run', run, 'seq', seq, 'json', json, 'search', search) FROM summaries"),
    ("terms", "json_object('term', term, 'run', run) FROM terms"),
    (
        "gate_summaries",
        "json_object('rank', rank, 'run', run, 'gate', gate, 'search', search, 'json', json) FROM gate_summaries",
    ),
    (
        "daily_usage",
        "json_object('day', day, 'flow', flow, 'model', model, 'user', user, 'runs', runs, 'failures', failures, \
           'model_calls', model_calls, 'unpriced_calls', unpriced_calls, 'input_tokens', input_tokens, \
           'output_tokens', output_tokens, 'nano_usd', nano_usd, 'gates', gates, 'gate_ms', gate_ms) FROM daily_usage",
    ),
    (
        "items",
        "json_object('namespace', namespace, 'key', key, 'value', value, 'user', user, 'expires', expires) FROM items",
    ),
    ("tallies", "json_object('key', key, 'count', count, 'expires', expires) FROM tallies"),
    ("marks", "json_object('key', key, 'value', value) FROM marks"),
];

impl PostgresStore {
    /// Returns how many runs it has copied. This store must be empty, and the other one idle.
    pub async fn import(&self, file: &Path) -> Result<u64> {
        let source = Snapshot::of(file)?;
        let failed = |error| self.db.writes.failed(&error);
        let mut client = self.db.writes.connect().await?.client;
        let transaction = client.transaction().await.map_err(failed)?;
        let lock = "LOCK runs, conversations, marks, tallies, items IN EXCLUSIVE MODE";
        transaction.batch_execute(lock).await.map_err(failed)?;
        let any_row = "(SELECT FROM runs UNION ALL SELECT FROM conversations UNION ALL SELECT FROM items) LIMIT 1";
        if !transaction.query(any_row, &[]).await.map_err(failed)?.is_empty() {
            return Err(StoreError::Occupied(self.db.address.shown.clone()));
        }
        let clear = "DELETE FROM marks; DELETE FROM tallies; DELETE FROM daily_usage";
        transaction.batch_execute(clear).await.map_err(failed)?;
        for (table, select) in TABLES {
            let insert =
                format!("INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::text::json)");
            let mut chunks = source.rows(select, BYTES_PER_STATEMENT);
            while let Some(chunk) = chunks.recv().await {
                transaction.execute(&insert, &[&chunk?]).await.map_err(failed)?;
            }
        }
        for table in ["runs", "inbox", "conversations", "lines"] {
            let set_sequence = format!(
                "SELECT setval(pg_get_serial_sequence('{table}', 'number'), max(number)) FROM {table}; ANALYZE {table}"
            );
            transaction.batch_execute(&set_sequence).await.map_err(failed)?;
        }
        // Marks and families can name the numbers of runs that have been removed, which must not be given again.
        let set_sequences = "SELECT setval('ends', greatest($1::bigint, 1)), setval(pg_get_serial_sequence('runs', 'number'), greatest($2::bigint, 1))";
        let (last_end, last_run) = source.last_numbers()?;
        transaction.execute(set_sequences, &[&last_end, &last_run]).await.map_err(failed)?;
        let runs: i64 = get(&transaction.query_one("SELECT count(*) FROM runs", &[]).await.map_err(failed)?, 0)?;
        transaction.commit().await.map_err(failed).map(|()| runs.unsigned_abs())
    }
}
