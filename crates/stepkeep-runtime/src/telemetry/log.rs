//! A run's events, for `tracing`. None holds a prompt, an argument or an error's message, which can quote those.

use serde_json::json;
use stepkeep_core::Ending;
use tracing::{debug, info, warn};

use super::RunInfo;
use crate::watch::{Event, EventKind};

pub(crate) fn log_event(info: &RunInfo, event: &Event) {
    let (run, flow) = (&info.start.id, &info.start.flow);
    match &event.kind {
        EventKind::EffectEnded { effect, result, usage, .. } if effect.is_call() => debug!(
            run,
            name = effect.purpose.name,
            ok = result.is_ok(),
            input_tokens = usage.map(|usage| usage.input_tokens),
            output_tokens = usage.map(|usage| usage.output_tokens),
            "call ended"
        ),
        EventKind::GateOpened { gate, .. } => {
            info!(run, gate = %gate.id, kind = gate.question.kind.name(), step = gate.step, "gate opened")
        }
        EventKind::Recovered => warn!(run, "took a run over from a process that died"),
        EventKind::Ended { ending: Ending::Failed(error), .. } => {
            let kind = json!(error.kind);
            warn!(run, flow, status = "failed", step = error.step, kind = kind.as_str(), "run ended");
        }
        EventKind::Ended { ending, .. } => info!(run, flow, status = ending.status().name(), "run ended"),
        _ => {}
    }
}
