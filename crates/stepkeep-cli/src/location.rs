//! Where the store is: in a file, or in PostgreSQL.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use stepkeep_agent::Host;
use stepkeep_store::{PostgresStore, SqliteStore, Store, StoreError, without_password};

pub(crate) enum Location {
    File(PathBuf),
    /// A URL that cannot be used is an error only for a command that needs the store.
    Postgres {
        shown: String,
        store: Result<Arc<PostgresStore>, StoreError>,
    },
}

impl Location {
    /// It opens nothing.
    pub(crate) fn new(named: OsString, lease: Duration, host: &mut Host) -> Self {
        match named.to_str().filter(|named| named.contains("://") || named.contains("password=")) {
            Some(url) => {
                let store = PostgresStore::new(url, lease, &host.env).map(Arc::new);
                store.iter().for_each(|store| stepkeep_server::join(&mut host.models, store));
                Self::Postgres { shown: without_password(url), store }
            }
            None => {
                host.store = real_path(named.as_ref());
                Self::File(named.into())
            }
        }
    }

    /// Creates the store if need be.
    pub(crate) fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::File(path) => Ok(Arc::new(SqliteStore::open(path)?)),
            Self::Postgres { store, .. } => store.clone().and_then(|store| store.connect().map(|()| store as _)),
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::File(path) if path.try_exists().is_ok_and(|exists| !exists))
    }

    pub(crate) fn shown(&self) -> String {
        match self {
            Self::File(path) => path.to_string_lossy().into(),
            Self::Postgres { shown, .. } => shown.clone(),
        }
    }
}

/// With links resolved, as far as the path exists.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?).components().collect())
    })
}
