//! A store held still, to be copied.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Fault;
use super::db::Db;
use crate::{Result, StoreError};

/// Nothing else can write to the store for as long as this lasts.
pub(crate) struct Snapshot(Arc<Mutex<Db>>);

impl Snapshot {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let db = Db::open(path)?;
        db.execute("BEGIN IMMEDIATE", []).map_err(|fault| fault.at(path))?;
        match db.owners.alive().pop() {
            Some(owner) => Err(StoreError::InUse { path: path.into(), owner }),
            None => Ok(Self(Arc::new(Mutex::new(db)))),
        }
    }

    /// The last numbers that the store has given to an end and to a run.
    pub(crate) fn last_numbers(&self) -> Result<(i64, i64)> {
        let select = "SELECT last_number, coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'runs'), 0) FROM ends";
        let db = self.0.lock();
        Ok(db.one(select, [], |row| row.try_into()).map_err(|fault| fault.at(&db.path))?.unwrap_or_default())
    }

    /// The JSON objects that `SELECT {select}` gives, in arrays of about `size` bytes.
    pub(crate) fn rows(&self, select: &str, size: usize) -> mpsc::Receiver<Result<String>> {
        let (chunks, receiver) = mpsc::channel(1);
        let (db, select) = (self.0.clone(), format!("SELECT {select}"));
        tokio::task::spawn_blocking(move || {
            let db = db.lock();
            if let Err(fault) = send_rows(&db, &select, size, &chunks) {
                let _ = chunks.blocking_send(Err(fault.at(&db.path)));
            }
        });
        receiver
    }
}

/// It stops early if the receiver has been dropped.
fn send_rows(db: &Db, select: &str, size: usize, chunks: &mpsc::Sender<Result<String>>) -> Result<(), Fault> {
    let send = |rows: &[String]| chunks.blocking_send(Ok(format!("[{}]", rows.join(",")))).is_ok();
    let mut statement = db.connection.prepare(select)?;
    let rows = statement.query_map([], |row| Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned()))?;
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    for row in rows {
        let row = row?;
        bytes += row.len();
        chunk.push(row);
        if bytes >= size {
            if !send(&chunk) {
                return Ok(());
            }
            chunk.clear();
            bytes = 0;
        }
    }
    send(&chunk);
    Ok(())
}
