//! The files that a runtime serves, kept up with the disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use stepkeep_agent::Host;
use stepkeep_manifest::test::is_test;
use stepkeep_manifest::{Definition, ReadError, read_text};
use tracing::{error, info, warn};

use crate::{FileProgram, Info, Program};

/// How far below a folder files are looked for.
const DEPTH: usize = 4;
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
}

#[derive(Clone, Default)]
struct Tracked {
    /// The last version that loaded.
    served: Option<Arc<FileProgram>>,
    fault: Option<String>,
    /// Each file that was read, as it was before.
    stamps: Vec<(PathBuf, Stamp)>,
}

type Stamp = Option<(SystemTime, u64)>;

impl Catalog {
    /// A broken file in a folder is only reported, so that it does not keep the others from a restart.
    pub fn open(paths: Vec<PathBuf>, tools: Option<PathBuf>, host: Arc<Host>) -> Result<Self, CatalogError> {
        let catalog = Self { paths, tools, host, files: Mutex::default() };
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
        let (mut files, mut found) = (self.files.lock().clone(), BTreeMap::new());
        if let Err(error) = self.paths.iter().try_for_each(|path| find(path, 0, &mut found)) {
            error!(%error, "cannot look for changed files");
            return;
        }
        for (path, _) in
            files.iter().filter(|(path, file)| file.served.is_some() && !found.values().any(|found| found == *path))
        {
            info!(file = %path.display(), "no longer serving a file");
        }
        files.retain(|path, _| found.values().any(|found| found == path));
        // Of two files with one name the first is served, and a copy has the longer path.
        let mut found: Vec<_> = found.into_values().collect();
        found.sort_by_key(|path| path.as_os_str().len());
        for path in found {
            let old = files.remove(&path).unwrap_or_default();
            // What mends a fault may be a file that was never read.
            let is_current = old.fault.is_none()
                && !old.stamps.is_empty()
                && old.stamps.iter().all(|(file, was)| stamp(file) == *was);
            let new = if is_current { old } else { self.load(&path, old, &files) };
            files.insert(path, new);
        }
        *self.files.lock() = files;
    }

    fn load(&self, path: &Path, old: Tracked, others: &BTreeMap<PathBuf, Tracked>) -> Tracked {
        let known = old.stamps.iter().map(|(file, _)| file.as_path()).chain([path]);
        let mut stamps: BTreeMap<_, _> = known.map(|file| (file.to_owned(), stamp(file))).collect();
        if old.served.is_none() && !self.paths.iter().any(|named| named == path) && !is_definition(path) {
            return Tracked { stamps: stamps.into_iter().collect(), ..Tracked::default() };
        }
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

/// The agents, flows and teams in a folder: those that would be served from it.
pub fn definitions_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = BTreeMap::new();
    find(folder, 0, &mut found)?;
    Ok(found.into_values().filter(|path| is_definition(path)).collect())
}

/// The test files in a folder. One that is named like a test counts even if its `kind` is misspelt.
pub fn tests_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = BTreeMap::new();
    find(folder, 0, &mut found)?;
    Ok(found.into_values().filter(|path| is_test_file(path)).collect())
}

pub fn is_test_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().ends_with(".test.yaml"))
        || (path.is_file()
            && read_text(File::open(path), None).is_ok_and(|text| names_our_version(&text) && is_test(&text)))
}

/// By real path, so that a file which is reached in two ways is served once.
fn find(path: &Path, depth: usize, found: &mut BTreeMap<PathBuf, PathBuf>) -> std::io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if depth > 0 && (name.starts_with('.') || ["node_modules", "target"].contains(&&*name)) {
        return Ok(());
    }
    if path.is_dir() && depth <= DEPTH {
        let mut entries: Vec<_> = match path.read_dir() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return Ok(()),
            entries => entries?.flatten().map(|entry| entry.path()).collect(),
        };
        entries.sort();
        entries.iter().try_for_each(|entry| find(entry, depth + 1, found))?;
    } else if depth == 0 || (path.is_file() && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))) {
        found.entry(path.canonicalize().unwrap_or(path.into())).or_insert(path.into());
    }
    Ok(())
}

/// A folder also holds tests, data, exports, tools files and the schema for editors.
fn is_definition(path: &Path) -> bool {
    match read_text(File::open(path), None) {
        Ok(text) => !text.starts_with("{\"seq\"") && names_our_version(&text) && !is_test(&text),
        Err(error) => matches!(error, ReadError::Io(_)),
    }
}

fn names_our_version(text: &str) -> bool {
    let mut versions =
        text.split("apiVersion").skip(1).map(|rest| rest.trim_start_matches([' ', '\n', ':', '"', '\'']));
    versions.any(|version| {
        ["ossa/", "stepkeep/"]
            .iter()
            .any(|ours| version.get(..ours.len()).is_some_and(|start| start.eq_ignore_ascii_case(ours)))
    })
}

fn stamp(file: &Path) -> Stamp {
    file.metadata().ok().and_then(|found| Some((found.modified().ok()?, found.len())))
}
