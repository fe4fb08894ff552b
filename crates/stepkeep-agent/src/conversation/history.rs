//! The earlier turns that a model is sent, and what is done when they are too many.
//!
//! A journal holds where the history ended and a digest of it, but not its words. So a conversation
//! is stored once however long it grows, and a replay needs none of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_core::{Attachment, Failure, Parties, json};
use stepkeep_engine::Context;
use stepkeep_llm::{Message, Request};

use super::LineContent;
use super::reading::{Extent, Reading};
use super::turns::Turns;
use crate::transcript::Transcript;
use crate::window::Size;
use crate::{Agent, Host, Window};

pub(crate) const SUMMARY_PART: &str = "summary.";

/// Whether the model call at this key summarises earlier turns or work, and so says nothing to anyone.
pub fn is_summary_call(key: &str) -> bool {
    key.rsplit('/').nth(1).is_some_and(|part| part.starts_with(SUMMARY_PART))
}

/// What a turn found when it began. Journals hold this.
#[derive(Default, Serialize, Deserialize)]
struct HistoryMark {
    #[serde(flatten)]
    extent: Extent,
    digest: String,
    turns: usize,
    /// The turns that had been cut before, and those that the window leaves out now.
    cut: usize,
    outside: usize,
}

#[derive(Default)]
pub(crate) struct History {
    /// With none, nothing is kept.
    parties: Option<Parties>,
    turns: Turns,
    /// How many came before those, and are no longer in the store.
    deleted: usize,
    summary: Option<String>,
    /// The turns that are sent. Every decision is taken from this, since a replay has no `turns`.
    sent: std::ops::Range<usize>,
    /// A cut that is not yet in the conversation. It is added only once the model has accepted the shorter request.
    new_cut: Option<usize>,
    /// A digest of all that is sent.
    pub(crate) digest: Value,
}

impl History {
    /// Begins a turn with the remote party's message.
    pub(crate) async fn open(
        cx: &Context,
        host: &Arc<Host>,
        agent: &Agent,
        parties: Parties,
        text: &str,
        attachments: &[Attachment],
    ) -> Result<Self, Failure> {
        let mut reading = Reading::begin(cx, &host.conversations, &parties).await;
        // It stays `None` if the journal already has the mark, as on a resume or a replay.
        let mut now = None;
        let look = || {
            let extent = reading.finish(cx, &parties);
            let history = now.insert(Self::of(reading.turns.clone()));
            let (turns, cut, outside) = (history.sent.end, history.sent.start, history.outside(agent.window, text));
            // Lines are only ever added, and no two turns have one name.
            let own_lines = reading.own_lines_digest(cx, &parties, &extent);
            let digest = json::digest(&json!([extent.last_turn, extent.stored_lines, own_lines, outside]));
            json!(HistoryMark { extent, digest, turns, cut, outside })
        };
        let found = HistoryMark::deserialize(&*cx.note_history(look).await?).unwrap_or_default();
        let history = match now {
            Some(history) => history,
            None => {
                let turns = reading.into_turns_at(cx, &parties, &found.extent).await;
                Self { deleted: found.turns.saturating_sub(turns.len()), ..Self::of(turns) }
            }
        };
        let mut history =
            Self { parties: Some(parties), sent: found.cut..found.turns, digest: found.digest.into(), ..history };
        history.add_line(cx, &LineContent::Heard { text: text.into(), attachments: attachments.to_vec() });
        if agent.window.summarize && found.outside > found.cut {
            history.cut(cx, host, agent, found.outside).await?;
        }
        history.sent.start = found.outside;
        Ok(history)
    }

    /// A history of one made-up turn that holds this text, for a request that summarises it.
    pub(crate) fn of_text(text: String, digest: Value) -> Self {
        let turn = [Message::user(text), Message::assistant("I have read it.")].map(Arc::new);
        Self { turns: Turns::of_one(turn.into()), sent: 0..1, digest, ..Self::default() }
    }

    fn of(turns: Turns) -> Self {
        Self { sent: turns.cut.min(turns.len())..turns.len(), summary: turns.summary.clone(), turns, ..Self::default() }
    }

    fn turn(&self, position: usize) -> &[Arc<Message>] {
        position.checked_sub(self.deleted).map_or(&[], |position| self.turns.messages(position))
    }

    /// How many turns must go for the rest to fit. If they are to be summarised, enough go to free half the
    /// window, so that the next few turns need no new summary.
    fn outside(&self, window: Window, new: &str) -> usize {
        let first_that_fits = |divisor: u64| {
            let (mut count, mut bytes) = (1, new.len() + self.summary.as_ref().map_or(0, String::len));
            for at in self.sent.clone().rev() {
                count += self.turn(at).len() as u64;
                bytes += self.turn(at).iter().map(|message| message.bytes()).sum::<usize>();
                if window.max_messages.is_some_and(|most| count > most / divisor)
                    || window.max_tokens.is_some_and(|most| Request::tokens_in(bytes) > most / divisor)
                {
                    return at + 1;
                }
            }
            self.sent.start
        };
        match first_that_fits(1) {
            first if first > self.sent.start && window.summarize => first_that_fits(2),
            first => first,
        }
    }

    /// Leaves out the older half, for good. Returns `false` if there is nothing to leave out.
    pub(crate) async fn halve(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<bool, Failure> {
        if self.sent.is_empty() {
            return Ok(false);
        }
        self.cut(cx, host, agent, self.sent.start + self.sent.len().div_ceil(2)).await?;
        Ok(true)
    }

    async fn cut(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent, turns: usize) -> Result<(), Failure> {
        let mut summary = None;
        if agent.window.summarize {
            let older = (self.sent.start..turns).flat_map(|at| self.turn(at));
            let text: Vec<_> = self.summary.iter().cloned().chain(older.map(|message| as_text(message))).collect();
            summary = Transcript::summarize(cx, host, agent, &turns.to_string(), &text.join("\n"), self.digest.clone())
                .await?;
        }
        self.digest = json::digest(&json!([self.digest, turns, summary])).into();
        self.sent.start = turns;
        if summary.is_some() {
            self.summary = summary;
        }
        self.new_cut = Some(turns);
        Ok(())
    }

    pub(crate) fn keep_cut(&mut self, cx: &Context) {
        if let Some(turns) = self.new_cut.take() {
            self.add_line(cx, &LineContent::Cut { turns, summary: self.summary.clone() });
        }
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.parties.is_some()
    }

    /// Whether the conversation has had no turn before this one.
    pub(crate) fn is_empty(&self) -> bool {
        self.sent.end == 0
    }

    /// The summary, and as many of the latest turns as there is room for.
    pub(crate) fn messages(&self, room: Option<Size>) -> Vec<Arc<Message>> {
        let summary = self.summary.iter().flat_map(|summary| {
            [Message::user(format!("A summary of our conversation so far:\n{summary}")), Message::assistant("Noted.")]
        });
        let mut messages: Vec<_> = summary.map(Arc::new).collect();
        let mut sent = self.sent.clone();
        if let Some(room) = room {
            // A summary is not counted as messages of the conversation.
            let mut room = room.less(Size { messages: 0, ..Size::of(&messages) });
            for at in self.sent.clone().rev() {
                let size = Size::of(self.turn(at));
                if !room.holds(size) {
                    sent.start = at + 1;
                    break;
                }
                room = room.less(size);
            }
        }
        messages.extend(sent.flat_map(|at| self.turn(at)).cloned());
        messages
    }

    pub(crate) fn add_line(&self, cx: &Context, said: &LineContent) {
        if let Some(parties) = &self.parties {
            said.add_to(cx, parties);
        }
    }
}

/// A message as plain text, to be summarised. That request offers no tools, so providers would refuse real calls in it.
pub(crate) fn as_text(message: &Message) -> String {
    match message {
        Message::User { text, .. } => format!("User: {text}"),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| format!(" [calls {} {}]", call.name, call.arguments));
            format!("Assistant: {}{}", reply.text, calls.collect::<String>())
        }
        Message::Tool { results } => results.iter().map(|result| format!("[result: {}]", result.marked())).collect(),
    }
}
