//! Triggers that fire by the clock, or at the end of another run.
//!
//! Each has a mark in the store that says how far it has come. The id of the run that it starts follows
//! from that mark, and the mark moves only afterwards. So servers that race, or that die in between,
//! all start the same one run.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Data, Status, Timestamp, json};
use stepkeep_engine::{EngineError, Refusal};
use stepkeep_manifest::{Schedule, Trigger};
use stepkeep_store::{Filter, StoreError};
use tracing::{error, info, warn};

use crate::{Actor, DrivenBy, Error, Program, RunRequest, Runtime};

const POLL: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// How often the store is asked for runs that have ended.
const ENDED_RUNS_POLL: Duration = Duration::from_millis(500);

/// The number of a run's end is drawn before its commit, so a lower one can appear later. The mark stays this far behind.
const MAX_COMMIT_DELAY: Duration = Duration::from_secs(10);

/// A mark that is further ahead than this was set by a wrong clock, and not just by another machine's.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Stores hold this: add to it, and change nothing.
#[derive(Serialize, Deserialize)]
struct Mark {
    /// All up to here is dealt with.
    at: Timestamp,
    /// The run of the latest tick.
    run: Option<String>,
    /// For a trigger that follows runs, this stands in the place of `at`. A mark of store format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    end_number: Option<u64>,
}

/// What this process remembers of a trigger, so that it asks the store less often.
#[derive(Default)]
struct TriggerState {
    /// There is nothing to do in this time. It has a start, since the clock may be put back.
    idle: Range<Timestamp>,
    /// The numbers of the ends past the mark that have started their runs.
    followed: HashSet<u64>,
    /// The latest end number that had been seen at this instant. The mark moves to it after [`MAX_COMMIT_DELAY`].
    seen: Option<(Instant, u64)>,
}

/// It never returns.
pub(crate) async fn keep_firing(runtime: &Runtime) {
    let mut states = HashMap::<String, TriggerState>::new();
    loop {
        let mut before = std::mem::take(&mut states);
        for program in runtime.registry().served() {
            for trigger in &program.info().triggers {
                let key = json::digest(&json!([program.info().name, trigger.identity()]));
                let state = states.entry(key.clone()).or_insert_with(|| before.remove(&key).unwrap_or_default());
                let firing = Firing { runtime, program: &program, key };
                let now = runtime.now();
                if state.idle.contains(&now) {
                    continue;
                }
                let fired = match trigger {
                    Trigger::Clock { schedule, input, overlap } => firing.tick(schedule, input, *overlap, state).await,
                    Trigger::After { flow, status } => firing.follow(flow, *status, state).await,
                    Trigger::Webhook(_) => Ok(()),
                };
                if let Err(error) = fired {
                    firing.log_failure(&error);
                    state.idle = now..runtime.now().plus(RETRY_AFTER);
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

struct Firing<'a> {
    runtime: &'a Runtime,
    program: &'a Arc<dyn Program>,
    key: String,
}

impl Firing<'_> {
    async fn tick(
        &self,
        schedule: &Schedule,
        input: &Data,
        overlap: bool,
        state: &mut TriggerState,
    ) -> Result<(), EngineError> {
        let engine = self.runtime.engine();
        let Some((stored, mark)) = self.mark(None).await? else { return Ok(()) };
        let now = engine.now();
        let tick = schedule.after(mark.at).unwrap_or(Timestamp::from_millis(i64::MAX));
        if mark.at.since(now) > MAX_CLOCK_SKEW {
            warn!(flow = self.program.info().name, last_tick = %mark.at, "the clock has been put back, so a trigger counts from now");
            return self.move_mark(Some(&stored), Mark { at: now, ..mark }).await;
        }
        if now < tick {
            state.idle = now..tick;
            return Ok(());
        }
        let is_busy = match &mark.run {
            None => false,
            Some(last) => match engine.store().summary(last).await {
                Err(StoreError::NoSuchRun(_)) => false,
                last => !last?.status.has_ended(),
            },
        };
        let run = if is_busy && !overlap {
            info!(run = mark.run, "skipped a tick, since the last one's run is unfinished");
            mark.run
        } else {
            Some(self.start(&format!("{tick}-{:.4}", self.key), input.clone()).await?)
        };
        self.move_mark(Some(&stored), Mark { at: schedule.caught_up(tick, now), run, end_number: None }).await
    }

    async fn follow(&self, flow: &str, status: Status, state: &mut TriggerState) -> Result<(), EngineError> {
        let engine = self.runtime.engine();
        let Some((stored, mark)) = self.mark(Some(flow)).await? else { return Ok(()) };
        let filter = Filter { flow: Some(flow.into()), status: Some(status), ..Filter::default() };
        let Some(dealt_with) = mark.end_number else {
            let runs = engine.store().list(filter).await?;
            let end_number =
                runs.iter().filter(|run| run.ended <= Some(mark.at)).filter_map(|run| run.end_number).max();
            return self.move_mark(Some(&stored), Mark { end_number: Some(end_number.unwrap_or(0)), ..mark }).await;
        };
        let settled = state.seen.take_if(|(when, _)| when.elapsed() > MAX_COMMIT_DELAY);
        let ended = engine.store().list(Filter { ended_after: Some(dealt_with), ..filter }).await?;
        for run in ended.iter().filter(|run| run.end_number.is_some_and(|end| !state.followed.contains(&end))) {
            match engine.report(&run.id).await {
                Ok(report) => {
                    let cause = json::digest(&json!([self.key, run.id, run.ended]));
                    self.start(&cause[..16], Arc::new(json!(report))).await?;
                }
                Err(
                    error @ (EngineError::Corrupt(_)
                    | EngineError::Store(StoreError::NoSuchRun(_) | StoreError::Damaged { .. })),
                ) => self.log_failure(&error),
                Err(error) => return Err(error),
            }
        }
        state.followed = ended.iter().filter_map(|run| run.end_number).collect();
        if state.seen.is_none() {
            state.seen = state.followed.iter().max().map(|latest| (Instant::now(), *latest));
        }
        let now = engine.now();
        state.idle = now..now.plus(ENDED_RUNS_POLL);
        match settled.filter(|(_, end)| *end > dealt_with) {
            Some((_, end)) => self.move_mark(Some(&stored), Mark { end_number: Some(end), ..mark }).await,
            None => Ok(()),
        }
    }

    /// Returns the run's id.
    async fn start(&self, cause: &str, input: Data) -> Result<String, EngineError> {
        let id = self.program.info().run_id_for(cause);
        let start = async {
            let request =
                RunRequest::new(self.program.clone(), Some(id.clone()), input, self.runtime.settings().clone())?;
            self.runtime.service(Actor::runtime("trigger")).start(request, DrivenBy::AnyWorker).await
        };
        match start.await {
            Ok(_) | Err(Error::Engine(EngineError::Refused(Refusal::OtherRun { .. }))) => {}
            Err(Error::Engine(error)) => return Err(error),
            // Another try would fail alike, so the trigger moves on.
            Err(error) => self.log_failure(&error),
        }
        Ok(id)
    }

    /// Returns the mark as stored text, and parsed. If none can be read, it stores one for now and returns `None`.
    async fn mark(&self, followed_flow: Option<&str>) -> Result<Option<(String, Mark)>, EngineError> {
        let store = self.runtime.engine().store();
        let stored = store.ledger().mark(&self.key).await?;
        if let Some(stored) = &stored
            && let Ok(mark) = serde_json::from_str(stored)
        {
            return Ok(Some((stored.clone(), mark)));
        }
        let end_number = match followed_flow {
            Some(flow) => Some(store.last_end_number(flow).await?),
            None => None,
        };
        self.move_mark(stored.as_deref(), Mark { at: self.runtime.now(), run: None, end_number }).await?;
        Ok(None)
    }

    /// If it has moved meanwhile, another server has done the same.
    async fn move_mark(&self, old: Option<&str>, new: Mark) -> Result<(), EngineError> {
        self.runtime.engine().store().ledger().move_mark(&self.key, old, &json!(new).to_string()).await?;
        Ok(())
    }

    fn log_failure(&self, error: &dyn std::fmt::Display) {
        error!(
            flow = self.program.info().name,
            error = self.runtime.host().redacted(error),
            "a trigger could not fire"
        );
    }
}
