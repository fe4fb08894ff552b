//! Where the store is: in a file, or in PostgreSQL.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use stepkeep_agent::Host;
use stepkeep_core::{Env, json};
use stepkeep_store::{PostgresStore, SqliteStore, Store, StoreError, without_password};

use crate::{Config, cluster};

pub enum Location {
    File(PathBuf),
    /// A URL that cannot be used is an error only for a command that needs the store.
    Postgres {
        shown: String,
        store: Result<Arc<PostgresStore>, StoreError>,
    },
}

impl Location {
    /// A path or a URL. It opens nothing.
    pub fn new(named: OsString, lease: Option<Duration>, env: &Env) -> Self {
        match named.to_str().filter(|named| named.contains("://") || named.contains("password=")) {
            Some(url) => Self::postgres(url, lease, env),
            None => Self::File(named.into()),
        }
    }

    /// The store that the command would open in this folder.
    pub fn default_in(folder: &Path, config: &Config) -> Self {
        match Self::new(config.default_store().into(), None, &config.env) {
            Self::File(path) => Self::File(folder.join(path)),
            database => database,
        }
    }

    pub fn postgres(url: &str, lease: Option<Duration>, env: &Env) -> Self {
        let store = PostgresStore::new(url, lease.unwrap_or(PostgresStore::DEFAULT_LEASE), env).map(Arc::new);
        Self::Postgres { shown: without_password(url), store }
    }

    /// Keeps the host's file tools away from a file, or lets its models use the other machines on a database. It also
    /// gives the host a data folder that is this store's alone.
    pub fn attach_to(&self, host: &mut Host) {
        match self {
            Self::File(path) => {
                host.store = real_path(path);
                let mut beside = host.store.as_ref().unwrap_or(path).clone().into_os_string();
                beside.push("-data");
                host.data_folder.default_to(beside.into());
            }
            Self::Postgres { shown, store: Ok(store) } => {
                cluster::join(&mut host.models, store);
                let home = host.env.filled("HOME").map(|home| Path::new(home).join(".local/share"));
                let data =
                    host.env.filled("XDG_DATA_HOME").map(PathBuf::from).or(home).unwrap_or_else(std::env::temp_dir);
                host.data_folder.default_to(data.join("stepkeep").join(&json::sha256(shown.as_bytes())[..16]));
            }
            Self::Postgres { store: Err(_), .. } => {}
        }
    }

    /// Creates the store if need be.
    pub fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::File(path) => Ok(Arc::new(SqliteStore::open(path)?)),
            Self::Postgres { store, .. } => store.clone().and_then(|store| store.connect().map(|()| store as _)),
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::File(path) if path.try_exists().is_ok_and(|exists| !exists))
    }

    pub fn shown(&self) -> String {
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
