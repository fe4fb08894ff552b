//! What every command works with: the settings, the store and the models.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_agent::{Host, with_policy};
use stepkeep_core::{Data, Env, Settings, Start, json};
use stepkeep_engine::{Engine, EngineError};
use stepkeep_manifest::{Definition, Manifest, read_text};
use stepkeep_store::{MemoryStore, PostgresStore};

use crate::args::{Global, RunOptions};
use crate::config::{self, Config};
use crate::error::Error;
use crate::location::Location;
use crate::terminal::{self, Screen};

const MAX_INPUT: usize = 64 << 20;

pub(crate) struct Project {
    pub(crate) json: bool,
    pub(crate) host: Arc<Host>,
    pub(crate) screen: Arc<Screen>,
    pub(crate) default_model: Option<String>,
    pub(crate) store: Location,
    store_is_named: bool,
}

impl Project {
    pub(crate) fn open(global: Global, lease: Option<Duration>) -> Result<Self, Error> {
        let (env, config, screen) = (config::env()?, Config::read()?, Arc::new(Screen::new(global.json)));
        let named = global.store.clone().or(env.filled("STEPKEEP_STORE").or(config.store.as_deref()).map(Into::into));
        let mut host = Host::new(env.clone());
        let store = Location::new(
            named.unwrap_or(".stepkeep/store.db".into()),
            lease.unwrap_or(PostgresStore::DEFAULT_LEASE),
            &mut host,
        );
        let applied = config.apply(&mut host.models);
        terminal::hide(host.secrets());
        applied?;
        #[cfg(feature = "local")]
        {
            let screen = screen.clone();
            let on_progress = move |at: stepkeep_local::Download<'_>| {
                screen.download(&format!("{} of {}", at.file, at.model), at.done, at.total)
            };
            let local = stepkeep_local::Local::new(env.clone(), host.client.clone(), on_progress);
            host.models.providers.insert("local".into(), Arc::new(local));
        }
        let default_model = env.filled("STEPKEEP_MODEL").map(String::from).or(config.model);
        Ok(Self {
            json: global.json,
            host: Arc::new(host),
            screen,
            default_model,
            store,
            store_is_named: global.store.is_some(),
        })
    }

    pub(crate) fn env(&self) -> &Env {
        &self.host.env
    }

    /// Makes no store where there is none.
    pub(crate) fn engine(&self) -> Result<Engine, Error> {
        if self.store.is_absent() {
            Ok(Engine::new(Arc::new(MemoryStore::default())))
        } else {
            self.engine_for_new_run()
        }
    }

    pub(crate) fn engine_for_new_run(&self) -> Result<Engine, Error> {
        Ok(with_policy(Engine::new(self.store.open()?)))
    }

    pub(crate) fn load(&self, definition: Definition) -> Result<Manifest, Error> {
        Manifest::load(definition, &self.host).map_err(Error::File)
    }

    /// `inherited` holds what the options leave open.
    pub(crate) fn settings(&self, options: &RunOptions, inherited: Settings) -> Settings {
        Settings {
            mode: options.mode.unwrap_or(inherited.mode),
            model: options.model.clone().or(inherited.model),
            default_model: inherited.default_model.or(self.default_model.clone()),
            ..inherited
        }
    }

    pub(crate) fn login(&self, by: Option<String>) -> String {
        let from_env =
            || ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(|name| self.env().filled(name)).map(String::from);
        by.or_else(from_env).or_else(user_of_process).unwrap_or("unknown".into())
    }

    /// For an error that comes after the run has changed.
    pub(crate) fn midway(&self, id: &str) -> impl Fn(EngineError) -> Error {
        move |cause| Error::Midway { cause, resume: self.command(&format!("resume {id}")) }
    }

    /// A line that runs this program on this store.
    pub(crate) fn command(&self, words: &str) -> String {
        let program =
            std::env::args_os().next().map_or("stepkeep".into(), |program| quoted(&program.to_string_lossy()));
        let store = self.store_is_named.then(|| format!(" --store {}", quoted(&self.store.shown())));
        format!("{program} {words}{}", store.unwrap_or_default())
    }
}

pub(crate) fn definition_of(start: &Start) -> Result<Definition, Error> {
    Definition::of_run(start).ok_or_else(|| {
        Error::Lacks(vec![format!("run `{}` has no file: only the program that started it can drive it", start.id)])
    })
}

/// JSON given in place, as `@FILE`, or as `-` for standard input.
pub(crate) fn json_argument(flag: &str, given: &str) -> Result<Data, Error> {
    let (source, text) = match given.strip_prefix('@') {
        Some(path) => (path, read_text(File::open(path), Some(MAX_INPUT))),
        None if given == "-" => ("standard input", read_text(Ok(std::io::stdin()), Some(MAX_INPUT))),
        None => (flag, Ok(given.into())),
    };
    let text = text.map_err(|error| Error::Input(format!("cannot read {source}: {error}")))?;
    let hint =
        if source == flag { "; text needs its own quotes, as in '\"yes\"', and a file is given as @FILE" } else { "" };
    let value = if source == flag {
        json::parse(&text).map_err(|error| error.to_string())
    } else {
        stepkeep_manifest::parse_data(&text)
    };
    value.map(Arc::new).map_err(|error| Error::Input(format!("{source} is not valid JSON: {error}{hint}")))
}

/// For a shell.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:@=+,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}

fn user_of_process() -> Option<String> {
    #[cfg(unix)]
    {
        let (uid, users) = (
            rustix::process::getuid().as_raw().to_string(),
            std::fs::read_to_string("/etc/passwd").unwrap_or_default(),
        );
        let entry = users.lines().find(|line| line.split(':').nth(2) == Some(&uid));
        Some(entry.and_then(|line| line.split(':').next()).map_or(format!("uid {uid}"), String::from))
    }
    #[cfg(not(unix))]
    None
}
