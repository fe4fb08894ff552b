//! What a machine keeps in files beside the store: a folder for each run that has a shell, and search indexes.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use stepkeep_core::{Failure, FailureKind, json};
use stepkeep_engine::{Context, random_hex};
use stepkeep_store::{Item, Items, StoreError};
use tempfile::{NamedTempFile, TempDir};

/// Its items say, for each run, which folder it last worked in.
const FOLDERS: &str = "folders";

/// The file in a run's folder that holds the run's id.
const RUN_ID_FILE: &str = "run";

#[derive(Default)]
pub struct DataFolder {
    /// With none, the store is in memory, and the folder lasts as long as this does.
    path: Option<PathBuf>,
    temporary: Mutex<Option<TempDir>>,
    /// Somebody has chosen it, and other stores may use it too.
    is_chosen: bool,
}

pub struct RunFolder {
    pub work: PathBuf,
    /// For a program's own files, which are no part of the work.
    pub scratch: PathBuf,
    /// Why files that earlier calls have made may be missing. Only the first call to find that out is told.
    pub loss: Option<&'static str>,
}

impl DataFolder {
    pub fn chosen(path: PathBuf) -> Self {
        Self { path: Some(path), is_chosen: true, ..Self::default() }
    }

    /// Sets the path, unless there is one already.
    pub fn default_to(&mut self, path: PathBuf) {
        self.path.get_or_insert(path);
    }

    /// `None` for a temporary one that nothing has needed yet.
    pub fn path(&self) -> Option<PathBuf> {
        self.path.clone().or_else(|| Some(self.temporary.lock().as_ref()?.path().into()))
    }

    pub fn indexes(&self) -> io::Result<PathBuf> {
        self.create().map(|path| path.join("search"))
    }

    /// The run's folder, which is made if need be.
    pub(crate) async fn of_run(&self, cx: &Context) -> Result<RunFolder, Failure> {
        let failed = |why: &dyn ToString| {
            let message = format!("the run's folder cannot be made: {}; see to `data_folder`", why.to_string());
            Failure::new(FailureKind::Tool, message)
        };
        let run = cx.run();
        // A later run may have the same id.
        let (home, identity) = self.prepare(&run.id, &run.turn_prefix()).map_err(|error| failed(&error))?;
        let last = cx.items().get(FOLDERS, &run.id).await.map_err(|error| failed(&error))?;
        let loss = match &last {
            Some(last) if *last == identity => None,
            Some(last) if last.starts_with(&run.turn_prefix()) => Some(
                "this run has moved to another machine or lost its folder, so files that it made earlier may be missing",
            ),
            _ if run.forked_from().is_some() => Some("a fork has a folder of its own, without its original's files"),
            _ => None,
        };
        if last.as_ref() != Some(&identity) {
            let item = Item { value: identity, user: Some(run.settings.user().into()), expires: None };
            cx.items().swap(FOLDERS, &run.id, last.as_deref(), Some(item)).await.map_err(|error| failed(&error))?;
        }
        if let Some(loss) = loss {
            cx.warn(loss.into());
        }
        Ok(RunFolder { work: home.join("work"), scratch: home.join("tmp"), loss })
    }

    /// Makes a run's folder. Returns its path, and a random identity that tells it from that run's on another machine.
    fn prepare(&self, id: &str, prefix: &str) -> io::Result<(PathBuf, String)> {
        let of_id = folder_of(&self.create()?, id);
        let (home, identity) = (of_id.join(prefix), of_id.join(prefix).join("identity"));
        for folder in ["work", "tmp"] {
            std::fs::create_dir_all(home.join(folder))?;
        }
        if !identity.exists() {
            std::fs::write(of_id.join(RUN_ID_FILE), id)?;
            let mut draft = NamedTempFile::new_in(&home)?;
            write!(draft, "{prefix}{}", random_hex(8).map_err(io::Error::other)?)?;
            // Another call of the run may have been quicker.
            let _ = draft.persist_noclobber(&identity);
        }
        Ok((home, std::fs::read_to_string(identity)?))
    }

    /// For a run that has been removed.
    pub async fn remove_run(&self, id: &str, items: &dyn Items) -> Result<(), StoreError> {
        if let Some(last) = items.get(FOLDERS, id).await? {
            items.swap(FOLDERS, id, Some(&last), None).await?;
        }
        let Some(folder) = self.path().map(|path| folder_of(&path, id)).filter(|folder| folder.exists()) else {
            return Ok(());
        };
        let shown = folder.display().to_string();
        let removed = tokio::task::spawn_blocking(move || remove(&folder)).await.map_err(io::Error::other).flatten();
        removed
            .map_err(|error| StoreError::Failed(format!("run `{id}` is gone, but its folder {shown} is not: {error}")))
    }

    /// The runs that have a folder here, where all of those are known to be this store's.
    pub fn own_runs(&self) -> Vec<String> {
        if self.is_chosen {
            return Vec::new();
        }
        let Some(path) = self.path() else { return Vec::new() };
        let folders = path.join("runs").read_dir().into_iter().flatten().flatten();
        folders.filter_map(|folder| std::fs::read_to_string(folder.path().join(RUN_ID_FILE)).ok()).collect()
    }

    /// Makes the data folder. As with the store, only this user can read it.
    fn create(&self) -> io::Result<PathBuf> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let mut temporary = self.temporary.lock();
        let path = match (&self.path, &*temporary) {
            (Some(path), _) => path.as_path(),
            (None, Some(made)) => made.path(),
            (None, None) => temporary.insert(TempDir::with_prefix("stepkeep-")?).path(),
        };
        builder.recursive(true).create(path.join("runs"))?;
        path.canonicalize()
    }
}

/// By a hash, since an id may be too long for a name.
fn folder_of(data: &Path, id: &str) -> PathBuf {
    data.join("runs").join(&json::sha256(id.as_bytes())[..16])
}

fn remove(folder: &Path) -> io::Result<()> {
    // Some build tools leave folders that nobody may change.
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            let _ = std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700));
            let entries = folder.read_dir().into_iter().flatten().flatten();
            folders.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
    }
    std::fs::remove_dir_all(folder)
}
