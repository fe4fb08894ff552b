//! `check`, `graph` and `schema`.

use std::path::PathBuf;

use serde_json::json;
use stepkeep_core::{Ending, Run};
use stepkeep_draw::{Mark, Picture};
use stepkeep_manifest::{Definition, Diagnostic, Manifest};

use crate::args::Format;
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, counted};

pub(crate) fn check(project: &Project, files: &[PathBuf], tools: Option<PathBuf>) -> Result<Exit, Error> {
    let (mut results, mut exit) = (Vec::new(), Exit::Completed);
    for file in files {
        let definition = tools.iter().fold(Definition::of_file(file), |definition, tools| definition.with_tools(tools));
        let (diagnostics, unset) = match Manifest::load(definition, &project.host) {
            Ok(manifest) => (manifest.warnings.clone(), manifest.unset().map(String::from).collect()),
            Err(diagnostics) => (diagnostics, Vec::new()),
        };
        let (name, errors) = (file.display().to_string(), diagnostics.errors() as u64);
        if errors > 0 {
            exit = Exit::Refused;
        }
        if project.json {
            let diagnostics: Vec<_> = diagnostics.iter().map(to_json).collect();
            results.push(json!({"file": name, "ok": errors == 0, "diagnostics": diagnostics, "unset": unset}));
            continue;
        }
        terminal::diagnose(&diagnostics);
        let warnings = diagnostics.iter().count() as u64 - errors;
        let mut verdict = if errors == 0 { "ok".into() } else { counted(errors, "error") };
        verdict.extend((warnings > 0).then(|| format!(", {}", counted(warnings, "warning"))));
        verdict.extend((!unset.is_empty()).then(|| format!("; to run it, set {}", unset.join(", "))));
        terminal::print(&terminal::clean(&format!("{name}: {verdict}")))?;
    }
    if project.json {
        terminal::print_json(&results)?;
    }
    Ok(exit)
}

fn to_json(diagnostic: &Diagnostic) -> serde_json::Value {
    let at = diagnostic.position();
    json!({
        "level": if diagnostic.is_error { "error" } else { "warning" },
        "message": diagnostic.message,
        "help": diagnostic.help,
        "file": at.map(|at| at.0),
        "line": at.map(|at| at.1),
        "column": at.map(|at| at.2),
    })
}

pub(crate) async fn graph(
    project: &Project,
    file: Option<PathBuf>,
    run: Option<String>,
    format: Format,
) -> Result<Exit, Error> {
    let picture = match run {
        Some(id) => {
            let run = project.engine()?.load(&id).await?;
            Picture::new(&run.root().graph, |step| mark(&run, step))
        }
        None => Picture::new(&project.load(Definition::of_file(&file.unwrap_or_default()))?.flow().graph(), |_| None),
    };
    terminal::print(&match format {
        Format::Mermaid => picture.mermaid(),
        Format::Dot => picture.dot(),
        Format::Svg => picture.svg(),
    })
}

fn mark(run: &Run, step: &str) -> Option<Mark> {
    let is_open = || run.root().visits().filter_map(|id| run.visit(id)).any(|visit| visit.step == step);
    match run.ended() {
        Some(Ending::Failed(failure)) if failure.step.as_deref() == Some(step) => Some(Mark::Failed),
        None if is_open() => Some(Mark::Open),
        _ => (run.root().view.visits(step) > 0).then_some(Mark::Finished),
    }
}

pub(crate) fn schema() -> Result<Exit, Error> {
    terminal::print(&format!("{:#}", stepkeep_manifest::schema()))
}
