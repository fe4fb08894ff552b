//! A run as a tool's result, and as a task.

use rmcp::model::{CallToolResult, ContentBlock, DetailedTask, Task, TaskPayload, TaskStatus};
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Attachment, GateKind, Status, json};
use stepkeep_engine::Report;
use stepkeep_runtime::Service;

use super::questions::{Question, open_questions};
use super::tools::{ANSWER_RUN, GET_RUN, object};
use crate::reports;

const POLL_INTERVAL_MS: u64 = 1000;

pub(super) async fn result(service: &Service, report: &Report) -> CallToolResult {
    let mut structured = json!({"run": report.id, "status": report.status});
    let mut result = match report.status {
        Status::Completed => {
            structured["output"] = json!(report.output);
            let text = ContentBlock::text(json::to_text(&report.output));
            CallToolResult::success([text].into_iter().chain(files(service, report).await).collect())
        }
        Status::Failed | Status::Cancelled => {
            let why = reports::why_no_output(report);
            structured["error"] = json!(why);
            error(format!("Run {} has no result: {why}", report.id))
        }
        Status::Queued | Status::Running | Status::Waiting => {
            let questions = open_questions(service, report);
            let shown = |question: &Question<'_>| json!({"id": question.gate.id, "prompt": question.gate.prompt, "schema": question.schema()});
            structured["waiting_for"] = json!(report.waiting_for);
            structured["questions"] = questions.iter().map(shown).collect();
            CallToolResult::success(vec![ContentBlock::text(what_next(report, &questions))])
        }
    };
    result.structured_content = Some(structured);
    result
}

pub(super) fn error(message: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(message)])
}

/// For the caller's model, which must not start the work again.
fn what_next(report: &Report, questions: &[Question<'_>]) -> String {
    let mut text = format!("Run {} has started and has not ended. {}", report.id, status_message(report, questions));
    for question in questions {
        text += &format!(
            "\nQuestion {}: {}\nIts answer must fit {}",
            question.gate.id,
            question.gate.prompt,
            question.schema()
        );
    }
    if questions.is_empty() {
        text + &format!("\nIt goes on by itself, so do not start it again. Call `{GET_RUN}` for its result.")
    } else {
        text + &format!("\nAsk the user, and give their answer with `{ANSWER_RUN}`.")
    }
}

fn status_message(report: &Report, questions: &[Question<'_>]) -> String {
    let is_for_inbox = |id| questions.iter().all(|question| question.gate.id != id);
    let in_inbox = report.gates.iter().filter(|gate| gate.kind != GateKind::Event && is_for_inbox(gate.id));
    let prompts: Vec<_> = in_inbox.map(|gate| json::excerpt(&gate.prompt, 300)).collect();
    if !prompts.is_empty() {
        format!("It waits for a person to decide this in Stepkeep's inbox: {}", prompts.join("; "))
    } else if report.status == Status::Waiting {
        format!("It waits for {}.", reports::waiting_for(report))
    } else {
        "It is at work.".into()
    }
}

/// The images and PDFs in its output.
async fn files(service: &Service, report: &Report) -> Vec<ContentBlock> {
    let mut blocks = Vec::new();
    for file in Attachment::all_in(&report.output) {
        let Ok((media_type, bytes)) = service.attachment(&report.id, &file.id).await else { continue };
        let data = stepkeep_media::encode(&bytes);
        let block = if file.is_pdf() {
            let uri = format!("stepkeep://runs/{}/attachments/{}", report.id, file.id);
            json!({"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": data}})
        } else {
            json!({"type": "image", "mimeType": media_type, "data": data})
        };
        blocks.extend(ContentBlock::deserialize(block));
    }
    blocks
}

/// It has no time to live, since it lasts as long as its run is kept.
pub(super) fn task(service: &Service, report: &Report) -> Task {
    let task = Task::new(&report.id, TaskStatus::Working, report.created_at.to_string(), report.updated_at.to_string());
    if report.status.has_ended() {
        return task;
    }
    task.with_poll_interval_ms(POLL_INTERVAL_MS)
        .with_status_message(status_message(report, &open_questions(service, report)))
}

/// A run that has failed is a task that has completed with an error for its result.
pub(super) async fn detailed_task(service: &Service, report: &Report, supports_forms: bool) -> DetailedTask {
    let questions = if supports_forms { open_questions(service, report) } else { Vec::new() };
    let payload = match report.status {
        Status::Completed | Status::Failed => {
            let result: Value = json!(result(service, report).await);
            TaskPayload::Completed { result: object(result) }
        }
        Status::Cancelled => TaskPayload::Cancelled,
        _ if questions.is_empty() => TaskPayload::Working,
        _ => TaskPayload::InputRequired {
            input_requests: questions
                .iter()
                .map(|question| (question.gate.id.to_string(), question.input_request()))
                .collect(),
        },
    };
    DetailedTask::new(task(service, report), payload)
}
