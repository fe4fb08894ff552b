//! Keeping paths inside the root.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::Files;
use crate::is_named_after;

impl Files {
    /// The real place of a path that need not exist yet.
    pub(super) fn confine(&self, path: &str) -> io::Result<PathBuf> {
        let root = self.root.canonicalize()?;
        let outside = || io::Error::other("it is outside the folder that this tool may use");
        let joined = root.join(path);
        let (existing, new) = joined
            .ancestors()
            .find(|ancestor| ancestor.symlink_metadata().is_ok())
            .and_then(|existing| Some((existing, joined.strip_prefix(existing).ok()?)))
            .ok_or_else(outside)?;
        // A link that leads nowhere fails here, so nothing is created through one.
        let mut real = existing.canonicalize().map_err(|_| outside())?;
        for component in new.components() {
            let Component::Normal(name) = component else { return Err(outside()) };
            real.push(name);
        }
        if real.starts_with(&root) && !self.is_store(&real) { Ok(real) } else { Err(outside()) }
    }

    pub(super) fn is_store(&self, real: &Path) -> bool {
        self.store.as_ref().is_some_and(|store| is_named_after(real, store))
    }
}
