//! `approve`, `reject`, `answer`, `signal`, `steer` and `cancel`.

use std::sync::Arc;

use stepkeep_core::Decision;
use stepkeep_engine::{GateDecision, Signal};
use stepkeep_runtime::{Intent, Runtime, SteeringRequest};

use crate::args::{Gate, Sender, Steer, json_argument};
use crate::drive::{ForegroundRun, drive_queued_behind};
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, conclude, conclude_detached};

pub(crate) async fn approve(project: &Project, gate: Gate, args: Option<String>) -> Result<Exit, Error> {
    let args = args.map(|args| json_argument("--args", &args)).transpose()?;
    decide(project, gate, Decision::Approve { args }).await
}

pub(crate) async fn reject(project: &Project, gate: Gate, reason: Option<String>) -> Result<Exit, Error> {
    decide(project, gate, Decision::Reject { reason }).await
}

pub(crate) async fn answer(
    project: &Project,
    gate: Gate,
    value: Option<String>,
    text: Option<String>,
) -> Result<Exit, Error> {
    let value = match value {
        Some(value) => json_argument("--value", &value)?,
        None => Arc::new(text.into()),
    };
    decide(project, gate, Decision::Answer { value }).await
}

pub(crate) async fn signal(
    project: &Project,
    id: &str,
    event: &str,
    value: Option<String>,
    sender: Sender,
) -> Result<Exit, Error> {
    let value = json_argument("--value", value.as_deref().unwrap_or("null"))?;
    let runtime = project.runtime()?;
    project.service(&runtime, sender.by).signal(id, Signal { event: event.into(), value, delivery: None }).await?;
    drive_or_detach(project, &runtime, id, sender.detach).await
}

pub(crate) async fn steer(project: &Project, args: Steer) -> Result<Exit, Error> {
    let Steer { id, message, attach, interrupt, sender } = args;
    let request =
        SteeringRequest { text: message, attachments: super::attachments::read(&attach)?, interrupt, delivery: None };
    let runtime = project.runtime()?;
    project.service(&runtime, sender.by).steer(&id, request).await?;
    drive_or_detach(project, &runtime, &id, sender.detach).await
}

pub(crate) async fn cancel(project: &Project, id: &str, by: Option<String>, keep: bool) -> Result<Exit, Error> {
    let runtime = project.runtime()?;
    let service = project.service(&runtime, by);
    service.cancel(id, keep).await?;
    let report = service.report(id).await.map_err(project.midway(id))?;
    if report.status.has_ended() {
        conclude(project, &report, None)?;
        drive_queued_behind(project, &runtime, id).await;
        return Ok(Exit::Completed);
    }
    // The run has calls to undo, which needs its code. A run that ends cancelled is a success for this command.
    let exit = drive_or_detach(project, &runtime, id, false).await?;
    Ok(if exit == Exit::Unfinished { exit } else { Exit::Completed })
}

async fn decide(project: &Project, Gate { id, gate, sender }: Gate, decision: Decision) -> Result<Exit, Error> {
    let runtime = project.runtime()?;
    project.service(&runtime, sender.by).decide(&id, GateDecision::new(gate, decision)).await?;
    drive_or_detach(project, &runtime, &id, sender.detach).await
}

/// Drives a run for which something has been recorded, if this process can.
async fn drive_or_detach(project: &Project, runtime: &Runtime, id: &str, detach: bool) -> Result<Exit, Error> {
    let service = project.service(runtime, None);
    if detach {
        return conclude_detached(project, &service, id).await;
    }
    match ForegroundRun::of_stored_run(project, runtime, id).await {
        Ok(run) => run.finish(Intent::Continue, None).await,
        Err(why) => {
            terminal::note(&format!("that is recorded, but this process cannot drive the run: {why}"));
            conclude(project, &service.report(id).await.map_err(project.midway(id))?, None)
        }
    }
}
