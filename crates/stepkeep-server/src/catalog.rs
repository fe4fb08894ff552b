//! The files that a server serves, kept up with the disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde_json::json;
use stepkeep_agent::Host;
use stepkeep_manifest::{Definition, Manifest, ReadError, Trigger, Webhook, read_text};

use crate::Log;

/// How far below a folder files are looked for.
const DEPTH: usize = 4;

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
    log: Log,
    files: Mutex<BTreeMap<PathBuf, Tracked>>,
}

pub(crate) struct Served {
    pub(crate) name: String,
    pub(crate) manifest: Manifest,
}

#[derive(Clone, Default)]
struct Tracked {
    /// The last version that loaded.
    served: Option<Arc<Served>>,
    fault: Option<String>,
    /// Each file that was read, as it was before.
    stamps: Vec<(PathBuf, Stamp)>,
}

type Stamp = Option<(SystemTime, u64)>;

impl Catalog {
    /// A broken file in a folder is only reported, so that it does not keep the others from a restart.
    pub fn open(paths: Vec<PathBuf>, tools: Option<PathBuf>, host: Arc<Host>, log: Log) -> Result<Self, CatalogError> {
        let catalog = Self { paths, tools, host, log, files: Mutex::default() };
        catalog.reload();
        let is_empty = catalog.all().is_empty();
        match catalog.faults().into_iter().find(|(file, _)| is_empty || catalog.paths.contains(file)) {
            Some((file, fault)) => Err(CatalogError::Broken { file, fault }),
            None if is_empty => Err(CatalogError::Empty),
            None => Ok(catalog),
        }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Served>> {
        self.files.lock().values().filter_map(|file| file.served.clone()).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Served>> {
        self.files.lock().values().find_map(|file| file.served.as_ref().filter(|served| served.name == name)).cloned()
    }

    pub(crate) fn webhook(&self, name: &str) -> Option<(Arc<Served>, Arc<Webhook>)> {
        self.all()
            .iter()
            .find_map(|served| Some((served.clone(), served.webhooks().find(|hook| hook.name == name)?.clone())))
    }

    pub(crate) fn faults(&self) -> Vec<(PathBuf, String)> {
        self.files.lock().iter().filter_map(|(path, file)| Some((path.clone(), file.fault.clone()?))).collect()
    }

    /// It reads the disk, and so blocks.
    pub(crate) fn reload(&self) {
        let (mut files, mut found) = (self.files.lock().clone(), BTreeMap::new());
        if let Err(error) = self.paths.iter().try_for_each(|path| find(path, 0, &mut found)) {
            return self.log.error("cannot look for changed files", json!({"error": error.to_string()}));
        }
        for (path, _) in
            files.iter().filter(|(path, file)| file.served.is_some() && !found.values().any(|found| found == *path))
        {
            self.log.info("no longer serving a file", json!({"file": path.to_string_lossy()}));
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
        let definition = Definition::of_file(path).with_tools(self.tools.as_deref());
        let loaded = Manifest::load(definition, &self.host)
            .map_err(|faults| faults.render(false).trim_end().to_owned())
            .and_then(|manifest| {
                let served = Served { name: manifest.flow().name().into(), manifest };
                others
                    .iter()
                    .find_map(|(file, other)| served.clash(other.served.as_ref()?, file))
                    .map_or(Ok(served), Err)
            });
        let file = path.to_string_lossy();
        match loaded {
            Ok(served) => {
                self.log.info("serving", json!({"flow": served.name, "file": file}));
                let unusable = served.webhooks().filter_map(|hook| {
                    Some(format!("the webhook `{}` is off: {}", hook.name, hook.secret.as_ref().err()?))
                });
                for warning in served.manifest.warnings.iter().map(|warning| warning.message.clone()).chain(unusable) {
                    self.log.warn("a file has a warning", json!({"file": file, "warning": warning}));
                }
                served.manifest.definition.files().for_each(|file| {
                    stamps.entry(file.into()).or_insert_with(|| stamp(file));
                });
                Tracked { served: Some(Arc::new(served)), fault: None, stamps: stamps.into_iter().collect() }
            }
            Err(fault) => {
                if old.fault.as_ref() != Some(&fault) {
                    self.log.error(
                        "a file is broken",
                        json!({"file": file, "old_version_kept": old.served.is_some(), "error": fault}),
                    );
                }
                Tracked { fault: Some(fault), ..old }
            }
        }
    }
}

impl Served {
    fn webhooks(&self) -> impl Iterator<Item = &Arc<Webhook>> {
        self.manifest
            .triggers()
            .iter()
            .filter_map(|trigger| if let Trigger::Webhook(hook) = trigger { Some(hook) } else { None })
    }

    fn clash(&self, other: &Self, file: &Path) -> Option<String> {
        let hook = self.webhooks().find(|own| other.webhooks().any(|hook| hook.name == own.name));
        let shared = (self.name == other.name).then(|| format!("name `{}`", self.name));
        Some(format!(
            "{} already has the {}; rename one",
            file.display(),
            shared.or(hook.map(|hook| format!("webhook `{}`", hook.name)))?
        ))
    }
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

/// A folder also holds data, exports, tools files and the schema for editors.
fn is_definition(path: &Path) -> bool {
    let text = match read_text(File::open(path), None) {
        Ok(text) if !text.starts_with("{\"seq\"") => text,
        other => return matches!(other, Err(ReadError::Io(_))),
    };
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
