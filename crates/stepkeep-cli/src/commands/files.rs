//! `check`, `graph` and `schema`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use stepkeep_core::Settings;
use stepkeep_draw::Picture;
use stepkeep_manifest::{Definition, Diagnostic, Diagnostics, Kind};
use stepkeep_runtime::{self as runtime, FileProgram, Program, definitions_in, is_test_file, tests_in};

use crate::args::Format;
use crate::error::{Error, Exit};
use crate::programs::PythonPath;
use crate::project::Project;
use crate::terminal::{self, counted};

pub(crate) fn check(project: &Project, paths: &[PathBuf], tools: Option<PathBuf>) -> Result<Exit, Error> {
    let (mut results, mut exit) = (Vec::new(), Exit::Completed);
    for file in &files_in(paths)? {
        let (diagnostics, plan) = check_one(project, file, tools.as_deref());
        let (name, errors) = (file.display().to_string(), diagnostics.errors() as u64);
        if errors > 0 {
            exit = Exit::Refused;
        }
        if project.json {
            let mut result = json!(plan);
            (result["file"], result["ok"]) = (name.into(), (errors == 0).into());
            result["diagnostics"] = diagnostics.iter().map(to_json).collect();
            results.push(result);
            continue;
        }
        terminal::diagnose(&diagnostics);
        let warnings = diagnostics.iter().count() as u64 - errors;
        let mut verdict = if errors == 0 { "ok".into() } else { counted(errors, "error") };
        verdict.extend((warnings > 0).then(|| format!(", {}", counted(warnings, "warning"))));
        terminal::print(&terminal::clean(&format!("{name}: {verdict}{plan}")))?;
    }
    if project.json {
        terminal::print_json(&results)?;
    }
    Ok(exit)
}

fn check_one(project: &Project, file: &Path, tools: Option<&Path>) -> (Diagnostics, Plan) {
    if is_test_file(file) {
        return (
            super::test::load(project, file).map_or_else(|faults| faults, |suite| suite.test.diagnostics),
            Plan::default(),
        );
    }
    match programs_in(project, file, tools) {
        Ok(programs) => {
            let warnings = programs.iter().flat_map(|program| program.info().warnings.iter().cloned());
            (warnings.collect(), Plan::of(project, &programs))
        }
        Err(runtime::Error::File(diagnostics)) => (diagnostics, Plan::default()),
        Err(error) => (Diagnostics::from(Diagnostic::error(error.to_string())), Plan::default()),
    }
}

fn programs_in(project: &Project, file: &Path, tools: Option<&Path>) -> Result<Vec<Arc<dyn Program>>, runtime::Error> {
    match PythonPath::parse(file) {
        Some(path) => project.python_programs(&path),
        None => Ok(vec![FileProgram::load(Definition::of_file(file).with_tools(tools), &project.host)?]),
    }
}

fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let unreadable = |error| Error::Input(format!("cannot read {}: {error}", path.display()));
        let mut found = definitions_in(path).map_err(unreadable)?;
        found.retain(|file| !is_test_file(file));
        found.extend(tests_in(path).map_err(unreadable)?);
        if found.is_empty() {
            return Err(Error::Input(format!(
                "there is no agent, flow or team in {}; `stepkeep init` writes one",
                path.display()
            )));
        }
        files.extend(found);
    }
    Ok(files)
}

/// What a file would run, and what it needs first.
#[derive(Default, Serialize)]
struct Plan {
    plan: Vec<String>,
    operations: Vec<String>,
    unset: Vec<String>,
    unbound: Vec<String>,
    needs: Vec<String>,
}

impl Plan {
    fn of(project: &Project, programs: &[Arc<dyn Program>]) -> Self {
        let mut plan = Self::default();
        for program in programs {
            plan.add(project, &**program);
        }
        plan.needs.sort();
        plan.needs.dedup();
        plan
    }

    fn add(&mut self, project: &Project, program: &dyn Program) {
        let settings = Settings { default_model: project.default_model.clone(), ..Settings::default() };
        let info = program.info();
        if info.kind != Kind::Agent {
            self.plan.push(format!("{} {}", info.kind.name(), info.name));
        }
        for agent in program.agents() {
            let tools: Vec<_> = agent.tools.iter().map(|tool| tool.name.as_str()).collect();
            let tools = if tools.is_empty() { String::new() } else { format!(", with {}", tools.join(", ")) };
            self.plan.push(format!("agent {} on {}{tools}", agent.name, agent.models_for(&settings).1.join(" or ")));
        }
        for role in program.flow(&project.host).graph().steps().iter().filter(|step| !step.talks_to.is_empty()) {
            self.plan.push(format!("messages from {} to {}", role.name, role.talks_to.join(", ")));
        }
        self.plan.extend(info.triggers.iter().map(|trigger| format!("under `serve`, {}", trigger.describe())));
        if let Some(manifest) = program.manifest() {
            self.operations.extend_from_slice(manifest.operations());
            self.unset.extend(manifest.unset().map(String::from));
            self.unbound.extend(manifest.unbound().map(String::from));
        }
        self.needs.extend(program.missing_requirements(&settings));
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.iter().try_for_each(|runs| write!(f, "\n  runs:    {runs}"))?;
        self.operations.iter().try_for_each(|operation| write!(f, "\n  offers:  {operation}"))?;
        self.needs.iter().try_for_each(|lack| write!(f, "\n  needs:   {lack}"))?;
        if !self.unbound.is_empty() {
            write!(f, "\n  unbound: {}; bind with --tools, or give each result at a gate", self.unbound.join(", "))?;
        }
        Ok(())
    }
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
        Some(id) => Picture::of_run(&project.engine()?.load(&id).await?),
        None => Picture::new(&project.program(&file.unwrap_or_default(), None)?.flow(&project.host).graph()),
    };
    terminal::print(&match format {
        Format::Mermaid => picture.mermaid(),
        Format::Dot => picture.dot(),
        Format::Svg => picture.svg(),
    })
}

pub(crate) fn schema() -> Result<Exit, Error> {
    terminal::print(&format!("{:#}", stepkeep_manifest::schema()))
}
