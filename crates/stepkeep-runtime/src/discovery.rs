//! Finding definitions and tests among a folder's other files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, FileType};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use stepkeep_manifest::test::is_test;
use stepkeep_manifest::{ReadError, read_text};

/// How far below a folder files are looked for.
const DEPTH: usize = 4;

/// A search that is repeated pauses this many times as long as it took, up to a bound.
const PAUSE_FACTOR: u32 = 200;
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// A file's modification time and size, if it exists.
pub(crate) type Stamp = Option<(SystemTime, u64)>;

/// A search that is made again and again.
#[derive(Default)]
pub(crate) struct Search {
    found: BTreeSet<PathBuf>,
    /// The other files, each as it was when it was read.
    passed_over: HashMap<PathBuf, Stamp>,
    next: Option<Instant>,
}

impl Search {
    /// A file that is in `paths`, or that `is_known`, is returned whatever it holds. Searches of a large folder are
    /// spaced out, so a new file there is found late.
    pub(crate) fn definitions(
        &mut self,
        paths: &[PathBuf],
        is_known: impl Fn(&Path) -> bool,
    ) -> io::Result<BTreeSet<PathBuf>> {
        let began = Instant::now();
        if self.next.is_some_and(|next| began < next) {
            return Ok(self.found.iter().filter(|path| paths.contains(path) || path.is_file()).cloned().collect());
        }
        let mut files = Vec::new();
        for path in paths {
            find(path, 0, &mut files)?;
        }
        let (mut found, mut passed_over) = (Vec::new(), HashMap::new());
        for path in files {
            let now = stamp(&path);
            let is_unchanged = self.passed_over.get(&path) == Some(&now);
            if paths.contains(&path) || is_known(&path) || (!is_unchanged && is_definition(&path)) {
                found.push(path);
            } else {
                passed_over.insert(path, now);
            }
        }
        let next = Some(Instant::now() + (began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE));
        *self = Self { found: without_duplicates(found).into_iter().collect(), passed_over, next };
        Ok(self.found.clone())
    }
}

/// The agents, flows and teams in a folder: those that would be served from it.
pub fn definitions_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    files_in(folder, is_definition)
}

/// The test files in a folder. One that is named like a test counts even if its `kind` is misspelt.
pub fn tests_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    files_in(folder, is_test_file)
}

fn files_in(folder: &Path, is_wanted: fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    find(folder, 0, &mut files)?;
    files.retain(|path| is_wanted(path));
    Ok(without_duplicates(files))
}

/// Of a file that is reached in two ways, the first is kept.
fn without_duplicates(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut real_paths = HashSet::new();
    files.retain(|path| real_paths.insert(path.canonicalize().unwrap_or(path.clone())));
    files
}

fn find(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if depth > 0 && (name.starts_with('.') || ["node_modules", "target"].contains(&&*name)) {
        return Ok(());
    }
    let kind = path.metadata().map(|file| file.file_type());
    if kind.as_ref().is_ok_and(FileType::is_dir) && depth <= DEPTH {
        let mut entries: Vec<_> = match path.read_dir() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return Ok(()),
            entries => entries?.flatten().map(|entry| entry.file_name()).collect(),
        };
        entries.sort();
        entries.iter().try_for_each(|entry| find(&path.join(entry), depth + 1, found))?;
    } else if depth == 0
        || (kind.as_ref().is_ok_and(FileType::is_file)
            && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)))
    {
        found.push(path.into());
    }
    Ok(())
}

pub fn is_test_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().ends_with(".test.yaml"))
        || (path.is_file()
            && read_text(File::open(path), None).is_ok_and(|text| has_our_api_version(&text) && is_test(&text)))
}

/// Whether it is an agent, a flow or a team. A folder also holds tests, data, exports, tools files and the
/// schema for editors.
pub(crate) fn is_definition(path: &Path) -> bool {
    match read_text(File::open(path), None) {
        Ok(text) => !text.starts_with("{\"seq\"") && has_our_api_version(&text) && !is_test(&text),
        Err(error) => matches!(error, ReadError::Io(_)),
    }
}

fn has_our_api_version(text: &str) -> bool {
    let is_separator = |c: char| c.is_ascii_whitespace() || matches!(c, ':' | '"' | '\'');
    let mut versions = text.split("apiVersion").skip(1).map(|rest| rest.trim_start_matches(is_separator));
    versions.any(|version| {
        ["ossa/", "stepkeep/"]
            .iter()
            .any(|ours| version.get(..ours.len()).is_some_and(|start| start.eq_ignore_ascii_case(ours)))
    })
}

pub(crate) fn stamp(file: &Path) -> Stamp {
    file.metadata().ok().and_then(|found| Some((found.modified().ok()?, found.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_white_space_may_come_before_the_api_version() {
        for space in [" ", "\t", "\n  ", "\r\n  "] {
            assert!(has_our_api_version(&format!("apiVersion:{space}stepkeep/v1")), "{space:?}");
        }
        assert!(!has_our_api_version("apiVersion: apps/v1"));
    }
}
