use std::path::PathBuf;

use stepkeep_core::JOURNAL_VERSION;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no run `{0}` in this store")]
    NoSuchRun(String),
    #[error("another process has taken run `{0}` over")]
    Fenced(String),
    #[error("the journal of run `{run}` ends at entry {actual}, not at {expected}")]
    Stale { run: String, expected: u64, actual: u64 },
    /// The only error after which the transaction may have been committed.
    #[error("the store did not say whether it committed: {0}")]
    Unclear(String),
    #[error("entry {seq} of run `{run}` is damaged ({reason}); other runs are not affected")]
    Damaged { run: String, seq: u64, reason: String },
    #[error("a decision or a signal for run `{run}` is damaged ({reason}); other runs are not affected")]
    DamagedMail { run: String, reason: String },
    #[error("{} is not a Stepkeep store, and was left as it is; name another file with --store", .0.display())]
    NotAStore(PathBuf),
    #[error("{} has store format {found}, and this version reads up to {known}; upgrade Stepkeep", path.display())]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("run `{run}` has journal format {found}, and this version reads up to {JOURNAL_VERSION}; upgrade Stepkeep")]
    NewerRun { run: String, found: u64 },
    #[error("the disk that holds {} is full; all that was recorded is safe, so free some space and try again", .0.display())]
    Full(PathBuf),
    #[error("cannot write to {}: {reason}; allow it, or name another store with --store", path.display())]
    Unwritable { path: PathBuf, reason: String },
    #[error("another program keeps {} locked; end its transaction and try again", .0.display())]
    Locked(PathBuf),
    #[error("{} has been deleted or replaced, so this process can record nothing more; restart it", .0.display())]
    Gone(PathBuf),
    #[error("{} exists, so nothing was copied; name a new file", .0.display())]
    BackupExists(PathBuf),
    #[error("cannot write the copy {}: {reason}; name a file in a folder that you can write to", path.display())]
    BackupFailed { path: PathBuf, reason: String },
    #[error("it is removed, but traces may stay in the store's files until the next `rm`, `prune` or `forget`: {0}")]
    NotErased(Box<StoreError>),
    #[error("the store's URL cannot be used: {0}")]
    BadUrl(String),
    #[error("cannot connect to PostgreSQL at {address}: {reason}; check the store's URL, and that the server is up")]
    Unreachable { address: String, reason: String },
    #[error("the process {owner} is using {}, so nothing was copied; stop it first", path.display())]
    InUse { path: PathBuf, owner: String },
    #[error("{store} must be upgraded for this version, and the older process {owner} is using it; stop that first")]
    UsedByOlder { store: String, owner: String },
    #[error(
        "{0} is a connection pooler in transaction or statement mode, where Stepkeep cannot listen or keep its \
         settings; connect to PostgreSQL itself, or use the pooler's session mode"
    )]
    Pooled(String),
    #[error("the store at {0} is not empty, so nothing was copied; name a new schema with ?schema=NAME")]
    Occupied(String),
    #[error("the store failed: {0}")]
    Failed(String),
}
