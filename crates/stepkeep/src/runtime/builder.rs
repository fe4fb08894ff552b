use std::path::Path;
use std::sync::Arc;

use stepkeep_agent::{Host, with_policy};
use stepkeep_core::{Env, Settings};
use stepkeep_engine::Engine;
use stepkeep_store::{MemoryStore, PostgresStore, SqliteStore, Store};

use super::{Runtime, Shared, Worker};
use crate::graph::Code;
use crate::model::Model;
use crate::testing::{Clock, Script, Ticking};
use crate::{Error, ErrorKind, Flow, Hook, Tool};

/// What a model may do without asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Only reads run. A step that would write fails too.
    ReadOnly,
    /// Each destructive call that a model chooses waits for approval. This is the default.
    Ask,
    /// Nothing waits, except by a tool's own rule.
    Auto,
}

/// The options of a [`Runtime`]. Keys and addresses of providers come from the environment.
pub struct Builder {
    host: Host,
    settings: Settings,
    flows: Vec<Code>,
    /// Hooks and the clock, which wait for the store.
    additions: Vec<Box<dyn FnOnce(Engine) -> Engine + Send>>,
}

impl Default for Builder {
    fn default() -> Self {
        let host = Host::new(Env::of_os(std::env::vars_os()));
        #[cfg(feature = "local")]
        let host = {
            let (local, mut host) = (stepkeep_local::Local::new(host.env.clone(), host.client.clone(), |_| {}), host);
            host.models.providers.insert("local".into(), Arc::new(local));
            host
        };
        let settings =
            Settings { default_model: host.env.filled("STEPKEEP_MODEL").map(String::from), ..Settings::default() };
        Self { host, settings, flows: Vec::new(), additions: Vec::new() }
    }
}

impl Builder {
    /// Makes a flow's code known, so that its stored runs can go on here. Starting one does that too.
    pub fn flow<I>(mut self, flow: &Flow<I>) -> Self {
        self.flows.push(flow.code.clone());
        self
    }

    /// Implements the function tool of the same name in files that are loaded.
    pub fn tool(mut self, tool: impl Into<Tool>) -> Self {
        self.host.functions.push(tool.into().0);
        self
    }

    /// Adds a hook, after those added before.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.additions.push(Box::new(|engine| engine.with_hook(crate::hook::Adapter(hook))));
        self
    }

    /// The model of agents that name none. The default is `STEPKEEP_MODEL`, or else `local`.
    pub fn default_model(mut self, model: impl Into<String>) -> Self {
        self.settings.default_model = Some(model.into());
        self
    }

    /// Serves every model named `name:…`.
    pub fn provider(mut self, name: &str, model: impl Model) -> Self {
        let adapter = crate::model::Adapter { model: Arc::new(model), name: String::new() };
        self.host.models.providers.insert(name.to_lowercase(), Arc::new(adapter));
        self
    }

    /// The mode of the runs that it starts.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.settings.mode = match mode {
            Mode::ReadOnly => stepkeep_core::Mode::ReadOnly,
            Mode::Ask => stepkeep_core::Mode::Ask,
            Mode::Auto => stepkeep_core::Mode::Auto,
        };
        self
    }

    /// For tests: in the runs that it starts, this answers for every agent, whatever model that names.
    pub fn script(mut self, script: Script) -> Self {
        self.settings.model = Some("script:test".into());
        self.provider("script", script)
    }

    /// For tests: takes the time from this clock.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.additions.push(Box::new(|engine| engine.with_clock(Arc::new(Ticking(clock)))));
        self
    }

    /// Opens or creates a SQLite store.
    pub fn open(mut self, store: impl AsRef<Path>) -> Result<Runtime, Error> {
        if store.as_ref().to_string_lossy().contains("://") {
            return Err(Error::new(
                ErrorKind::Refused,
                "`open` takes a file, and this is a URL; use `Builder::connect`",
            ));
        }
        let opened = SqliteStore::open(store.as_ref()).map_err(Error::of_engine)?;
        self.host.store = store.as_ref().canonicalize().ok();
        Ok(self.on(Arc::new(opened)))
    }

    /// Opens or creates a store in PostgreSQL, by a `postgres://` URL.
    pub async fn connect(self, url: &str) -> Result<Runtime, Error> {
        let store = PostgresStore::new(url, PostgresStore::DEFAULT_LEASE, &self.host.env).map_err(Error::of_engine)?;
        let connected = tokio::task::spawn_blocking(|| store.connect().map(|()| store)).await;
        let store = connected.map_err(|error| Error::new(ErrorKind::Store, error))?.map_err(Error::of_engine)?;
        Ok(self.on(Arc::new(store)))
    }

    /// Keeps runs in memory, where nothing outlives the process.
    pub fn in_memory(self) -> Runtime {
        self.on(Arc::new(MemoryStore::default()))
    }

    fn on(self, store: Arc<dyn Store>) -> Runtime {
        let engine = with_policy(self.additions.into_iter().fold(Engine::new(store), |engine, add| add(engine)));
        let (host, worker) = (Arc::new(self.host), Worker::new(engine.clone()));
        let (flows, jobs) = Default::default();
        let runtime = Runtime(Arc::new(Shared { engine, host, settings: self.settings, flows, jobs, worker }));
        self.flows.iter().for_each(|code| runtime.register(code));
        runtime
    }
}
