//! What every command works with: the settings, the store and the models.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_agent::Host;
use stepkeep_core::{Env, Settings};
use stepkeep_engine::{Engine, RunSecrets};
use stepkeep_runtime::code::CodeLoader;
use stepkeep_runtime::{self as runtime, Actor, Config, Location, Options, PeopleConfig, Runtime, Service, read_env};
use stepkeep_store::{MemoryStore, Store};

use crate::Python;
use crate::args::{Global, RunOptions};
use crate::error::Error;
use crate::terminal::{self, Screen};

pub(crate) struct Project {
    pub(crate) json: bool,
    /// `false` with `--no-wait`.
    pub(crate) waits: bool,
    pub(crate) host: Arc<Host>,
    pub(crate) screen: Arc<Screen>,
    pub(crate) default_model: Option<String>,
    pub(crate) retention: Option<Duration>,
    pub(crate) store: Location,
    pub(crate) code_loader: Option<Arc<dyn CodeLoader>>,
    people: PeopleConfig,
    /// `--store` was given, so the commands that are suggested need it too.
    store_is_named: bool,
    /// The name that this program was called by.
    program_name: String,
}

impl Project {
    pub(crate) fn open(
        global: Global,
        lease: Option<Duration>,
        program_name: String,
        python: Option<Python>,
    ) -> Result<Self, Error> {
        let here = Path::new("");
        let env = read_env(here)?;
        let config = Config::read(here, env.clone()).inspect_err(|_| terminal::redact_from_stderr(env.secrets()))?;
        let store = Location::new(global.store.clone().unwrap_or(config.default_store().into()), lease, &env);
        let mut host = config.host();
        store.attach_to(&mut host);
        terminal::redact_from_stderr(host.secrets());
        let screen = Arc::new(Screen::new(global.json));

        #[cfg(feature = "local")]
        {
            let screen = screen.clone();
            let on_progress = move |at: stepkeep_local::Download<'_>| {
                screen.download(&format!("{} of {}", at.file, at.model), at.done, at.total)
            };
            let local = stepkeep_local::Local::new(env.clone(), host.client.clone(), on_progress);
            host.models.providers.insert("local".into(), Arc::new(local));
        }
        if let Some(python) = &python {
            host.models.providers.insert("python".into(), python.models.clone());
        }
        let default_model = config.default_model();
        Ok(Self {
            json: global.json,
            waits: !global.no_wait,
            host: Arc::new(host),
            screen,
            default_model,
            retention: config.retention,
            store,
            code_loader: python.map(|python| python.code_loader),
            people: config.people,
            store_is_named: global.store.is_some(),
            program_name,
        })
    }

    pub(crate) fn env(&self) -> &Env {
        &self.host.env
    }

    /// For a command that must not create a store. If there is none, it gets an empty one in memory.
    pub(crate) fn runtime(&self) -> Result<Runtime, Error> {
        if self.store.is_absent() {
            Ok(self.runtime_on(Arc::new(MemoryStore::default()), Options::default()))
        } else {
            self.runtime_with_store(Options::default())
        }
    }

    /// Creates the store if there is none.
    pub(crate) fn runtime_with_store(&self, options: Options) -> Result<Runtime, Error> {
        Ok(self.runtime_on(self.store.open()?, options))
    }

    fn runtime_on(&self, store: Arc<dyn Store>, options: Options) -> Runtime {
        Runtime::new(
            store,
            self.host.clone(),
            Options { code_loader: self.code_loader.clone(), people: self.people.clone(), ..options },
        )
    }

    /// For the commands that read or tend the store itself.
    pub(crate) fn engine(&self) -> Result<Engine, Error> {
        Ok(self.runtime()?.engine().clone())
    }

    /// Whoever has the store may do anything, under the name `by` or else their login name.
    pub(crate) fn service(&self, runtime: &Runtime, by: Option<String>) -> Service {
        runtime.service(Actor::trusted(self.caller_name(by)))
    }

    /// A run's settings: those that the options give, and for the rest, `inherited`.
    pub(crate) fn settings(&self, options: &RunOptions, inherited: Settings) -> Settings {
        Settings {
            mode: options.mode.unwrap_or(inherited.mode),
            model: options.model.clone().or(inherited.model),
            default_model: inherited.default_model.or(self.default_model.clone()),
            ..inherited
        }
    }

    /// Reads the `--secret` options. An error does not quote the option, which may be a secret without its name.
    pub(crate) fn secrets(&self, given: &[String]) -> Result<RunSecrets, Error> {
        let read = |given: &String| match (given.split_once('='), self.env().filled(given)) {
            (Some((name, value)), _) => Ok((name.to_owned(), value.to_owned())),
            (None, Some(value)) => Ok((given.clone(), value.to_owned())),
            (None, None) => {
                Err(Error::Input("a --secret is neither NAME=VALUE nor the name of a variable that is set".into()))
            }
        };
        given.iter().map(read).collect()
    }

    /// The name that goes on record: `by`, or else the login name.
    pub(crate) fn caller_name(&self, by: Option<String>) -> String {
        let from_env =
            || ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(|name| self.env().filled(name)).map(String::from);
        by.or_else(from_env).or_else(user_of_process).unwrap_or("unknown".into())
    }

    /// For an error that comes after the run has changed.
    pub(crate) fn midway(&self, id: &str) -> impl Fn(runtime::Error) -> Error {
        move |cause| Error::Midway { cause, resume: self.command(&format!("resume {id}")) }
    }

    /// A command line to suggest, which runs this program on this store.
    pub(crate) fn command(&self, words: &str) -> String {
        let program = quoted(&self.program_name);
        let store = self.store_is_named.then(|| format!(" --store {}", quoted(&self.store.shown())));
        format!("{program} {words}{}", store.unwrap_or_default())
    }
}

/// Quotes a word for a shell, if it needs that.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:@=+,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}

fn user_of_process() -> Option<String> {
    #[cfg(unix)]
    {
        let uid = rustix::process::getuid().as_raw().to_string();
        let users = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        let entry = users.lines().find(|line| line.split(':').nth(2) == Some(&uid));
        Some(entry.and_then(|line| line.split(':').next()).map_or(format!("uid {uid}"), String::from))
    }
    #[cfg(not(unix))]
    None
}
