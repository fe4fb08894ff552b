//! Paths that name either a file or a folder of files.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::Error;

/// The files that a command looks for in a folder.
pub(super) struct FileKind {
    pub(super) list: fn(&Path) -> io::Result<Vec<PathBuf>>,
    /// What to call one, and the command that writes one, for the error about a folder that has none.
    pub(super) name: &'static str,
    pub(super) hint: &'static str,
}

impl FileKind {
    /// Replaces each folder with its files, and leaves the other paths as they are.
    pub(super) fn expand(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
        let mut files = Vec::new();
        for path in paths {
            if path.is_dir() {
                files.extend(self.in_folder(path)?);
            } else {
                files.push(path.clone());
            }
        }
        Ok(files)
    }

    pub(super) fn in_folder(&self, folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let shown = folder.display();
        let files = (self.list)(folder).map_err(|error| Error::Input(format!("cannot read {shown}: {error}")))?;
        if files.is_empty() {
            return Err(Error::Input(format!("there is no {} in {shown}; {}", self.name, self.hint)));
        }
        Ok(files)
    }
}
