//! Making the next request fit: the agent's window, and a model's context that has overflowed.

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{Failure, FailureKind, ModelFault, json};
use stepkeep_engine::Context;
use stepkeep_llm::{Message, Request};

use super::Transcript;
use crate::conversation::{History, LineContent, SUMMARY_PART, as_text};
use crate::window::{FullResult, Size, TaskWindow, without_middle};
use crate::{Agent, Host};

/// Work of more bytes than this is likelier than the earlier turns to have overflowed a context.
const LARGE_WORK: usize = 24_000;

/// The bytes that a request for a summary has besides its text.
const SUMMARY_PROMPT_BYTES: usize = 400;

impl Transcript {
    /// See [`Agent::open_transcript`] for `asked`.
    pub(crate) fn with_window(mut self, cx: &Context, agent: &Agent, mut asked: usize) -> Self {
        let (examples, first) = (self.examples, &mut self.unsent);
        let before = first.fixed_bytes() + Message::bytes_of(&first.messages[..examples]);
        let size_of = |asked: &[Arc<Message>]| Size { bytes: before + Message::bytes_of(asked), messages: asked.len() };
        // A caller may bring along more earlier messages than there is room for.
        let room = if agent.tools.is_empty() { agent.window.size() } else { agent.window.size().half() };
        let mut size = size_of(&first.messages[examples..examples + asked]);
        let mut too_old = 0;
        while too_old + 1 < asked && !room.holds(size) {
            size = size.less(Size::of(&first.messages[examples + too_old..][..1]));
            too_old += 1;
        }
        first.messages.drain(examples..examples + too_old);
        asked -= too_old;

        self.head = examples + asked;
        let mut window = TaskWindow::new(agent.window, size, !self.history.is_empty(), &agent.tools);
        if window.is_too_small() {
            cx.warn(format!(
                "the prompt, the tools and the task of `{}` leave too little of its window, so requests may pass that; \
                 raise `max_tokens` in `context_window`",
                agent.name
            ));
        }
        for message in &first.messages[self.head..] {
            if let Message::Tool { results } = &**message {
                window.add_results(results.iter().map(|result| FullResult::new(result.clone(), None)).collect());
            }
        }
        Self { window: Some(window), ..self }
    }

    /// Leaves out the older work, if there is no more room for it.
    pub(crate) async fn fit(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<(), Failure> {
        let Some(window) = &self.window else { return Ok(()) };
        let work = self.work();
        if let Some(count) = window.excess(&work).filter(|count| *count > 0) {
            let seen = self.sent.messages.len().saturating_sub(self.head).min(count);
            let mut summary = None;
            if agent.window.summarize && seen > 0 {
                let task = self.sent.messages[..self.head].last();
                let older = task.into_iter().chain(&work[..seen]).map(|message| as_text(message));
                let text: Vec<_> = window.summary().map(String::from).into_iter().chain(older).collect();
                let part = format!("work.{}", self.calls);
                summary =
                    Box::pin(Self::summarize(cx, host, agent, &part, &text.join("\n"), self.digest.clone())).await?;
            }
            self.leave_out(cx, agent, &work[..count], summary);
        }
        self.unsent.tools.extend(self.window.as_mut().and_then(TaskWindow::offer_reader));
        Ok(())
    }

    /// After a long task, later turns read only the record of its work.
    pub(crate) fn condense_for_later_turns(&mut self, cx: &Context, agent: &Agent) {
        if self.history.is_kept() && self.window().is_some_and(|window| window.note().is_some()) {
            self.leave_out(cx, agent, &self.work(), None);
        }
    }

    /// `older` is the start of the work.
    fn leave_out(&mut self, cx: &Context, agent: &Agent, older: &[Arc<Message>], summary: Option<String>) {
        let Some(window) = &mut self.window else { return };
        let sent_from = self.head.min(self.sent.messages.len());
        let seen = (self.sent.messages.len() - sent_from).min(older.len());
        window.leave_out(older, seen, summary, &agent.tools);
        // Before the first call, the task itself is unsent.
        let unsent_from = if self.sent.messages.is_empty() { self.head } else { 0 };
        self.sent.messages.drain(sent_from..sent_from + seen);
        self.unsent.messages.drain(unsent_from..unsent_from + older.len() - seen);
        self.is_note_new = true;
        if self.history.is_kept() {
            let (rounds, record) = window.condensed();
            self.history.add_line(cx, &LineContent::Condensed { rounds, record });
        }
    }

    /// The messages after the task's own, sent or not.
    fn work(&self) -> Vec<Arc<Message>> {
        // A hook may have taken messages out of the first request.
        let head = if self.sent.messages.is_empty() { self.head } else { self.head.min(self.sent.messages.len()) };
        self.sent.messages.iter().chain(&self.unsent.messages).skip(head).cloned().collect()
    }

    /// For a request that has overflowed the model's context. Returns `false` if nothing more can go.
    pub(crate) async fn make_room(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<bool, Failure> {
        let is_work_large = self.window().is_some_and(|window| window.used(&self.work()).bytes > LARGE_WORK);
        let has_made_room = (is_work_large && self.shrink_work(cx, agent))
            || self.history.halve(cx, host, agent).await?
            || self.shrink_work(cx, agent);
        self.digest = json::digest(&json!([self.digest, self.history.digest, self.elided])).into();
        Ok(has_made_room)
    }

    fn shrink_work(&mut self, cx: &Context, agent: &Agent) -> bool {
        let work = self.work();
        let has_shrunk = match &mut self.window {
            Some(window) => window.halve(&work),
            None => self.elide_results(),
        };
        let is_results = |message: &&mut Arc<Message>| matches!(***message, Message::Tool { .. });
        if let Some(window) = &mut self.window
            && let Some(latest) = self.unsent.messages.iter_mut().rfind(is_results)
            && let Message::Tool { results } = Arc::make_mut(latest)
        {
            *results = window.latest_results(results.len());
        }
        if has_shrunk {
            cx.warn(format!(
                "`{}` overflowed its model's context, so older results of its calls were left out",
                agent.name
            ));
        }
        has_shrunk
    }

    /// Shortens all results but the latest, and returns whether there were any. The calls stay,
    /// so that the model does not make them again.
    fn elide_results(&mut self) -> bool {
        let has_results =
            self.sent.messages.iter().skip(self.elided).any(|message| matches!(**message, Message::Tool { .. }));
        if has_results {
            self.elided = self.sent.messages.len();
        }
        has_results
    }

    /// `digest` stands for the text, which no journal holds. `None` if the model cannot summarise it.
    pub(crate) async fn summarize(
        cx: &Context,
        host: &Arc<Host>,
        agent: &Agent,
        part: &str,
        text: &str,
        digest: Value,
    ) -> Result<Option<String>, Failure> {
        let system =
            "You summarise conversations. Keep names, numbers, decisions, what has been done and what is still open.";
        let words = agent.window.summary_chars().min(3000) / 8;
        let messages =
            vec![Arc::new(Message::user(format!("Summarise the conversation above, in at most {words} words.")))];
        let sampling = agent.sampling_for(&cx.run().settings);
        let first = Request { system: system.into(), messages, sampling, ..Request::default() };
        let text = without_middle(text, agent.window.size().bytes.saturating_sub(SUMMARY_PROMPT_BYTES));
        let mut transcript = Self { is_summary: true, ..Self::new(first, 0, History::of_text(text, digest)) };
        match transcript.ask(&cx.part(&format!("{SUMMARY_PART}{part}")), host, agent).await {
            Ok(reply) => Ok(Some(json::excerpt(&reply.text, agent.window.summary_chars()))),
            // Unlike an outage, this would fail every later turn too.
            Err(failure) if failure.kind == FailureKind::Model && failure.fault != Some(ModelFault::Unreachable) => {
                cx.warn(format!(
                    "`{}` could not summarise its older turns, and leaves them out: {failure}",
                    agent.name
                ));
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }
}
