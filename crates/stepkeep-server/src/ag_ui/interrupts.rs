//! Gates as interrupts, and the client's answers as decisions.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Decision, GateId, GateKind, json};
use stepkeep_engine::{GateDecision, GateReport, Refusal, Report};
use stepkeep_runtime::{Error, Permission, Service};

use crate::problem::{Problem, Result};
use crate::reports;

/// How far a client has been told of a run.
#[derive(Clone)]
pub(super) struct Position {
    pub(super) run: String,
    pub(super) seq: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResumeEntry {
    interrupt_id: String,
    status: ResumeStatus,
    payload: Option<Value>,
}

#[derive(Deserialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

/// An interrupt for each gate that the caller can decide. `call_at` gives the id under which a gate's call has been streamed.
pub(super) async fn of_gates(
    service: &Service,
    report: &Report,
    here: &Position,
    call_at: impl Fn(GateId) -> Option<String>,
) -> Vec<Value> {
    let mut interrupts = Vec::new();
    for gate in &report.gates {
        // A call in doubt, and an undo that has failed, need someone who can look into the other system.
        let is_for_a_page =
            matches!(gate.kind, GateKind::Approval | GateKind::Budget | GateKind::Question | GateKind::Tool);
        let has_voted = gate.votes.iter().any(|vote| vote.by == service.who().name());
        if is_for_a_page && !has_voted && may_decide(service, gate).await {
            interrupts.push(of_gate(gate, here, call_at(gate.id)));
        }
    }
    interrupts
}

async fn may_decide(service: &Service, gate: &GateReport) -> bool {
    service.who().may(Permission::Decide)
        && (gate.approvers.is_none()
            || service.gate(&gate.run, gate.id).await.is_ok_and(|details| details.not_yours.is_none()))
}

fn of_gate(gate: &GateReport, here: &Position, call: Option<String>) -> Value {
    let mut interrupt =
        json!({"id": format!("{}/{}/{}/{}", here.run, here.seq, gate.id, gate.digest), "message": gate.prompt});
    if wants_approval(gate) {
        let mut fields = json!({"approved": {"type": "boolean"}, "reason": {"type": "string"}});
        if gate.tool.is_some() {
            fields["editedArgs"] = json!({"type": "object"});
        }
        interrupt["reason"] = if call.is_some() { "tool_call" } else { "confirmation" }.into();
        interrupt["responseSchema"] = json!({"type": "object", "required": ["approved"], "properties": fields});
    } else {
        interrupt["reason"] = "input_required".into();
        if let Some(schema) = gate.schema.as_ref().filter(|schema| schema.is_object()) {
            interrupt["responseSchema"] = json!(schema);
        }
    }
    if let Some(call) = call {
        interrupt["toolCallId"] = call.into();
    }
    if let Some(deadline) = gate.deadline {
        interrupt["expiresAt"] = json!(deadline);
    }
    interrupt["metadata"] = match &gate.tool {
        Some(tool) => json!({"run": gate.run, "tool": tool, "arguments": gate.arguments}),
        None => json!({"run": gate.run}),
    };
    interrupt
}

fn wants_approval(gate: &GateReport) -> bool {
    matches!(gate.kind, GateKind::Approval | GateKind::Budget) || gate.is_yes_or_no
}

/// For a run that waits for someone or something else.
pub(super) fn waiting(report: &Report, here: &Position) -> Value {
    json!({
        "id": format!("{}/{}", here.run, here.seq),
        "reason": "stepkeep:waiting",
        "message": format!("This waits for {}.", reports::waiting_for(report)),
        "metadata": {"run": here.run},
    })
}

/// Acts on the answers, none of which counts twice. Returns where the stream that asked for them ended.
pub(super) async fn resume(service: &Service, flow: &str, answers: &[ResumeEntry]) -> Result<Position> {
    let (position, _) = read_id(&answers[0].interrupt_id)?;
    let report = service.report(&position.run).await?;
    let (mut decisions, mut should_cancel) = (Vec::new(), false);
    for answer in answers {
        let (own, gate) = read_id(&answer.interrupt_id)?;
        if own.run != report.id || report.flow != flow {
            return Err(Problem::invalid(format!(
                "the interrupts of one request must all be from one run of `{flow}`"
            )));
        }
        let Some((gate, digest)) = gate else {
            should_cancel |= answer.status == ResumeStatus::Cancelled;
            continue;
        };
        if let Some(open) = report.gates.iter().find(|open| open.id == gate) {
            decisions.push(GateDecision {
                gate: Some(gate),
                decision: decision(answer, open)?,
                digest: Some(digest.into()),
            });
        }
    }
    for decision in decisions {
        unless_overtaken(service.decide(&report.id, decision).await)?;
    }
    if should_cancel {
        unless_overtaken(service.cancel(&report.id, false).await)?;
    }
    Ok(position)
}

/// Ignores a refusal that only says that the gate or the run has moved on. The stream then shows how the run stands now.
fn unless_overtaken(result: Result<(), Error>) -> Result<(), Error> {
    use Refusal::{Edited, Ended, GateClosed, TooLate, Voted};
    match result {
        Err(error)
            if matches!(
                error.refusal(),
                Some(GateClosed { .. } | Ended { .. } | TooLate { .. } | Voted { .. } | Edited(_))
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// Reads `RUN/SEQ`, or `RUN/SEQ/GATE/DIGEST` for the interrupt of a gate.
fn read_id(id: &str) -> Result<(Position, Option<(GateId, &str)>)> {
    let read = || {
        let parts: Vec<_> = id.split('/').collect();
        let (run, seq, gate) = match parts[..] {
            [run, seq] => (run, seq, None),
            [run, seq, gate, digest] => (run, seq, Some((gate.parse().ok()?, digest))),
            _ => return None,
        };
        Some((Position { run: run.into(), seq: seq.parse().ok()? }, gate))
    };
    read().ok_or_else(|| {
        Problem::invalid(format!("`{}` is not the id of one of this server's interrupts", json::excerpt(id, 100)))
    })
}

fn decision(answer: &ResumeEntry, gate: &GateReport) -> Result<Decision> {
    if answer.status == ResumeStatus::Cancelled {
        return Ok(Decision::Reject { reason: None });
    }
    let payload =
        answer.payload.as_ref().ok_or_else(|| Problem::invalid("an interrupt that is resolved needs a `payload`"))?;
    if !wants_approval(gate) {
        return Ok(Decision::Answer { value: Arc::new(payload.clone()) });
    }
    match payload["approved"].as_bool() {
        Some(true) => Ok(Decision::Approve {
            args: payload.get("editedArgs").filter(|args| !args.is_null()).cloned().map(Arc::new),
        }),
        Some(false) => Ok(Decision::Reject { reason: payload["reason"].as_str().map(String::from) }),
        None => Err(Problem::invalid("the `payload` of an approval needs `approved`, as true or false")),
    }
}
