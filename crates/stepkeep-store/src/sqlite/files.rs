//! The store as files on a disk: who may read them, whether they are still there, and copies of them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::db::Db;
use super::{Fault, io_error, pragma};
use crate::{Result, SqliteStore, StoreError};

/// Which files a store's path and its log's led to when it was opened. A connection goes on writing to them after they
/// have been deleted or replaced, and nobody would ever see those commits.
pub(super) struct OpenFiles(Vec<(PathBuf, FileId)>);

/// Its device and its inode.
type FileId = (u64, u64);

impl OpenFiles {
    pub(super) fn of(store: &Path) -> Self {
        let files = [store.to_owned(), with_suffix(store, "-wal")];
        Self(files.into_iter().filter_map(|path| file_id(&path).map(|id| (path, id))).collect())
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.0.iter().find(|(path, id)| file_id(path) != Some(*id)) {
            Some((path, _)) => Err(StoreError::Gone(path.clone())),
            None => Ok(()),
        }
    }
}

impl SqliteStore {
    /// Copies a store as it is at one moment, while other processes go on writing. Returns how many runs the copy has.
    pub fn back_up(store: &Path, to: &Path) -> Result<u64> {
        if to.symlink_metadata().is_ok() {
            return Err(StoreError::BackupExists(to.into()));
        }
        // So that no half of a copy ever has the name that was asked for.
        let partial = with_suffix(to, &format!(".{}.partial", std::process::id()));
        let unwritable = |error: io::Error| StoreError::BackupFailed { path: to.into(), reason: error.to_string() };
        File::create_new(&partial).map_err(unwritable)?;
        make_private(&partial, 0o600);
        let copied = copy(store, &partial).map_err(|fault| fault.at(to)).and_then(|runs| {
            File::open(&partial).and_then(|file| file.sync_all()).map_err(unwritable)?;
            fs::rename(&partial, to).map_err(unwritable)?;
            Ok(runs)
        });
        if copied.is_err() {
            let _ = fs::remove_file(&partial);
        }
        copied
    }
}

fn copy(store: &Path, to: &Path) -> Result<u64, Fault> {
    // An absolute path is never taken for a URI.
    let to = std::path::absolute(to).map_err(|error| io_error(to, &error))?;
    let name = to.as_os_str().as_encoded_bytes();
    // A copy that is taken before an upgrade must still serve the older version.
    Db::open_as_it_is(store)?.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
    let copy = Db::open_as_it_is(&to)?.connection;
    pragma(&copy, "PRAGMA journal_mode = WAL")?;
    Ok(copy.query_row("SELECT count(*) FROM runs", [], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

/// A folder that is made for a store is private, and keeps the store out of Git.
pub(super) fn create_folder_of(store: &Path) -> Result<()> {
    let (Some(folder), Some(name)) = (store.parent(), store.file_name()) else { return Ok(()) };
    if folder.as_os_str().is_empty() || folder.is_dir() {
        return Ok(());
    }
    let create = || {
        fs::create_dir_all(folder)?;
        make_private(folder, 0o700);
        fs::write(folder.join(".gitignore"), format!("/.gitignore\n/{}*\n", name.display()))
    };
    create().map_err(|error| io_error(folder, &error))
}

/// Some file systems have no permissions, and a store works there too.
#[cfg(unix)]
pub(super) fn make_private(path: &Path, mode: u32) {
    use std::os::unix::fs::PermissionsExt;
    let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode));
}

#[cfg(not(unix))]
pub(super) fn make_private(_: &Path, _: u32) {}

#[cfg(unix)]
fn file_id(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Windows lets nobody delete a file that is open.
#[cfg(not(unix))]
fn file_id(_: &Path) -> Option<FileId> {
    None
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
