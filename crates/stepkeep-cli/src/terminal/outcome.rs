//! How a run stands, and the commands that take it further.

use std::io::IsTerminal;

use console::style;
use serde_json::Value;
use stepkeep_core::{Decision, Delay, GateKind, Status, Undone, format_duration};
use stepkeep_engine::{GateReport, Report, WaitingFor};
use stepkeep_manifest::Definition;
use stepkeep_runtime::Service;

use super::{brief, clean, counted, error, note, print, print_json, to_stderr, warn};
use crate::error::{Error, Exit};
use crate::project::{Project, quoted};

/// How many gates are spelt out. `gates` lists the rest.
const MAX_GATES: usize = 10;

/// Prints the result of a command that drives. `streamed` is what the terminal has already shown.
pub(crate) fn conclude(project: &Project, report: &Report, streamed: Option<&str>) -> Result<Exit, Error> {
    let exit = match report.status {
        Status::Completed => Exit::Completed,
        Status::Failed | Status::Cancelled => Exit::Failed,
        Status::Queued | Status::Running | Status::Waiting => Exit::Unfinished,
    };
    if project.json {
        return print_json(report).map(|_| exit);
    }
    for warning in warnings(report) {
        warn(&warning);
    }
    for line in undone(report) {
        to_stderr(&format!("{line}\n"));
    }
    let id = &report.id;
    match report.status {
        Status::Completed => {
            let is_terminal = std::io::stdout().is_terminal();
            let text = output_text(&report.output, is_terminal);
            let is_on_screen = is_terminal && streamed.is_some_and(|streamed| clean(streamed).trim() == text.trim());
            if !report.output.is_null() && !is_on_screen {
                print(text.strip_suffix('\n').unwrap_or(&text))?;
            }
            if project.screen.is_live() {
                to_stderr(&format!(
                    "{}\n",
                    style(format!("Run {id} completed: {}", totals(report))).for_stderr().dim()
                ));
            }
        }
        Status::Failed => {
            error(&format!("run {id} failed{}", failure(report)));
            if report.can_revive {
                to_stderr(&format!("To try again from there: {}\n", project.command(&format!("resume {id}"))));
            } else if !report.undone.is_empty() {
                to_stderr(&format!(
                    "It cannot be resumed. To run it again: {}\n",
                    project.command(&format!("fork {id}"))
                ));
            }
        }
        Status::Cancelled => to_stderr(&format!("Run {id} is cancelled.\n")),
        status => {
            to_stderr(&format!("Run {id} is {}.\n{}\n", status.name(), how_to_continue(project, report).join("\n")))
        }
    }
    Ok(exit)
}

/// Suggests `upgrade` if a failed run's file has changed. `resume` alone uses the run's own copy of the file, which
/// surprises whoever has just fixed it.
pub(crate) fn note_fix(project: &Project, report: &Report, definition: &Definition) {
    if report.can_revive
        && let Some(file) = definition.changed_file()
    {
        let [upgrade, resume] = ["upgrade", "resume"].map(|verb| project.command(&format!("{verb} {}", report.id)));
        note(&format!("{file} has changed, and this run has its old text. To take the fix: {upgrade} && {resume}"));
    }
}

/// Queueing is all that `--detach` asks for, so the result does not depend on how far a worker has come since.
pub(crate) async fn conclude_detached(project: &Project, service: &Service, id: &str) -> Result<Exit, Error> {
    if project.json {
        return print_json(&service.report(id).await.map_err(project.midway(id))?);
    }
    to_stderr(&format!("Run {id} is queued. To drive it here: {}\n", project.command(&format!("resume {id}"))));
    print(id)
}

/// All that `show` prints.
pub(crate) fn describe(project: &Project, report: &Report, timeline: Vec<String>) -> String {
    let status = match report.status {
        Status::Completed => style(report.status.name()).green(),
        Status::Failed | Status::Cancelled => style(report.status.name()).red(),
        _ => style(report.status.name()).yellow(),
    };
    let head = format!("Run {} of {} is {}", style(&report.id).bold(), brief(&report.flow, 80), status.bold());
    let origin = report.forked_from.as_ref().map(|original| format!(" as a fork of {original}")).unwrap_or_default();
    let mut parts = vec![vec![head, format!("Started {}{origin}; {}", report.created_at, totals(report))], timeline];
    parts.push(warnings(report).map(|warning| format!("Warning: {}", clean(&warning))).collect());
    parts.push(undone(report).collect());
    parts.push(match report.status {
        Status::Completed => vec!["Output:".into(), output_text(&report.output, true)],
        Status::Failed => vec![clean(&format!("It failed{}", failure(report)))],
        Status::Cancelled => Vec::new(),
        _ => how_to_continue(project, report),
    });
    parts.iter().filter(|part| !part.is_empty()).map(|part| part.join("\n")).collect::<Vec<_>>().join("\n\n")
}

/// Shows a gate with nothing cut, so that a person sees all that they approve.
pub(super) fn gate_lines(gate: &GateReport) -> Vec<String> {
    let mut text = format!(
        "{} ({}) in {}{}: {}",
        gate.id,
        gate.kind.name().replace('_', " "),
        gate.path,
        gate.step,
        gate.prompt.trim_end()
    );
    if let Some(arguments) = &gate.arguments {
        text += &format!("\narguments: {}", json_text(arguments));
    }
    if let Some(found) = &gate.found {
        text += &format!("\nfound: {}", json_text(found));
    }
    if let Some(schema) = &gate.schema
        && gate.kind == GateKind::Question
    {
        text += &format!("\nschema: {schema}");
    }
    if let Some(approvers) = &gate.approvers {
        text += &format!("\napprovers: {approvers}");
    }
    for vote in &gate.votes {
        text += &format!("\n{} by {}", vote.decision.past_tense(), vote.by);
        if let Decision::Answer { value } = &vote.decision {
            text += &format!(" with {}", json_text(value));
        }
    }
    if let Some(deadline) = gate.deadline {
        text += &format!("\ndeadline: {deadline}");
    }
    super::reveal(&clean(&text))
        .lines()
        .enumerate()
        .map(|(at, line)| if at == 0 { line.into() } else { format!("  │ {line}") })
        .collect()
}

/// On one line if that is short, and otherwise indented.
fn json_text(value: &Value) -> String {
    let line = value.to_string();
    if line.len() <= 70 { line } else { format!("{value:#}") }
}

/// What an unfinished run waits for, and the commands that take it further.
fn how_to_continue(project: &Project, report: &Report) -> Vec<String> {
    let id = &report.id;
    let mut lines = Vec::new();
    for gate in report.gates.iter().take(MAX_GATES) {
        let by = if gate.approvers.is_some() { " --by NAME" } else { "" };
        let command = |verb: &str, rest: &str| {
            format!("  {}", project.command(format!("{verb} {id} {}{by} {rest}", gate.id).trim_end()))
        };
        let (approve, reject, answer) =
            (command("approve", ""), command("reject", "--reason TEXT"), command("answer", "--value JSON"));
        lines.extend(gate_lines(gate));
        lines.extend(match gate.kind {
            GateKind::Question if gate.schema.is_some() => vec![answer, reject],
            GateKind::Question if gate.is_yes_or_no => vec![approve, reject],
            GateKind::Question => vec![approve, reject, answer],
            GateKind::Approval | GateKind::Budget => vec![approve, reject],
            GateKind::Tool => vec![answer, reject],
            GateKind::InDoubt => vec![
                approve + "  # send it again",
                answer + "  # it happened, with this result",
                reject + "  # it did not",
            ],
            GateKind::Undo => vec![
                approve + "  # undo it",
                command("answer", "--value true") + "  # you have undone it yourself",
                reject + "  # leave the call as it is",
            ],
            GateKind::Event => {
                let event = quoted(gate.event.as_deref().unwrap_or_default());
                vec![format!("  {}", project.command(&clean(&format!("signal {id} {event}"))))]
            }
        });
    }
    if report.gates.len() > MAX_GATES {
        lines.push(format!("… and {} more: {}", report.gates.len() - MAX_GATES, project.command("gates")));
    }
    let other_waits = report.waiting_for.iter().filter(|wait| !wait.is_gate()).take(MAX_GATES);
    lines.extend(other_waits.map(|wait| format!("Waiting for {}", clean(&wait.to_string()))));
    let mut needs_process = report.status == Status::Waiting && report.gates.is_empty();
    for wait in &report.waiting_for {
        match wait {
            WaitingFor::Process { .. } => needs_process = true,
            WaitingFor::Topic { holder } | WaitingFor::Key { holder, .. } => {
                lines.push(format!("To see what that needs: {}", project.command(&format!("show {holder}"))));
                needs_process = false;
            }
            WaitingFor::Delayed { delay: Delay::BusinessKey { holder }, .. } => {
                let line = format!("To see what that needs: {}", project.command(&format!("show {holder}")));
                if !lines.contains(&line) {
                    lines.push(line);
                }
            }
            _ => {}
        }
    }
    if needs_process {
        lines.push(format!("To go on: {}", project.command(&format!("resume {id}"))));
    }
    lines
}

fn output_text(output: &Value, for_terminal: bool) -> String {
    match output {
        Value::String(text) if for_terminal => clean(text),
        Value::String(text) => text.clone(),
        other if for_terminal => clean(&format!("{other:#}")),
        other => other.to_string(),
    }
}

fn failure(report: &Report) -> String {
    let error = report.error.as_ref().unwrap_or(&Value::Null);
    let step = error["step"].as_str().map(|step| format!(" at `{step}`")).unwrap_or_default();
    format!("{step}: {}", error["message"].as_str().unwrap_or_default())
}

/// The run's own warnings, and one for each call in doubt.
fn warnings(report: &Report) -> impl Iterator<Item = String> {
    let in_doubt = report
        .in_doubt
        .iter()
        .map(|call| format!("`{}` in `{}` may or may not have run, with {}", call.tool, call.step, call.arguments));
    report.warnings.iter().cloned().chain(in_doubt)
}

fn undone(report: &Report) -> impl Iterator<Item = String> {
    let describe = |call: &Undone| format!("Undone: `{}` in `{}`, with {}", call.tool, call.step, call.arguments);
    report.undone.iter().map(move |call| brief(&describe(call), 200))
}

fn totals(report: &Report) -> String {
    let usage = &report.usage;
    let mut parts = vec![format_duration(report.updated_at.since(report.created_at))];
    if usage.model_calls > 0 {
        parts.push(counted(usage.model_calls, "model call"));
        parts.push(format!("{} tokens in and {} out", usage.input_tokens, usage.output_tokens));
    }
    parts.extend(usage.cost_usd.filter(|cost| *cost > 0.0).map(super::dollars));
    if usage.tool_calls > 0 {
        parts.push(counted(usage.tool_calls, "tool call"));
    }
    parts.join(", ")
}
