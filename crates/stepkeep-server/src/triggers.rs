//! Triggers that fire by the clock, or at the end of another run.
//!
//! Each has a mark in the store that says how far it has come. The id of the run that it starts follows
//! from that mark, and the mark moves only afterwards. So servers that race, or that die in between,
//! all start the same one run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Data, Status, Timestamp, json};
use stepkeep_engine::{EngineError, Refusal};
use stepkeep_manifest::{Schedule, Trigger};
use stepkeep_store::{Filter, StoreError};

use crate::Server;
use crate::catalog::Served;
use crate::server::StartError;

const POLL: Duration = Duration::from_millis(100);

/// How often the store is asked for runs that have ended.
const ENDINGS: Duration = Duration::from_millis(500);

/// A run's end has its time before it is committed. This is far more than can lie between the two.
const SETTLING: Duration = Duration::from_secs(10);

/// Stores hold this: add to it, and change nothing.
#[derive(Serialize, Deserialize)]
struct Mark {
    /// All up to here is dealt with.
    at: Timestamp,
    /// The run of the latest tick.
    run: Option<String>,
}

/// What saves this process some looks at the store.
#[derive(Default)]
struct Memory {
    idle_until: Timestamp,
    followed: HashSet<(u64, Option<Timestamp>)>,
    /// The latest end that had been seen at one time.
    seen: Option<(Instant, Timestamp)>,
}

pub(crate) async fn fire(server: &Server) {
    let mut memories = HashMap::<String, Memory>::new();
    loop {
        let mut before = std::mem::take(&mut memories);
        for served in server.catalog.all() {
            for trigger in served.manifest.triggers() {
                let key = json::digest(&json!([served.name, trigger.identity()]));
                let memory = memories.entry(key.clone()).or_insert_with(|| before.remove(&key).unwrap_or_default());
                let firing = Firing { server, served: &served, key };
                let fired = match trigger {
                    _ if server.engine().now() < memory.idle_until => Ok(()),
                    Trigger::Clock { schedule, input, overlap } => firing.tick(schedule, input, *overlap, memory).await,
                    Trigger::After { flow, status } => firing.follow(flow, *status, memory).await,
                    Trigger::Webhook(_) => Ok(()),
                };
                if let Err(error) = fired {
                    firing.report(&error);
                    memory.idle_until = server.engine().now().plus(Duration::from_secs(5));
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

struct Firing<'a> {
    server: &'a Server,
    served: &'a Served,
    key: String,
}

impl Firing<'_> {
    async fn tick(
        &self,
        schedule: &Schedule,
        input: &Data,
        overlap: bool,
        memory: &mut Memory,
    ) -> Result<(), EngineError> {
        let (engine, Some((stored, mark))) = (self.server.engine(), self.mark().await?) else { return Ok(()) };
        let (now, tick) = (engine.now(), schedule.after(mark.at).unwrap_or(Timestamp::from_millis(i64::MAX)));
        if now < tick {
            memory.idle_until = tick;
            return Ok(());
        }
        let is_busy = match engine.store().summary(mark.run.as_deref().unwrap_or_default()).await {
            Err(StoreError::NoSuchRun(_)) => false,
            last => !last?.status.has_ended(),
        };
        let run = if is_busy && !overlap {
            self.server
                .worker
                .log
                .info("skipped a tick, since the last one's run is unfinished", json!({"run": mark.run}));
            mark.run
        } else {
            Some(self.start(&format!("{tick}-{:.4}", self.key), input.clone()).await?)
        };
        self.move_mark(Some(&stored), Mark { at: schedule.caught_up(tick, now), run }).await
    }

    async fn follow(&self, flow: &str, status: Status, memory: &mut Memory) -> Result<(), EngineError> {
        let (engine, Some((stored, mark))) = (self.server.engine(), self.mark().await?) else { return Ok(()) };
        let settled = memory.seen.take_if(|(when, _)| when.elapsed() > SETTLING);
        let filter =
            Filter { flow: Some(flow.into()), status: Some(status), ended_after: Some(mark.at), ..Filter::default() };
        let ended = engine.store().list(filter).await?;
        for run in ended.iter().filter(|run| !memory.followed.contains(&(run.number, run.ended))) {
            match engine.report(&run.id).await {
                Ok(report) => {
                    let cause = json::digest(&json!([self.key, run.id, run.ended]));
                    self.start(&cause[..16], Arc::new(json!(report))).await?;
                }
                Err(
                    error @ (EngineError::Corrupt(_)
                    | EngineError::Store(StoreError::NoSuchRun(_) | StoreError::Damaged { .. })),
                ) => self.report(&error),
                Err(error) => return Err(error),
            }
        }
        memory.followed = ended.iter().map(|run| (run.number, run.ended)).collect();
        memory.seen = memory.seen.or_else(|| Some((Instant::now(), ended.iter().filter_map(|run| run.ended).max()?)));
        memory.idle_until = engine.now().plus(ENDINGS);
        match settled.filter(|(_, at)| *at > mark.at) {
            Some((_, at)) => self.move_mark(Some(&stored), Mark { at, run: None }).await,
            None => Ok(()),
        }
    }

    /// Returns the run's id.
    async fn start(&self, cause: &str, input: Data) -> Result<String, EngineError> {
        let id = self.served.id_for(cause);
        match self.server.start(self.served, self.server.new_run(Some(id.clone()), input)?).await {
            Ok(_) | Err(StartError::Engine(EngineError::Refused(Refusal::OtherRun { .. }))) => {}
            Err(StartError::Engine(error)) => return Err(error),
            Err(unfit) => self.report(&unfit),
        }
        Ok(id)
    }

    /// As it is stored, and as read. A trigger that no server has seen before begins now.
    async fn mark(&self) -> Result<Option<(String, Mark)>, EngineError> {
        let stored = self.server.engine().store().ledger().mark(&self.key).await?;
        match stored.as_deref().and_then(|stored| Some((stored.to_owned(), serde_json::from_str(stored).ok()?))) {
            None => self
                .move_mark(stored.as_deref(), Mark { at: self.server.engine().now(), run: None })
                .await
                .map(|()| None),
            found => Ok(found),
        }
    }

    /// If it has moved meanwhile, another server has done the same.
    async fn move_mark(&self, old: Option<&str>, new: Mark) -> Result<(), EngineError> {
        Ok(self.server.engine().store().ledger().move_mark(&self.key, old, &json!(new).to_string()).await.map(drop)?)
    }

    fn report(&self, error: &dyn ToString) {
        self.server
            .worker
            .log
            .error("a trigger could not fire", json!({"flow": self.served.name, "error": error.to_string()}));
    }
}
