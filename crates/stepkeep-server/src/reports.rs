//! How a run stands, for the protocols that have to say so in text: chat completions, MCP and AG-UI.

use stepkeep_core::{Status, json};
use stepkeep_engine::Report;
use stepkeep_runtime::Service;

/// All that the run waits for, in one line.
pub(crate) fn waiting_for(report: &Report) -> String {
    let waits: Vec<_> = report.waiting_for.iter().map(ToString::to_string).collect();
    waits.join("; ")
}

/// For a run that has failed or been cancelled.
pub(crate) fn why_no_output(report: &Report) -> String {
    match &report.error {
        Some(error) => json::to_text(&error["message"]),
        None => "it was cancelled".into(),
    }
}

/// `false` for a run that the caller cannot read.
pub(crate) async fn is_waiting(service: &Service, run: &str) -> bool {
    service.summary(run).await.is_ok_and(|run| run.status == Status::Waiting)
}
