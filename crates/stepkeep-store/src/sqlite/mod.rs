//! The SQLite store: one file, shared by any number of processes on one machine.

mod attachments;
mod compact;
mod conversations;
mod db;
mod families;
mod files;
mod index;
mod items;
mod ledger;
mod lists;
mod owner;
mod readers;
mod runs;
mod schema;
mod snapshot;
mod writer;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode};
use stepkeep_core::{Record, Status};

use self::db::Db;
use self::readers::Readers;
pub(crate) use self::snapshot::Snapshot;
use self::writer::Writer;
use crate::{
    Amendment, Appended, Attachments, Batch, Cached, Claim, Conversations, Created, DueQuery, Families, Filter, Header,
    Index, Items, Lease, Ledger, Mail, Owner, Posted, Result, Store, StoreError, Summary, Taken, codec,
};

/// In records. A larger batch always goes to the writer's thread, since its run has other work to do meanwhile.
const MAX_SMALL_BATCH: usize = 12;

pub struct SqliteStore {
    /// They close first, so that the writer is the last connection and can fold the log into the file.
    readers: Readers,
    writer: Writer,
}

impl SqliteStore {
    /// Opens the store, creating it and its folder if need be, and brings it to the current format.
    pub fn open(path: &Path) -> Result<Self> {
        let db = Db::open(path)?;
        Ok(Self { readers: Readers::start(&db)?, writer: Writer::start(db)? })
    }
}

/// A fault inside this module, before the store's path is known to the message.
enum Fault {
    Sqlite(rusqlite::Error),
    Store(StoreError),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Fault {
    fn at(self, path: &Path) -> StoreError {
        let error = match self {
            Self::Sqlite(error) => error,
            Self::Store(error) => return error,
        };
        let path = PathBuf::from(path);
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => StoreError::Full(path),
            Some(ErrorCode::NotADatabase) => StoreError::NotAStore(path),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::Locked(path),
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                StoreError::Unwritable { path, reason: "it or its folder is read-only".into() }
            }
            Some(ErrorCode::SystemIoFailure) => StoreError::Failed(format!(
                "{}: {error}; check that the disk has space and is sound, then try again",
                path.display()
            )),
            _ => StoreError::Failed(format!("{}: {error}", path.display())),
        }
    }
}

fn io_error(path: &Path, error: &std::io::Error) -> StoreError {
    match error.kind() {
        std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => StoreError::Full(path.into()),
        _ => StoreError::Unwritable { path: path.into(), reason: error.to_string() },
    }
}

fn pragma(connection: &Connection, statement: &str) -> rusqlite::Result<()> {
    let mut statement = connection.prepare(statement)?;
    let mut rows = statement.query([])?;
    while rows.next()?.is_some() {}
    Ok(())
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, header: Header, first: Record) -> Result<bool> {
        let first = codec::encode(&first)?;
        self.writer.write(move |db| db.create(&header, &first, false)).await.map(|made| made != Created::IdTaken)
    }

    async fn create_to_drive(&self, header: Header, first: Record) -> Result<Created> {
        let first = codec::encode(&first)?;
        self.writer.write_quickly(move |db| db.create(&header, &first, true)).await
    }

    async fn claim_due(&self, due: DueQuery) -> Result<Vec<Taken>> {
        // A reader does the search, which mostly finds nothing and so need not hold any commit up.
        let now = due.now;
        let candidates = self.readers.read(move |db| db.due(&due)).await?;
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let claim = move |db: &Db| {
            let mut taken = Vec::new();
            for id in &candidates {
                // Another process may have driven it, or removed it, since the search.
                match db.summary(id) {
                    Ok(run) if run.is_due(now) => taken.extend(db.claim(id, false)?.taken()),
                    Ok(_) | Err(Fault::Store(StoreError::NoSuchRun(_))) => {}
                    Err(fault) => return Err(fault),
                }
            }
            Ok(taken)
        };
        self.writer.write(claim).await
    }

    async fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        let id = id.to_owned();
        self.writer.write(move |db| db.claim(&id, revive)).await
    }

    async fn append(&self, lease: &Lease, batch: &Batch) -> Result<Appended> {
        // Encoded here, since all runs wait for the writer's one thread.
        let records = batch.records.iter().map(codec::encode).collect::<Result<Vec<_>>>()?;
        let (lease, batch) = (lease.clone(), batch.without_records());
        let is_small = records.len() <= MAX_SMALL_BATCH;
        let append = move |db: &Db| db.append(&lease, &records, &batch);
        if is_small { self.writer.write_quickly(append).await } else { self.writer.write(append).await }
    }

    async fn amend(&self, id: &str, mut amendment: Amendment) -> Result<bool> {
        let records = std::mem::take(&mut amendment.records).iter().map(codec::encode).collect::<Result<Vec<_>>>()?;
        let id = id.to_owned();
        self.writer.write(move |db| db.amend(&id, &records, &amendment)).await
    }

    async fn abandon(&self, lease: &Lease) -> Result<()> {
        let own = lease.clone();
        // Nothing else would free it while this process lives.
        self.writer.write(move |db| db.abandon(&own)).await.inspect_err(|_| self.writer.abandon_later(lease.clone()))
    }

    async fn post(&self, id: &str, mail: Mail) -> Result<Posted> {
        let id = id.to_owned();
        self.writer.write(move |db| db.post(&id, &mail)).await
    }

    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        let id = id.to_owned();
        self.readers.read(move |db| db.inbox(&id)).await
    }

    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()> {
        self.writer.watch(lease.run.clone(), after).await
    }

    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let id = id.to_owned();
        self.readers.read(move |db| db.read(&id, after, limit)).await
    }

    async fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        let id = id.to_owned();
        self.readers.read(move |db| db.checkpoint(&id)).await
    }

    async fn summary(&self, id: &str) -> Result<Summary> {
        let id = id.to_owned();
        self.readers.read(move |db| db.summary(&id)).await
    }

    async fn list(&self, filter: Filter) -> Result<Vec<Summary>> {
        self.readers.read(move |db| db.list(&filter)).await
    }

    async fn count(&self, status: Status) -> Result<u64> {
        self.readers.read(move |db| db.count(status)).await
    }

    async fn backlog(&self) -> Result<u64> {
        self.readers.read(Db::backlog).await
    }

    async fn last_end_number(&self, flow: &str) -> Result<u64> {
        let flow = flow.to_owned();
        self.readers.read(move |db| db.last_end_number(&flow)).await
    }

    async fn owners(&self) -> Result<Vec<Owner>> {
        self.readers.read(Db::live_owners).await
    }

    async fn cache_put(&self, id: &str, key: &str, cached: Cached) -> Result<()> {
        let (id, key) = (id.to_owned(), key.to_owned());
        self.writer.write(move |db| db.cache_put(&id, &key, &cached)).await
    }

    async fn cache_get(&self, key: &str) -> Result<Option<Cached>> {
        let key = key.to_owned();
        self.readers.read(move |db| db.cache_get(&key)).await
    }

    async fn remove(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        self.writer.write(move |db| db.remove(&id)).await
    }

    async fn compact(&self) -> Result<()> {
        let compacted = self.writer.outside_transaction(Db::compact).await;
        compacted.map_err(|error| StoreError::NotErased(Box::new(error)))
    }

    fn conversations(&self) -> &dyn Conversations {
        self
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    fn families(&self) -> &dyn Families {
        self
    }

    fn index(&self) -> &dyn Index {
        self
    }

    fn attachments(&self) -> &dyn Attachments {
        self
    }

    fn items(&self) -> &dyn Items {
        self
    }
}
