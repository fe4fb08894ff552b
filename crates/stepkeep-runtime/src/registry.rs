//! Programs by name, and by the definition that a run has stored.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stepkeep_agent::Host;
use stepkeep_core::{Secrets, Start, did_you_mean, json};
use stepkeep_manifest::{Definition, Webhook};

use crate::code::{CodeDefinition, CodeLoader};
use crate::{Catalog, Error, FileProgram, Program, check_requirements};

/// A stored definition is loaded afresh after this long, since it also reads `.mcp.json`, which may change.
const RELOAD_AFTER: Duration = Duration::from_secs(60);

pub struct Registry {
    host: Arc<Host>,
    code_loader: Option<Arc<dyn CodeLoader>>,
    programs: Mutex<Programs>,
}

#[derive(Default)]
struct Programs {
    /// Those that requests and triggers can start, besides the catalog's.
    served: BTreeMap<String, Arc<dyn Program>>,
    catalog: Option<Arc<Catalog>>,
    /// What drives the runs that have no definition, by their flow's name.
    code: HashMap<String, Arc<dyn Program>>,
    /// By the digest of their definition, with when they were loaded.
    loaded: HashMap<String, (Instant, Arc<dyn Program>)>,
}

impl Registry {
    pub(crate) fn new(host: Arc<Host>, code_loader: Option<Arc<dyn CodeLoader>>) -> Self {
        Self { host, code_loader, programs: Mutex::default() }
    }

    /// Lets requests and its own triggers start it. It replaces any program of its name.
    pub fn serve(&self, program: Arc<dyn Program>) {
        self.register_code(&program);
        self.programs.lock().served.insert(program.info().name.clone(), program);
    }

    /// Serves files as they are on the disk, for as long as the runtime works.
    pub fn serve_catalog(&self, catalog: Catalog) {
        self.programs.lock().catalog = Some(Arc::new(catalog));
    }

    /// If it is Rust code, it drives all runs of its name from now on.
    pub(crate) fn register_code(&self, program: &Arc<dyn Program>) {
        if program.definition().is_null() {
            self.programs.lock().code.insert(program.info().name.clone(), program.clone());
        }
    }

    pub(crate) fn has_code(&self, flow: &str) -> bool {
        let programs = self.programs.lock();
        programs.code.contains_key(flow) || programs.served.contains_key(flow)
    }

    pub(crate) fn catalog(&self) -> Option<Arc<Catalog>> {
        self.programs.lock().catalog.clone()
    }

    /// All that can be started by name.
    pub fn served(&self) -> Vec<Arc<dyn Program>> {
        let programs = self.programs.lock();
        let files = programs.catalog.iter().flat_map(|catalog| catalog.all());
        let files = files.filter(|file| !programs.served.contains_key(&file.info().name));
        programs.served.values().cloned().chain(files).collect()
    }

    pub fn get(&self, name: &str) -> Result<Arc<dyn Program>, Error> {
        find(&self.served(), name)
    }

    /// One of the catalog's, as the disk now has it.
    pub(crate) fn reloaded(&self, served: Arc<dyn Program>) -> Result<Arc<dyn Program>, Error> {
        let is_of_catalog = !self.programs.lock().served.contains_key(&served.info().name);
        match Definition::of_stored(&served.definition()) {
            Some(definition) if is_of_catalog => Ok(FileProgram::load(definition.afresh(), &self.host)?),
            _ => Ok(served),
        }
    }

    pub fn webhook(&self, name: &str) -> Option<(Arc<dyn Program>, Arc<Webhook>)> {
        self.served().into_iter().find_map(|program| {
            let webhook = program.info().webhooks().find(|webhook| webhook.name == name)?.clone();
            Some((program, webhook))
        })
    }

    /// The served files that do not load, each with why.
    pub fn faults(&self) -> Vec<(PathBuf, String)> {
        let faults = self.catalog().map(|catalog| catalog.faults()).unwrap_or_default();
        faults.into_iter().map(|(file, fault)| (file, self.host.redacted(&fault))).collect()
    }

    /// The run's own copy of its files, or else the code of its flow's name.
    pub fn program_of(&self, run: &Start) -> Result<Arc<dyn Program>, Error> {
        let no_code = || Error::NoCode { run: run.id.clone(), flow: run.flow.clone() };
        if run.definition.is_null() {
            return self.programs.lock().code.get(&run.flow).cloned().ok_or_else(no_code);
        }
        if CodeDefinition::of_run(run).is_some() {
            let Some(code_loader) = &self.code_loader else {
                return Err(Error::needs_python(&format!("run `{}`", run.id)));
            };
            return code_loader.program_of(run, &self.host);
        }
        let key = json::digest(&run.definition);
        if let Some((loaded_at, program)) = self.programs.lock().loaded.get(&key)
            && loaded_at.elapsed() < RELOAD_AFTER
        {
            return Ok(program.clone());
        }
        let program: Arc<dyn Program> = FileProgram::load(Definition::of_run(run).ok_or_else(no_code)?, &self.host)?;
        // A program with missing requirements is not cached, so that it works as soon as they are met.
        if program.missing_requirements(&run.settings).is_empty() {
            let loaded = &mut self.programs.lock().loaded;
            loaded.retain(|_, (loaded_at, _)| loaded_at.elapsed() < RELOAD_AFTER);
            loaded.insert(key, (Instant::now(), program.clone()));
        }
        Ok(program)
    }

    /// What a run would move to: the program that is served under its flow's name, or else its own files or code. Files
    /// are read from the disk now.
    pub(crate) fn current_program_of(&self, run: &Start) -> Result<Arc<dyn Program>, Error> {
        if let Some(own) = Definition::of_run(run) {
            let definition = match self.get(&run.flow) {
                Ok(served) => match Definition::of_stored(&served.definition()) {
                    Some(definition) => definition,
                    None => return Ok(served),
                },
                Err(_) => own,
            };
            return Ok(FileProgram::load(definition.afresh(), &self.host)?);
        }
        match CodeDefinition::of_run(run) {
            // Python has bound its tools to a manifest, of which the run keeps the old text.
            Some(mut code) if Definition::of_stored(&code.python.kept).is_some() => {
                code.python.kept = serde_json::Value::Null;
                self.program_of(&Start { definition: Arc::new(serde_json::json!(code)), ..run.clone() })
            }
            _ => self.program_of(run),
        }
    }

    /// The same as [`Registry::program_of`], but only if this process has all that it needs to drive the run.
    pub fn runnable_program_of(&self, run: &Start) -> Result<Arc<dyn Program>, Error> {
        let program = self.program_of(run)?;
        check_requirements(&*program, &run.settings)?;
        if let Some(Err(error)) = run.secrets.as_ref().map(|secrets| self.host.keyring.check_has(&secrets.key_id)) {
            return Err(Error::MissingRequirements(vec![format!("the run has secrets, and {error}")]));
        }
        Ok(program)
    }

    /// The run's credentials, as far as this process knows them.
    pub(crate) fn secrets_of(&self, run: &Start) -> Secrets {
        match self.program_of(run) {
            Ok(program) => program.secrets(&self.host),
            Err(_) => self.host.secrets(),
        }
    }
}

pub(crate) fn find(programs: &[Arc<dyn Program>], name: &str) -> Result<Arc<dyn Program>, Error> {
    programs.iter().find(|program| program.info().name == name).cloned().ok_or_else(|| {
        let hint = did_you_mean(name, programs.iter().map(|program| program.info().name.as_str()));
        Error::UnknownFlow { name: name.into(), hint }
    })
}
