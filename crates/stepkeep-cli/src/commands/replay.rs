//! `replay`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stepkeep_core::{Record, Run};
use stepkeep_engine::{Difference, Engine, EngineError};
use stepkeep_manifest::{Manifest, read_text};
use stepkeep_store::StoreError;

use super::folders::FileKind;
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

const MAX_EXPORT: usize = 2 << 30;

const EXPORTS: FileKind = FileKind { list: exports_in, name: ".jsonl file", hint: "`stepkeep export` writes one" };

pub(crate) async fn replay(project: &Project, run: &str, file: Option<PathBuf>) -> Result<Exit, Error> {
    let path = Path::new(run);
    let records = if is_export(run) { None } else { Some(project.engine()?.records(run).await) };
    let records = match records {
        // A run's id wins over a folder of the same name.
        None | Some(Err(EngineError::Store(StoreError::NoSuchRun(_)))) if path.is_dir() => {
            return replay_folder(project, path, file.as_deref()).await;
        }
        None => read_export(run)?,
        Some(records) => records?,
    };
    let result = replay_one(project, run, &records, file.as_deref()).await?;
    if project.json {
        terminal::print_json(&result)?;
    }
    Ok(if result["same"] == true { Exit::Completed } else { Exit::Failed })
}

/// One export that cannot be replayed does not hide the others.
async fn replay_folder(project: &Project, folder: &Path, file: Option<&Path>) -> Result<Exit, Error> {
    let (mut results, mut exit) = (Vec::new(), Exit::Completed);
    for export in EXPORTS.in_folder(folder)? {
        let name = export.display().to_string();
        let replayed = async { replay_one(project, &name, &read_export(&name)?, file).await };
        let mut result = match replayed.await {
            Ok(result) => result,
            Err(error) => {
                terminal::report(&error);
                exit = Exit::Refused;
                json!({"same": false, "error": project.host.redacted(&error)})
            }
        };
        if result["same"] == false {
            terminal::note(&format!("that was {name}"));
            if exit == Exit::Completed {
                exit = Exit::Failed;
            }
        }
        result["export"] = name.into();
        results.push(result);
    }
    if project.json {
        terminal::print_json(&results)?;
    }
    Ok(exit)
}

fn exports_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut exports = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            exports.push(path);
        }
    }
    exports.sort();
    Ok(exports)
}

/// Returns the result as `--json` gives it. Without that option, it also says it in words.
async fn replay_one(project: &Project, name: &str, records: &[Record], file: Option<&Path>) -> Result<Value, Error> {
    let recorded = Run::of(records).map_err(|fault| Error::Input(format!("{name}: {}", EngineError::from(fault))))?;
    let program = project.program_of(recorded.start(), file, None)?;
    terminal::diagnose(&program.info().warnings);
    let id = &recorded.start().id;
    program
        .accept(recorded.start().input.clone())
        .map_err(|fault| Error::Input(format!("the input of `{id}` does not fit the flow's schema: {fault}")))?;

    let Some(Difference { place, recorded: before, replayed }) =
        Engine::replay(records, program.flow(&project.host), program.secrets(&project.host)).await?
    else {
        if !project.json {
            let extent = if recorded.ended().is_some() { "" } else { ", as far as it has come" };
            terminal::print(&format!("Run {id} replays the same{extent}."))?;
        }
        return Ok(json!({"id": id, "same": true}));
    };
    let unset: Vec<_> = program.manifest().into_iter().flat_map(Manifest::unset).collect();
    if !unset.is_empty() {
        terminal::note(&format!("these variables are not set, which may be the cause: {}", unset.join(", ")));
    }
    let step = place.map(|place| place.to_string());
    let result = json!({"id": id, "same": false, "step": step, "recorded": before, "replayed": replayed});
    if !project.json {
        let what = match (step, &before, &replayed) {
            (None, ..) => "it ends differently".into(),
            (Some(step), None, _) => format!("step `{step}` makes a request that was not recorded"),
            (Some(step), _, None) => format!("step `{step}` no longer makes a recorded request"),
            (Some(step), ..) => format!("step `{step}` makes another request"),
        };
        terminal::print(&format!(
            "Run {id} does not replay the same: {}.\n{}",
            terminal::clean(&what),
            terminal::diff(["recorded", "replayed"], before.as_ref(), replayed.as_ref())
        ))?;
    }
    Ok(result)
}

/// Whether the argument is the path of an export, and not a run's id.
pub(super) fn is_export(run: &str) -> bool {
    Path::new(run).is_file() || run.contains('/') || run.ends_with(".jsonl")
}

pub(super) fn read_export(path: &str) -> Result<Vec<Record>, Error> {
    let text = read_text(File::open(path), Some(MAX_EXPORT))
        .map_err(|error| Error::Input(format!("cannot read {path}: {error}")))?;
    Record::of_export(&text).map_err(|error| Error::Input(format!("{path}: {error}")))
}
