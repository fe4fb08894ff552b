//! Starting runs, and finding them again.

mod builder;
mod events;
mod gate;
mod list;
mod memories;
mod options;
mod people;
mod report;
mod run;
#[cfg(feature = "serve")]
mod serve;
mod topic;
mod upgrade;
mod watch;

use std::path::Path;

use serde_json::Value;
use stepkeep_core::Settings;
use stepkeep_manifest::Definition;
use stepkeep_runtime::{self as runtime, Actor, ClaimFilter, DrivenBy, FileProgram, RunRequest, Service};

pub use self::builder::{Builder, Mode};
pub use self::events::{Entry, Events};
pub use self::gate::{Decided, Decision, Gate, GateKind};
pub use self::list::{RunFilter, RunSummary};
pub use self::memories::Memory;
pub use self::options::RunOptions;
pub use self::people::UserToken;
pub use self::report::{InDoubt, Report, Status, Undone, Usage};
pub use self::run::{Fork, Run, Steering};
#[cfg(feature = "serve")]
pub use self::serve::ServeOptions;
pub use self::topic::{Conversation, Said, Topic};
pub use self::upgrade::{Upgrade, UpgradeReport};
pub use self::watch::{Event, Watch};
use crate::{Error, Flow, Json, Tools};

/// A store, and the tasks that drive its runs. It needs Tokio. A clone is the same runtime.
///
/// Dropping the last of it and of its [`Run`]s stops its runs as a crash would. [`Runtime::shutdown`]
/// lets their writes finish.
#[derive(Clone)]
pub struct Runtime(runtime::Runtime);

/// The name on record is `by`, or else `host`.
fn service(runtime: &runtime::Runtime, by: Option<String>) -> Service {
    runtime.service(Actor::trusted(by.unwrap_or("host".into())))
}

impl Runtime {
    /// For a runtime with options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Opens or creates a SQLite store, which other processes and the `stepkeep` command can share.
    pub fn open(store: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(store)
    }

    /// Loads a flow file or an agent manifest. Its function tools are bound to those of [`Builder::tool`].
    /// Look at its [`Flow::warnings`].
    pub fn load(&self, file: impl AsRef<Path>) -> Result<Flow<Value>, Error> {
        let program =
            FileProgram::load(Definition::of_file(file.as_ref()), self.0.host()).map_err(Error::of_runtime)?;
        // A step may run it as a child.
        self.0.host().undos.lock().merge(&program.manifest.undos);
        Ok(Flow::new(program))
    }

    /// Makes a flow known: its stored runs can go on here, its triggers fire under [`Runtime::work`], and `serve` offers
    /// it. A flow that has only been started gets the first of these alone.
    pub fn add<I>(&self, flow: &Flow<I>) {
        self.0.registry().serve(flow.program.clone());
    }

    /// Makes tools of any type from a list of declarations, written as under `tools` in a file. Paths start from the
    /// working folder, and functions are bound to those of [`Builder::tool`].
    ///
    /// Do this before starting runs: their credentials are kept out of the runs that are driven afterwards.
    pub fn tools(&self, declarations: Value) -> Result<Tools, Error> {
        runtime::code::declare_tools(&declarations, self.0.host()).map(Tools).map_err(Error::of_runtime)
    }

    /// Starts a run in the background, once it is durable.
    ///
    /// One name is one flow: the Rust flow that was last started or added drives all runs of its name. So keep
    /// what differs between runs in the input, not in the flow's own fields.
    pub async fn start<I: Json>(&self, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        self.start_new(None, self.0.settings(), flow, input).await
    }

    /// The same, under an id of your own. If that run exists with the same flow and input it is the one
    /// returned, and with others this is refused.
    pub async fn start_as<I: Json>(&self, id: &str, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        self.start_new(Some(id.into()), self.0.settings(), flow, input).await
    }

    /// For runs that go on with a conversation.
    pub fn topic(&self, user: impl Into<String>, topic: impl Into<String>) -> Topic {
        let settings = Settings { user: Some(user.into()), topic: Some(topic.into()), ..self.0.settings().clone() };
        Topic { runtime: self.clone(), settings }
    }

    /// A stored run.
    pub async fn run(&self, id: &str) -> Result<Run, Error> {
        let run = self.service().summary(id).await.map_err(Error::of_runtime)?;
        Ok(Run(self.0.handle(&run.id)))
    }

    /// The open gates of all runs that can be read.
    pub async fn gates(&self) -> Result<Vec<Gate>, Error> {
        let gates = self.service().open_gates().await.map_err(Error::of_runtime)?;
        Ok(gates.into_iter().map(Gate::of).collect())
    }

    /// Call this at start-up. Of the runs whose code this runtime has, it drives on those that crashed,
    /// that are queued or have a timer, and that stopped because their code had changed. Returns them.
    pub async fn recover(&self) -> Result<Vec<Run>, Error> {
        Ok(self.0.recover().await.map_err(Error::of_runtime)?.into_iter().map(Run).collect())
    }

    /// Recovers, and then keeps driving whatever becomes due, such as a run whose gate another process has decided.
    /// It fires the triggers of its flows, rides out faults of the store, and returns after a [`Runtime::shutdown`].
    pub async fn work(&self) -> Result<(), Error> {
        tokio::join!(self.0.revive_changed_runs(ClaimFilter::ANY), self.0.work(ClaimFilter::ANY));
        Ok(())
    }

    /// Stops every run that this runtime drives, and leaves it to be recovered. A write under way gets
    /// ten seconds to answer.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }

    async fn start_new<I: Json>(
        &self,
        id: Option<String>,
        settings: &Settings,
        flow: &Flow<I>,
        input: I,
    ) -> Result<Run, Error> {
        let request = RunRequest::new(flow.program.clone(), id, flow.input(&input)?, settings.clone());
        start(&self.service(), request.map_err(Error::of_runtime)?).await
    }

    fn service(&self) -> Service {
        service(&self.0, None)
    }
}

async fn start(service: &Service, request: RunRequest) -> Result<Run, Error> {
    let started = service.start(request, DrivenBy::ThisRuntime).await.map_err(Error::of_runtime)?;
    Ok(Run(started.handle))
}
