//! The `stepkeep` command, and how a runtime finds Python code.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use serde::Deserialize;
use stepkeep_agent::{self as agent, DeclaredNames};
use stepkeep_core::Start;
use stepkeep_manifest::Diagnostic;
use stepkeep_runtime::code::{CodeDefinition, CodeLoader};
use stepkeep_runtime::{self as runtime, Error};

use crate::bridge::Bridge;
use crate::host::Host;
use crate::model::PythonModels;
use crate::programs::Program;
use crate::rules::with_python;
use crate::tools::{Tool, cloned};

/// Returns the exit status.
#[pyfunction]
pub(crate) fn main(
    py: Python<'_>,
    bridge: &Bridge,
    arguments: Vec<OsString>,
    finder: Py<PyAny>,
    models: Py<PyAny>,
) -> u8 {
    let models = Arc::new(PythonModels(bridge.target(models)));
    let python = stepkeep_cli::Python { code_loader: Arc::new(Finder(finder)), models };
    py.detach(|| stepkeep_cli::main(arguments, Some(python)))
}

/// Something wrong in a Python file.
#[derive(Deserialize)]
pub(crate) struct Fault {
    message: String,
    /// A file and a line, counted from 1.
    place: Option<(PathBuf, usize)>,
}

pub(crate) fn diagnostic(fault: &Fault, is_error: bool) -> Diagnostic {
    let at_line = || {
        let (file, number) = fault.place.as_ref()?;
        let text = std::fs::read_to_string(file).ok()?;
        let start: usize = text.split_inclusive('\n').take(number.checked_sub(1)?).map(str::len).sum();
        let line = text[start..].lines().next()?;
        let span = start + line.len() - line.trim_start().len()..start + line.len();
        let shown = file.strip_prefix(std::env::current_dir().ok()?).unwrap_or(file);
        Some(Diagnostic::error_in(&shown.to_string_lossy(), &text, span, &fault.message))
    };
    let mut diagnostic = at_line().unwrap_or_else(|| Diagnostic::error(fault.message.clone()));
    diagnostic.is_error = is_error;
    diagnostic
}

/// A Python object whose `load` and `program_of` give a list of programs, or else a fault as JSON.
pub(crate) struct Finder(pub(crate) Py<PyAny>);

type Programs = Vec<Arc<dyn runtime::Program>>;

impl Finder {
    fn find(
        &self,
        call: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> Result<Programs, Error> {
        let found = with_python(|py| {
            let found = call(self.0.bind(py))?;
            match found.extract::<&str>() {
                Ok(fault) => Ok(Err(crate::json::options(fault)?)),
                Err(_) => {
                    Ok(Ok(found.extract::<Vec<PyRef<'_, Program>>>()?.iter().map(|found| found.0.clone()).collect()))
                }
            }
        });
        let found = found.unwrap_or_else(|message| Err(Fault { message, place: None }));
        found.map_err(|fault| Error::File(diagnostic(&fault, true).into()))
    }
}

impl CodeLoader for Finder {
    fn load(&self, file: &Path, name: Option<&str>, host: &Arc<agent::Host>) -> Result<Programs, Error> {
        self.find(|finder| finder.call_method1("load", (Host(host.clone()), file.as_os_str(), name)))
    }

    fn program_of(&self, run: &Start, host: &Arc<agent::Host>) -> Result<Arc<dyn runtime::Program>, Error> {
        let no_code = || Error::NoCode { run: run.id.clone(), flow: run.flow.clone() };
        let source = CodeDefinition::of_run(run).ok_or_else(no_code)?.python;
        let file = source.file.map(PathBuf::into_os_string);
        let arguments = (Host(host.clone()), &run.id, &run.flow, file, source.kept.to_string());
        self.find(|finder| finder.call_method1("program_of", arguments))?.pop().ok_or_else(no_code)
    }

    fn names(&self, host: &Arc<agent::Host>) -> DeclaredNames {
        let found = with_python(|py| {
            let found = self.0.bind(py).call_method1("declared", (Host(host.clone()),))?;
            let (tools, programs) = found.extract::<(Vec<PyRef<'_, Tool>>, Vec<PyRef<'_, Program>>)>()?;
            Ok((cloned(&tools), programs.iter().map(|program| program.0.clone()).collect::<Programs>()))
        });
        let (tools, programs) = found.unwrap_or_default();
        let mut names = DeclaredNames::default();
        names.add_tools(&tools);
        for program in programs {
            names.merge(program.names(host));
        }
        names
    }
}
