//! `rm` and `prune`. A fork holds its own copy of what it reuses, so neither can harm one.

use std::time::Duration;

use serde_json::json;
use stepkeep_engine::Engine;
use stepkeep_store::{Filter, StoreError};

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

pub(crate) async fn rm(project: &Project, ids: Vec<String>) -> Result<Exit, Error> {
    let engine = project.engine()?;
    for id in &ids {
        let status = engine.store().summary(id).await?.status;
        if !status.has_ended() {
            let cancel = project.command(&format!("cancel {id}"));
            return Err(Error::Input(format!(
                "run `{id}` is {}, so nothing was removed; end it first: {cancel}",
                status.name()
            )));
        }
    }
    remove(project, &engine, ids, Vec::new()).await
}

pub(crate) async fn prune(project: &Project, older_than: Duration) -> Result<Exit, Error> {
    let engine = project.engine()?;
    let (cutoff, mut old, mut spared) = (engine.now().minus(older_than), Vec::new(), Vec::new());
    for run in engine
        .store()
        .list(Filter::default())
        .await?
        .into_iter()
        .filter(|run| run.status.has_ended() && run.updated <= cutoff)
    {
        match engine.report(&run.id).await {
            Ok(report) if report.in_doubt.is_empty() => old.push(run.id),
            doubtful => {
                let why = doubtful.map_or_else(|error| error.to_string(), |_| "it has a call in doubt".into());
                terminal::note(&format!("run `{}` is kept, since {why}; `rm` removes it", run.id));
                spared.push(run.id);
            }
        }
    }
    remove(project, &engine, old, spared).await
}

async fn remove(project: &Project, engine: &Engine, ids: Vec<String>, mut spared: Vec<String>) -> Result<Exit, Error> {
    let mut removed = Vec::new();
    for id in ids {
        match engine.store().remove(&id).await {
            Ok(true) => removed.push(id),
            // It has just been resumed.
            Ok(false) => spared.push(id),
            Err(StoreError::NoSuchRun(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    engine.store().compact().await?;
    if project.json {
        return terminal::print_json(&json!({"removed": removed, "spared": spared}));
    }
    terminal::print(&format!("Removed {}.", terminal::counted(removed.len() as u64, "run")))
}
