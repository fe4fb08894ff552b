//! Leaving nothing of what has been removed.

use super::db::Db;
use super::{Fault, pragma};
use crate::StoreError;

impl Db {
    pub(super) fn compact(&self) -> Result<(), Fault> {
        self.execute("DELETE FROM inbox WHERE run NOT IN (SELECT number FROM runs)", [])?;
        // First, since it needs no room, and gives some back on a disk that is nearly full.
        pragma(&self.connection, "PRAGMA incremental_vacuum")?;
        self.empty_log()?;
        // `secure_delete` misses the copies that rows leave behind when they move between pages, so all pages are
        // written anew. The scratch copy is as large as the store, and so is not kept in memory.
        self.connection.execute_batch("PRAGMA temp_store = FILE")?;
        let rewritten = self.connection.execute_batch("VACUUM");
        self.connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        rewritten?;
        self.empty_log()
    }

    fn empty_log(&self) -> Result<(), Fault> {
        let is_blocked = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if is_blocked { Err(StoreError::Locked(self.path.clone()).into()) } else { Ok(()) }
    }
}
