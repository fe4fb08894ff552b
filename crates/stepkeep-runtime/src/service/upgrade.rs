//! Upgrading runs: which ones, and to what. The engine decides whether each can move.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_core::{Renames, Run, Start, Status, json};
use stepkeep_engine::{NewDefinition, Refusal};
use stepkeep_manifest::Definition;
use stepkeep_store::{Filter, StoreError};

use super::{Service, ServiceFuture};
use crate::{Error, FileProgram, Permission, Program};

/// How many runs are upgraded at a time. Their commits then share the waits for the disk.
const CONCURRENCY: usize = 32;
/// How many runs are listed at a time.
const PAGE: usize = 1000;
/// How long to wait for a process to let a run go.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct UpgradeRequest {
    /// With none, all runs that are unfinished or can be resumed.
    pub ids: Vec<String>,
    /// Only the runs of this flow. With no ids either, it is the flow that the target names, if it names one.
    pub flow: Option<String>,
    pub target: UpgradeTarget,
    pub renames: Renames,
    pub dry_run: bool,
}

#[derive(Default)]
pub enum UpgradeTarget {
    /// Each run's files or code, as they now are.
    #[default]
    Current,
    /// This manifest, with each run's own tools file.
    File(PathBuf),
    Program(Arc<dyn Program>),
}

/// The JSON form is a promise: add to it, and change nothing.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Upgrade")]
pub struct UpgradeReport {
    pub upgraded: Vec<String>,
    pub refused: Vec<RefusedRun>,
    /// In words, by the ids of the upgraded runs.
    pub changes: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct RefusedRun {
    pub id: String,
    pub reason: String,
}

impl Service {
    /// It drives no run. One that is refused is left as it was, and keeps no other from moving.
    pub fn upgrade(&self, request: UpgradeRequest) -> ServiceFuture<'_, UpgradeReport> {
        Box::pin(async move {
            self.who().require(Permission::Operate)?;
            let ids = self.runs_to_upgrade(&request).await?;
            let upgrader = Upgrader { service: self, request: &request, moves: Mutex::default() };
            let upgrader = &upgrader;
            let mut results =
                stream::iter(ids).map(|id| async move { (upgrader.upgrade(&id).await, id) }).buffered(CONCURRENCY);
            let mut report = UpgradeReport::default();
            while let Some((result, id)) = results.next().await {
                match result {
                    Ok(Some(changes)) => {
                        report.upgraded.push(id.clone());
                        report.changes.insert(id, changes);
                    }
                    Ok(None) => {}
                    Err(error) => report.refused.push(RefusedRun { id, reason: self.runtime.host().redacted(&error) }),
                }
            }
            self.runtime.worker().wake();
            Ok(report)
        })
    }

    /// Whether the run's flow is no longer the one that it has. Unlike a dry run, this runs none of its steps.
    pub fn is_outdated<'a>(&'a self, id: &'a str) -> ServiceFuture<'a, bool> {
        Box::pin(async move {
            let (run, registry) = (self.start_of(id).await?, self.runtime.registry());
            let Some(own) = Definition::of_run(&run) else {
                return Ok(registry
                    .get(&run.flow)
                    .is_ok_and(|code| code.flow(self.runtime.host()).graph() != run.graph));
            };
            let current = registry.current_program_of(&run)?;
            Ok(current.manifest().is_none_or(|manifest| manifest.definition.differs_from(&own)))
        })
    }

    async fn runs_to_upgrade(&self, request: &UpgradeRequest) -> Result<Vec<String>, Error> {
        // A target that does not load is one error, and not a refusal of each run.
        let named = match &request.target {
            UpgradeTarget::Current => None,
            UpgradeTarget::File(file) => {
                Some(FileProgram::load(Definition::of_file(file), self.runtime.host())?.info().name.clone())
            }
            UpgradeTarget::Program(program) => Some(program.info().name.clone()),
        };
        if !request.ids.is_empty() {
            let mut seen = HashSet::new();
            return Ok(request.ids.iter().filter(|id| seen.insert(*id)).cloned().collect());
        }
        let (flow, mut runs) = (request.flow.clone().or(named), BTreeMap::new());
        // A run that is driven meanwhile may go from any of these to any other, so they are read twice.
        for status in
            [Status::Queued, Status::Running, Status::Waiting, Status::Failed, Status::Running, Status::Queued]
        {
            let mut after = None;
            loop {
                let filter =
                    Filter { status: Some(status), flow: flow.clone(), after, limit: Some(PAGE), ..Filter::default() };
                let page = self.list(filter).await?;
                let Some(last) = page.last() else { break };
                after = Some(last.number);
                runs.extend(page.into_iter().map(|run| (run.number, run.id)));
            }
        }
        Ok(runs.into_values().collect())
    }
}

struct Upgrader<'a> {
    service: &'a Service,
    request: &'a UpgradeRequest,
    /// For runs of files, by their flow and definition. The files are read once, so all runs move to the same text.
    moves: Mutex<HashMap<String, Result<Move, String>>>,
}

#[derive(Clone)]
struct Move {
    /// `None` for code, of which a process has only the new.
    old: Option<Arc<dyn Program>>,
    new: Arc<dyn Program>,
    changes: Vec<String>,
}

fn refuse<T>(why: impl ToString) -> Result<T, Error> {
    Err(Refusal::NotUpgradable(why.to_string()).into())
}

impl Upgrader<'_> {
    /// Returns what changes, or `None` if the run was not named and is over for good.
    async fn upgrade(&self, id: &str) -> Result<Option<Vec<String>>, Error> {
        let (engine, deadline) = (self.service.engine(), Instant::now() + BUSY_TIMEOUT);
        let is_named = !self.request.ids.is_empty();
        loop {
            let run = match engine.read_run(id).await.map_err(Error::from) {
                Err(error) if !is_named && matches!(error.store_error(), Some(StoreError::NoSuchRun(_))) => {
                    return Ok(None);
                }
                run => run?,
            };
            if !is_named && run.ended().is_some() && !run.can_revive() {
                return Ok(None);
            }
            let Move { old, new, mut changes } = self.move_of(run.start())?;
            let definition = self.definition(&run, old, &*new)?;
            let limit = new.info().concurrency.as_ref().map(|concurrency| concurrency.limit.get());
            if limit != run.start().concurrency.as_ref().map(|concurrency| concurrency.limit) {
                changes.push("it keeps the `concurrency` that it was started with, or goes on without".into());
            }
            let mut plan = engine.plan_upgrade(run, &definition).await?;
            changes.append(&mut plan.changes);
            if self.request.dry_run {
                return Ok(Some(changes));
            }
            // Before the run can be woken, or the old code might drive it.
            self.service.runtime.registry().register_code(&new);
            if engine.apply_upgrade(plan).await? {
                return Ok(Some(changes));
            }
            while Instant::now() < deadline && self.service.summary(id).await?.owner_alive {
                tokio::time::sleep(POLL).await;
            }
            if Instant::now() >= deadline {
                return refuse("a process is driving it; upgrade it again once it waits, or stop that process");
            }
        }
    }

    fn definition(&self, run: &Run, old: Option<Arc<dyn Program>>, new: &dyn Program) -> Result<NewDefinition, Error> {
        let (host, start) = (self.service.runtime.host(), run.start());
        self.service.authorize_mode(start.settings.mode)?;
        if let Some(flow) = self.request.flow.as_ref().filter(|flow| **flow != start.flow) {
            return refuse(format!("it is a run of `{}`, and not of `{flow}`", start.flow));
        }
        // Code is found again by the name that its run has.
        if Definition::of_stored(&new.definition()).is_none() && new.info().name != start.flow {
            return refuse(format!("it is a run of `{}`, and the code is called `{}`", start.flow, new.info().name));
        }
        if let Some(name) = new.manifest().and_then(|manifest| manifest.unset().next()) {
            return refuse(format!("the variable {name} is not set, so its requests cannot be compared; set it"));
        }
        let input = match new.accept(start.input.clone()) {
            Ok(input) => input,
            Err(fault) => return refuse(format!("its input does not fit the new schema: {fault}")),
        };
        Ok(NewDefinition {
            flow: new.flow(host),
            definition: new.definition(),
            input,
            undoer: Some(new.undos().undoer(host.clone())),
            old_flow: old.map(|old| old.flow(host)),
            renames: self.request.renames.clone(),
            secrets: new.secrets(host),
            by: self.service.who().name().into(),
        })
    }

    fn move_of(&self, run: &Start) -> Result<Move, Error> {
        if Definition::of_run(run).is_none() {
            return self.load_move(run);
        }
        let key = format!("{} {}", json::digest(&run.definition), run.flow);
        let mut moves = self.moves.lock();
        let known = moves.entry(key).or_insert_with(|| self.load_move(run).map_err(|error| error.to_string()));
        known.clone().or_else(refuse)
    }

    fn load_move(&self, run: &Start) -> Result<Move, Error> {
        let (registry, host) = (self.service.runtime.registry(), self.service.runtime.host());
        let new = match (&self.request.target, Definition::of_run(run)) {
            (UpgradeTarget::Current, _) => registry.current_program_of(run)?,
            (UpgradeTarget::Program(program), _) => program.clone(),
            (UpgradeTarget::File(file), Some(own)) => FileProgram::load(own.afresh().with_file(file), host)?,
            (UpgradeTarget::File(_), None) => {
                return refuse("it is a run of code, which a manifest alone cannot replace");
            }
        };
        let old = registry.program_of(run).ok().filter(|old| old.manifest().is_some());
        let changes = match (old.as_ref().and_then(|old| old.manifest()), new.manifest()) {
            (Some(old), Some(new)) => new.definition.changes_since(&old.definition),
            _ => Vec::new(),
        };
        Ok(Move { old, new, changes })
    }
}
