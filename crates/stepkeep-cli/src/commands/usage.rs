//! `usage`.

use std::time::Duration;

use stepkeep_engine::{UsageQuery, UsageRow, UsageSummary};

use crate::args::RunFilter;
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

pub(crate) async fn usage(project: &Project, RunFilter { flow, user, since, until }: RunFilter) -> Result<Exit, Error> {
    let usage = project.service(&project.runtime()?, None).usage(UsageQuery { since, until, flow, user }).await?;
    if project.json {
        return terminal::print_json(&usage);
    }
    let UsageSummary { first_day, last_day, total, days, flows, models, users } = usage;
    let mut rows = Vec::new();
    for (by, group) in [("day", &days), ("flow", &flows), ("model", &models), ("user", &users)] {
        rows.extend(group.iter().enumerate().map(|(at, row)| cells(if at == 0 { by } else { "" }, row)));
    }
    if !rows.is_empty() {
        rows.push(cells("all", &UsageRow { name: format!("{first_day} to {last_day}"), ..total }));
    }
    let head = ["BY", "", "RUNS", "FAILED", "CALLS", "TOKENS IN", "OUT", "COST", "AT GATES"];
    terminal::print_table(&head, rows, &format!("Nothing has run from {first_day} to {last_day}."))?;
    if total.unpriced_calls > 0 {
        let calls = terminal::counted(total.unpriced_calls.unsigned_abs(), "call");
        terminal::note(&format!("the cost leaves out {calls} of models that have no price"));
    }
    Ok(Exit::Completed)
}

fn cells(by: &str, row: &UsageRow) -> Vec<String> {
    let name = if row.name.is_empty() { "(forgotten)" } else { &row.name };
    let counts =
        [row.runs, row.failures, row.model_calls, row.input_tokens, row.output_tokens].map(|count| count.to_string());
    let at_gates = terminal::rounded(Duration::try_from_secs_f64(row.gate_seconds).unwrap_or_default());
    [by.into(), name.into()].into_iter().chain(counts).chain([terminal::dollars(row.cost_usd), at_gates]).collect()
}
