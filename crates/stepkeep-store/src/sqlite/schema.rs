//! Opening a file as a store, and moving it to the current format.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, params};
use stepkeep_core::Record;

use super::db::Db;
use super::owner::Owners;
use super::{Fault, files, io_error, pragma};
use crate::format_2::{RunFacts, find_families, writes_in};
use crate::{Result, StoreError};

/// Marks the file as ours: "Stkp".
const APPLICATION_ID: u32 = 0x5374_6B70;

/// How long to wait for another process's transaction.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A script, and then whatever must be read from the journals.
type Migration = (&'static str, fn(&Db) -> Result<(), Fault>);

/// The one at position N moves a store from format N to N + 1. A released one never changes.
const MIGRATIONS: &[Migration] =
    &[(include_str!("format_1.sql"), |_| Ok(())), (include_str!("format_2.sql"), fill_format_2)];

impl Db {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let db = Self::open_as_it_is(path)?;
        db.migrate(MIGRATIONS).map_err(|fault| fault.at(path))?;
        Ok(db)
    }

    /// In any format that this version knows.
    pub(super) fn open_as_it_is(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(StoreError::NotAStore(path.into()));
        }
        files::create_folder_of(path)?;
        let connection = connect(path).map_err(|fault| fault.at(path))?;
        // All processes agree on the real path.
        let path = path.canonicalize().map_err(|error| io_error(path, &error))?;
        Ok(Self { connection, owners: Arc::new(Owners::beside(&path)), path })
    }

    /// Another connection of the same owner.
    pub(super) fn reopen(&self) -> Result<Self> {
        Ok(Self { owners: self.owners.clone(), ..Self::open_as_it_is(&self.path)? })
    }

    /// After an error, closing the connection undoes it.
    fn migrate(&self, migrations: &[Migration]) -> Result<(), Fault> {
        let connection = &self.connection;
        match format_of(connection, &self.path, migrations.len())? {
            found if found == migrations.len() => return Ok(()),
            0 => {
                // A page of the default size holds only three values of 1 KiB, and a quarter of it stays empty.
                pragma(connection, "PRAGMA page_size = 8192")?;
                use_write_ahead_log(connection)?;
            }
            // A copy may have lost its log.
            _ => use_write_ahead_log(connection)?,
        }
        connection.execute_batch("BEGIN IMMEDIATE")?;
        // Another process may have got here first.
        let found = format_of(connection, &self.path, migrations.len())?;
        if (1..migrations.len()).contains(&found)
            && let Some(owner) = self.owners.alive().pop()
        {
            return Err(StoreError::UsedByOlder { store: self.path.display().to_string(), owner }.into());
        }
        for (script, fill) in &migrations[found..] {
            connection.execute_batch(script)?;
            fill(self)?;
        }
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", migrations.len() as u32)?;
        Ok(connection.execute_batch("COMMIT")?)
    }
}

fn fill_format_2(db: &Db) -> Result<(), Fault> {
    let read = |id: &str, limit| -> Result<Option<Vec<Record>>, Fault> {
        match db.read(id, 0, limit) {
            Ok(records) => Ok(Some(records)),
            Err(Fault::Store(_)) => Ok(None),
            Err(fault) => Err(fault),
        }
    };
    let mut runs = Vec::new();
    for (number, id) in
        db.all::<(i64, String)>("SELECT number, id FROM runs ORDER BY number", [], |row| row.try_into())?
    {
        let first = read(&id, 1)?.unwrap_or_default();
        runs.push(RunFacts::new(number, id, first.first()));
    }
    find_families(&mut runs);
    for RunFacts { number, id, user, original, family } in runs {
        let update = "UPDATE runs SET user = ?, original = ?, family = ? WHERE number = ?";
        db.execute(update, params![user, original, family, number])?;
        if family.is_some() {
            for write in writes_in(read(&id, usize::MAX)?) {
                db.add_write(&id, &write)?;
            }
        }
    }
    Ok(())
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    // An absolute path is never taken for `:memory:` or a URI.
    let absolute = std::path::absolute(path).map_err(|error| io_error(path, &error))?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let is_new = !absolute.exists();
    let connection = Connection::open_with_flags(&absolute, flags)?;
    if is_new {
        // SQLite gives its log the same permissions.
        files::make_private(&absolute, 0o600);
    }
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Or else a statement is planned again each time that its `LIMIT` is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    format_of(&connection, path, MIGRATIONS.len())?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 8388608; \
         PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON",
    )?;
    Ok(connection)
}

/// Zero for an empty file.
fn format_of(connection: &Connection, path: &Path, known: usize) -> Result<usize, Fault> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    let header: (i64, i64, i64) = connection.query_row(query, [], |row| row.try_into())?;
    match (header, u32::try_from(header.1)) {
        // SQLite takes a file of one byte for an empty database.
        ((0, 0, 0), _) if path.metadata().is_ok_and(|file| file.len() != 1) => Ok(0),
        ((id, ..), Ok(found)) if id == i64::from(APPLICATION_ID) => match found as usize {
            format if format <= known => Ok(format),
            _ => Err(StoreError::Newer { path: path.into(), found, known: known as u32 }.into()),
        },
        _ => Err(StoreError::NotAStore(path.into()).into()),
    }
}

/// SQLite does not wait for the lock that this change needs, so processes that start together retry.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        let changed = pragma(connection, "PRAGMA auto_vacuum = INCREMENTAL")
            .and_then(|()| pragma(connection, "PRAGMA journal_mode = WAL"));
        match changed {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && began.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            other => return other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn try_open(path: &Path, scripts: &[&'static str]) -> Result<Connection> {
        let migrations: Vec<Migration> = scripts.iter().map(|script| (*script, MIGRATIONS[0].1)).collect();
        let db = Db::open_as_it_is(path)?;
        db.migrate(&migrations).map_err(|fault| fault.at(path))?;
        Ok(db.connection)
    }

    fn number(connection: &Connection, query: &str) -> i64 {
        connection.query_row(query, [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn a_migration_keeps_the_data_and_happens_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let first = "CREATE TABLE t (a); INSERT INTO t VALUES (7)";
        try_open(&path, &[first]).unwrap();

        try_open(&path, &[first, "UPDATE t SET a = 0; nonsense"]).unwrap_err();
        assert_eq!(number(&try_open(&path, &[first]).unwrap(), "SELECT a FROM t"), 7);

        let moved = try_open(&path, &[first, "ALTER TABLE t ADD b DEFAULT 1"]).unwrap();
        assert_eq!(number(&moved, "SELECT a + b FROM t"), 8);
        assert!(matches!(try_open(&path, &[first]), Err(StoreError::Newer { found: 2, known: 1, .. })));
    }

    #[test]
    fn a_file_that_is_no_store_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let [text, byte, other] = ["notes.txt", "byte", "other.db"].map(|name| folder.path().join(name));
        std::fs::write(&text, "some notes\n".repeat(200)).unwrap();
        std::fs::write(&byte, "x").unwrap();
        Connection::open(&other).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
        for path in [text, byte, other] {
            let before = std::fs::read(&path).unwrap();
            assert!(matches!(Db::open(&path), Err(StoreError::NotAStore(_))), "{path:?}");
            assert_eq!(std::fs::read(&path).unwrap(), before);
        }
    }

    #[test]
    fn every_connection_flushes_each_commit() {
        let folder = tempfile::tempdir().unwrap();
        for _ in ["new", "reopened"] {
            let connection = Db::open(&folder.path().join("store.db")).unwrap().connection;
            assert_eq!(number(&connection, "PRAGMA synchronous"), 2);
            assert_eq!(number(&connection, "SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
        }
    }
}
