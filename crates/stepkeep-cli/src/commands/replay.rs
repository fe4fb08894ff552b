//! `replay`.

use std::fs::File;
use std::path::{Path, PathBuf};

use console::style;
use serde_json::{Value, json};
use similar::TextDiff;
use stepkeep_core::{Record, Run};
use stepkeep_engine::{Difference, Engine, EngineError};
use stepkeep_manifest::read_text;

use crate::error::{Error, Exit};
use crate::project::{Project, definition_of};
use crate::terminal;

const MAX_EXPORT: usize = 2 << 30;

pub(crate) async fn replay(project: &Project, run: &str, file: Option<PathBuf>) -> Result<Exit, Error> {
    let is_export = Path::new(run).is_file() || run.contains('/') || run.ends_with(".jsonl");
    let records = if is_export { read_export(run)? } else { project.engine()?.records(run).await? };
    let recorded = Run::of(&records).map_err(|fault| Error::Input(format!("{run}: {}", EngineError::from(fault))))?;
    let program = project.load(definition_of(recorded.start(), file.as_deref())?)?;
    let manifest = &program.manifest;
    terminal::diagnose(&manifest.warnings);
    let id = &recorded.start().id;
    manifest
        .accept(recorded.start().input.clone())
        .map_err(|fault| Error::Input(format!("the input of `{id}` does not fit the flow's schema: {fault}")))?;

    let Some(Difference { place, recorded: before, replayed }) =
        Engine::replay(&records, manifest.flow(), manifest.secrets()).await?
    else {
        let extent = if recorded.ended().is_some() { "" } else { ", as far as it has come" };
        return match project.json {
            true => terminal::print_json(&json!({"id": id, "same": true})),
            false => terminal::print(&format!("Run {id} replays the same{extent}.")),
        };
    };
    let unset: Vec<_> = manifest.unset().collect();
    if !unset.is_empty() {
        terminal::note(&format!("these variables are not set, which may be the cause: {}", unset.join(", ")));
    }
    let step = place.map(|place| place.to_string());
    if project.json {
        terminal::print_json(
            &json!({"id": id, "same": false, "step": step, "recorded": before, "replayed": replayed}),
        )?;
    } else {
        let what = match (step, &before, &replayed) {
            (None, ..) => "it ends differently".into(),
            (Some(step), None, _) => format!("step `{step}` makes a request that was not recorded"),
            (Some(step), _, None) => format!("step `{step}` no longer makes a recorded request"),
            (Some(step), ..) => format!("step `{step}` makes another request"),
        };
        terminal::print(&format!(
            "Run {id} does not replay the same: {}.\n{}",
            terminal::clean(&what),
            diff(before, replayed)
        ))?;
    }
    Ok(Exit::Failed)
}

fn read_export(path: &str) -> Result<Vec<Record>, Error> {
    let text = read_text(File::open(path), Some(MAX_EXPORT))
        .map_err(|error| Error::Input(format!("cannot read {path}: {error}")))?;
    Record::of_export(&text).map_err(|error| Error::Input(format!("{path}: {error}")))
}

fn diff(recorded: Option<Value>, replayed: Option<Value>) -> String {
    // A prompt's lines are compared one by one.
    let lines =
        |value: Option<Value>| value.map(|value| format!("{value:#}\n").replace("\\n", "\\n\n")).unwrap_or_default();
    let diff = TextDiff::from_lines(lines(recorded), lines(replayed))
        .unified_diff()
        .header("recorded", "replayed")
        .to_string();
    let painted = diff.lines().map(terminal::clean).map(|line| match line.chars().next() {
        Some('-') => style(line).red().to_string(),
        Some('+') => style(line).green().to_string(),
        _ => line,
    });
    painted.collect::<Vec<_>>().join("\n")
}
