//! Knowing that nothing in a folder has changed, without looking at each file.

use std::path::Path;
use std::time::{Duration, Instant};

/// The system does not report what another machine changes in a shared folder.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Watcher {
    began: Instant,
    /// `None` where the system cannot watch it all.
    #[cfg(target_os = "linux")]
    events: Option<std::os::fd::OwnedFd>,
}

#[cfg(target_os = "linux")]
impl Watcher {
    pub(crate) fn new() -> Self {
        use rustix::fs::inotify::{CreateFlags, init};
        Self { began: Instant::now(), events: init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok() }
    }

    /// It covers the folder's own entries, and not those further down.
    pub(crate) fn watch(&mut self, folder: &Path) {
        use rustix::fs::inotify::{WatchFlags as Flags, add_watch};
        let changes = Flags::CREATE | Flags::DELETE | Flags::MODIFY | Flags::ATTRIB | Flags::MOVE | Flags::MOVE_SELF;
        if let Some(events) = &self.events
            && add_watch(events, folder, changes).is_err()
        {
            self.events = None;
        }
    }

    /// The system queues an event as the change is made, so a search that follows a write always knows of it.
    pub(crate) fn is_unchanged(&self) -> bool {
        let is_quiet = self.events.as_ref().is_some_and(|events| rustix::io::ioctl_fionread(events) == Ok(0));
        is_quiet && self.began.elapsed() < TRUSTED_FOR
    }
}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now() }
    }

    pub(crate) fn watch(&mut self, _: &Path) {}

    pub(crate) fn is_unchanged(&self) -> bool {
        false
    }
}
