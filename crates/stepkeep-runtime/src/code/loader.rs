//! Finding Python code: in a file, or again for a stored run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep_agent::{DeclaredNames, Host};
use stepkeep_core::Start;

use crate::{Error, Program};

/// The Python package implements this. A process without it leaves runs of Python code alone.
pub trait CodeLoader: Send + Sync {
    /// The program with this name, or with none, all that the file has.
    fn load(&self, file: &Path, name: Option<&str>, host: &Arc<Host>) -> Result<Vec<Arc<dyn Program>>, Error>;

    fn program_of(&self, run: &Start, host: &Arc<Host>) -> Result<Arc<dyn Program>, Error>;

    /// Those of every tool and manifest that the loaded files have made, since a step in code may use any.
    fn names(&self, host: &Arc<Host>) -> DeclaredNames;
}

/// What a run of Python code stores in place of files. Journals hold this: add to it, and change nothing.
#[derive(Serialize, Deserialize)]
pub struct CodeDefinition {
    pub python: PythonSource,
}

#[derive(Serialize, Deserialize)]
pub struct PythonSource {
    /// `None` if importing a file would not bring back all that the run needs, as with code in a notebook.
    pub file: Option<PathBuf>,
    /// What the run keeps of its program as it began, such as a manifest's text or the schema of an agent's answer.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub kept: Value,
}

impl CodeDefinition {
    pub fn of_run(run: &Start) -> Option<Self> {
        Self::deserialize(&*run.definition).ok()
    }
}
