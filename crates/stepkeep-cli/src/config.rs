//! `stepkeep.toml` and `.env`, both read from the working folder.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use serde::Deserialize;
use stepkeep_core::{Env, parse_duration};
use stepkeep_llm::{Models, PoolSpec, Price};
use stepkeep_manifest::{Diagnostic, ReadError, read_text};
use toml::Spanned;

use crate::error::Error;

const FILE: &str = "stepkeep.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) store: Option<String>,
    pub(crate) model: Option<String>,
    stall_timeout: Option<Spanned<toml::Value>>,
    models: BTreeMap<Spanned<String>, PoolSpec>,
    prices: BTreeMap<Spanned<String>, Price>,
    #[serde(skip)]
    text: String,
}

impl Config {
    pub(crate) fn read() -> Result<Self, Error> {
        let text = optional(FILE)?;
        match toml::from_str(&text) {
            Ok(config) => Ok(Self { text, ..config }),
            Err(error) => {
                Err(Diagnostic::error_in(FILE, &text, error.span().unwrap_or_default(), error.message()).into())
            }
        }
    }

    pub(crate) fn apply(&self, models: &mut Models) -> Result<(), Error> {
        for (model, price) in &self.prices {
            models.prices.insert(model.get_ref().parse().map_err(|error| self.fault(model, error))?, *price);
        }
        for (name, pool) in &self.models {
            if pool.endpoints.is_empty() {
                return Err(self.fault(name, "a pool needs at least one endpoint"));
            }
            models.pools.insert(name.get_ref().clone(), pool.clone());
        }
        if let Some(timeout) = &self.stall_timeout {
            let value = timeout.get_ref();
            let text = value.as_str().map(String::from).or(value.as_integer().map(|seconds| seconds.to_string()));
            models.stall_timeout =
                parse_duration(&text.unwrap_or_default()).map_err(|error| self.fault(timeout, error))?;
        }
        Ok(())
    }

    fn fault<T>(&self, value: &Spanned<T>, error: impl ToString) -> Error {
        Diagnostic::error_in(FILE, &self.text, value.span(), &error.to_string()).into()
    }
}

/// The process's variables, over those of `.env`.
pub(crate) fn env() -> Result<Env, Error> {
    let text = optional(".env")?;
    let from_file = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().map_err(|error| {
        // The line is not shown, since it may hold a credential.
        let at = if let dotenvy::Error::LineParse(line, _) = &error { text.find(line.trim()) } else { None };
        let line = at.map(|at| format!(":{}", text[..at].matches('\n').count() + 1)).unwrap_or_default();
        Error::Input(format!(".env{line}: expected NAME=value; put a value with spaces or quotes in it inside quotes"))
    })?;
    let mut names = std::collections::HashSet::new();
    if let Some((twice, _)) = from_file.iter().find(|(name, _)| !names.insert(name)) {
        let sets = |line: &&str| {
            line.split('=')
                .next()
                .is_some_and(|name| name.split_whitespace().last() == Some(twice) && !name.contains('#'))
        };
        let line = text
            .lines()
            .zip(1..)
            .filter(|(line, _)| sets(line))
            .nth(1)
            .map(|(_, number)| format!(":{number}"))
            .unwrap_or_default();
        return Err(Error::Input(format!(
            ".env{line}: {twice} is given twice, and programs differ on which counts; remove one"
        )));
    }
    Ok(Env::of_os(from_file.into_iter().map(|(name, value)| (name.into(), value.into())).chain(std::env::vars_os())))
}

fn optional(name: &str) -> Result<String, Error> {
    match read_text(File::open(name), None) {
        // `.env` is also a common name for a Python environment.
        Err(error) if matches!(error, ReadError::Missing) || PathBuf::from(name).is_dir() => Ok(String::new()),
        text => text.map_err(|error| Error::Input(format!("cannot read {name}: {error}"))),
    }
}
