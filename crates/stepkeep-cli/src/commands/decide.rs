//! `approve`, `reject`, `answer`, `signal` and `cancel`.

use std::sync::Arc;

use stepkeep_core::{Decision, Secrets, Start};
use stepkeep_engine::{Engine, Signal};
use stepkeep_manifest::Manifest;

use super::start::refuse_lacks;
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
    let run = Recipient::find(project, id).await?;
    run.secrets().redact(&mut value);
    run.engine.signal(id, Signal { event: event.into(), value, delivery: None }, &project.login(sender.by)).await?;
    run.go_on(sender.detach).await
}

pub(crate) async fn cancel(project: &Project, id: &str, by: Option<String>) -> Result<Exit, Error> {
    let engine = project.engine()?;
    engine.cancel(id, &project.login(by)).await?;
    if conclude(project, &engine.report(id).await.map_err(project.midway(id))?, None)? == Exit::Unfinished {
        return Ok(Exit::Unfinished);
    }
    crate::topic::pass_on(project, &engine, id).await;
    Ok(Exit::Completed)
}

async fn decide(project: &Project, Gate { id, gate, sender }: Gate, mut decision: Decision) -> Result<Exit, Error> {
    let run = Recipient::find(project, &id).await?;
    decision.redact(&run.secrets());
    run.engine.decide(&id, gate, decision, &project.login(sender.by)).await?;
    run.go_on(sender.detach).await
}

/// The run that a decision or a signal is for, with its files if they load here.
struct Recipient<'a> {
    project: &'a Project,
    engine: Engine,
    start: Arc<Start>,
    manifest: Result<Manifest, Error>,
}

impl<'a> Recipient<'a> {
    async fn find(project: &'a Project, id: &str) -> Result<Self, Error> {
        let engine = project.engine()?;
        let start = engine.start_of(id).await?;
        let manifest = definition_of(&start).and_then(|definition| project.load(definition));
        Ok(Self { project, engine, start, manifest })
    }

    /// The inbox is stored too, so credentials are replaced before anything is put there.
    fn secrets(&self) -> Secrets {
        self.manifest.as_ref().map_or_else(|_| self.project.host.secrets(), Manifest::secrets)
    }

    async fn go_on(self, detach: bool) -> Result<Exit, Error> {
        let Self { project, engine, start, manifest } = self;
        if detach {
            return conclude_detached(project, &engine, &start.id).await;
        }
        match manifest.and_then(|manifest| refuse_lacks(&manifest, &start.settings).map(|()| manifest)) {
            Ok(manifest) => drive(project, &engine, &start.id, &manifest, Reason::News, None).await,
            Err(lack) => {
                terminal::note(&format!("that is recorded, but this process cannot drive the run: {lack}"));
                conclude(project, &engine.report(&start.id).await.map_err(project.midway(&start.id))?, None)
            }
        }
    }
}
