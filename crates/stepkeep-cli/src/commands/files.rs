//! `check`, `graph` and `schema`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::Serialize;
use serde_json::json;
use stepkeep_core::Settings;
use stepkeep_draw::Picture;
use stepkeep_manifest::{Definition, Diagnostic, Diagnostics, Kind};
use stepkeep_runtime::{self as runtime, FileProgram, Program, definitions_in, is_test_file, tests_in};

use super::folders::FileKind;
use crate::args::Format;
use crate::error::{Error, Exit};
use crate::programs::PythonPath;
use crate::project::Project;
use crate::terminal::{self, counted};

const CHECKED_FILES: FileKind =
    FileKind { list: manifests_and_tests_in, name: "agent, flow or team", hint: "`stepkeep init` writes one" };

pub(crate) fn check(project: &Project, paths: &[PathBuf], tools: Option<PathBuf>) -> Result<Exit, Error> {
    let (mut results, mut exit) = (Vec::new(), Exit::Completed);
    for file in &CHECKED_FILES.expand(paths)? {
        let (diagnostics, plan) = check_one(project, file, tools.as_deref());
        let (name, errors) = (file.display().to_string(), diagnostics.errors() as u64);
        if errors > 0 {
            exit = Exit::Refused;
        }
        if project.json {
            let mut result = json!(plan);
            result["file"] = name.into();
            result["ok"] = (errors == 0).into();
            result["diagnostics"] = diagnostics.iter().map(to_json).collect();
            results.push(result);
            continue;
        }
        terminal::diagnose(&diagnostics);
        let warnings = diagnostics.iter().count() as u64 - errors;
        let mut verdict = if errors == 0 { "ok".to_owned() } else { counted(errors, "error") };
        if warnings > 0 {
            verdict += &format!(", {}", counted(warnings, "warning"));
        }
        terminal::print(&terminal::clean(&format!("{name}: {verdict}{plan}")))?;
    }
    if project.json {
        terminal::print_json(&results)?;
    }
    Ok(exit)
}

fn check_one(project: &Project, file: &Path, tools: Option<&Path>) -> (Diagnostics, Plan) {
    if is_test_file(file) {
        let diagnostics = match super::test::load(project, file) {
            Ok(suite) => suite.test.diagnostics,
            Err(diagnostics) => diagnostics,
        };
        return (diagnostics, Plan::default());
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

fn manifests_and_tests_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = definitions_in(folder)?;
    files.retain(|file| !is_test_file(file));
    files.extend(tests_in(folder)?);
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
        for line in &self.plan {
            write!(f, "\n  runs:    {line}")?;
        }
        for operation in &self.operations {
            write!(f, "\n  offers:  {operation}")?;
        }
        for requirement in &self.needs {
            write!(f, "\n  needs:   {requirement}")?;
        }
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
