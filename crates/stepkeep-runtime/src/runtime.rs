//! One store, with the registry, the worker and the service around it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use stepkeep_agent::{Host, with_policy};
use stepkeep_core::{Settings, Status, Timestamp};
use stepkeep_engine::{Clock, Engine, Hook, Stay};
use stepkeep_manifest::Trigger;
use stepkeep_store::Store;
use tracing::warn;

use crate::code::CodeLoader;
use crate::people::{RequestCounts, Tokens};
use crate::service::Backlog;
use crate::worker::Worker;
use crate::{Actor, BadToken, ClaimFilter, Error, PeopleConfig, Person, Registry, Service, retention, triggers};

#[derive(Default)]
pub struct Options {
    /// Those of the runs that it starts, unless a request says otherwise.
    pub settings: Settings,
    /// They come before the run's mode and its budgets.
    pub hooks: Vec<Arc<dyn Hook>>,
    pub clock: Option<Arc<dyn Clock>>,
    /// The most runs to drive at once. With 0, other processes drive them all.
    pub concurrency: Option<usize>,
    /// While it works, it removes the runs that ended this long ago.
    pub retention: Option<Duration>,
    pub code_loader: Option<Arc<dyn CodeLoader>>,
    pub people: PeopleConfig,
}

/// A clone is the same runtime. Dropping the last one stops its runs as a crash would.
#[derive(Clone)]
pub struct Runtime(Arc<Parts>);

struct Parts {
    engine: Engine,
    host: Arc<Host>,
    settings: Settings,
    registry: Arc<Registry>,
    worker: Worker,
    backlog: Backlog,
    people: PeopleConfig,
    request_counts: RequestCounts,
    retention: Option<Duration>,
}

impl Runtime {
    /// It drives only the runs that it is asked to, until [`Runtime::work`].
    pub fn new(store: Arc<dyn Store>, host: Arc<Host>, options: Options) -> Self {
        let mut engine = Engine::new(store).with_hooks(options.hooks).with_keyring(host.keyring.clone());
        // A test's clock moves only once its runs have been put away.
        let stay = if options.clock.is_some() { Stay::Never } else { Stay::IfCheaper };
        if let Some(clock) = options.clock {
            engine = engine.with_clock(clock);
        }
        let engine = with_policy(engine);
        let registry = Arc::new(Registry::new(host.clone(), options.code_loader));
        let worker = Worker::new(engine.clone(), host.clone(), registry.clone(), options.concurrency, stay);
        Self(Arc::new(Parts {
            engine,
            host,
            settings: options.settings,
            registry,
            worker,
            backlog: Backlog::default(),
            people: options.people,
            request_counts: RequestCounts::default(),
            retention: options.retention,
        }))
    }

    pub fn service(&self, actor: Actor) -> Service {
        Service::new(self.clone(), actor)
    }

    /// Whom a named token, a temporary one or a gate's link stands for.
    pub fn authenticate<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Person, BadToken>> {
        Box::pin(async move { self.tokens().authenticate(token).await })
    }

    pub fn people(&self) -> &PeopleConfig {
        &self.0.people
    }

    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    pub fn host(&self) -> &Arc<Host> {
        &self.0.host
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn now(&self) -> Timestamp {
        self.0.engine.now()
    }

    /// It bypasses the service's authorisation and redaction, so it is only for whoever has the store itself.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn worker(&self) -> &Worker {
        &self.0.worker
    }

    pub(crate) fn tokens(&self) -> Tokens<'_> {
        Tokens { engine: &self.0.engine, keyring: &self.0.host.keyring }
    }

    pub(crate) fn request_counts(&self) -> &RequestCounts {
        &self.0.request_counts
    }

    pub(crate) fn backlog(&self) -> &Backlog {
        &self.0.backlog
    }

    /// Drives whatever run is due, fires triggers and keeps served files current. It rides out faults of the store,
    /// and returns after [`Runtime::stop`], once every run has been handed back.
    pub fn work(&self, filter: ClaimFilter) -> BoxFuture<'_, ()> {
        self.work_on(filter, true)
    }

    /// The same, for a process that a client starts and stops as it likes.
    pub fn work_without_triggers(&self, filter: ClaimFilter) -> BoxFuture<'_, ()> {
        self.work_on(filter, false)
    }

    fn work_on(&self, filter: ClaimFilter, fires_triggers: bool) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.warn_of_unusable_programs();
            let until_stopped = async {
                tokio::select! {
                    biased;
                    () = self.stopped() => {}
                    () = self.worker().take_due_runs(filter) => {}
                    () = triggers::keep_firing(self), if fires_triggers => {}
                    () = self.keep_catalog_current() => {}
                    () = retention::keep_pruning(self, self.0.retention) => {}
                    () = retention::keep_removing_folders(self) => {}
                    () = retention::keep_removing_expired_items(self) => {}
                }
                self.shutdown().await;
            };
            match self.worker().telemetry() {
                Some(telemetry) => telemetry.export_during(until_stopped).await,
                None => until_stopped.await,
            }
        })
    }

    /// Stops every run that it drives, and leaves each queued. A write under way gets its grace to answer.
    pub fn stop(&self) {
        self.worker().stop();
    }

    /// The same, and waits until that is done.
    pub async fn shutdown(&self) {
        self.stop();
        self.worker().finished().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.worker().is_stopped()
    }

    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        self.worker().stopped()
    }

    /// From now on it keeps metrics, and sends traces if the environment names a collector.
    pub fn start_telemetry(&self) {
        self.worker().start_telemetry();
    }

    pub fn note_request(&self, route: &str, status: &str, seconds: f64) {
        self.worker().start_telemetry().metrics.observe_request(route, status, seconds);
    }

    /// In the OpenMetrics text format.
    pub async fn metrics(&self) -> Result<String, Error> {
        let metrics = &self.worker().start_telemetry().metrics;
        for status in Status::ALL.into_iter().filter(|status| !status.has_ended()) {
            metrics.set_stored_runs(status, self.engine().store().count(status).await?);
        }
        metrics.set_driven_runs(self.worker().active_runs());
        Ok(metrics.text())
    }

    async fn keep_catalog_current(&self) {
        match self.registry().catalog() {
            Some(catalog) => catalog.keep_reloading().await,
            None => std::future::pending().await,
        }
    }

    fn warn_of_unusable_programs(&self) {
        for program in self.registry().served() {
            let flow = &program.info().name;
            for trigger in &program.info().triggers {
                if let Trigger::After { flow: after, .. } = trigger
                    && self.registry().get(after).is_err()
                {
                    warn!(flow, after, "a trigger follows a flow that is not served here");
                }
            }
            for missing in program.missing_requirements(self.settings()) {
                warn!(flow, lacks = self.host().redacted(&missing), "runs of this flow will wait for another worker");
            }
        }
    }
}
