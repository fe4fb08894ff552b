//! What follows a step's action: its patch, the listeners that this wakes, and its route.

use stepkeep_core::{Change, Data, Failure, Next, Outcome, View};
use stepkeep_engine::Context;

use super::{FileFlow, Then};

impl FileFlow {
    pub(super) fn outcome(&self, cx: &Context, now: &View, output: Data) -> Result<Outcome, Failure> {
        let (position, body) = self.body(cx)?;
        if body.patch.is_empty() && body.rules.is_empty() {
            return Ok(Outcome { output, ..Outcome::default() });
        }
        let before = self.names(cx, now).with("output", &output);
        let mut patch = Vec::new();
        for (op, key, value) in &body.patch {
            patch.push(Change { op: *op, key: key.clone(), value: value.value(&before)?, literal: value.is_literal() });
        }
        let after = self.names(cx, &now.after(cx.step(), &output, &patch)?).with("output", &output);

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
