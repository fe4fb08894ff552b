//! What follows a step's action: its patch, the listeners that this wakes, and its route.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Change, Data, Failure, Next, Outcome, View};
use stepkeep_engine::Context;

use super::{FileFlow, Then};

impl FileFlow {
    pub(super) fn outcome(&self, cx: &Context, now: &View, output: Data) -> Result<Outcome, Failure> {
        let (position, body) = self.body(cx)?;
        if body.patch.is_empty() && body.rules.is_empty() {
            return Ok(Outcome { output, ..Outcome::default() });
        }
        let decisions = if body.reads_decisions { Arc::new(json!(cx.deciders())) } else { Data::default() };
        let names = |view: &View| self.names(cx, view).with("output", &output).with("decisions", &decisions);
        let before = names(now);
        let mut patch = Vec::new();
        for (op, key, value) in &body.patch {
            patch.push(Change { op: *op, key: key.clone(), value: value.value(&before)?, literal: value.is_literal() });
        }
        let after = names(&now.after(cx.step(), &output, &patch)?);

        let mut wakes = Vec::new();
        for listener in self.graph.woken_by(position) {
            let Some(when) = &self.bodies[listener].wakes_when else { continue };
            // Before the patch, a key that the condition reads may not have existed.
            if when.holds(&after)? && !when.holds(&before).unwrap_or(false) {
                wakes.push(self.graph.steps()[listener].name.clone());
            }
        }
        for (when, then) in &body.rules {
            if when.as_ref().map_or(Ok(true), |when| when.holds(&after))? {
                let next = match then {
                    Then::Goto(steps) => Next::Goto(steps.clone()),
                    Then::Emit(labels) => Next::Emit(labels.clone()),
                    Then::Halt(output) => Next::Halt(output.value(&after)?),
                    Then::Fail(message) => Next::Fail(message.text(&after)?),
                };
                return Ok(Outcome { output, patch, next: Some(next), wakes });
            }
        }
        Ok(Outcome { output, patch, next: None, wakes })
    }
}
