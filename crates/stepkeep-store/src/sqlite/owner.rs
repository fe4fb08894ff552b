//! Which owners are alive. Each holds a lock on a file of its own, which the system frees the
//! moment its process dies, so no lease needs to time out.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::files::with_suffix;
use super::io_error;
use crate::{Result, owner_name};

pub(super) struct Owners {
    folder: PathBuf,
    own: Mutex<Option<(String, File)>>,
}

impl Owners {
    pub(super) fn beside(store: &Path) -> Self {
        Self { folder: with_suffix(store, "-owners"), own: Mutex::default() }
    }

    /// This process's name as an owner. One that only reads never takes a name.
    pub(super) fn own_name(&self) -> Result<String> {
        let mut own = self.own.lock();
        if let Some((name, _)) = &*own {
            return Ok(name.clone());
        }
        let name = owner_name()?;
        let lock = || {
            fs::create_dir_all(&self.folder)?;
            let file = File::create_new(self.folder.join(&name))?;
            file.lock().map(|()| file)
        };
        let file = lock().map_err(|error| io_error(&self.folder, &error))?;
        *own = Some((name.clone(), file));
        Ok(name)
    }

    /// When in doubt it says yes: waiting is safer than two owners.
    pub(super) fn is_alive(&self, name: &str) -> bool {
        if self.own.lock().as_ref().is_some_and(|(own, _)| own == name) {
            return true;
        }
        match File::open(self.folder.join(name)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => false,
            Ok(Err(TryLockError::WouldBlock | TryLockError::Error(_))) => true,
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }

    pub(super) fn alive(&self) -> Vec<String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            files.filter_map(|file| file.file_name().into_string().ok()).filter(|name| self.is_alive(name)).collect();
        names.sort();
        names
    }

    /// Clears away the file of an owner that has ended.
    pub(super) fn forget(&self, name: &str) {
        if Path::new(name).file_name().is_some_and(|file| file == name) {
            let _ = fs::remove_file(self.folder.join(name));
        }
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if let Some((name, _lock)) = self.own.get_mut().take() {
            self.forget(&name);
        }
    }
}
