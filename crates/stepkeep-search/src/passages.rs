//! Cutting a document into passages.

use serde::{Deserialize, Serialize};
use stepkeep_core::text;

/// In bytes. It is about as much as small embedding models read.
pub(crate) const MAX_PASSAGE: usize = 1600;

const MAX_HEADING: usize = 200;

/// The JSON form is what a search gives, and so a promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    /// From the folder that was searched.
    pub file: String,
    /// Those that it stands under, as in `Accounts > Passwords`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub heading: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<usize>,
    pub text: String,
}

impl Passage {
    /// What is ranked by meaning.
    pub(crate) fn with_heading(&self) -> String {
        format!("{}\n{}", self.heading, self.text).trim().to_owned()
    }

    /// What is ranked by words. A file's name often says what its text takes for granted.
    pub(crate) fn words(&self) -> String {
        let path = self.file.rsplit_once('.').map_or(self.file.as_str(), |(path, _)| path);
        format!("{path}\n{}", self.with_heading())
    }

    /// Copies of this one, each with a piece of the text.
    pub(crate) fn filled_with(&self, text: &str) -> Vec<Self> {
        pieces(text).into_iter().map(|piece| Self { text: piece.into(), ..self.clone() }).collect()
    }

    /// The same, but a heading with no text and no subsections becomes a passage by itself, so that it can be found.
    fn of_section(self, text: &str, has_subsections: bool) -> Vec<Self> {
        let is_only_heading = text.trim().is_empty() && !self.heading.is_empty() && !has_subsections;
        if is_only_heading { vec![self] } else { self.filled_with(text) }
    }
}

pub(crate) fn of_markdown(file: &str, markdown: &str) -> Vec<Passage> {
    let mut passages = Vec::new();
    // With their levels, the outermost first.
    let mut headings = Vec::<(usize, &str)>::new();
    let mut section = String::new();
    let under = |headings: &[(usize, &str)]| {
        let heading = headings.iter().map(|(_, title)| *title).collect::<Vec<_>>().join(" > ");
        Passage { file: file.into(), heading, ..Passage::default() }
    };
    let mut open_fence = None;
    for line in markdown.lines() {
        match open_fence {
            None => open_fence = opening_fence(line),
            Some(fence) if closes_fence(line, fence) => open_fence = None,
            Some(_) => {}
        }
        match heading(line) {
            Some((level, title)) if open_fence.is_none() => {
                let has_subsections = headings.last().is_some_and(|(outer, _)| *outer < level);
                passages.extend(under(&headings).of_section(&std::mem::take(&mut section), has_subsections));
                headings.retain(|(outer, _)| *outer < level);
                headings.push((level, title));
            }
            _ => section.extend([line, "\n"]),
        }
    }
    passages.extend(under(&headings).of_section(&section, false));
    passages
}

/// The backticks or tildes with which this line begins a block of code, if it does.
fn opening_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    let is_inline_code = mark == '`' && rest.contains('`');
    (fence.len() >= 3 && !is_inline_code).then_some(fence)
}

/// Only a line of the same marks, and at least as many, ends a block of code.
fn closes_fence(line: &str, fence: &str) -> bool {
    line.starts_with(fence) && line.trim_end().chars().all(|mark| fence.contains(mark))
}

/// With its level.
fn heading(line: &str) -> Option<(usize, &str)> {
    let (marks, title) = line.split_once(' ')?;
    let is_heading = (1..=6).contains(&marks.len()) && marks.bytes().all(|mark| mark == b'#');
    is_heading.then(|| (marks.len(), text::start(title.trim(), MAX_HEADING)))
}

/// Each ends at the best break in its second half.
fn pieces(text: &str) -> Vec<&str> {
    let (mut pieces, mut rest) = (Vec::new(), text.trim());
    while rest.len() > MAX_PASSAGE {
        let most = text::start(rest, MAX_PASSAGE);
        let after = |mark: &str| most.rfind(mark).filter(|at| *at > MAX_PASSAGE / 2).map(|at| at + mark.len());
        let end = ["\n\n", ". ", "\n", " "].into_iter().find_map(after).unwrap_or(most.len());
        pieces.push(rest[..end].trim_end());
        rest = rest[end..].trim_start();
    }
    if !rest.is_empty() {
        pieces.push(rest);
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passage_has_the_headings_that_it_stands_under() {
        let found = of_markdown("a.md", "lead\n# A\n## B\none\n```\n# code\n```\n## C\ntwo\n# E\n# D\nthree");
        let found: Vec<_> = found.iter().map(|passage| (&*passage.heading, &*passage.text)).collect();
        assert_eq!(
            found,
            [("", "lead"), ("A > B", "one\n```\n# code\n```"), ("A > C", "two"), ("E", ""), ("D", "three")]
        );
    }

    #[test]
    fn a_block_of_code_ends_only_at_its_own_fence() {
        for code in [
            "````\n```\n# code\n````",
            "```\n~~~~^~~\n# code\n```",
            "~~~\n```\n# code\n~~~~ ",
            "```\n```python\n# code\n```",
            "```inline```",
        ] {
            let found = of_markdown("a.md", &format!("# A\n{code}\n# B\ntext"));
            let headings: Vec<_> = found.iter().map(|passage| &*passage.heading).collect();
            assert_eq!(headings, ["A", "B"], "{code}");
        }
    }

    #[test]
    fn pieces_are_short_and_lose_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let parts = ["é", "word", " ", ". ", "\n\n", "語"];
            let kinds = random.usize(1..=parts.len());
            let text: String = (0..random.usize(..3000)).map(|_| parts[random.usize(..kinds)]).collect();
            let pieces = pieces(&text);
            assert!(pieces.iter().all(|piece| (1..=MAX_PASSAGE).contains(&piece.len())));
            assert_eq!(pieces.concat().replace(char::is_whitespace, ""), text.replace(char::is_whitespace, ""));
        }
    }
}
