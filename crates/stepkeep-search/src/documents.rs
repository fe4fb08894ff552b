//! Finding the documents in a folder, and reading them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use stepkeep_media::{Fault, text_of_pages};

use crate::SearchError;
use crate::passages::{Passage, of_markdown};
use crate::watcher::Watcher;

/// So wide that no line of a page is wrapped.
const HTML_WIDTH: usize = 10_000;

#[derive(Clone, Copy)]
enum Kind {
    Markdown,
    Text,
    Html,
    Pdf,
}

impl Kind {
    fn of(file: &str) -> Option<Self> {
        match file.rsplit_once('.')?.1.to_lowercase().as_str() {
            "md" | "markdown" | "mdx" => Some(Self::Markdown),
            "txt" | "text" | "rst" => Some(Self::Text),
            "html" | "htm" => Some(Self::Html),
            "pdf" => Some(Self::Pdf),
            _ => None,
        }
    }
}

/// A file's size, and the time of its last change in nanoseconds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, u128);

/// By their paths from the root. It passes over hidden entries and links, as the file tools do.
pub(crate) fn list(root: &Path, watcher: &mut Watcher) -> Result<BTreeMap<String, Stamp>, SearchError> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        // First, so that no change can come between the look and the watch.
        watcher.watch(&root.join(&folder));
        let entries = match root.join(&folder).read_dir() {
            Ok(entries) => entries,
            Err(error) if folder.is_empty() => return Err(SearchError::Folder(root.into(), error)),
            Err(_) => continue,
        };
        for entry in entries.flatten() {
            let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
            if name.starts_with('.') {
                continue;
            }
            if metadata.is_dir() {
                folders.push(format!("{folder}{name}/"));
            } else if metadata.is_file() && Kind::of(&name).is_some() {
                let modified =
                    metadata.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
                found.insert(format!("{folder}{name}"), Stamp(metadata.len(), modified.unwrap_or_default().as_nanos()));
            }
        }
    }
    Ok(found)
}

/// The error says what is wrong with the file.
pub(crate) fn read(root: &Path, file: &str) -> Result<Vec<Passage>, String> {
    let read = std::panic::catch_unwind(|| passages(file, &stepkeep_media::read_bytes(&root.join(file))?));
    match read.unwrap_or_else(|_| Err(Fault::Damaged("its decoder gave up".into()))) {
        Ok(passages) if passages.is_empty() && matches!(Kind::of(file), Some(Kind::Pdf)) => {
            Err(format!("`{file}` has no text; if it is a scan, run it through OCR"))
        }
        read => read.map_err(|fault| fault.of(file).to_string()),
    }
}

fn passages(file: &str, bytes: &[u8]) -> Result<Vec<Passage>, Fault> {
    let blank = Passage { file: file.into(), ..Passage::default() };
    Ok(match Kind::of(file).ok_or(Fault::UnknownType)? {
        Kind::Markdown => of_markdown(file, &as_text(bytes)?),
        Kind::Text => blank.filled_with(&as_text(bytes)?),
        Kind::Html => {
            let plain = html2text::config::plain_no_decorate().raw_mode(true).allow_width_overflow();
            let markdown = plain.string_from_read(as_text(bytes)?.as_bytes(), HTML_WIDTH);
            of_markdown(file, &markdown.map_err(|error| Fault::Damaged(error.to_string()))?)
        }
        Kind::Pdf => {
            let pages = text_of_pages(bytes)?.into_iter().zip(1..);
            pages.flat_map(|(text, page)| Passage { page: Some(page), ..blank.clone() }.filled_with(&text)).collect()
        }
    })
}

fn as_text(bytes: &[u8]) -> Result<String, Fault> {
    if bytes.contains(&0) {
        return Err(Fault::Unreadable("it is not UTF-8 text".into()));
    }
    Ok(String::from_utf8_lossy(bytes).trim_start_matches('\u{FEFF}').to_owned())
}
