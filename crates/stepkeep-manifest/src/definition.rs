//! The files that make up an agent, a flow or a team, in the form that a run keeps.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stepkeep_core::{Edition, Start};

use crate::tool::Api;

/// The files that a run began with, as they were written. Journals hold this: add to it, and
/// change nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definition {
    pub(crate) file: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tools: Option<PathBuf>,
    pub(crate) texts: BTreeMap<PathBuf, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) apis: Vec<Api>,
    #[serde(default = "Edition::first")]
    pub(crate) edition: Edition,
    /// Only the files in `texts` exist, and the disk is never read.
    #[serde(skip)]
    pub(crate) is_sealed: bool,
    /// A run has begun with it, so no newer rule may refuse it.
    #[serde(skip)]
    pub(crate) is_of_run: bool,
}

impl Definition {
    /// Nothing is read until it is loaded.
    pub fn of_file(file: &Path) -> Self {
        Self::default().with_file(file)
    }

    /// Loading it never touches the disk, whatever the texts include.
    pub fn of_texts(file: PathBuf, tools: Option<PathBuf>, texts: BTreeMap<PathBuf, String>) -> Self {
        Self { file, tools, texts, is_sealed: true, ..Self::default() }
    }

    /// `None` for a run of code.
    pub fn of_run(start: &Start) -> Option<Self> {
        Self::of_stored(&start.definition)
    }

    /// The reverse of [`crate::Manifest::stored`].
    pub fn of_stored(stored: &serde_json::Value) -> Option<Self> {
        Some(Self { is_of_run: true, ..Self::deserialize(stored).ok()? })
    }

    /// The outermost file and the tools file, as the user would write them here.
    pub fn shown_paths(&self) -> (String, Option<String>) {
        (shown(&self.file), self.tools.as_deref().map(shown))
    }

    /// Every file that has been read for it.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.texts.keys().chain(self.apis.iter().flat_map(|api| &api.files)).map(PathBuf::as_path)
    }

    /// The same files, to be read as they now are.
    pub fn afresh(&self) -> Self {
        Self { file: self.file.clone(), tools: self.tools.clone(), ..Self::default() }
    }

    /// The same tools file, for a flow that is read afresh.
    pub fn with_file(mut self, file: &Path) -> Self {
        self.texts.retain(|path, _| Some(path) == self.tools.as_ref());
        self.apis.retain(|api| Some(&api.declared_in) == self.tools.as_ref());
        Self { file: absolute(file), is_of_run: false, edition: Edition::default(), ..self }
    }

    /// With `None`, it keeps the tools file that it has.
    pub fn with_tools(mut self, tools: Option<&Path>) -> Self {
        let Some(tools) = tools.map(absolute) else { return self };
        self.texts.remove(&tools);
        self.apis.retain(|api| api.declared_in != tools);
        Self { tools: Some(tools), ..self }
    }
}

/// With its folder resolved, so that `..` in an include means what it says.
pub(crate) fn absolute(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    file.parent()
        .zip(file.file_name())
        .and_then(|(folder, name)| Some(folder.canonicalize().ok()?.join(name)))
        .unwrap_or(file)
}

/// The path as a user would write it: relative to the working folder if it lies inside it.
pub(crate) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    match path.strip_prefix(here) {
        Ok(inside) if !inside.as_os_str().is_empty() => inside.display().to_string(),
        _ => path.display().to_string(),
    }
}
