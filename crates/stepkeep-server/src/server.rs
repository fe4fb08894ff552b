//! What every handler is given.

use std::sync::Arc;

use stepkeep_core::json;
use stepkeep_runtime::{Actor, Runtime, Service};

pub const DEFAULT_MAX_QUEUED: u64 = 100_000;

pub struct Options {
    pub token: String,
    /// With this many runs queued, it takes no more from requests.
    pub max_queued: u64,
}

pub(crate) struct Server {
    pub(crate) runtime: Runtime,
    pub(crate) options: Options,
}

pub(crate) type Api = axum::extract::State<Arc<Server>>;

impl Server {
    pub(crate) fn service(&self) -> Service {
        self.service_for(None)
    }

    /// `by` is who the request says that it comes from.
    pub(crate) fn service_for(&self, by: Option<String>) -> Service {
        let name = by.map(|by| json::excerpt(&by, 200)).filter(|by| !by.is_empty()).unwrap_or("api".into());
        let loosest_mode = self.runtime.settings().mode;
        self.runtime.service(Actor { name, loosest_mode, max_queued: Some(self.options.max_queued) })
    }
}
