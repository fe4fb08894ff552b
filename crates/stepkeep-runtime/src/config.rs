//! The settings of a process. They are a value, which is read from `stepkeep.toml` and `.env` or built by a host.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use stepkeep_agent::Host;
use stepkeep_core::{Env, parse_duration};
use stepkeep_llm::{ModelName, PoolSpec, Price};
use stepkeep_manifest::{Diagnostic, ReadError, read_text};
use toml::Spanned;

const DEFAULT_STORE: &str = ".stepkeep/store.db";

#[derive(Clone, Default)]
pub struct Config {
    pub env: Env,
    pub store: Option<String>,
    pub model: Option<String>,
    pub stall_timeout: Option<Duration>,
    pub pools: BTreeMap<String, PoolSpec>,
    pub prices: HashMap<ModelName, Price>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Unreadable(String),
    #[error("{}", .0.render(false).trim_end())]
    Invalid(Box<Diagnostic>),
}

/// `stepkeep.toml` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    store: Option<String>,
    model: Option<String>,
    stall_timeout: Option<Spanned<toml::Value>>,
    models: BTreeMap<Spanned<String>, PoolSpec>,
    prices: BTreeMap<Spanned<String>, Price>,
}

impl Config {
    /// For a library: reads the folder's `.env` and `stepkeep.toml`. An error shows no credential.
    pub fn of_folder(folder: &Path) -> Result<Self, ConfigError> {
        if !folder.is_dir() {
            let message = format!("{} is not a folder; name the one that holds stepkeep.toml", folder.display());
            return Err(ConfigError::Unreadable(message));
        }
        let env = read_env(folder)?;
        Self::read(folder, env.clone()).map_err(|error| ConfigError::Unreadable(Host::new(env).redacted(&error)))
    }

    /// Reads the folder's `stepkeep.toml`, if it has one.
    pub fn read(folder: &Path, env: Env) -> Result<Self, ConfigError> {
        let path = folder.join("stepkeep.toml");
        let text = read_optional(&path)?;
        let invalid = |span: Range<usize>, why: &dyn ToString| {
            ConfigError::Invalid(Box::new(Diagnostic::error_in(&path.to_string_lossy(), &text, span, &why.to_string())))
        };
        let file: ConfigFile =
            toml::from_str(&text).map_err(|error| invalid(error.span().unwrap_or_default(), &error.message()))?;

        let mut config = Self { env, store: file.store, model: file.model, ..Self::default() };
        for (model, price) in file.prices {
            config.prices.insert(model.get_ref().parse().map_err(|error| invalid(model.span(), &error))?, price);
        }
        for (name, pool) in file.models {
            if pool.endpoints.is_empty() {
                return Err(invalid(name.span(), &"a pool needs at least one endpoint"));
            }
            config.pools.insert(name.into_inner(), pool);
        }
        if let Some(timeout) = file.stall_timeout {
            let written = match timeout.get_ref() {
                toml::Value::String(duration) => duration.clone(),
                toml::Value::Integer(seconds) => seconds.to_string(),
                _ => String::new(),
            };
            config.stall_timeout = Some(parse_duration(&written).map_err(|error| invalid(timeout.span(), &error))?);
        }
        Ok(config)
    }

    /// The model of agents that name none.
    pub fn default_model(&self) -> Option<String> {
        self.env.filled("STEPKEEP_MODEL").map(String::from).or_else(|| self.model.clone())
    }

    /// A path or a URL.
    pub fn default_store(&self) -> &str {
        self.env.filled("STEPKEEP_STORE").or(self.store.as_deref()).unwrap_or(DEFAULT_STORE)
    }

    pub fn host(&self) -> Host {
        let mut host = Host::new(self.env.clone());
        host.models.pools.clone_from(&self.pools);
        host.models.prices.clone_from(&self.prices);
        if let Some(timeout) = self.stall_timeout {
            host.models.stall_timeout = timeout;
        }
        host
    }
}

/// The process's variables, over those of the folder's `.env`.
pub fn read_env(folder: &Path) -> Result<Env, ConfigError> {
    let path = folder.join(".env");
    let text = read_optional(&path)?;
    // The line itself is not shown, since it may hold a credential.
    let invalid = |line: Option<usize>, why: &str| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        ConfigError::Unreadable(format!("{}{line}: {why}", path.display()))
    };
    let from_file = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().map_err(|error| {
        let at = if let dotenvy::Error::LineParse(line, _) = &error { text.find(line.trim()) } else { None };
        let line = at.map(|at| text[..at].matches('\n').count() + 1);
        invalid(line, "expected NAME=value; put a value with spaces or quotes in it inside quotes")
    })?;

    let mut names = HashSet::new();
    if let Some((twice, _)) = from_file.iter().find(|(name, _)| !names.insert(name)) {
        let sets_it = |line: &str| {
            line.split('=')
                .next()
                .is_some_and(|name| name.split_whitespace().last() == Some(twice) && !name.contains('#'))
        };
        let line = text.lines().zip(1..).filter(|(line, _)| sets_it(line)).nth(1).map(|(_, number)| number);
        return Err(invalid(line, &format!("{twice} is given twice, and programs differ on which counts; remove one")));
    }
    Ok(Env::of_os(from_file.into_iter().map(|(name, value)| (name.into(), value.into())).chain(std::env::vars_os())))
}

fn read_optional(path: &Path) -> Result<String, ConfigError> {
    match read_text(File::open(path), None) {
        Ok(text) => Ok(text),
        // `.env` is also a common name for the folder of a Python environment.
        Err(error) if matches!(error, ReadError::Missing) || path.is_dir() => Ok(String::new()),
        Err(error) => Err(ConfigError::Unreadable(format!("cannot read {}: {error}", path.display()))),
    }
}
