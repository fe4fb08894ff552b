//! Which owners are alive. Each holds a lock on a file of its own, which the system frees the
//! moment its process dies, so no lease needs to time out.

use std::cell::OnceCell;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use stepkeep_core::json::hex;

use super::io_error;
use crate::{Result, StoreError};

pub(super) struct Owners {
    folder: PathBuf,
    own: OnceCell<(String, File)>,
}

impl Owners {
    pub(super) fn beside(store: &Path) -> Self {
        let mut folder = store.as_os_str().to_owned();
        folder.push("-owners");
        Self { folder: folder.into(), own: OnceCell::new() }
    }

    /// This process's name as an owner. One that only reads never takes a name.
    pub(super) fn own_name(&self) -> Result<&str> {
        if let Some((name, _)) = self.own.get() {
            return Ok(name);
        }
        let mut random = [0; 8];
        getrandom::fill(&mut random).map_err(|error| StoreError::Failed(error.to_string()))?;
        let name = format!("{}-{}", std::process::id(), hex(&random));
        let lock = || {
            fs::create_dir_all(&self.folder)?;
            let file = File::create_new(self.folder.join(&name))?;
            file.lock().map(|()| file)
        };
        let file = lock().map_err(|error| io_error(&self.folder, &error))?;
        Ok(&self.own.get_or_init(|| (name, file)).0)
    }

    /// When in doubt it says yes: waiting is safer than two owners.
    pub(super) fn is_alive(&self, name: &str) -> bool {
        if self.own.get().is_some_and(|(own, _)| own == name) {
            return true;
        }
        match File::open(self.folder.join(name)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => false,
            Ok(Err(TryLockError::WouldBlock | TryLockError::Error(_))) => true,
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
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
        if let Some((name, _)) = self.own.get() {
            self.forget(name);
        }
    }
}
