use std::path::{Path, PathBuf};
use std::sync::Arc;

use stepkeep_agent::Host;
use stepkeep_core::Env;
use stepkeep_llm::Provider;
use stepkeep_runtime::{self as runtime, Config, Location, Options, Program};
use stepkeep_store::{MemoryStore, Store};

use super::Runtime;
use crate::model::{Model, Pool, Price};
use crate::testing::{Clock, Script};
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
    config: Config,
    settings_folder: PathBuf,
    options: Options,
    programs: Vec<Arc<dyn Program>>,
    functions: Vec<stepkeep_agent::Tool>,
    providers: Vec<(String, Arc<dyn Provider>)>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            config: Config { env: Env::of_os(std::env::vars_os()), ..Config::default() },
            settings_folder: PathBuf::new(),
            options: Options::default(),
            programs: Vec::new(),
            functions: Vec::new(),
            providers: Vec::new(),
        }
    }
}

impl Builder {
    /// Reads `stepkeep.toml` and `.env` in this folder, as the command does: pools, prices, the default model, retention, keys,
    /// the settings for users and OIDC, and the store for [`Builder::open_default`]. What other methods set comes first. Nothing is read unless you ask.
    pub fn settings(mut self, folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let mut config = Config::of_folder(folder).map_err(|error| Error::new(ErrorKind::Refused, error))?;
        config.pools.extend(self.config.pools);
        config.prices.extend(self.config.prices);
        (self.config, self.settings_folder) = (config, folder.into());
        Ok(self)
    }

    /// Adds a pool, which agents then name as their model.
    pub fn pool(mut self, name: impl Into<String>, pool: Pool) -> Self {
        self.config.pools.insert(name.into(), pool.0);
        self
    }

    /// Sets a model's price, for costs and for [`Limits::cost_usd`](crate::Limits::cost_usd).
    pub fn price(mut self, model: &str, price: Price) -> Result<Self, Error> {
        self.config.prices.extend([price.of_model(model)?]);
        Ok(self)
    }

    /// The most runs to drive at once. The others stay queued, and those that wait do not count. By default there is
    /// no bound. With 0 it drives none, and leaves them to other processes.
    pub fn concurrency(mut self, runs: usize) -> Self {
        self.options.concurrency = Some(runs);
        self
    }

    /// See [`Runtime::add`].
    pub fn flow<I>(mut self, flow: &Flow<I>) -> Self {
        self.programs.push(flow.program.clone());
        self
    }

    /// Implements the function tool of the same name in files that are loaded, and makes its [undo](Tool::undo) known.
    pub fn tool(mut self, tool: impl Into<Tool>) -> Self {
        self.functions.push(tool.into().0);
        self
    }

    /// Adds a hook, after those added before.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.options.hooks.push(Arc::new(crate::hook::Adapter(hook)));
        self
    }

    /// The model of agents that name none. The default is `STEPKEEP_MODEL`, or else `local`.
    pub fn default_model(mut self, model: impl Into<String>) -> Self {
        self.options.settings.default_model = Some(model.into());
        self
    }

    /// Serves every model named `name:…`.
    pub fn provider(mut self, name: &str, model: impl Model) -> Self {
        let adapter = crate::model::Adapter { model: Arc::new(model), name: String::new() };
        self.providers.push((name.to_lowercase(), Arc::new(adapter)));
        self
    }

    /// The mode of the runs that it starts.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.options.settings.mode = match mode {
            Mode::ReadOnly => stepkeep_core::Mode::ReadOnly,
            Mode::Ask => stepkeep_core::Mode::Ask,
            Mode::Auto => stepkeep_core::Mode::Auto,
        };
        self
    }

    /// For tests: in the runs that it starts, this answers for every agent, whatever model that names.
    pub fn script(mut self, script: Script) -> Self {
        self.options.settings.model = Some("script:test".into());
        self.provider("script", script)
    }

    /// For tests: takes the time from this clock.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.options.clock = Some(Arc::new(clock.0));
        self
    }

    /// Opens or creates a SQLite store.
    pub fn open(self, store: impl AsRef<Path>) -> Result<Runtime, Error> {
        if store.as_ref().to_string_lossy().contains("://") {
            return Err(Error::new(
                ErrorKind::Refused,
                "`open` takes a file, and this is a URL; use `Builder::connect`",
            ));
        }
        let location = Location::File(store.as_ref().into());
        let store = location.open().map_err(Error::of_runtime)?;
        Ok(self.on(store, Some(&location)))
    }

    /// Opens or creates a store in PostgreSQL, by a `postgres://` URL.
    pub async fn connect(self, url: &str) -> Result<Runtime, Error> {
        let location = Location::postgres(url, None, &self.config.env);
        self.open_at(location).await
    }

    /// Opens or creates the store that the command would: `STEPKEEP_STORE`, else `store` in the
    /// [`settings`](Builder::settings), else `.stepkeep/store.db`. A relative path starts from the settings' folder.
    pub async fn open_default(self) -> Result<Runtime, Error> {
        let location = Location::default_in(&self.settings_folder, &self.config);
        self.open_at(location).await
    }

    /// Keeps runs in memory, where nothing outlives the process.
    pub fn in_memory(self) -> Runtime {
        self.on(Arc::new(MemoryStore::default()), None)
    }

    async fn open_at(self, location: Location) -> Result<Runtime, Error> {
        let opening = tokio::task::spawn_blocking(move || (location.open(), location));
        let (store, location) = opening.await.map_err(|error| Error::new(ErrorKind::Store, error))?;
        Ok(self.on(store.map_err(Error::of_runtime)?, Some(&location)))
    }

    fn on(mut self, store: Arc<dyn Store>, location: Option<&Location>) -> Runtime {
        let host = self.host(location);
        self.options.retention = self.config.retention;
        self.options.people = self.config.people.clone();
        let settings = &mut self.options.settings;
        settings.default_model = settings.default_model.take().or(self.config.default_model());
        let runtime = runtime::Runtime::new(store, Arc::new(host), self.options);
        for program in self.programs {
            runtime.registry().serve(program);
        }
        Runtime(runtime)
    }

    fn host(&self, location: Option<&Location>) -> Host {
        let mut host = self.config.host();
        if let Some(location) = location {
            location.attach_to(&mut host);
        }
        #[cfg(feature = "local")]
        {
            let local = stepkeep_local::Local::new(host.env.clone(), host.client.clone(), |_| {});
            host.models.providers.insert("local".into(), Arc::new(local));
        }
        host.models.providers.extend(self.providers.iter().cloned());
        host.functions.clone_from(&self.functions);
        host.undos.get_mut().add(&self.functions);
        host
    }
}
