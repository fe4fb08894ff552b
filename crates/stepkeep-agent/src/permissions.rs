//! The run's mode, and the approvals that a tool's author asks for.

use async_trait::async_trait;
use stepkeep_core::{EffectKind, Impact, Mode};
use stepkeep_engine::{Approval, Call, Context, Hook, Verdict};

pub(crate) struct Permissions;

#[async_trait]
impl Hook for Permissions {
    async fn before_call(&self, cx: &Context, call: &Call) -> Verdict {
        let (mode, name) = (cx.run().settings.mode, &call.name);
        if call.kind != EffectKind::Tool {
            return Verdict::Continue;
        }
        if mode == Mode::ReadOnly && !call.effect.is_read() {
            return Verdict::Deny(format!("`{name}` makes changes, and this run is read-only"));
        }
        let asks = match &call.approval {
            Approval::ByMode => Ok(mode == Mode::Ask && call.chosen_by_model && call.effect == Impact::Destructive),
            Approval::Always => Ok(true),
            Approval::Never => Ok(false),
            Approval::When(rule) => rule(&call.request, cx.run()),
        };
        match asks {
            Ok(false) => Verdict::Continue,
            Ok(true) => Verdict::Ask(format!("Run `{name}`?")),
            // Odd arguments must not be a way around the rule.
            Err(why) => Verdict::Ask(format!("Run `{name}`? Its approval rule could not be worked out: {why}")),
        }
    }
}
