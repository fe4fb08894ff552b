use std::path::PathBuf;
use std::sync::Arc;

use stepkeep_core::Env;
use stepkeep_http::Client;
use stepkeep_llm::Models;

use crate::Tool;

/// What a process lends to the runs that it drives.
pub struct Host {
    pub env: Env,
    pub client: Arc<Client>,
    pub models: Models,
    /// Implementations for the function tools of the same names.
    pub functions: Vec<Tool>,
    /// The store's real path, which file tools keep away from.
    pub store: Option<PathBuf>,
}

impl Host {
    pub fn new(env: Env) -> Self {
        let client = Arc::<Client>::default();
        Self { models: Models::new(env.clone(), client.clone()), env, client, functions: Vec::new(), store: None }
    }
}
