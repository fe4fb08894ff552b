//! The settings of a process. They are a value, which is read from `stepkeep.toml` and `.env` or built by a host.

mod env;
mod people;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use stepkeep_agent::{Daily, DataFolder, Host};
use stepkeep_core::{Env, parse_duration};
use stepkeep_llm::{ModelName, PoolSpec, Price, PriceList, ProviderSpec};
use stepkeep_manifest::{Diagnostic, ReadError, read_text};
use toml::Spanned;

pub use self::env::read_env;
pub use self::people::{OidcConfig, PeopleConfig};
use self::people::{UsersTable, public_url};

const MAX_PRICE_LIST: usize = 64 << 20;

const DEFAULT_STORE: &str = ".stepkeep/store.db";

#[derive(Clone, Default)]
pub struct Config {
    pub env: Env,
    pub store: Option<String>,
    pub data_folder: Option<PathBuf>,
    pub model: Option<String>,
    pub stall_timeout: Option<Duration>,
    pub retention: Option<Duration>,
    pub pools: BTreeMap<String, PoolSpec>,
    pub providers: BTreeMap<String, ProviderSpec>,
    pub prices: HashMap<ModelName, Price>,
    pub price_list: PriceList,
    pub public_url: Option<String>,
    pub user_budget: Daily,
    pub people: PeopleConfig,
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
    data_folder: Option<PathBuf>,
    model: Option<String>,
    stall_timeout: Option<Spanned<toml::Value>>,
    retention: Option<Spanned<toml::Value>>,
    models: BTreeMap<Spanned<String>, PoolSpec>,
    providers: BTreeMap<Spanned<String>, ProviderSpec>,
    prices: BTreeMap<Spanned<String>, Price>,
    price_list: Option<Spanned<String>>,
    public_url: Option<Spanned<String>>,
    users: UsersTable,
    oidc: Option<OidcConfig>,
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
        config.data_folder = file.data_folder.map(|path| folder.join(path));
        if let Some(url) = file.public_url {
            config.public_url = Some(public_url(url.get_ref()).map_err(|why| invalid(url.span(), &why))?);
        }
        config.user_budget = file.users.budget();
        let UsersTable { allowed_origins, rate_limit, .. } = file.users;
        config.people = PeopleConfig { allowed_origins, user_rate_limit: rate_limit, oidc: file.oidc };
        for (model, price) in file.prices {
            config.prices.insert(model.get_ref().parse().map_err(|error| invalid(model.span(), &error))?, price);
        }
        if let Some(list) = file.price_list {
            let text = read_text(File::open(folder.join(list.get_ref())), Some(MAX_PRICE_LIST));
            let read = text.map_err(|error| error.to_string()).and_then(|text| PriceList::from_json(&text));
            config.price_list =
                read.map_err(|why| invalid(list.span(), &format!("cannot read this price list: {why}")))?;
        }
        for (name, provider) in file.providers {
            let known = provider.check(name.get_ref()).map_err(|error| invalid(name.span(), &error))?;
            let folder = std::path::absolute(folder.join(".")).unwrap_or(folder.into());
            config.providers.insert(known.into(), ProviderSpec { folder, ..provider });
        }
        for (name, pool) in file.models {
            if pool.endpoints.is_empty() {
                return Err(invalid(name.span(), &"a pool needs at least one endpoint"));
            }
            config.pools.insert(name.into_inner(), pool);
        }
        let duration = |value: Spanned<toml::Value>| {
            let written = match value.get_ref() {
                toml::Value::String(duration) => duration.clone(),
                toml::Value::Integer(seconds) => seconds.to_string(),
                _ => String::new(),
            };
            parse_duration(&written).map_err(|error| invalid(value.span(), &error))
        };
        config.stall_timeout = file.stall_timeout.map(duration).transpose()?;
        config.retention = file.retention.map(duration).transpose()?;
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
        host.models.provider_specs.clone_from(&self.providers);
        host.models.prices.clone_from(&self.prices);
        host.models.price_list.clone_from(&self.price_list);
        host.user_budget.clone_from(&self.user_budget);
        host.public_url = match self.env.filled("STEPKEEP_PUBLIC_URL") {
            Some(url) => public_url(url).ok(),
            None => self.public_url.clone(),
        };
        if let Some(path) = self.env.filled("STEPKEEP_DATA_FOLDER").map(PathBuf::from).or(self.data_folder.clone()) {
            host.data_folder = DataFolder::chosen(std::path::absolute(&path).unwrap_or(path));
        }
        if let Some(timeout) = self.stall_timeout {
            host.models.stall_timeout = timeout;
        }
        host
    }
}

fn read_optional(path: &Path) -> Result<String, ConfigError> {
    match read_text(File::open(path), None) {
        Ok(text) => Ok(text),
        // `.env` is also a common name for the folder of a Python environment.
        Err(error) if matches!(error, ReadError::Missing) || path.is_dir() => Ok(String::new()),
        Err(error) => Err(ConfigError::Unreadable(format!("cannot read {}: {error}", path.display()))),
    }
}
