//! A worker, with files to start runs from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use stepkeep_core::Settings;
use stepkeep_engine::{Engine, EngineError, NewRun, Started};
use stepkeep_manifest::Trigger;
use stepkeep_schema::SchemaError;
use tokio::net::TcpListener;

use crate::catalog::Served;
use crate::{Catalog, Worker, http, triggers};

const RELOAD: Duration = Duration::from_secs(1);

/// How long requests get to finish, once the worker has handed its runs back.
const LINGER: Duration = Duration::from_secs(2);

pub struct ServerOptions {
    pub token: String,
    /// Those of every run that it starts.
    pub settings: Settings,
    /// With this many runs queued, it takes no more from requests.
    pub max_queued: u64,
}

pub struct Server {
    pub(crate) worker: Arc<Worker>,
    pub(crate) catalog: Catalog,
    pub(crate) options: ServerOptions,
    /// When the queued runs were last counted, and their number with those let in since.
    backlog: Mutex<Option<(Instant, u64)>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("the input does not fit the flow's schema: {0}")]
    Input(#[from] SchemaError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

impl Server {
    pub fn new(worker: Arc<Worker>, catalog: Catalog, options: ServerOptions) -> Arc<Self> {
        Arc::new(Self { worker, catalog, options, backlog: Mutex::default() })
    }

    /// Returns after [`Worker::stop`].
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        for served in self.catalog.all() {
            for trigger in served.manifest.triggers() {
                if let Trigger::After { flow, .. } = trigger
                    && self.catalog.get(flow).is_none()
                {
                    self.worker.log.warn(
                        "a trigger follows a flow that is not served here",
                        json!({"flow": served.name, "after": flow}),
                    );
                }
            }
            for lack in served.manifest.missing_requirements(&self.options.settings) {
                self.worker.log.warn(
                    "runs of this flow will wait for another worker",
                    json!({"flow": served.name, "lacks": lack}),
                );
            }
        }
        let requests = tokio::spawn(http::serve(listener, http::router(self.clone()), self.worker.clone()));
        let chores = async {
            tokio::select! {
                () = triggers::fire(&self) => {}
                () = self.keep_reloading() => {}
                () = self.worker.stopped() => {}
            }
        };
        tokio::join!(self.worker.work(), chores);
        let _ = tokio::time::timeout(LINGER, requests).await;
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.worker.engine
    }

    /// The run is durable when this returns.
    pub(crate) async fn start(&self, served: &Served, new: NewRun) -> Result<Started, StartError> {
        let manifest = &served.manifest;
        let new =
            NewRun { input: manifest.accept(new.input)?, definition: manifest.stored(), for_workers: true, ..new };
        let started = self.engine().start(&*manifest.flow(), new, &manifest.secrets()).await?;
        self.backlog.lock().iter_mut().for_each(|(_, queued)| *queued += u64::from(started == Started::New));
        self.worker.wake();
        Ok(started)
    }

    pub(crate) fn new_run(&self, id: Option<String>, input: stepkeep_core::Data) -> Result<NewRun, EngineError> {
        Ok(NewRun { settings: self.options.settings.clone(), ..NewRun::new(id, input)? })
    }

    /// Whether requests may queue no more runs.
    pub(crate) async fn is_full(&self) -> Result<bool, EngineError> {
        let is_full = || self.backlog.lock().is_some_and(|(_, queued)| queued >= self.options.max_queued);
        // Runs that have left the queue are not taken off, so a refusal needs a newer count.
        let fresh = Duration::from_millis(if is_full() { 20 } else { 1000 });
        if self.backlog.lock().is_none_or(|(counted, _)| counted.elapsed() > fresh) {
            let queued = self.engine().store().backlog().await?;
            *self.backlog.lock() = Some((Instant::now(), queued));
        }
        Ok(is_full())
    }

    async fn keep_reloading(self: &Arc<Self>) {
        loop {
            tokio::time::sleep(RELOAD).await;
            let server = self.clone();
            let _ = tokio::task::spawn_blocking(move || server.catalog.reload()).await;
        }
    }
}

impl Served {
    /// The id of the one run that `cause` may start.
    pub(crate) fn id_for(&self, cause: &str) -> String {
        let name: String =
            self.name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(60).collect();
        format!(
            "{}@{cause}",
            Some(name.trim_start_matches(['-', '_'])).filter(|name| !name.is_empty()).unwrap_or("run")
        )
    }
}
