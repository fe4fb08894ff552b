//! The files that a runtime serves, kept up with the disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepkeep_agent::Host;
use stepkeep_manifest::Definition;
use tracing::{error, info, warn};

use crate::discovery::{Search, Stamp, is_definition, stamp};
use crate::{FileProgram, Info, Program};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("{} cannot be served:\n{fault}", file.display())]
    Broken { file: PathBuf, fault: String },
    #[error("there is no agent, flow or team there; `stepkeep init` writes one")]
    Empty,
}

pub struct Catalog {
    paths: Vec<PathBuf>,
    tools: Option<PathBuf>,
    host: Arc<Host>,
    files: Mutex<BTreeMap<PathBuf, Tracked>>,
    search: Mutex<Search>,
}

#[derive(Clone, Default)]
struct Tracked {
    /// The last version that loaded.
    served: Option<Arc<FileProgram>>,
    fault: Option<String>,
    /// Each file that the last load read, with its stamp from before that load.
    stamps: Vec<(PathBuf, Stamp)>,
}

impl Catalog {
    /// A broken file in a folder is only reported, so that it does not keep the others from a restart.
    pub fn open(paths: Vec<PathBuf>, tools: Option<PathBuf>, host: Arc<Host>) -> Result<Self, CatalogError> {
        let catalog = Self { paths, tools, host, files: Mutex::default(), search: Mutex::default() };
        catalog.reload();
        let is_empty = catalog.all().is_empty();
        match catalog.faults().into_iter().find(|(file, _)| is_empty || catalog.paths.contains(file)) {
            Some((file, fault)) => Err(CatalogError::Broken { file, fault }),
            None if is_empty => Err(CatalogError::Empty),
            None => Ok(catalog),
        }
    }

    pub fn all(&self) -> Vec<Arc<dyn Program>> {
        self.files.lock().values().filter_map(|file| Some(file.served.clone()? as _)).collect()
    }

    pub(crate) fn faults(&self) -> Vec<(PathBuf, String)> {
        self.files.lock().iter().filter_map(|(path, file)| Some((path.clone(), file.fault.clone()?))).collect()
    }

    /// It never returns.
    pub(crate) async fn keep_reloading(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let catalog = self.clone();
            let _ = tokio::task::spawn_blocking(move || catalog.reload()).await;
        }
    }

    /// It reads the disk, and so blocks.
    fn reload(&self) {
        let mut files = self.files.lock().clone();
        let found = match self.search.lock().definitions(&self.paths, |path| files.contains_key(path)) {
            Ok(found) => found,
            Err(error) => return error!(%error, "cannot look for changed files"),
        };
        files.retain(|path, file| {
            let is_found = found.contains(path);
            if !is_found && file.served.is_some() {
                info!(file = %path.display(), "no longer serving a file");
            }
            is_found
        });
        // Of two files that declare one name, the first is served. Shorter paths go first, so an original wins
        // over its copy.
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|path| path.as_os_str().len());
        for path in found {
            let old = files.remove(&path).unwrap_or_default();
            // A broken file is always loaded again, since the fix may be in a file that was never read.
            let is_current = old.fault.is_none()
                && !old.stamps.is_empty()
                && old.stamps.iter().all(|(file, was)| stamp(file) == *was);
            if is_current {
                files.insert(path, old);
            } else if old.served.is_some() || self.paths.contains(&path) || is_definition(&path) {
                let new = self.load(&path, old, &files);
                files.insert(path, new);
            }
        }
        *self.files.lock() = files;
    }

    fn load(&self, path: &Path, old: Tracked, others: &BTreeMap<PathBuf, Tracked>) -> Tracked {
        let known = old.stamps.iter().map(|(file, _)| file.as_path()).chain([path]);
        let mut stamps: BTreeMap<_, _> = known.map(|file| (file.to_owned(), stamp(file))).collect();
        let file = path.display();
        let program = match self.load_unless_taken(path, others) {
            Ok(program) => program,
            Err(fault) => {
                if old.fault.as_ref() != Some(&fault) {
                    let error = self.host.redacted(&fault);
                    error!(%file, old_version_kept = old.served.is_some(), error, "a file is broken");
                }
                return Tracked { fault: Some(fault), ..old };
            }
        };
        let info = program.info();
        info!(flow = info.name, %file, "serving");
        let unusable = info.webhooks().filter_map(|webhook| {
            Some(format!("the webhook `{}` is off: {}", webhook.name, webhook.secret.as_ref().err()?))
        });
        for warning in info.warnings.iter().map(|warning| warning.message.clone()).chain(unusable) {
            warn!(%file, warning = self.host.redacted(&warning), "a file has a warning");
        }
        for read in program.manifest.definition.files() {
            stamps.entry(read.into()).or_insert_with(|| stamp(read));
        }
        Tracked { served: Some(program), fault: None, stamps: stamps.into_iter().collect() }
    }

    /// Fails if another file has its name, or that of one of its webhooks.
    fn load_unless_taken(&self, path: &Path, others: &BTreeMap<PathBuf, Tracked>) -> Result<Arc<FileProgram>, String> {
        let definition = Definition::of_file(path).with_tools(self.tools.as_deref());
        let program = FileProgram::load(definition, &self.host).map_err(|error| error.to_string())?;
        for (file, other) in others {
            if let Some(other) = &other.served
                && let Some(name) = shared_name(program.info(), other.info())
            {
                return Err(format!("{} already has the {name}; rename one", file.display()));
            }
        }
        Ok(program)
    }
}

fn shared_name(one: &Info, other: &Info) -> Option<String> {
    if one.name == other.name {
        return Some(format!("name `{}`", one.name));
    }
    let shared = one.webhooks().find(|own| other.webhooks().any(|webhook| webhook.name == own.name))?;
    Some(format!("webhook `{}`", shared.name))
}
