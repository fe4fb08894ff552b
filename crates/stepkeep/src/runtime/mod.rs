//! Starting runs, and finding them again.

mod builder;
mod events;
mod job;
mod report;
mod run;
mod topic;
mod worker;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_agent::Host;
use stepkeep_core::{Ending, FailureKind, Settings, Status as Stored};
use stepkeep_engine::{Engine, NewRun, Started};
use stepkeep_manifest::{Definition, Manifest};
use stepkeep_store::{Filter, Summary};

pub use self::builder::{Builder, Mode};
pub use self::events::{Entry, Events};
use self::job::{Jobs, Order};
pub use self::report::{Decision, Gate, GateKind, InDoubt, Report, Status, Usage};
pub use self::run::Run;
pub use self::topic::{Conversation, Said, Topic};
use self::worker::Worker;
use crate::graph::Code;
use crate::{Error, ErrorKind, Flow, Json};

/// How often the store is asked for what other processes have done.
const POLL: Duration = Duration::from_millis(200);

/// How long a run that this process cannot drive is left alone.
const RESPITE: Duration = Duration::from_secs(5);

/// A store, and the tasks that drive its runs. It needs Tokio. A clone is the same runtime.
///
/// Dropping the last of it and of its [`Run`]s stops its runs as a crash would. [`Runtime::shutdown`]
/// lets their writes finish.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    engine: Engine,
    host: Arc<Host>,
    settings: Settings,
    flows: Mutex<HashMap<String, Code>>,
    jobs: Jobs,
    worker: Worker,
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
        self.load_definition(Definition::of_file(file.as_ref())).map(Flow::new)
    }

    /// Starts a run in the background, once it is durable.
    ///
    /// One name is one flow: the Rust flow that was last started or added drives all runs of its name. So keep
    /// what differs between runs in the input, not in the flow's own fields.
    pub async fn start<I: Json>(&self, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        self.start_new(None, &self.0.settings, flow, input).await
    }

    /// The same, under an id of your own. If that run exists with the same flow and input it is the one
    /// returned, and with others this is refused.
    pub async fn start_as<I: Json>(&self, id: &str, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        self.start_new(Some(id.into()), &self.0.settings, flow, input).await
    }

    /// For runs that go on with a conversation.
    pub fn topic(&self, user: impl Into<String>, topic: impl Into<String>) -> Topic {
        let settings = Settings { user: Some(user.into()), topic: Some(topic.into()), ..self.0.settings.clone() };
        Topic { runtime: self.clone(), settings }
    }

    /// A stored run.
    pub async fn run(&self, id: &str) -> Result<Run, Error> {
        self.summary(id).await.map(|run| self.handle(&run.id))
    }

    /// The open gates of all runs that can be read.
    pub async fn gates(&self) -> Result<Vec<Gate>, Error> {
        let runs = self.list(Filter { with_open_gates: true, ..Filter::default() }).await?;
        let (reports, _) = self.0.engine.reports(&runs).await;
        Ok(reports.into_iter().flat_map(|report| report.gates).map(Gate::of).collect())
    }

    /// Call this at start-up. Of the runs whose code this runtime has, it drives on those that crashed,
    /// that have news or a timer, and that stopped because their code had changed. Returns them.
    pub async fn recover(&self) -> Result<Vec<Run>, Error> {
        let mut recovered = Vec::new();
        for run in self.list(Filter::default()).await? {
            let is_changed =
                |ended: &Ending| matches!(ended, Ending::Failed(failure) if failure.kind == FailureKind::Changed);
            let revives = run.status == Stored::Failed
                && self.0.engine.load(&run.id).await.is_ok_and(|run| run.ended().is_some_and(is_changed));
            if (revives || run.is_due(self.0.engine.now()) || run.wake_at.is_some())
                && self.drive(&run.id, revives).await.is_ok()
            {
                recovered.push(self.handle(&run.id));
            }
        }
        Ok(recovered)
    }

    /// Recovers, and then keeps driving whatever becomes due, such as a run whose gate another process
    /// has decided. It returns after a [`Runtime::shutdown`], or if the store fails.
    pub async fn work(&self) -> Result<(), Error> {
        self.recover().await?;
        let mut left = HashMap::<String, Instant>::new();
        while !self.0.worker.is_stopped() {
            tokio::time::sleep(POLL).await;
            left.retain(|_, since| since.elapsed() < RESPITE);
            for status in [Stored::Queued, Stored::Running, Stored::Waiting] {
                let wakes_by = (status == Stored::Waiting).then(|| self.0.engine.now());
                for run in self.list(Filter { status: Some(status), wakes_by, ..Filter::default() }).await? {
                    let is_due = run.is_due(self.0.engine.now()) && !self.0.jobs.of(&run.id).is_driving();
                    if is_due && !left.contains_key(&run.id) && self.drive(&run.id, false).await.is_err() {
                        left.insert(run.id, Instant::now());
                    }
                }
            }
        }
        Ok(())
    }

    /// Stops every run that this runtime drives, and leaves it to be recovered. A write under way gets
    /// ten seconds to answer.
    pub async fn shutdown(&self) {
        self.0.worker.shutdown().await;
    }

    async fn start_new<I: Json>(
        &self,
        id: Option<String>,
        settings: &Settings,
        flow: &Flow<I>,
        input: I,
    ) -> Result<Run, Error> {
        let new = NewRun::new(id, flow.input(&input)?).map_err(Error::of_engine)?;
        let new = NewRun { settings: settings.clone(), definition: flow.code.definition(), ..new };
        let run = self.handle(&new.id);
        refuse_lacks(&flow.code, settings)?;
        self.register(&flow.code);
        if self.0.worker.start(&run.job, new, self.order(&flow.code, false)).await? == Started::Existing {
            self.drive(run.id(), false).await?;
        }
        Ok(run)
    }

    fn order(&self, code: &Code, resume: bool) -> Order {
        Order { flow: code.bind(&self.0.host), secrets: code.secrets(&self.0.host), resume, leased: None }
    }

    fn register(&self, code: &Code) {
        if !matches!(code, Code::File(_)) {
            self.0.flows.lock().insert(code.name(), code.clone());
        }
    }

    /// Refuses if this process lacks the run's code, or something that the code needs.
    async fn drive(&self, id: &str, resume: bool) -> Result<(), Error> {
        let code = self.code_of(id).await?;
        self.0.worker.drive(&self.0.jobs.of(id), self.order(&code, resume));
        Ok(())
    }

    async fn code_of(&self, id: &str) -> Result<Code, Error> {
        let start = self.0.engine.start_of(id).await.map_err(Error::of_engine)?;
        let code = match Definition::of_run(&start) {
            Some(definition) => self.load_definition(definition)?,
            None => self.0.flows.lock().get(&start.flow).cloned().ok_or_else(|| {
                Error::new(
                    ErrorKind::Refused,
                    format!("run `{id}` needs the flow `{}`; add it with `Builder::flow`", start.flow),
                )
            })?,
        };
        refuse_lacks(&code, &start.settings).map(|()| code)
    }

    fn load_definition(&self, definition: Definition) -> Result<Code, Error> {
        let manifest = Manifest::load(definition, &self.0.host)
            .map_err(|faults| Error::new(ErrorKind::Refused, faults.render(false).trim_end()))?;
        Ok(Code::File(Arc::new(manifest)))
    }

    async fn summary(&self, id: &str) -> Result<Summary, Error> {
        self.0.engine.store().summary(id).await.map_err(Error::of_engine)
    }

    async fn list(&self, filter: Filter) -> Result<Vec<Summary>, Error> {
        self.0.engine.store().list(filter).await.map_err(Error::of_engine)
    }

    fn handle(&self, id: &str) -> Run {
        Run { runtime: self.clone(), job: self.0.jobs.of(id) }
    }
}

fn refuse_lacks(code: &Code, settings: &Settings) -> Result<(), Error> {
    match code {
        Code::File(manifest) => manifest
            .missing_requirements(settings)
            .pop_first()
            .map_or(Ok(()), |lack| Err(Error::new(ErrorKind::Refused, lack))),
        _ => Ok(()),
    }
}
