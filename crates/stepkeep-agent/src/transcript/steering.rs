//! Reading the messages that have been added to the turn.

use serde_json::json;
use stepkeep_core::{Failure, Steering};
use stepkeep_engine::Context;
use stepkeep_llm::ModelReply;

use super::{Transcript, key_of};
use crate::attachments::user_message;
use crate::conversation::LineContent;

impl Transcript {
    /// Reads them before a call of the model. Returns whether there were any.
    pub(crate) async fn read_steering(&mut self, cx: &Context) -> Result<bool, Failure> {
        let messages = self.steering(cx, !cx.has(&key_of(self.calls + 1))).await?;
        Ok(self.add_steering(cx, messages))
    }

    /// Returns whether there were any, in which case the task goes on.
    /// An answer from the journal is final, since its step has gone on with it.
    pub(crate) async fn read_steering_after_answer(
        &mut self,
        cx: &Context,
        answer: &ModelReply,
    ) -> Result<bool, Failure> {
        let is_live = *self.is_live.get_mut();
        let messages = self.steering(cx, is_live).await?;
        if !messages.is_empty() {
            self.history.add_line(cx, &LineContent::said(self.calls, answer));
        }
        Ok(self.add_steering(cx, messages))
    }

    async fn steering(&self, cx: &Context, is_live: bool) -> Result<Vec<Steering>, Failure> {
        let next = self.calls + 1;
        if self.steered_before == next {
            return Ok(Vec::new());
        }
        cx.read_steering(&format!("steering.{next}"), json!([self.digest, next]), is_live).await
    }

    fn add_steering(&mut self, cx: &Context, messages: Vec<Steering>) -> bool {
        let has_any = !messages.is_empty();
        for (position, Steering { text, attachments, .. }) in messages.into_iter().enumerate() {
            self.steered_before = self.calls + 1;
            self.push(user_message(&text, &attachments));
            self.history.add_line(cx, &LineContent::Steered { number: self.calls, position, text, attachments });
        }
        has_any
    }
}
