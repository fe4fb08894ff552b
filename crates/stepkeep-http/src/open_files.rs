//! How the files and sockets that a process may have open are shared out, so that a call waits and does not fail.

use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// Enough for any use, and little enough for programs that inherit the limit and close every number up to it.
const WANTED: u64 = 1 << 16;
/// For the store, the log, and the files that are read on the way.
const RESERVED: usize = 64;
const MAX_CONNECTIONS: usize = 4096;
/// With fewer, the largest call would never fit.
const MIN_FOR_CALLS: usize = 8;

/// Raises the soft limit, as far as the system allows. It must come before anything else here.
pub fn raise_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
        if current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
        }
    }
}

/// The most connections that a server may accept.
pub fn for_connections() -> usize {
    (limit() / 2).min(MAX_CONNECTIONS)
}

/// A call holds a permit for each file that it has open.
pub fn for_calls() -> &'static Semaphore {
    static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
        // A third of the rest is left for connections that are kept for the next call.
        let rest = limit().saturating_sub(for_connections() + RESERVED);
        Semaphore::new((rest / 3 * 2).clamp(MIN_FOR_CALLS, Semaphore::MAX_PERMITS))
    });
    &PERMITS
}

fn limit() -> usize {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
