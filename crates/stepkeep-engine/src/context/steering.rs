//! Reading the messages that have been added to a running turn.
//!
//! Only a reading that finds something is recorded, so a turn that nobody steers costs nothing more.

use futures::future::pending;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, Progress, Steering};

use super::Context;
use crate::Call;

impl Context {
    /// The messages to read at this point of a task, which `position` must tell from every other. `is_live` says that
    /// the visit has never been past it. Otherwise it reads only what it read before.
    pub async fn read_steering(&self, key: &str, position: Value, is_live: bool) -> Result<Vec<Steering>, Failure> {
        let call = Call { context: position, ..Call::new(EffectKind::Steering, "steering", Data::default()) };
        let has_unread = self.with_run(|run| !run.unread_steering().is_empty() && run.can_be_steered(self.visit.id));
        let past_has_it = self.run().past.is_some() && {
            let purpose = self.purpose_of(&call, self.hash_of(&call));
            self.with_run(|run| run.past_has(self.visit.id, &purpose))
        };
        if !(self.has(key) || past_has_it || (is_live && has_unread && !self.shared.is_dry())) {
            return Ok(Vec::new());
        }
        let unread = |_| self.with_run(|run| json!(run.unread_steering()));
        // A task's position changes with its wording, and that must strand no run.
        let read = match self.with_run(|run| run.effect(&self.id(key)).map(|effect| effect.progress.clone())) {
            Some(Progress::Done(read)) => read?,
            _ => self.record_value(key, &call, unread).await?,
        };
        Ok(Vec::deserialize(&*read).unwrap_or_default())
    }

    /// Resolves once a message waits that is to interrupt this visit's agent.
    pub async fn interrupted(&self) {
        if !self.with_run(|run| run.can_be_interrupted(self.visit.id)) {
            return pending().await;
        }
        self.shared.until_interruption().await;
    }
}
