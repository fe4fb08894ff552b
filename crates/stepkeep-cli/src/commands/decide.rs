//! `approve`, `reject`, `answer`, `signal` and `cancel`.

use std::sync::Arc;

use stepkeep_core::{Decision, Secrets};
use stepkeep_engine::Engine;

use super::start::manifest_of;
use crate::args::{Gate, Sender};
use crate::drive::{Reason, drive};
use crate::error::{Error, Exit};
use crate::project::{Project, definition_of, json_argument};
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
    let value = value.map_or_else(|| Ok(Arc::new(text.into())), |value| json_argument("--value", &value))?;
    decide(project, gate, Decision::Answer { value }).await
}

pub(crate) async fn signal(
    project: &Project,
    id: &str,
    event: &str,
    value: Option<String>,
    sender: Sender,
) -> Result<Exit, Error> {
    let mut value = json_argument("--value", value.as_deref().unwrap_or("null"))?;
    let engine = project.engine()?;
    secrets(project, &engine, id).await?.redact(&mut value);
    engine.signal(id, event, value, &project.login(sender.by)).await?;
    go_on(project, &engine, id, sender.detach).await
}

pub(crate) async fn cancel(project: &Project, id: &str, by: Option<String>) -> Result<Exit, Error> {
    let engine = project.engine()?;
    engine.cancel(id, &project.login(by)).await?;
    conclude(project, &engine, &engine.report(id).await?, None).await.map(|_| Exit::Completed)
}

async fn decide(project: &Project, Gate { id, gate, sender }: Gate, mut decision: Decision) -> Result<Exit, Error> {
    let engine = project.engine()?;
    decision.redact(&secrets(project, &engine, &id).await?);
    engine.decide(&id, gate, decision, &project.login(sender.by)).await?;
    go_on(project, &engine, &id, sender.detach).await
}

/// The inbox is stored too, so credentials are replaced before anything is put there.
async fn secrets(project: &Project, engine: &Engine, id: &str) -> Result<Secrets, Error> {
    let manifest = definition_of(&*engine.start_of(id).await?).and_then(|definition| project.load(definition));
    Ok(manifest.map_or_else(|_| project.env().secrets(), |manifest| manifest.secrets()))
}

async fn go_on(project: &Project, engine: &Engine, id: &str, detach: bool) -> Result<Exit, Error> {
    if detach {
        return conclude_detached(project, engine, id).await;
    }
    match manifest_of(project, &*engine.start_of(id).await?) {
        Ok(manifest) => drive(project, engine, id, &manifest, Reason::News).await,
        Err(lack) => {
            terminal::note(&format!("that is recorded, but this process cannot drive the run: {lack}"));
            conclude(project, engine, &engine.report(id).await?, None).await
        }
    }
}
