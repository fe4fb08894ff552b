//! A runtime on a store.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;
use stepkeep_agent::Action;
use stepkeep_core::{Data, Env, Labels, Mode, Renames, Settings, Status, parse_label};
use stepkeep_engine::{ManualClock, RunSecrets, Search, SummaryReport};
use stepkeep_runtime::{
    self as runtime, Actor, ClaimFilter, Config, DrivenBy, Location, Options, Person, Role, RunHandle, RunRequest,
    Service, UpgradeRequest, UpgradeTarget,
};
use stepkeep_store::{ConversationFilter, Filter, MemoryStore, Store};
use tokio::net::TcpListener;

use crate::bridge::{Bridge, Operation};
use crate::command::Finder;
use crate::error::Error;
use crate::hooks::PythonHook;
use crate::host::Host;
use crate::json::{self, Seconds};
use crate::model::PythonModels;
use crate::programs::Program;
use crate::run::Run;
use crate::tools;

/// The name on record of a host that gives none.
const HOST: &str = "host";

#[pyclass(frozen)]
pub(crate) struct Runtime {
    bridge: Arc<Py<Bridge>>,
    runtime: runtime::Runtime,
    /// `None` for a store in memory.
    location: Option<Arc<Location>>,
    clock: ManualClock,
}

#[derive(Deserialize)]
struct RuntimeOptions {
    /// The folder of `stepkeep.toml` and `.env`.
    settings: Option<PathBuf>,
    in_memory: bool,
    manual_clock: bool,
    mode: Mode,
    model: Option<String>,
    default_model: Option<String>,
    concurrency: Option<usize>,
}

/// The Python objects that a runtime calls.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Callbacks {
    finder: Py<PyAny>,
    models: Py<PyAny>,
    /// For each hook: `before_step`, `before_call` and `after_call`.
    hooks: Vec<[Option<Py<PyAny>>; 3]>,
    stand_ins: HashMap<String, Py<PyAny>>,
}

#[derive(Deserialize)]
struct StartOptions {
    id: Option<String>,
    user: Option<String>,
    topic: Option<String>,
    context: Option<Data>,
    #[serde(default)]
    secrets: RunSecrets,
    #[serde(default)]
    labels: Labels,
    by: Option<String>,
}

#[derive(Deserialize)]
struct TokenOptions {
    user: String,
    flows: Vec<String>,
    context: Option<Data>,
    #[serde(default)]
    secrets: RunSecrets,
}

#[derive(Deserialize)]
struct ListOptions {
    status: Option<Status>,
    flow: Option<String>,
    user: Option<String>,
    search: Option<String>,
    /// `NAME=VALUE`, as a server takes it.
    label: Option<String>,
    limit: usize,
}

#[derive(Deserialize)]
struct UpgradeOptions {
    runs: Vec<String>,
    rename: Renames,
    dry_run: bool,
    by: Option<String>,
}

#[pymethods]
impl Runtime {
    /// With no `store`, it opens the one that the command would.
    #[new]
    fn new(
        py: Python<'_>,
        bridge: Py<Bridge>,
        store: Option<OsString>,
        options: &str,
        callbacks: Callbacks,
    ) -> PyResult<Self> {
        let options: RuntimeOptions = json::options(options)?;
        let tokio = bridge.get().tokio()?;
        Ok(py.detach(move || {
            let _in_tokio = tokio.enter();
            Self::open(bridge, store, options, callbacks)
        })?)
    }

    #[getter]
    fn host(&self) -> Host {
        Host(self.runtime.host().clone())
    }

    fn add(&self, program: &Program) {
        self.runtime.registry().serve(program.0.clone());
    }

    /// With no `seconds`, as far as the next timer.
    fn advance_clock(&self, seconds: Option<f64>, done: Py<PyAny>) -> PyResult<Operation> {
        let (runtime, clock, by) = (self.runtime.clone(), self.clock.clone(), seconds.map(|by| Seconds::new(by).0));
        self.bridge.get().spawn(done, async move { Ok(runtime.advance_clock(&clock, by).await?) })
    }

    fn start(&self, program: &Program, input: &str, options: &str, done: Py<PyAny>) -> PyResult<Operation> {
        let StartOptions { id, user, topic, context, secrets, labels, by } = json::options(options)?;
        let settings = Settings { user, topic, context, labels, ..self.runtime.settings().clone() };
        let request = RunRequest::new(program.0.clone(), id, json::data(input)?, settings).map_err(Error::from)?;
        let (request, service, run) = (request.with_secrets(secrets), service(&self.runtime, by), self.run_maker());
        self.bridge.get().spawn(done, async move {
            let started = service.start(request, DrivenBy::ThisRuntime).await?;
            Ok((run(started.handle), started.is_new))
        })
    }

    /// The result is the run, and its flow's name.
    fn run(&self, id: String, done: Py<PyAny>) -> PyResult<Operation> {
        let (service, runtime, run) = (self.service(), self.runtime.clone(), self.run_maker());
        self.bridge.get().spawn(done, async move {
            let summary = service.summary(&id).await?;
            Ok((run(runtime.handle(&summary.id)), summary.flow))
        })
    }

    fn recover(&self, done: Py<PyAny>) -> PyResult<Operation> {
        let runtime = self.runtime.clone();
        self.bridge.get().spawn(done, async move {
            Ok(runtime.recover().await?.iter().map(|run| run.id().to_owned()).collect::<Vec<_>>())
        })
    }

    fn runs(&self, options: &str, done: Py<PyAny>) -> PyResult<Operation> {
        let (ListOptions { status, flow, user, search, label, limit }, service) =
            (json::options(options)?, self.service());
        self.bridge.get().spawn(done, async move {
            let labels = label.and_then(|label| parse_label(&label).ok()).into_iter().collect();
            let terms = Search { text: search, labels, topic: None }.terms();
            let filter =
                Filter { status, flow, user, terms, limit: Some(limit), newest_first: true, ..Filter::default() };
            let runs: Vec<_> = service.list(filter).await?.into_iter().map(SummaryReport::from).collect();
            Ok(json!(runs).to_string())
        })
    }

    fn upgrade(&self, flow: String, options: &str, done: Py<PyAny>) -> PyResult<Operation> {
        let UpgradeOptions { runs, rename, dry_run, by } = json::options(options)?;
        let request =
            UpgradeRequest { ids: runs, flow: Some(flow), target: UpgradeTarget::Current, renames: rename, dry_run };
        let service = service(&self.runtime, by);
        self.bridge.get().spawn(done, async move { Ok(json!(service.upgrade(request).await?).to_string()) })
    }

    fn gates(&self, done: Py<PyAny>) -> PyResult<Operation> {
        let service = self.service();
        self.bridge.get().spawn(done, async move { Ok(json!(service.open_gates().await?).to_string()) })
    }

    fn conversations(&self, user: Option<String>, topic: Option<String>, done: Py<PyAny>) -> PyResult<Operation> {
        let service = self.service();
        self.bridge.get().spawn(done, async move {
            let found = service.conversations(ConversationFilter { user, topic, ..Default::default() }).await?;
            Ok(json!(found.into_iter().map(|(_, conversation)| conversation).collect::<Vec<_>>()).to_string())
        })
    }

    fn mint_token(&self, options: &str, seconds: f64, done: Py<PyAny>) -> PyResult<Operation> {
        let (TokenOptions { user, flows, context, secrets }, service) = (json::options(options)?, self.service());
        let person = Person { flows: Some(flows), context, secrets, ..Person::new(user, Role::User) };
        self.bridge
            .get()
            .spawn(done, async move { Ok(service.mint_token(person, Some(Seconds::new(seconds).0)).await?.0) })
    }

    fn forget(&self, user: String, done: Py<PyAny>) -> PyResult<Operation> {
        let service = self.service();
        self.bridge.get().spawn(done, async move { Ok(service.forget(&user).await.map(drop)?) })
    }

    fn memories(&self, user: String, done: Py<PyAny>) -> PyResult<Operation> {
        let service = self.service();
        self.bridge.get().spawn(done, async move {
            let filter = runtime::MemoryFilter { user: &user, agent: None, id: None };
            Ok(json!(service.memories(filter).await?).to_string())
        })
    }

    fn delete_memory(&self, user: String, id: String, done: Py<PyAny>) -> PyResult<Operation> {
        let service = self.service();
        self.bridge.get().spawn(done, async move {
            let filter = runtime::MemoryFilter { user: &user, agent: None, id: Some(&id) };
            Ok(service.delete_memories(filter).await? > 0)
        })
    }

    fn work(&self, done: Py<PyAny>) -> PyResult<Operation> {
        let runtime = self.runtime.clone();
        self.bridge.get().spawn(done, async move {
            tokio::join!(runtime.revive_changed_runs(ClaimFilter::ANY), runtime.work(ClaimFilter::ANY));
            Ok(())
        })
    }

    fn serve(&self, host: String, port: u16, token: String, done: Py<PyAny>) -> PyResult<Operation> {
        let runtime = self.runtime.clone();
        self.bridge.get().spawn(done, async move {
            let listener = TcpListener::bind((&*host, port)).await;
            let listener =
                listener.map_err(|error| Error::refused(format!("cannot listen on {host}:{port}: {error}")))?;
            let options = stepkeep_server::Options { token, max_queued: stepkeep_server::DEFAULT_MAX_QUEUED };
            let filter = ClaimFilter::of_server(runtime.settings().mode);
            tokio::join!(
                runtime.revive_changed_runs(filter),
                stepkeep_server::serve(runtime.clone(), listener, options)
            );
            Ok(())
        })
    }

    fn close(&self, done: Py<PyAny>) -> PyResult<Operation> {
        let (runtime, location) = (self.runtime.clone(), self.location.clone());
        self.bridge.get().spawn(done, async move {
            runtime.shutdown().await;
            if let Some(Location::Postgres { store: Ok(store), .. }) = location.as_deref() {
                store.retire().await;
            }
            Ok(())
        })
    }
}

impl Runtime {
    fn open(
        bridge: Py<Bridge>,
        store: Option<OsString>,
        options: RuntimeOptions,
        callbacks: Callbacks,
    ) -> Result<Self, Error> {
        let config = read_config(options.settings.as_deref())?;
        let location = match store {
            _ if options.in_memory => None,
            Some(store) => Some(Location::new(store, None, &config.env)),
            None => Some(Location::default_in(&options.settings.unwrap_or_default(), &config)),
        };
        let target = |object| bridge.get().target(object);

        let mut host = config.host();
        let local = stepkeep_local::Local::new(host.env.clone(), host.client.clone(), note_download);
        host.models.providers.insert("local".into(), Arc::new(local));
        PythonModels::add_to(&mut host, target(callbacks.models));
        let mut stand_ins = HashMap::new();
        for (name, callback) in callbacks.stand_ins {
            stand_ins.insert(name, Arc::new(tools::function(target(callback))) as Arc<dyn Action>);
        }
        host.stand_ins = Some(Arc::new(stand_ins));
        let store: Arc<dyn Store> = match &location {
            Some(location) => {
                location.attach_to(&mut host);
                location.open().map_err(runtime::Error::from)?
            }
            None => Arc::new(MemoryStore::default()),
        };

        let hooks = callbacks.hooks.into_iter().map(|methods| {
            let [before_step, before_call, after_call] = methods.map(|method| method.map(target));
            Arc::new(PythonHook { before_step, before_call, after_call }) as _
        });
        let clock = ManualClock::default();
        let default_model = options.default_model.or(config.default_model());
        let options = Options {
            settings: Settings { mode: options.mode, model: options.model, default_model, ..Settings::default() },
            hooks: hooks.collect(),
            clock: options.manual_clock.then(|| Arc::new(clock.clone()) as _),
            concurrency: options.concurrency,
            retention: config.retention,
            people: config.people.clone(),
            code_loader: Some(Arc::new(Finder(callbacks.finder))),
        };
        let runtime = runtime::Runtime::new(store, Arc::new(host), options);
        Ok(Self { bridge: Arc::new(bridge), runtime, location: location.map(Arc::new), clock })
    }

    fn run_maker(&self) -> impl Fn(RunHandle) -> Run + use<> {
        let bridge = self.bridge.clone();
        move |handle| Run { bridge: bridge.clone(), handle }
    }

    fn service(&self) -> Service {
        service(&self.runtime, None)
    }
}

pub(crate) fn service(runtime: &runtime::Runtime, by: Option<String>) -> Service {
    runtime.service(Actor::trusted(by.unwrap_or(HOST.into())))
}

/// A script shows no progress, but must not seem to hang.
fn note_download(download: stepkeep_local::Download<'_>) {
    static NOTED: Once = Once::new();
    NOTED.call_once(|| {
        let _ = writeln!(std::io::stderr(), "stepkeep: downloading the built-in model {}, once", download.model);
    });
}

fn read_config(folder: Option<&Path>) -> Result<Config, Error> {
    match folder {
        Some(folder) => Config::of_folder(folder).map_err(Error::refused),
        None => Ok(Config { env: Env::of_os(std::env::vars_os()), ..Config::default() }),
    }
}
