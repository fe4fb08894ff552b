//! What a process must have in order to drive a run. A process that is missing any of it leaves the run alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stepkeep_agent::{Agent, DeclaredNames};
use stepkeep_core::{Env, Secrets, Settings, Usage};
use stepkeep_expr::{Unset, expand};

use crate::Manifest;
use crate::tool::TokenFile;

#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) unset: BTreeSet<String>,
    pub(crate) folders: BTreeSet<PathBuf>,
    pub(crate) agents: Vec<Arc<Agent>>,
    /// The outermost file has a cost limit, so every agent needs a model with a price.
    pub(crate) has_cost_limit: bool,
    pub(crate) names: DeclaredNames,
    pub(crate) tokens: Vec<TokenFile>,
    /// The function tools that nothing implements.
    pub(crate) unbound: BTreeSet<String>,
    /// Those of OpenAPI documents, each with its effect, method and path.
    pub(crate) operations: Vec<String>,
    /// What else is missing, in words.
    pub(crate) missing: BTreeSet<String>,
    /// Variables that are used as credentials, whatever they are called.
    pub(crate) credentials: BTreeSet<String>,
    /// Credentials that are written out, each with the name of its setting.
    pub(crate) literal_credentials: Vec<(String, String)>,
}

impl Needs {
    pub(crate) fn missing_for_tools(&self) -> BTreeSet<String> {
        let mut missing = self.missing.clone();
        missing.extend(self.unset.iter().map(|name| Unset(name.clone()).to_string()));
        for folder in self.folders.iter().filter(|folder| !folder.is_dir() && !self.names_unset_variable(folder)) {
            missing.insert(format!("the folder {} does not exist, and tools work in it", folder.display()));
        }
        missing.extend(self.tokens.iter().filter_map(|file| Some(file.read().err()?.message)));
        missing
    }

    /// Such a path does not exist, but the variable is all that needs to be reported.
    pub(crate) fn names_unset_variable(&self, path: &Path) -> bool {
        self.unset.iter().any(|name| path.to_string_lossy().contains(&format!("${{{name}}}")))
    }

    /// Each with its name, as they are now.
    pub(crate) fn credentials(&self, env: &Env) -> Vec<(String, String)> {
        let tokens = self.tokens.iter().map(|file| (file.path.display().to_string(), file.read().unwrap_or_default()));
        let variables = self.credentials.iter().map(|name| (name.clone(), env.get(name).unwrap_or_default().into()));
        self.literal_credentials.iter().cloned().chain(tokens).chain(variables).collect()
    }
}

impl Manifest {
    /// The variables that the files read and that are not set.
    pub fn unset(&self) -> impl Iterator<Item = &str> {
        self.needs.unset.iter().map(String::as_str)
    }

    /// The tools whose results a person or a caller would be asked for.
    pub fn unbound(&self) -> impl Iterator<Item = &str> {
        self.needs.unbound.iter().map(String::as_str)
    }

    /// In words, the tools that OpenAPI documents have given it.
    pub fn operations(&self) -> &[String] {
        &self.needs.operations
    }

    /// Those of all the files that it includes too.
    pub fn names(&self) -> &DeclaredNames {
        &self.needs.names
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.needs.agents.iter().map(|agent| &**agent)
    }

    /// In words, with what to do about each. It starts no program and opens no connection.
    pub fn missing_requirements(&self, settings: &Settings) -> BTreeSet<String> {
        let mut missing = self.needs.missing_for_tools();
        missing.extend(self.agents().filter_map(|agent| self.missing_for_model(agent, settings)));
        missing
    }

    /// The first thing that keeps the agent from calling its model.
    fn missing_for_model(&self, agent: &Agent, settings: &Settings) -> Option<String> {
        let (written, models) = agent.models_for(settings);
        if let Err(unset) = expand(written, &self.host.env) {
            return Some(unset.to_string());
        }
        if let Err(error) = self.host.models.check(&models) {
            return Some(error.to_string());
        }
        let has_cost_limit =
            self.needs.has_cost_limit || agent.limits.nano_usd.is_some() || agent.daily.nano_usd.is_some();
        if has_cost_limit && let Err(model) = self.host.models.estimate(&models, &Usage::default()) {
            return Some(format!(
                "a cost limit needs the price of `{model}`; add [prices.\"{model}\"] to stepkeep.toml"
            ));
        }
        None
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = self.host.secrets();
        for (name, value) in self.needs.credentials(&self.host.env) {
            secrets.add(&name, &value);
        }
        secrets
    }
}
