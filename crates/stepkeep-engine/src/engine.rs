//! Making runs, and reading them back.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use stepkeep_core::{
    AttachedFile, Concurrency, Data, Entry, JOURNAL_VERSION, Labels, Mode, Past, Record, Run, SealedSecrets, Secrets,
    Settings, Start, Timestamp, json,
};
use stepkeep_store::{Created, Header, Store, StoreError};

use crate::folds::{KeptFold, ReadCost};
use crate::secrets::MAX_SIZE;
use crate::{Clock, EngineError, Flow, Hook, Keyring, Leased, Recent, Refusal, RunSecrets, SystemClock};

/// How many records are read, and so held in memory, at a time.
const PAGE: usize = 1024;

pub(crate) const MAX_LABELS: usize = 32;

#[derive(Clone)]
pub struct Engine {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) keyring: Keyring,
    /// For each tool with limits, the lock that a call in this process holds while it changes their item.
    pub(crate) item_locks: Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>,
    pub(crate) indexing: Arc<tokio::sync::Mutex<()>>,
    /// By run.
    pub(crate) folds: Arc<Recent<String, KeptFold>>,
    pub(crate) on_wake: Option<Arc<OnWake>>,
}

type OnWake = dyn Fn(&str) + Send + Sync;

pub struct NewRun {
    pub id: String,
    pub input: Data,
    pub settings: Settings,
    /// What the front end needs to rebuild the flow.
    pub definition: Data,
    pub past: Option<Past>,
    pub concurrency: Option<Concurrency>,
    pub nonce: String,
    /// This process will not drive it.
    pub for_workers: bool,
    pub started_by: Vec<String>,
    pub secrets: RunSecrets,
    /// The bytes of those that its input describes.
    pub attachments: Vec<AttachedFile>,
}

/// For the name of a user, a topic or a group.
pub fn check_name(what: &'static str, name: &str) -> Result<(), Refusal> {
    if !(1..=200).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(Refusal::BadName { what, name: json::excerpt(&name.escape_debug().to_string(), 60) });
    }
    Ok(())
}

pub fn check_context(context: &Data) -> Result<(), Refusal> {
    if !context.is_object() {
        return Err(Refusal::BadContext(json::kind(context)));
    }
    if context.to_string().len() > MAX_SIZE {
        return Err(Refusal::TooLarge("context"));
    }
    Ok(())
}

fn check_labels(labels: &Labels) -> Result<(), Refusal> {
    if labels.len() > MAX_LABELS {
        return Err(Refusal::BadLabels);
    }
    for (name, value) in labels {
        check_name("label's name", name)?;
        check_name("label's value", value)?;
        if name.contains('=') {
            return Err(Refusal::BadLabels);
        }
    }
    Ok(())
}

/// This many random bytes, in hex. They are fit for use as a secret.
pub fn random_hex(bytes: usize) -> Result<String, EngineError> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(|error| StoreError::Failed(format!("no random numbers: {error}")))?;
    Ok(json::hex(&random))
}

impl NewRun {
    /// Draws the run's random value, and from it an id if none is given.
    pub fn new(id: Option<String>, input: Data) -> Result<Self, EngineError> {
        let mut nonce = random_hex(22)?;
        let drawn = nonce.split_off(32);
        let id = id.unwrap_or_else(|| format!("r{drawn}"));
        let fits = |c: char| c.is_alphanumeric() || "-_.:@".contains(c);
        if !id.starts_with(char::is_alphanumeric) || id.chars().count() > 128 || !id.chars().all(fits) {
            return Err(Refusal::BadId(json::excerpt(&id, 140)).into());
        }
        Ok(Self {
            id,
            input,
            settings: Settings::default(),
            definition: Data::default(),
            past: None,
            concurrency: None,
            nonce,
            for_workers: false,
            started_by: Vec::new(),
            secrets: RunSecrets::default(),
            attachments: Vec::new(),
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Started {
    New,
    /// The id belongs to a run of the same flow with the same input.
    Existing,
}

impl Engine {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            clock: Arc::new(SystemClock),
            hooks: Vec::new(),
            keyring: Keyring::default(),
            item_locks: Arc::default(),
            indexing: Arc::default(),
            folds: Arc::default(),
            on_wake: None,
        }
    }

    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    pub fn with_keyring(self, keyring: Keyring) -> Self {
        Self { keyring, ..self }
    }

    pub fn with_hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    pub fn with_hooks(mut self, hooks: Vec<Arc<dyn Hook>>) -> Self {
        self.hooks.extend(hooks);
        self
    }

    /// `on_wake` is told of each run for which another has made room, so that it need not wait for a poll.
    pub fn with_on_wake(self, on_wake: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_wake: Some(Arc::new(on_wake)), ..self }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Queues a run. A second call with the same id changes nothing.
    pub async fn start(&self, flow: &dyn Flow, new: NewRun, secrets: &Secrets) -> Result<Started, EngineError> {
        let (header, first, start) = self.first_record(flow, new, secrets)?;
        if self.store.create(header, first).await? { Ok(Started::New) } else { self.started_before(&start).await }
    }

    /// The same, for a caller that goes on to [drive](Self::drive_keeping_lease) the run, with the lease if it gets
    /// that.
    pub async fn start_to_drive(
        &self,
        flow: &dyn Flow,
        new: NewRun,
        secrets: &Secrets,
    ) -> Result<(Started, Option<Leased>), EngineError> {
        let (header, first, start) = self.first_record(flow, new, secrets)?;
        let (run, mut cost) = (Run::begin(&first)?, ReadCost::default());
        cost.add(&first);
        match self.store.create_to_drive(header, first).await? {
            Created::New(taken) => Ok((Started::New, taken.map(|taken| Leased::new(run, cost, taken)))),
            Created::IdTaken => Ok((self.started_before(&start).await?, None)),
        }
    }

    pub(crate) fn first_record(
        &self,
        flow: &dyn Flow,
        new: NewRun,
        credentials: &Secrets,
    ) -> Result<(Header, Record, Arc<Start>), Refusal> {
        let NewRun {
            id,
            input,
            settings,
            definition,
            past,
            concurrency,
            nonce,
            for_workers,
            started_by,
            secrets,
            attachments,
        } = new;
        for (what, name) in [("user", &settings.user), ("topic", &settings.topic)] {
            if let Some(name) = name {
                check_name(what, name)?;
            }
        }
        if let Some(context) = &settings.context {
            check_context(context)?;
        }
        check_labels(&settings.labels)?;
        let sealed = secrets.seal(&self.keyring, &nonce)?;
        let about_secrets = match sealed {
            Some(_) => Some(SealedSecrets { names: secrets.names(), key_id: self.keyring.current_id()?.into() }),
            None => None,
        };
        let mut start = Start {
            version: JOURNAL_VERSION,
            id: id.clone(),
            flow: flow.name().into(),
            input,
            settings,
            nonce,
            state: flow.initial_state(),
            graph: flow.graph(),
            definition,
            past,
            concurrency,
            started_by,
            secrets: about_secrets,
        };
        start.redact(credentials);
        // The run's own secrets are not redacted in its flow, or whoever starts a run could rewrite the flow by their
        // choice of a secret.
        let mut own = Secrets::default();
        secrets.add_to(&mut own);
        start.redact_given(&own);
        if start.concurrency.is_some() && start.turn_on().is_some() {
            return Err(Refusal::TwoQueues(start.flow));
        }
        let header = Header {
            id,
            flow: start.flow.clone(),
            user: start.settings.user().into(),
            original: start.forked_from().map(String::from),
            needs: needs_of(&start),
            queue: start.queue(),
            for_workers,
            secrets: sealed,
            attachments,
        };
        let start = Arc::new(start);
        Ok((header, Record { seq: 1, time: self.now(), entry: Entry::RunStarted(start.clone()) }, start))
    }

    /// Refuses unless the run that has this id is the one that was asked for.
    async fn started_before(&self, asked: &Start) -> Result<Started, EngineError> {
        let found = match (self.start_of(&asked.id).await, asked.forked_from()) {
            (Err(EngineError::Store(StoreError::NoSuchRun(_))), Some(original)) => {
                return Err(StoreError::NoSuchRun(original.into()).into());
            }
            (found, _) => found?,
        };
        let origin = |start: &Start| start.past.as_ref().map(|past| past.run.clone());
        let from = |start: &Start| start.past.as_ref().and_then(|past| past.from.clone());
        let differences = [
            ("input", asked.input != found.input),
            ("flow", asked.flow != found.flow),
            // Left out, these are what the run remembers.
            ("user or topic", asked.settings.topic().is_some_and(|topic| Some(topic) != found.settings.topic())),
            ("user", asked.settings.user.as_ref().is_some_and(|user| user != found.settings.user())),
            ("context", asked.settings.context.is_some() && asked.settings.context != found.settings.context),
            ("step to run live from", from(asked).is_some_and(|step| Some(step) != from(&found))),
            ("origin", origin(asked).is_some_and(|run| Some(run) != origin(&found))),
        ];
        match differences.into_iter().find(|(_, differs)| *differs) {
            Some((what, _)) => Err(Refusal::OtherRun { run: asked.id.clone(), what }.into()),
            None => Ok(Started::Existing),
        }
    }

    /// With the definition that the run has now.
    pub async fn start_of(&self, id: &str) -> Result<Arc<Start>, EngineError> {
        let summary = self.store.summary(id).await?;
        if summary.needs.ends_with(UPGRADED) {
            return Ok(self.read_run(id).await?.start().clone());
        }
        if let Some(start) = self.kept_start(&summary) {
            return Ok(start);
        }
        Ok(Run::of(&self.store.read(id, 0, 1).await?)?.start().clone())
    }

    /// The run as its journal has it, without its mail.
    pub async fn read_run(&self, id: &str) -> Result<Run, EngineError> {
        Ok(self.fold(id).await?.0)
    }

    /// The whole journal.
    pub async fn records(&self, id: &str) -> Result<Vec<Record>, EngineError> {
        let mut records = Vec::new();
        self.read(id, 0, |record| {
            records.push(record);
            Ok::<_, EngineError>(())
        })
        .await?;
        Ok(records)
    }

    /// Hands `each` the records after a position, a page at a time.
    pub async fn read<E: From<StoreError>>(
        &self,
        id: &str,
        mut after: u64,
        mut each: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page = self.store.read(id, after, PAGE).await?;
            let was_last = page.len() < PAGE;
            after = page.last().map_or(after, |record| record.seq);
            page.into_iter().try_for_each(&mut each)?;
            if was_last {
                return Ok(());
            }
        }
    }

    /// The run as it was after the entry at `seq`.
    pub async fn run_at(&self, id: &str, seq: u64) -> Result<Run, EngineError> {
        let mut run = Run::of(&self.store.read(id, 0, 1).await?)?;
        while run.seq() < seq {
            let page = self.store.read(id, run.seq(), PAGE.min((seq - run.seq()).try_into().unwrap_or(PAGE))).await?;
            if page.is_empty() {
                break;
            }
            page.iter().try_for_each(|record| run.apply(record))?;
        }
        Ok(run)
    }
}

/// The suffix of an upgraded run's `needs`. It says that the first record no longer has the run's definition.
pub(crate) const UPGRADED: &str = " upgraded";

/// A digest of what a process must have to drive the run. A worker that cannot drive one run skips all with its digest.
pub(crate) fn needs_of(start: &Start) -> String {
    let Settings { model, default_model, mode, .. } = &start.settings;
    let mut needs =
        vec![json!(start.version), json!(start.flow), json!(start.definition), json!(model), json!(default_model)];
    // A read-only server skips the runs of other modes, so its own must have another digest.
    if *mode == Mode::ReadOnly {
        needs.push(json!(Mode::ReadOnly));
    }
    needs.extend(start.secrets.as_ref().map(|secrets| json!(secrets.key_id)));
    json::digest(&needs.into())
}
