use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use stepkeep_core::{Env, Secrets};
use stepkeep_engine::Keyring;
use stepkeep_http::Client;
use stepkeep_llm::Models;
use stepkeep_search::Indexes;
use stepkeep_tools::{Logins, McpServers, Tokens};

use crate::conversation::RecentConversations;
use crate::{Daily, DataFolder, StandIns, Tool, Undos};

const NEEDED_ON_WINDOWS: [&str; 9] =
    ["PATH", "PATHEXT", "SYSTEMROOT", "SYSTEMDRIVE", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"];

/// What a process offers to the runs that it drives.
pub struct Host {
    pub env: Env,
    pub client: Arc<Client>,
    pub models: Models,
    pub(crate) mcp: McpServers,
    pub(crate) conversations: RecentConversations,
    /// The OAuth tokens of HTTP tools.
    pub tokens: Tokens,
    /// Implementations for the function tools of the same names.
    pub functions: Vec<Tool>,
    /// For tests.
    pub stand_ins: Option<Arc<dyn StandIns>>,
    /// The store's real path, which file tools keep away from.
    pub store: Option<PathBuf>,
    pub data_folder: DataFolder,
    pub indexes: Indexes,
    pub keyring: Keyring,
    /// Where people reach the web UI, with no final slash.
    pub public_url: Option<String>,
    /// For each user that runs are started for.
    pub user_budget: Daily,
    /// The undos of the tools that steps in code may call.
    pub undos: Mutex<Undos>,
    /// The credentials of tools that were declared in code, each as a name and a value.
    credentials: Mutex<BTreeSet<(String, String)>>,
}

impl Host {
    pub fn new(env: Env) -> Self {
        let client = Arc::<Client>::default();
        Self {
            models: Models::new(env.clone(), client.clone()),
            mcp: McpServers::new(client.clone(), Logins::new(&env, client.clone())),
            conversations: RecentConversations::default(),
            tokens: Tokens::default(),
            keyring: Keyring::of_env(&env),
            public_url: None,
            user_budget: Daily::default(),
            env,
            client,
            functions: Vec::new(),
            stand_ins: None,
            store: None,
            data_folder: DataFolder::default(),
            indexes: Indexes::default(),
            undos: Mutex::default(),
            credentials: Mutex::default(),
        }
    }

    /// The credentials that are known without any file of a run.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = self.env.secrets();
        let endpoints = self.models.pools.values().flat_map(|pool| &pool.endpoints);
        let of_providers = self.models.provider_specs.values().map(|provider| &provider.api_key_env);
        for name in endpoints.map(|endpoint| &endpoint.api_key_env).chain(of_providers).flatten() {
            secrets.add(name, self.env.get(name).unwrap_or_default());
        }
        for (name, value) in &*self.credentials.lock() {
            secrets.add(name, value);
        }
        secrets
    }

    /// How a link to a gate begins, or else what is missing and how to give it.
    pub fn link_base(&self) -> Result<&str, String> {
        self.keyring.current_id().map_err(|error| format!("a link to a gate must be signed: {error}"))?;
        let missing = "a link to a gate needs the server's address; set `public_url` in stepkeep.toml, or STEPKEEP_PUBLIC_URL, to one such as https://flows.example.com";
        self.public_url.as_deref().ok_or_else(|| missing.into())
    }

    /// The text with the known credentials replaced, for a log.
    pub fn redacted(&self, text: &dyn std::fmt::Display) -> String {
        let mut text = text.to_string();
        self.secrets().redact_text(&mut text);
        text
    }

    /// Keeps these out of every run that is driven from now on.
    pub fn add_credentials(&self, credentials: Vec<(String, String)>) {
        self.credentials.lock().extend(credentials);
    }

    /// The variables that a program gets without asking.
    pub fn inherited(&self) -> Vec<(String, String)> {
        let is_inherited = |name: &str| {
            ["PATH", "HOME", "LANG", "LANGUAGE"].contains(&name)
                || name.starts_with("LC_")
                || (cfg!(windows) && NEEDED_ON_WINDOWS.iter().any(|needed| needed.eq_ignore_ascii_case(name)))
        };
        self.env
            .iter()
            .filter(|(name, _)| is_inherited(name))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}
