//! `test` and `case`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use stepkeep_manifest::{Diagnostic, Diagnostics};
use stepkeep_runtime::{self as runtime, tests_in};
use stepkeep_testing::{CaseReport, Options, Runner, Subject, Suite, Verdict, Worlds, case_of_run};

use super::folders::FileKind;
use super::replay::{is_export, read_export};
use crate::args::{Case, Test};
use crate::error::{Error, Exit};
use crate::programs::PythonPath;
use crate::project::Project;
use crate::terminal::{self, test_results};

const TEST_FILES: FileKind =
    FileKind { list: tests_in, name: "test file", hint: "`stepkeep case ID` writes one from a run" };

pub(crate) async fn test(mut project: Project, args: Test) -> Result<Exit, Error> {
    let worlds = Worlds::install(Arc::get_mut(&mut project.host).expect("nothing has been loaded with the host yet"))?;
    let Test { paths, only, crashes, models, repeat, jobs, junit } = args;
    let suites = load_all(&project, &TEST_FILES.expand(&paths)?)?;
    let default_model = project.default_model.clone();
    let options = Options { only: only.clone(), models, repeat, crashes, jobs: jobs.get(), default_model };
    let runner = Arc::new(Runner { host: project.host.clone(), worlds, options, suites });
    if !runner.has_cases() {
        return Err(Error::Input(format!("no case has `{}` in its name", only.unwrap_or_default())));
    }
    runner.check_models()?;

    let (began, mut bar) = (Instant::now(), test_results::ProgressBar::new(&project.screen));
    let reports = runner.run(|progress| bar.show(progress)).await;
    project.screen.clear();
    let count = |verdict| reports.iter().filter(|report| report.status == verdict).count();
    let (passed, failed, unjudged) = (count(Verdict::Passed), count(Verdict::Failed), count(Verdict::Unjudged));
    if project.json {
        let results = json!({"passed": passed, "failed": failed, "unjudged": unjudged, "cases": reports});
        terminal::print(&project.host.redacted(&results))?;
    } else {
        terminal::print(&project.host.redacted(&test_results::describe(&reports, began.elapsed())))?;
    }
    if let Some(file) = junit {
        write_junit(&project, &file, &reports)?;
    }
    Ok(if passed == reports.len() { Exit::Completed } else { Exit::Failed })
}

fn write_junit(project: &Project, file: &Path, reports: &[CaseReport]) -> Result<(), Error> {
    let xml = test_results::junit(reports, |text| project.host.redacted(&text));
    let written = xml.and_then(|xml| std::fs::write(file, xml));
    written.map_err(|error| Error::Input(format!("cannot write {}: {error}", file.display())))
}

/// The faults of all files are reported at once, before any case runs.
fn load_all(project: &Project, files: &[PathBuf]) -> Result<Vec<Suite>, Error> {
    let (mut suites, mut faults) = (Vec::new(), Diagnostics::default());
    for file in files {
        match load(project, file) {
            Ok(suite) => suites.push(suite),
            Err(diagnostics) => faults.extend(diagnostics.iter().cloned()),
        }
    }
    if faults.errors() > 0 {
        faults.sort();
        return Err(runtime::Error::File(faults).into());
    }
    for suite in &suites {
        terminal::diagnose(&suite.test.diagnostics);
    }
    Ok(suites)
}

pub(super) fn load(project: &Project, file: &Path) -> Result<Suite, Diagnostics> {
    Suite::load(file, &project.host, |tested, tools| {
        subject(project, tested, tools).map_err(|error| match error {
            Error::Runtime(runtime::Error::File(diagnostics)) => diagnostics,
            other => Diagnostic::error(other.to_string()).into(),
        })
    })
}

fn subject(project: &Project, file: &Path, tools: Option<&Path>) -> Result<Subject, Error> {
    let (program, host) = (project.program(file, tools)?, &project.host);
    let mut names = program.names(host);
    // A step in code may use anything that its file has.
    if let (Some(path), Some(loader)) = (PythonPath::parse(file), &project.code_loader) {
        for other in loader.load(path.file, None, host).unwrap_or_default() {
            names.merge(other.names(host));
        }
        names.merge(loader.names(host));
    }
    Ok(Subject { program, names })
}

pub(crate) async fn case(project: &Project, Case { run, script }: Case) -> Result<Exit, Error> {
    let records = if is_export(&run) { read_export(&run)? } else { project.engine()?.records(&run).await? };
    let case = case_of_run(&records, script).map_err(|error| Error::Input(error.to_string()))?;
    for note in &case.notes {
        terminal::note(note);
    }
    terminal::print(case.yaml.strip_suffix('\n').unwrap_or(&case.yaml))
}
