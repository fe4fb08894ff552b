//! `show`, `runs`, `gates`, `events` and `export`.

use std::time::Duration;

use serde_json::json;
use stepkeep_core::{Status, json};
use stepkeep_engine::{Report, Search};
use stepkeep_manifest::Definition;
use stepkeep_runtime::Service;
use stepkeep_runtime::watch::{Tracker, Update};
use stepkeep_store::{Filter, Summary};

use crate::args::{RunFilter, Runs};
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, StandardOutput, Timeline};

pub(crate) async fn show(project: &Project, id: &str, all: bool) -> Result<Exit, Error> {
    let engine = project.engine()?;
    let report = engine.report(id).await?;
    if project.json {
        return terminal::print_json(&report);
    }
    let (mut tracker, mut timeline) = (Tracker::default(), Timeline::new(report.created_at));
    let each = |record| {
        for event in tracker.record(&record) {
            timeline.add(&event);
        }
        Ok::<_, Error>(())
    };
    engine.read(id, 0, each).await?;
    let rows = if report.status.has_ended() {
        timeline.rows(report.updated_at, "stopped", all)
    } else {
        let is_alive = engine.store().summary(id).await?.owner_alive;
        timeline.rows(engine.now(), if is_alive { "under way" } else { "open" }, all)
    };
    terminal::print(&terminal::describe(project, &report, rows))?;
    if report.can_revive
        && let Some(definition) = Definition::of_run(&*engine.start_of(id).await?)
    {
        terminal::note_fix(project, &report, &definition);
    }
    Ok(Exit::Completed)
}

pub(crate) async fn runs(project: &Project, args: Runs) -> Result<Exit, Error> {
    let Runs { words, status, forked_from, labels, filter: RunFilter { flow, user, since, until }, limit } = args;
    let terms = Search { text: Some(words.join(" ")), labels: labels.into_iter().collect(), topic: None }.terms();
    let filter =
        Filter { status, flow, user, forked_from, since, until, terms, limit, newest_first: true, ..Filter::default() };
    let runtime = project.runtime()?;
    let service = project.service(&runtime, None);
    let mut runs = service.list(filter).await?;
    runs.reverse();
    if project.json {
        return terminal::print_json(&reports(&service, &runs).await);
    }
    let rows = service.summaries(runs.clone()).await?.into_iter().zip(runs).map(|(details, run)| {
        let died = if run.status == Status::Running && !run.owner_alive { " (its process died)" } else { "" };
        let took =
            if run.status.has_ended() { terminal::rounded(run.updated.since(run.created)) } else { String::new() };
        vec![
            run.id,
            run.flow,
            format!("{}{died}", run.status.name()),
            format!("{} ago", terminal::rounded(runtime.now().since(run.updated).max(Duration::from_secs(1)))),
            took,
            details.cost_usd.map(terminal::dollars).unwrap_or_default(),
            run.user,
            terminal::reveal(&json::excerpt(&details.about, 60)),
        ]
    });
    let head = ["ID", "FLOW", "STATUS", "UPDATED", "TOOK", "COST", "USER", "INPUT"];
    terminal::print_table(&head, rows.collect(), "There are no such runs.")
}

pub(crate) async fn gates(project: &Project) -> Result<Exit, Error> {
    let service = project.service(&project.runtime()?, None);
    let reports = reports(&service, &service.list(Filter { with_open_gates: true, ..Filter::default() }).await?).await;
    let gates: Vec<_> = reports.into_iter().flat_map(|report| report.gates).collect();
    if project.json {
        return terminal::print_json(&gates);
    }
    let rows = gates.into_iter().map(|gate| {
        let about =
            format!("{} {}", gate.prompt, gate.arguments.map(|arguments| arguments.to_string()).unwrap_or_default());
        vec![gate.run, gate.id.to_string(), gate.kind.name().into(), gate.path + &gate.step, terminal::reveal(&about)]
    });
    terminal::print_table(&["RUN", "GATE", "KIND", "STEP", "PROMPT"], rows.collect(), "No gate is open.")
}

pub(crate) async fn events(project: &Project, id: &str, after: u64, follow: bool) -> Result<Exit, Error> {
    let runtime = project.runtime()?;
    let mut follower = project.service(&runtime, None).follow(id, after);
    if !follow {
        follower = follower.without_waiting();
    }
    let mut out = StandardOutput::new();
    while !out.is_closed()
        && let Some(updates) = follower.updates().await?
    {
        for update in updates {
            if let Update::Record(record) = update {
                out.write_line(&json!(record).to_string())?;
            }
        }
        out.flush()?;
    }
    Ok(Exit::Completed)
}

/// One run that cannot be read does not hide the others.
async fn reports(service: &Service, runs: &[Summary]) -> Vec<Report> {
    let (reports, unreadable) = service.reports(runs).await;
    for (id, error) in unreadable {
        terminal::warn(&format!("run `{id}` is left out: {error}"));
    }
    reports
}
