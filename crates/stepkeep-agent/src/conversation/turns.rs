//! From a conversation's lines to what a model reads.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use rpds::{RedBlackTreeMapSync, VectorSync};
use serde::Deserialize;
use stepkeep_core::{Data, json};
use stepkeep_llm::{Message, ModelReply, ToolResult};
use stepkeep_store::Line;

use super::LineContent;
use crate::attachments::user_message;

const UNANSWERED: &str = "This call has no result, since its turn ended first. It may or may not have been made.";

/// How many characters of each text are kept in a turn that has overflowed.
const OVERFLOW_EXCERPT_CHARS: usize = 200;

/// What lies between a turn's first message and its answer.
enum Event {
    /// A reply that has calls, with its number.
    Calls(usize, ModelReply),
    Message(Message),
}

/// The lines of each turn together, in the order in which the turns began. A clone shares all that it does not add.
#[derive(Clone, Default)]
pub(super) struct Turns {
    turns: VectorSync<LinesOfTurn>,
    /// By their names.
    positions: RedBlackTreeMapSync<String, usize>,
    /// How many turns the model no longer reads, and their summary.
    pub(super) cut: usize,
    pub(super) summary: Option<String>,
    /// How many lines it has, and the turn of the last.
    pub(super) lines: usize,
    pub(super) last_turn: Option<String>,
}

#[derive(Clone, Default)]
struct LinesOfTurn {
    lines: Vec<Data>,
    /// Built on first use, since most turns of a long conversation are never sent.
    messages: OnceLock<Vec<Arc<Message>>>,
}

impl Turns {
    pub(super) fn of_one(messages: Vec<Arc<Message>>) -> Self {
        let turn = LinesOfTurn { lines: Vec::new(), messages: messages.into() };
        Self { turns: [turn].into_iter().collect(), ..Self::default() }
    }

    pub(super) fn of_lines<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Self {
        let mut turns = Self::default();
        for line in lines {
            turns.add(&line.turn, &line.content);
        }
        turns
    }

    pub(super) fn add(&mut self, turn: &str, line: &Data) {
        if !self.has(turn) {
            self.positions.insert_mut(turn.into(), self.turns.len());
            self.turns.push_back_mut(LinesOfTurn::default());
        }
        let added_to = &mut self.turns[self.positions[turn]];
        added_to.lines.push(line.clone());
        added_to.messages.take();
        self.lines += 1;
        self.last_turn = Some(turn.into());
        if line["type"] == "cut"
            && let Ok(LineContent::Cut { turns, summary }) = LineContent::deserialize(&**line)
            && turns >= self.cut
        {
            (self.cut, self.summary) = (turns, summary);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.turns.len()
    }

    pub(super) fn has(&self, turn: &str) -> bool {
        self.positions.contains_key(turn)
    }

    pub(super) fn has_any_with_prefix(&self, prefix: &str) -> bool {
        self.positions.range(prefix.to_owned()..).next().is_some_and(|(turn, _)| turn.starts_with(prefix))
    }

    /// The messages of the turn at this position, or none if there is no such turn.
    pub(super) fn messages(&self, position: usize) -> &[Arc<Message>] {
        self.turns.get(position).map_or(&[], |turn| turn.messages.get_or_init(|| messages(&turn.lines)))
    }
}

pub(crate) fn partial_answer(shown: &str) -> Message {
    Message::assistant(
        format!("{shown}\n[This answer is partial: it was cut off, and the user saw only this much.]").trim(),
    )
}

/// One turn as a model reads it. However it ended, each call has a result and the agent speaks last.
fn messages(turn: &[Data]) -> Vec<Arc<Message>> {
    let (mut prompt, mut attached) = ("(This message has been deleted.)".to_owned(), Vec::new());
    let (mut events, mut results) = (Vec::new(), HashMap::<_, ToolResult>::new());
    let (mut answer, mut stopped, mut condensed) = (None, None, None);
    for said in turn.iter().flat_map(|line| LineContent::deserialize(&**line)) {
        stopped = None;
        match said {
            LineContent::Heard { text, attachments } => (prompt, attached) = (text, attachments),
            LineContent::Calls { number, reply } => {
                // A retry may have got another reply in its place.
                events.retain(|event| !matches!(event, Event::Calls(earlier, _) if *earlier == number));
                events.push(Event::Calls(number, reply));
            }
            LineContent::Result { number, position, result } => {
                results.insert((number, position), result);
            }
            LineContent::Steered { text, attachments, .. } => {
                events.push(Event::Message(user_message(&text, &attachments)))
            }
            LineContent::Said { text, partial: true, .. } => events.push(Event::Message(partial_answer(&text))),
            LineContent::Said { text, .. } => events.push(Event::Message(Message::assistant(text))),
            LineContent::Stopped { text } => stopped = Some(partial_answer(&text)),
            LineContent::Condensed { rounds, record } => condensed = Some((rounds, record)),
            LineContent::Answered { text } => answer = Some(text),
            LineContent::Sent { text } => {
                (prompt, answer) = (format!("You wrote to me: {text}"), Some("Noted.".into()))
            }
            LineContent::Replied { text } => prompt += &format!("\n\nI replied: {text}"),
            LineContent::Overflowed => {
                (prompt, attached) = (json::excerpt(&prompt, OVERFLOW_EXCERPT_CHARS), Vec::new());
                for result in results.values_mut() {
                    (result.text, result.attachments) =
                        (json::excerpt(&result.text, OVERFLOW_EXCERPT_CHARS), Vec::new());
                }
                events.retain(|event| matches!(event, Event::Calls(..)));
            }
            LineContent::Cut { .. } => {}
        }
    }
    if let Some((rounds, record)) = condensed {
        let ends_of_rounds = (1..).zip(&events).filter(|(_, event)| matches!(event, Event::Calls(..)));
        let covered = ends_of_rounds.take(rounds).last().map_or(0, |(end, _)| end);
        events.drain(..covered);
        prompt += &format!("\n\n{record}");
    }

    let mut messages = vec![user_message(&prompt, &attached)];
    for event in events {
        match event {
            Event::Message(message) => messages.push(message),
            Event::Calls(number, reply) => {
                let result =
                    |position| results.remove(&(number, position)).unwrap_or_else(|| ToolResult::failure(UNANSWERED));
                let results = (0..reply.calls.len()).map(result).collect();
                messages.extend([Message::Assistant(reply), Message::Tool { results }]);
            }
        }
    }
    let last = answer.map(Message::assistant).or(stopped);
    messages.push(last.unwrap_or_else(|| Message::assistant("(I gave no answer to this.)")));
    messages.into_iter().map(Arc::new).collect()
}
