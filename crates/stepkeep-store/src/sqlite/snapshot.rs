//! A store held still, to be copied.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Fault;
use super::queries::Db;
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

    /// The last that it has given to an end, and to a run.
    pub(crate) fn last_numbers(&self) -> Result<(i64, i64)> {
        let select = "SELECT last_number, coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'runs'), 0) FROM ends";
        let db = self.0.lock();
        Ok(db.one(select, [], |row| row.try_into()).map_err(|fault| fault.at(&db.path))?.unwrap_or_default())
    }

    /// The JSON objects that `SELECT {select}` gives, in arrays of about `size` bytes.
    pub(crate) fn rows(&self, select: &str, size: usize) -> mpsc::Receiver<Result<String>> {
        let ((chunks, rows), db, select) = (mpsc::channel(1), self.0.clone(), format!("SELECT {select}"));
        tokio::task::spawn_blocking(move || {
            let db = db.lock();
            let send = |chunk: &mut Vec<String>| {
                chunks.blocking_send(Ok(format!("[{}]", std::mem::take(chunk).join(",")))).is_ok()
            };
            let read = || {
                let (mut statement, mut chunk, mut bytes) = (db.connection.prepare(&select)?, Vec::new(), 0);
                for row in statement
                    .query_map([], |row| Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned()))?
                {
                    chunk.push(row?);
                    bytes += chunk.last().map_or(0, String::len);
                    if bytes >= size {
                        bytes = 0;
                        if !send(&mut chunk) {
                            return Ok(());
                        }
                    }
                }
                send(&mut chunk);
                Ok(())
            };
            if let Err::<(), Fault>(fault) = read() {
                let _ = chunks.blocking_send(Err(fault.at(&db.path)));
            }
        });
        rows
    }
}
