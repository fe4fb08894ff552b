//! From a conversation's lines to what a model reads.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use stepkeep_core::{Data, json};
use stepkeep_llm::{Message, ToolResult, Turn};

use super::LineContent;
use crate::attachments::user_message;

const UNANSWERED: &str = "This call has no result, since its turn ended first. It may or may not have been made.";

/// How many characters of each text are kept in a turn that has overflowed.
const OVERFLOWED: usize = 200;

/// What lies between a turn's first message and its answer.
enum Step {
    /// With the number of the model's answer.
    Calls(usize, Turn),
    Message(Message),
}

/// The lines of each turn together, in the order in which the turns began.
pub(super) fn turns<'a>(lines: impl Iterator<Item = (&'a str, &'a Data)>) -> Vec<Vec<LineContent>> {
    let (mut turns, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (turn, line) in lines {
        let position = *positions.entry(turn).or_insert(turns.len());
        turns.resize_with(turns.len().max(position + 1), Vec::new);
        turns[position].extend(LineContent::deserialize(&**line));
    }
    turns
}

pub(crate) fn partial_answer(shown: &str) -> Message {
    Message::assistant(
        format!("{shown}\n[This answer is partial: it was cut off, and the user saw only this much.]").trim(),
    )
}

/// One turn as a model reads it. However it ended, each call has a result and the owner speaks last.
pub(super) fn messages(turn: Vec<LineContent>) -> Vec<Arc<Message>> {
    let (mut told, mut attached) = ("(This message has been deleted.)".to_owned(), Vec::new());
    let (mut steps, mut results) = (Vec::new(), HashMap::<_, ToolResult>::new());
    let (mut answer, mut stopped, mut condensed) = (None, None, None);
    for said in turn {
        stopped = None;
        match said {
            LineContent::Heard { text, attachments } => (told, attached) = (text, attachments),
            LineContent::Calls { number, turn } => {
                // A retry may have got another answer in its place.
                steps.retain(|step| !matches!(step, Step::Calls(earlier, _) if *earlier == number));
                steps.push(Step::Calls(number, turn));
            }
            LineContent::Result { number, position, result } => {
                results.insert((number, position), result);
            }
            LineContent::Steered { text, attachments, .. } => {
                steps.push(Step::Message(user_message(&text, &attachments)))
            }
            LineContent::Said { text, partial: true, .. } => steps.push(Step::Message(partial_answer(&text))),
            LineContent::Said { text, .. } => steps.push(Step::Message(Message::assistant(text))),
            LineContent::Stopped { text } => stopped = Some(partial_answer(&text)),
            LineContent::Condensed { rounds, record } => condensed = Some((rounds, record)),
            LineContent::Answered { text } => answer = Some(text),
            LineContent::Sent { text } => (told, answer) = (format!("You wrote to me: {text}"), Some("Noted.".into())),
            LineContent::Replied { text } => told += &format!("\n\nI replied: {text}"),
            LineContent::Overflowed => {
                (told, attached) = (json::excerpt(&told, OVERFLOWED), Vec::new());
                for result in results.values_mut() {
                    (result.text, result.attachments) = (json::excerpt(&result.text, OVERFLOWED), Vec::new());
                }
                steps.retain(|step| matches!(step, Step::Calls(..)));
            }
            LineContent::Cut { .. } => {}
        }
    }
    if let Some((rounds, record)) = condensed {
        let ends_of_rounds = (1..).zip(&steps).filter(|(_, step)| matches!(step, Step::Calls(..)));
        let covered = ends_of_rounds.take(rounds).last().map_or(0, |(end, _)| end);
        steps.drain(..covered);
        told += &format!("\n\n{record}");
    }

    let mut messages = vec![user_message(&told, &attached)];
    for step in steps {
        match step {
            Step::Message(message) => messages.push(message),
            Step::Calls(number, turn) => {
                let result =
                    |position| results.remove(&(number, position)).unwrap_or_else(|| ToolResult::failure(UNANSWERED));
                let results = (0..turn.calls.len()).map(result).collect();
                messages.extend([Message::Assistant(turn), Message::Tool { results }]);
            }
        }
    }
    let last = answer.map(Message::assistant).or(stopped);
    messages.push(last.unwrap_or_else(|| Message::assistant("(I gave no answer to this.)")));
    messages.into_iter().map(Arc::new).collect()
}
