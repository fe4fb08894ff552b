//! From an argument to a program: a YAML or JSON file, or `FILE.py:NAME`.

use std::path::Path;
use std::sync::Arc;

use stepkeep_core::Start;
use stepkeep_manifest::Definition;
use stepkeep_runtime::code::{CodeDefinition, CodeLoader};
use stepkeep_runtime::{self as runtime, FileProgram, Program};

use crate::error::Error;
use crate::project::Project;

/// A Python file, and perhaps the name of one thing in it.
pub(crate) struct PythonPath<'a> {
    pub(crate) file: &'a Path,
    name: Option<&'a str>,
}

impl<'a> PythonPath<'a> {
    /// `None` for any other path.
    pub(crate) fn parse(argument: &'a Path) -> Option<Self> {
        let text = argument.to_str()?;
        match text.rsplit_once(':') {
            Some((file, name)) if file.ends_with(".py") && !argument.exists() => {
                Some(Self { file: Path::new(file), name: Some(name) })
            }
            _ if text.ends_with(".py") && !argument.is_dir() => Some(Self { file: argument, name: None }),
            _ => None,
        }
    }
}

impl Project {
    pub(crate) fn program(&self, argument: &Path, tools: Option<&Path>) -> Result<Arc<dyn Program>, Error> {
        let Some(path) = PythonPath::parse(argument) else {
            return Ok(FileProgram::load(Definition::of_file(argument).with_tools(tools), &self.host)?);
        };
        refuse_tools_file(tools)?;
        match <[_; 1]>::try_from(self.python_programs(&path)?) {
            Ok([program]) => Ok(program),
            Err(programs) => {
                let names: Vec<_> = programs.iter().map(|program| program.info().name.as_str()).collect();
                let file = path.file.display();
                Err(Error::Input(format!("{file} has {}; name one, as in {file}:NAME", names.join(", "))))
            }
        }
    }

    /// The program that the path names, or else all that the file has.
    pub(crate) fn python_programs(&self, path: &PythonPath<'_>) -> Result<Vec<Arc<dyn Program>>, runtime::Error> {
        self.code_loader_for(&path.file.display().to_string())?.load(path.file, path.name, &self.host)
    }

    /// The program in `file`, or without one, the program that the run began with. A manifest keeps the run's tools,
    /// unless others are given.
    pub(crate) fn program_of(
        &self,
        run: &Start,
        file: Option<&Path>,
        tools: Option<&Path>,
    ) -> Result<Arc<dyn Program>, Error> {
        let definition = match (Definition::of_run(run), file) {
            (Some(definition), None) => definition,
            (Some(definition), Some(file)) if PythonPath::parse(file).is_none() => definition.with_file(file),
            (_, Some(file)) if !run.definition.is_null() => return self.program(file, tools),
            _ if CodeDefinition::of_run(run).is_some() => {
                refuse_tools_file(tools)?;
                return Ok(self.code_loader_for(&format!("run `{}`", run.id))?.program_of(run, &self.host)?);
            }
            _ => return Err(runtime::Error::NoCode { run: run.id.clone(), flow: run.flow.clone() }.into()),
        };
        Ok(FileProgram::load(definition.with_tools(tools), &self.host)?)
    }

    fn code_loader_for(&self, what: &str) -> Result<&dyn CodeLoader, runtime::Error> {
        self.code_loader.as_deref().ok_or_else(|| runtime::Error::needs_python(what))
    }
}

fn refuse_tools_file(tools: Option<&Path>) -> Result<(), Error> {
    match tools {
        Some(_) => Err(Error::Input("--tools is for manifests; Python code gives its tools itself".into())),
        None => Ok(()),
    }
}
