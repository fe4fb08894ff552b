//! An OpenAPI document with the files that it refers to. A `$ref` never leads to the network, or out of its folder.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use stepkeep_core::json;

use crate::data::parse_large_data;
use crate::text::read_text;

const MAX_FILE: usize = 64 << 20;
const MAX_HOPS: usize = 32;

pub(super) struct Document {
    pub(super) path: PathBuf,
    pub(super) root: Rc<Value>,
    /// With why one cannot be read, so that each is tried once.
    files: RefCell<BTreeMap<PathBuf, Result<Rc<Value>, String>>>,
}

/// A part of a document, with the file that its own references start from.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) file: PathBuf,
    pub(super) value: Value,
}

impl Document {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let root = read(path)?;
        let version = root.get("openapi").map(json::to_text);
        match version.as_deref() {
            Some(version) if version.starts_with("3.") || version == "3" => {}
            Some(version) => {
                return Err(format!("it is OpenAPI {}, and 3.0 and 3.1 are read", json::excerpt(version, 20)));
            }
            None if root.get("swagger").is_some() => return Err("it is Swagger 2.0; convert it to OpenAPI 3".into()),
            None => return Err("it has no `openapi` field, so it is no OpenAPI document".into()),
        }
        Ok(Self { path: path.into(), files: RefCell::new([(path.into(), Ok(root.clone()))].into()), root })
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.files.borrow().keys().cloned().collect()
    }

    /// The value itself, or what its `$ref` leads to.
    pub(super) fn follow(&self, file: &Path, value: &Value) -> Result<Part, String> {
        let mut part = Part { file: file.into(), value: value.clone() };
        for _ in 0..MAX_HOPS {
            let Some(target) = part.value["$ref"].as_str() else { return Ok(part) };
            part = self.find(&part.file, target)?;
        }
        Err(format!("the `$ref` to {} leads in a circle", value["$ref"]))
    }

    pub(super) fn find(&self, from: &Path, target: &str) -> Result<Part, String> {
        let unfit = |why: &str| format!("the `$ref` to `{}` {why}", json::excerpt(target, 200));
        let (file, pointer) = self.locate(from, target).map_err(unfit)?;
        let document = self.files.borrow_mut().entry(file.clone()).or_insert_with(|| read(&file)).clone();
        let document = document.map_err(|why| unfit(&format!("cannot be read: {why}")))?;
        let value = document.pointer(&pointer).ok_or_else(|| unfit("leads nowhere"))?.clone();
        Ok(Part { file, value })
    }

    /// A file, and a JSON pointer into it.
    pub(super) fn locate(&self, from: &Path, target: &str) -> Result<(PathBuf, String), &'static str> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (file, pointer) = target.split_once('#').unwrap_or((target, ""));
        if file.is_empty() {
            return Ok((from.into(), decoded(pointer)));
        }
        if file.contains(':') || file.starts_with("//") {
            return Err("is not fetched; save that file beside the document, and refer to it there");
        }
        let file = from.with_file_name(decoded(file)).canonicalize().map_err(|_| "leads to no file")?;
        let folder = self.path.parent().and_then(|folder| folder.canonicalize().ok());
        let is_data =
            file.extension().is_some_and(|extension| ["json", "yaml", "yml"].iter().any(|known| extension == *known));
        if !is_data || !folder.is_some_and(|folder| file.starts_with(folder)) {
            return Err("is not a JSON or YAML file in the document's folder");
        }
        Ok((file, decoded(pointer)))
    }
}

fn read(path: &Path) -> Result<Rc<Value>, String> {
    // Reading a pipe or a device could wait for ever.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err("it is not a file".into());
    }
    parse_large_data(&read_text(File::open(path), Some(MAX_FILE)).map_err(|error| error.to_string())?).map(Rc::new)
}
