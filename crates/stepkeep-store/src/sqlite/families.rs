//! The writes of runs and their forks.

use async_trait::async_trait;
use rusqlite::params;
use stepkeep_core::{Reused, Write};

use super::db::Db;
use super::{Fault, SqliteStore};
use crate::{Families, Result, StoreError};

impl Db {
    fn other_writer(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>, Fault> {
        let ways_to_match =
            [("place", &write.place, reused.same_place), ("request", &write.request, reused.same_request)];
        for (column, digest, reused) in ways_to_match {
            let select = format!(
                "SELECT writer FROM runs JOIN writes USING (family) \
                 WHERE id = ? AND run <> number AND writes.{column} = ? ORDER BY run, seq LIMIT 1 OFFSET ?"
            );
            if let Some(writer) = self.one(&select, params![id, digest, reused.cast_signed()], |row| row.get(0))? {
                return Ok(Some(writer));
            }
        }
        Ok(None)
    }

    pub(super) fn add_write(&self, id: &str, write: &Write) -> Result<(), Fault> {
        let insert = "INSERT OR IGNORE INTO writes SELECT number, ?, family, id, ?, ? FROM runs WHERE id = ? AND family IS NOT NULL";
        self.execute(insert, params![write.seq.cast_signed(), write.place, write.request, id]).map(drop)
    }
}

#[async_trait]
impl Families for SqliteStore {
    async fn create(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        let create =
            move |db: &Db| match db.execute("UPDATE runs SET family = coalesce(family, number) WHERE id = ?", [&id])? {
                0 => Err(StoreError::NoSuchRun(id.clone()).into()),
                _ => Ok(()),
            };
        self.writer.write(create).await
    }

    async fn other_writer(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let (id, write) = (id.to_owned(), write.clone());
        self.readers.read(move |db| db.other_writer(&id, &write, reused)).await
    }

    async fn claim_write(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let (id, write) = (id.to_owned(), write.clone());
        let claim = move |db: &Db| {
            let listed = "SELECT 1 FROM runs JOIN writes ON run = number WHERE id = ? AND seq = ?";
            if db.one(listed, params![id, write.seq.cast_signed()], |_| Ok(()))?.is_some() {
                return Ok(None);
            }
            let other = db.other_writer(&id, &write, reused)?;
            if other.is_none() {
                db.add_write(&id, &write)?;
            }
            Ok(other)
        };
        self.writer.write(claim).await
    }

    async fn add_writes(&self, id: &str, writes: &[Write]) -> Result<()> {
        let (id, writes) = (id.to_owned(), writes.to_vec());
        self.writer.write(move |db| writes.iter().try_for_each(|write| db.add_write(&id, write))).await
    }

    async fn remove_write(&self, id: &str, write: &Write) -> Result<()> {
        let (id, seq) = (id.to_owned(), write.seq.cast_signed());
        let delete = "DELETE FROM writes WHERE run = (SELECT number FROM runs WHERE id = ?) AND seq = ?";
        self.writer.write(move |db| db.execute(delete, params![id, seq]).map(drop)).await
    }
}
