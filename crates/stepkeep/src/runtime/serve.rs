//! The HTTP API and the web UI, for a host's own flows.

use std::path::PathBuf;

use stepkeep_runtime::{Catalog, ClaimFilter};
use stepkeep_server::{DEFAULT_MAX_QUEUED, Options};
use tokio::net::TcpListener;

use super::Runtime;
use crate::{Error, ErrorKind};

/// The options of [`Runtime::serve`].
pub struct ServeOptions {
    server: Options,
    files: Vec<PathBuf>,
}

impl ServeOptions {
    /// Whoever has this token may do what an admin may, under no name. Named tokens and OIDC work beside it.
    pub fn new(token: impl Into<String>) -> Self {
        Self { server: Options { token: token.into(), max_queued: DEFAULT_MAX_QUEUED }, files: Vec::new() }
    }

    /// Also serves a file, or a folder of them, and picks their changes up.
    pub fn files(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// With this many runs queued, requests for more get 429. The default is 100,000.
    pub fn max_queued(mut self, runs: u64) -> Self {
        self.server.max_queued = runs;
        self
    }
}

impl Runtime {
    /// Does all that [`Runtime::work`] does, and serves the flows that were [added](Runtime::add) as `stepkeep serve`
    /// serves files: with the HTTP API, the web UI, webhooks, metrics and traces. It speaks plain HTTP, and returns
    /// after a [`Runtime::shutdown`]. It needs the `serve` feature.
    pub async fn serve(&self, listener: TcpListener, options: ServeOptions) -> Result<(), Error> {
        let ServeOptions { server, files } = options;
        if server.token.trim().is_empty() {
            return Err(Error::new(ErrorKind::Refused, "the token is empty; give a long random one"));
        }
        if !files.is_empty() {
            let catalog = Catalog::open(files, None, self.0.host().clone());
            self.0.registry().serve_catalog(catalog.map_err(|error| Error::new(ErrorKind::Refused, error))?);
        }
        let filter = ClaimFilter::of_server(self.0.settings().mode);
        tokio::join!(self.0.revive_changed_runs(filter), stepkeep_server::serve(self.0.clone(), listener, server));
        Ok(())
    }
}
