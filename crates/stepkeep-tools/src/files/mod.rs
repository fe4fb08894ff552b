//! Reading and changing the files under one folder.

mod confine;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stepkeep_core::{Impact, TryError};

use crate::{Bounds, Output, Sandbox, failure};

/// The largest file that `edit_file` holds in memory, and as far as `search_files` reads into one.
const MAX_FILE: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileTool {
    Read,
    List,
    Search,
    Write,
    Edit,
}

impl FileTool {
    pub const ALL: [Self; 5] = [Self::Read, Self::List, Self::Search, Self::Write, Self::Edit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read_file",
            Self::List => "list_dir",
            Self::Search => "search_files",
            Self::Write => "write_file",
            Self::Edit => "edit_file",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Read => "Reads a text file.",
            Self::List => "Lists the files in a folder.",
            Self::Search => "Finds the lines that hold a text, in any letter case, in a file or below a folder.",
            Self::Write => "Creates or replaces a text file.",
            Self::Edit => "Replaces a text that occurs exactly once in a file.",
        }
    }

    pub fn effect(self) -> Impact {
        if matches!(self, Self::Write | Self::Edit) { Impact::Destructive } else { Impact::Read }
    }

    pub fn parameters(self) -> Value {
        let (required, optional): (&[&str], &[&str]) = match self {
            Self::Read => (&["path"], &["from_line"]),
            Self::List => (&[], &["path"]),
            Self::Search => (&["query"], &["path"]),
            Self::Write => (&["path", "content"], &[]),
            Self::Edit => (&["path", "old", "new"], &[]),
        };
        let property = |name: &&str| match *name {
            "from_line" => (name.to_string(), json!({"type": "integer", "minimum": 1})),
            _ => (name.to_string(), json!({"type": "string"})),
        };
        let properties: Value = required.iter().chain(optional).map(property).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}

#[derive(Clone, Debug)]
pub struct Files {
    pub root: PathBuf,
    /// The store, with the files named after it. Merely closing it would drop this process's locks.
    pub store: Option<PathBuf>,
    /// A shell works in the root too, and could put a link in a path's place after that has been checked.
    pub is_shared_with_shell: bool,
}

impl Files {
    pub async fn call(self, tool: FileTool, arguments: Value, bounds: Bounds) -> Result<Output, TryError> {
        let path = arguments["path"].as_str().unwrap_or(".").to_owned();
        self.on_blocking_thread(path, bounds, move |files, path| files.run(tool, path, &arguments, bounds.max_output))
            .await
    }

    /// An inline attachment, or `None` if the file is neither an image nor a PDF.
    pub async fn read_media(self, path: &str, bounds: Bounds) -> Result<Option<Value>, TryError> {
        self.on_blocking_thread(path.into(), bounds, |files, path| {
            let (real, mut start) = (files.confine(path)?, Vec::new());
            if real.metadata()?.is_file() {
                File::open(&real)?.take(32).read_to_end(&mut start)?;
            }
            if stepkeep_media::media_type(&start).is_none() {
                return Ok(None);
            }
            stepkeep_media::read(&real).map(Some).map_err(|error| io::Error::other(format!("it {}", error.fault)))
        })
        .await
    }

    async fn on_blocking_thread<T: Send + 'static>(
        self,
        path: String,
        bounds: Bounds,
        work: impl FnOnce(&Self, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T, TryError> {
        let working = tokio::task::spawn_blocking(move || {
            let done = if self.is_shared_with_shell && Sandbox::check().is_ok() {
                let (sandbox, path) =
                    (Sandbox { writable: vec![self.root.clone()], ..Sandbox::default() }, path.clone());
                sandbox.run(move || work(&self, &path)).unwrap_or_else(|error| Err(io::Error::other(error)))
            } else {
                // Where there can be no sandbox, the shell has none either.
                work(&self, &path)
            };
            done.map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => failure(format!("`{path}` does not exist")),
                _ => failure(format!("`{path}`: {error}")),
            })
        });
        let lost = |error: tokio::task::JoinError| TryError::Unanswered(failure(error.to_string()));
        bounds.in_time(async { Ok(working.await.map_err(lost)??) }).await
    }

    fn run(&self, tool: FileTool, path: &str, arguments: &Value, limit: usize) -> io::Result<Output> {
        let real = self.confine(path)?;
        let text = |name: &str| arguments[name].as_str().unwrap_or_default();
        let mut output = Output::default();
        // Two edits of one file at once would each save a copy without the other's change.
        let _lock = if tool.effect().is_read() { None } else { Some(self.lock_root()?) };
        match tool {
            FileTool::Read => {
                let mut file = open_text(&real)?;
                for _ in 1..arguments["from_line"].as_u64().unwrap_or(1) {
                    if file.skip_until(b'\n')? == 0 {
                        break;
                    }
                }
                let mut bytes = Vec::new();
                file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
                output.push(&bytes, limit);
            }
            FileTool::List => {
                for entry in self.entries(&real)? {
                    let name = entry.file_name().unwrap_or_default().to_string_lossy();
                    output.push(format!("{name}{}\n", if entry.is_dir() { "/" } else { "" }).as_bytes(), limit);
                }
            }
            FileTool::Search => self.search(real, &text("query").to_lowercase(), &mut output, limit)?,
            FileTool::Write => replace(&real, text("content"))?,
            FileTool::Edit => edit(&real, text("old"), text("new"))?,
        }
        if output == Output::default() {
            output.bytes = match tool {
                FileTool::Read => String::new(),
                FileTool::List => "The folder is empty.".into(),
                FileTool::Search => "No line holds that text.".into(),
                FileTool::Write | FileTool::Edit => format!("Saved {path}."),
            }
            .into();
        }
        Ok(output)
    }

    fn lock_root(&self) -> io::Result<File> {
        let root = File::open(&self.root)?;
        root.lock()?;
        Ok(root)
    }

    fn entries(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut entries: Vec<_> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
        entries.retain(|entry| !self.is_store(entry));
        entries.sort();
        Ok(entries)
    }

    /// Passes over hidden entries, links and files that are not text.
    fn search(&self, start: PathBuf, query: &str, output: &mut Output, limit: usize) -> io::Result<()> {
        start.metadata()?;
        let root = self.root.canonicalize()?;
        let mut pending = vec![start];
        while !output.cut
            && let Some(path) = pending.pop()
        {
            let is_hidden =
                |entry: &PathBuf| entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let inside = self.entries(&path).into_iter().flatten().rev();
            pending.extend(inside.filter(|entry| !entry.is_symlink() && !is_hidden(entry)));
            let Ok(file) = open_text(&path) else { continue };
            for (at, line) in file.take(MAX_FILE).split(b'\n').map_while(Result::ok).enumerate() {
                let line = String::from_utf8_lossy(&line);
                if line.to_lowercase().contains(query) {
                    let shown = path.strip_prefix(&root).unwrap_or(&path).display();
                    output.push(format!("{shown}:{}: {}\n", at + 1, line.trim_end()).as_bytes(), limit);
                }
            }
        }
        Ok(())
    }
}

fn open_text(path: &Path) -> io::Result<BufReader<File>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file; for a folder, use list_dir"));
    }
    let mut file = BufReader::new(File::open(path)?);
    if file.fill_buf()?.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    Ok(file)
}

fn edit(path: &Path, old: &str, new: &str) -> io::Result<()> {
    if path.metadata()?.len() > MAX_FILE {
        return Err(io::Error::other(format!("it is past the limit of {} MiB for an edit", MAX_FILE >> 20)));
    }
    let text = io::read_to_string(open_text(path)?)?;
    match text.matches(old).count() {
        1 => replace(path, &text.replacen(old, new, 1)),
        count => Err(io::Error::other(format!("`old` occurs {count} times in it, and must occur exactly once"))),
    }
}

/// Leaves the old contents or the new, whenever the process or the machine stops.
fn replace(path: &Path, content: &str) -> io::Result<()> {
    let folder = path.parent().filter(|_| !path.is_dir()).ok_or_else(|| io::Error::other("it is a folder"))?;
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = path.metadata() {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(content.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    // The write has happened, so a folder that cannot be flushed is no failure of the call.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
