//! Where in a journal's entries credentials are replaced.

use std::sync::Arc;

use crate::{Addition, Child, Decision, Ending, Entry, Next, Outcome, Question, Secrets, Shape, Start, Upgrade, Vote};

impl Entry {
    /// Replaces credentials in all that came from outside the engine.
    pub fn redact(&mut self, secrets: &Secrets) {
        match self {
            Self::RunStarted(start) => Arc::make_mut(start).redact(secrets),
            Self::RunUpgraded(upgrade) => {
                let Upgrade { definition, shape, input, .. } = Arc::make_mut(upgrade);
                for data in [definition, &mut shape.state].into_iter().chain(input) {
                    secrets.redact(data);
                }
            }
            Self::UndoRegistered(call) => {
                secrets.redact(&mut call.arguments);
                secrets.redact(&mut call.output);
            }
            Self::ChildStarted(Child { state: data, .. })
            | Self::ChildUpgraded { shape: Shape { state: data, .. }, .. }
            | Self::LineAdded(Addition { line: data, .. })
            | Self::RunCompleted { output: data }
            | Self::RunStopping { ending: Ending::Halted(data), .. }
            | Self::EffectRequested { request: data, .. }
            | Self::EffectRewritten { request: data, .. }
            | Self::EffectFinished { output: data, .. }
            | Self::SignalReceived { value: data, .. } => secrets.redact(data),
            Self::RunFailed { error }
            | Self::RunStopping { ending: Ending::Failed(error), .. }
            | Self::VisitStopping { error, .. }
            | Self::VisitFailed { error, .. }
            | Self::VisitRetried { error, .. }
            | Self::EffectRetried { error, .. }
            | Self::EffectFailed { error, .. } => secrets.redact_text(&mut error.message),
            Self::VisitFinished { outcome, .. } => outcome.redact(secrets),
            Self::GateOpened { gate } => {
                let Question { prompt, description, idempotency_key, .. } = &mut gate.question;
                for text in [prompt].into_iter().chain(description).chain(idempotency_key) {
                    secrets.redact_text(text);
                }
                if let Some(call) = &mut gate.question.call {
                    secrets.redact(&mut call.arguments);
                }
                if let Some(found) = &mut gate.question.found {
                    secrets.redact(found);
                }
            }
            Self::GateDecided { decision, .. } | Self::GateVoted { vote: Vote { decision, .. }, .. } => {
                decision.redact(secrets)
            }
            Self::SteeringReceived { message, .. } => secrets.redact_text(&mut message.text),
            Self::Warning { message } => secrets.redact_text(message),
            Self::RunRecovered
            | Self::RunStopping { ending: Ending::Cancelled { .. }, .. }
            | Self::RunCancelled { .. }
            | Self::RunResumed
            | Self::VisitStarted { .. }
            | Self::VisitWithdrawn { .. }
            | Self::EffectDelayed { .. }
            | Self::EffectKept { .. }
            | Self::EffectDropped { .. }
            | Self::EffectStarted { .. }
            | Self::UndoEnded { .. }
            | Self::UndoWaived { .. }
            | Self::GateWithdrawn { .. } => {}
        }
    }
}

impl Start {
    pub fn redact(&mut self, secrets: &Secrets) {
        secrets.redact(&mut self.state);
        secrets.redact(&mut self.definition);
        self.redact_given(secrets);
    }

    /// Only in what has come from whoever started it.
    pub fn redact_given(&mut self, secrets: &Secrets) {
        for data in [&mut self.input].into_iter().chain(&mut self.settings.context) {
            secrets.redact(data);
        }
        for value in self.settings.labels.values_mut() {
            secrets.redact_text(value);
        }
        if let Some(concurrency) = &mut self.concurrency {
            secrets.redact_text(&mut concurrency.key);
        }
    }
}

impl Outcome {
    fn redact(&mut self, secrets: &Secrets) {
        secrets.redact(&mut self.output);
        for change in &mut self.patch {
            secrets.redact(&mut change.value);
        }
        match &mut self.next {
            Some(Next::Halt(output)) => secrets.redact(output),
            Some(Next::Fail(message)) => secrets.redact_text(message),
            _ => {}
        }
    }
}

impl Decision {
    pub fn redact(&mut self, secrets: &Secrets) {
        match self {
            Self::Approve { args: Some(data) } | Self::Answer { value: data } => secrets.redact(data),
            Self::Reject { reason: Some(reason) } => secrets.redact_text(reason),
            _ => {}
        }
    }
}
