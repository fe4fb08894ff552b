//! Taking turns on a topic, with no server to do it.

use std::time::{Duration, Instant};

use stepkeep_core::{Status, Topic};
use stepkeep_engine::{Drive, Engine, EngineError, Refusal};
use stepkeep_store::{Filter, Summary};

use crate::commands::start::manifest_of;
use crate::error::Error;
use crate::project::Project;
use crate::stops::Stops;
use crate::terminal;

const POLL: Duration = Duration::from_millis(40);

/// How long a queued run is left for the process that started it, which may be waiting to print its result.
const COURTESY: Duration = Duration::from_millis(400);

/// The run whose turn it is.
pub(crate) async fn holder(engine: &Engine, topic: &Topic) -> Result<Option<Summary>, EngineError> {
    let queue = engine.store().list(Filter { queued_on: Some(topic.clone()), ..Filter::default() }).await?;
    Ok(queue.into_iter().find(|run| run.behind.is_none()))
}

/// Waits for as long as a process is at work on the runs before this one. Returns whether its turn has come.
pub(crate) async fn await_turn(engine: &Engine, id: &str, stops: &Stops) -> Result<bool, EngineError> {
    let mut last_busy = Instant::now();
    while let Some(holder) = engine.store().summary(id).await?.behind {
        match engine.store().summary(&holder).await {
            Ok(holder) if holder.owner_alive || holder.status.has_ended() => last_busy = Instant::now(),
            Ok(holder) if holder.status != Status::Queued => return Ok(false),
            _ => {}
        }
        if stops.count() > 0 || last_busy.elapsed() > 5 * COURTESY {
            return Ok(false);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(true)
}

/// Waits until no other process is driving the run.
pub(crate) async fn await_owner(engine: &Engine, id: &str, stops: &Stops) -> Result<(), EngineError> {
    while stops.count() == 0 && engine.store().summary(id).await?.owner_alive {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Drives the runs that were waiting for one that has ended. What goes wrong here is not that one's fault.
pub(crate) async fn pass_on(project: &Project, engine: &Engine, id: &str) {
    if let Err(error) = drive_queue(project, engine, id).await {
        terminal::note(&format!("the next run on this topic is left queued: {error}"));
    }
}

async fn drive_queue(project: &Project, engine: &Engine, ended: &str) -> Result<(), Error> {
    let Some(topic) = engine.start_of(ended).await?.turn_on() else { return Ok(()) };
    let stops = Stops::listen()?;
    while let Some(next) =
        holder(engine, &topic).await?.filter(|next| next.status == Status::Queued && next.id != ended)
    {
        tokio::time::sleep(COURTESY).await;
        if stops.count() > 0 || engine.store().summary(&next.id).await?.status != Status::Queued {
            break;
        }
        let manifest = manifest_of(project, &*engine.start_of(&next.id).await?)?;
        let options =
            Drive { sleep: true, secrets: manifest.secrets(), interrupt: Some(stops.first()), ..Drive::default() };
        match engine.drive(&next.id, manifest.flow(), options).await {
            Err(EngineError::Refused(Refusal::Held(_))) => break,
            driven => drop(driven?),
        }
        let (id, status) = (&next.id, engine.store().summary(&next.id).await?.status.name());
        terminal::note(&format!(
            "run {id} was next on this topic, and is now {status}: {}",
            project.command(&format!("show {id}"))
        ));
    }
    Ok(())
}
