//! What needs a host in order to be made: declared tools, and manifests.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use stepkeep_agent as agent;
use stepkeep_core::{Env, Record};
use stepkeep_engine::Engine;
use stepkeep_manifest::{Definition, Manifest};
use stepkeep_runtime::code::declare_tools;
use stepkeep_runtime::{self as runtime, FileProgram};

use crate::bridge::{Bridge, Operation};
use crate::error::Error;
use crate::json;
use crate::model::PythonModels;
use crate::programs::Program;
use crate::tools::{Tool, cloned};

#[pyclass(frozen)]
pub(crate) struct Host(pub(crate) Arc<agent::Host>);

#[pymethods]
impl Host {
    /// One with no store, for drawing and replaying.
    #[new]
    fn new(bridge: &Bridge, models: Py<PyAny>) -> Self {
        let mut host = agent::Host::new(Env::of_os(std::env::vars_os()));
        PythonModels::add_to(&mut host, bridge.target(models));
        Self(Arc::new(host))
    }

    fn declare_tools(&self, py: Python<'_>, declarations: &str) -> PyResult<Vec<Tool>> {
        let declarations = json::data(declarations)?;
        let tools = py.detach(|| declare_tools(&declarations, &self.0)).map_err(Error::from)?;
        Ok(tools.into_iter().map(|tool| Tool(Arc::new(tool))).collect())
    }

    /// Lets runs find the undo of a tool, or those of a manifest that a step may run.
    fn add_undos(&self, tools: Vec<PyRef<'_, Tool>>, programs: Vec<PyRef<'_, Program>>) {
        let mut undos = self.0.undos.lock();
        undos.add(tools.iter().map(|tool| &*tool.0));
        for program in programs {
            undos.merge(&program.0.undos());
        }
    }

    /// From the disk, or from the copy that a run has `kept`.
    fn load(&self, py: Python<'_>, file: PathBuf, kept: &str, functions: Vec<PyRef<'_, Tool>>) -> PyResult<Program> {
        let definition = Definition::of_stored(&json::options(kept)?).unwrap_or_else(|| Definition::of_file(&file));
        let functions = cloned(&functions);
        let manifest = py.detach(|| Manifest::load_with_functions(definition, &self.0, functions));
        Ok(Program(FileProgram::new(manifest.map_err(|faults| Error::from(runtime::Error::File(faults)))?)))
    }

    /// The result is where the program first differs from the export, if it does.
    fn replay(&self, bridge: &Bridge, export: &str, program: &Program, done: Py<PyAny>) -> PyResult<Operation> {
        let records = Record::of_export(export).map_err(Error::refused)?;
        let (flow, secrets) = (program.0.flow(&self.0), program.0.secrets(&self.0));
        bridge.spawn(done, async move {
            let difference = Engine::replay(&records, flow, secrets).await.map_err(runtime::Error::from)?;
            Ok(difference.map(|difference| difference.to_string()))
        })
    }
}
