//! `rm`, `prune` and `forget`.

use std::time::Duration;

use serde_json::json;
use stepkeep_engine::Engine;
use stepkeep_runtime::{Forgotten, Pruned};
use stepkeep_store::StoreError;

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

pub(crate) async fn rm(project: &Project, ids: Vec<String>) -> Result<Exit, Error> {
    let runtime = project.runtime()?;
    let engine = runtime.engine();
    for id in &ids {
        let status = engine.store().summary(id).await?.status;
        if !status.has_ended() {
            // A run that is undoing its calls has been stopped already.
            let keep = if engine.load(id).await.is_ok_and(|run| run.only_undoes()) { " --keep" } else { "" };
            let cancel = project.command(&format!("cancel {id}{keep}"));
            return Err(Error::Input(format!(
                "run `{id}` is {}, so nothing was removed; end it first: {cancel}",
                status.name()
            )));
        }
    }
    let remover = runtime.remover().await?;
    let (mut removed, mut spared) = (Vec::new(), Vec::new());
    for id in ids {
        match remover.remove(&id).await {
            Ok(true) => removed.push(id),
            // It has just been resumed.
            Ok(false) => spared.push(id),
            Err(StoreError::NoSuchRun(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    compact_and_report(project, engine, removed, spared).await
}

pub(crate) async fn prune(project: &Project, older_than: Duration) -> Result<Exit, Error> {
    let runtime = project.runtime()?;
    let (mut removed, mut spared) = (Vec::new(), Vec::new());
    let each = |id, pruned| match pruned {
        Pruned::Removed => removed.push(id),
        Pruned::Spared(why) => {
            terminal::note(&format!("run `{id}` is kept, since {why}; `rm` removes it"));
            spared.push(id);
        }
    };
    project.service(&runtime, None).prune(older_than, each).await?;
    compact_and_report(project, runtime.engine(), removed, spared).await
}

pub(crate) async fn forget(project: &Project, user: &str) -> Result<Exit, Error> {
    let forgotten = project.service(&project.runtime()?, None).forget(user).await?;
    if project.json {
        return terminal::print_json(&forgotten);
    }
    let Forgotten { runs, conversations, tokens, memories } = forgotten;
    let [runs, conversations, tokens] = [(runs, "run"), (conversations, "conversation"), (tokens, "token")]
        .map(|(count, what)| terminal::counted(count as u64, what));
    let memories = super::memories::counted(memories);
    terminal::print(&format!("Removed {runs}, {conversations}, {memories} and {tokens}."))
}

async fn compact_and_report(
    project: &Project,
    engine: &Engine,
    removed: Vec<String>,
    spared: Vec<String>,
) -> Result<Exit, Error> {
    engine.store().compact().await?;
    if project.json {
        return terminal::print_json(&json!({"removed": removed, "spared": spared}));
    }
    terminal::print(&format!("Removed {}.", terminal::counted(removed.len() as u64, "run")))
}
