//! Thinking that an open model writes into its answer, between `<think>` tags, when its server does not take it out.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// The text without the thinking at its start.
pub(crate) fn without_thought(text: &str, may_begin_in_thought: bool) -> &str {
    if text.trim_start().starts_with(OPEN) {
        return text.split_once(CLOSE).map_or("", |(_, answer)| answer.trim_start());
    }
    // Some chat templates put the opening tag in the prompt. The other then stands on a line of its own.
    match text.split_once("\n</think>\n") {
        Some((thought, answer)) if may_begin_in_thought && !thought.contains(OPEN) && !thought.contains("```") => {
            answer.trim_start()
        }
        _ => text,
    }
}

/// Keeps the thinking out of streamed text.
pub(crate) enum ThoughtFilter {
    /// With the text so far, which may yet become an opening tag.
    Undecided(String),
    /// With the last of the thinking, which may yet become a closing tag.
    Thinking(String),
    AfterThought,
    Passing,
}

impl ThoughtFilter {
    pub(crate) fn new() -> Self {
        Self::Undecided(String::new())
    }

    pub(crate) fn push(&mut self, more: &str, on_text: &dyn Fn(&str)) {
        match self {
            Self::Passing => on_text(more),
            Self::AfterThought if more.trim_start().is_empty() => {}
            Self::AfterThought => {
                *self = Self::Passing;
                on_text(more.trim_start());
            }
            Self::Undecided(held) => {
                *held += more;
                if !OPEN.starts_with(held.trim_start()) {
                    let held = std::mem::take(held);
                    let is_thought = held.trim_start().starts_with(OPEN);
                    *self = if is_thought { Self::Thinking(String::new()) } else { Self::Passing };
                    self.push(&held, on_text);
                }
            }
            Self::Thinking(held) => {
                let text = std::mem::take(held) + more;
                if let Some((_, answer)) = text.split_once(CLOSE) {
                    *self = Self::AfterThought;
                    return self.push(answer, on_text);
                }
                let tag = text.rfind('<').map(|at| &text[at..]).filter(|tag| CLOSE.starts_with(tag));
                *held = tag.unwrap_or_default().into();
            }
        }
    }

    /// Passes on what was held back and has turned out to be no tag.
    pub(crate) fn finish(&self, on_text: &dyn Fn(&str)) {
        match self {
            Self::Undecided(held) if !held.is_empty() && held.trim_start() != OPEN => on_text(held),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn streamed_text_is_the_answer_however_it_is_split() {
        for (written, answer) in [
            ("\n<think>a < b, </th so</think>\n\nHello. <think>", "Hello. <think>"),
            ("<think>cut short", ""),
            (" <thing>", " <thing>"),
            ("<thi", "<thi"),
            ("Use </think> to end it.", "Use </think> to end it."),
        ] {
            assert_eq!(without_thought(written, true), answer);
            for size in 1..=written.len() {
                let (mut filter, streamed) = (ThoughtFilter::new(), RefCell::new(String::new()));
                let on_text = |text: &str| streamed.borrow_mut().push_str(text);
                for piece in written.as_bytes().chunks(size) {
                    filter.push(str::from_utf8(piece).unwrap(), &on_text);
                }
                filter.finish(&on_text);
                assert_eq!(streamed.into_inner(), answer, "{written} by {size}");
            }
        }
    }

    #[test]
    fn thinking_that_the_prompt_had_opened_is_dropped_too() {
        assert_eq!(without_thought("They greet me.\n</think>\n\nHello.", true), "Hello.");
    }
}
