//! Making a unified diff, and finding those that a text holds.

use std::time::Duration;

use similar::TextDiff;

/// After this long it settles for a longer diff, which is still a true one.
const TIMEOUT: Duration = Duration::from_millis(200);

/// What git writes between `diff --git` and the first hunk.
const HEADERS: [&str; 9] =
    ["diff ", "index ", "new ", "old ", "deleted ", "similarity ", "rename ", "copy ", "Binary "];

pub(crate) fn unified(old: &str, new: &str) -> String {
    TextDiff::configure().timeout(TIMEOUT).diff_lines(old, new).unified_diff().missing_newline_hint(false).to_string()
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Prose(String),
    Diff(String),
}

/// Separates the diffs in a text from its prose. Markdown would read a diff's marks as lists, and a line of backticks in it as the end of its fence.
pub(crate) fn split(text: &str) -> Vec<Piece> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (mut pieces, mut prose, mut rest) = (Vec::new(), String::new(), &lines[..]);
    while let Some(line) = rest.first() {
        match fenced(rest).or_else(|| bare(rest)) {
            Some((diff, after)) => {
                pieces.extend([Piece::Prose(std::mem::take(&mut prose)), Piece::Diff(diff.concat())]);
                rest = after;
            }
            None => {
                prose.push_str(line);
                rest = &rest[1..];
            }
        }
    }
    pieces.push(Piece::Prose(prose));
    pieces
}

type Lines<'a> = &'a [&'a str];

/// The diff that these lines begin with, and the lines after it. No line of a diff begins with a backtick.
fn fenced(lines: Lines<'_>) -> Option<(Lines<'_>, Lines<'_>)> {
    let (opening, rest) = lines.split_first()?;
    let language = opening.strip_prefix("```")?.trim_start_matches('`').trim();
    if !["diff", "patch"].contains(&language) && !starts_diff(rest) {
        return None;
    }
    let is_closing = |line: &&str| line.starts_with("```") && line.trim_end().bytes().all(|byte| byte == b'`');
    let (diff, after) = rest.split_at(rest.iter().position(is_closing).unwrap_or(rest.len()));
    Some((diff, after.get(1..).unwrap_or_default()))
}

fn bare(lines: Lines<'_>) -> Option<(Lines<'_>, Lines<'_>)> {
    if !starts_diff(lines) {
        return None;
    }
    let belongs = |line: &&&str| {
        line.starts_with([' ', '+', '-', '@', '\\', '\r', '\n'])
            || HEADERS.iter().any(|header| line.starts_with(header))
    };
    Some(lines.split_at(lines.iter().take_while(belongs).count()))
}

fn starts_diff(lines: Lines<'_>) -> bool {
    let has = |at: usize, start| lines.get(at).is_some_and(|line| line.starts_with(start));
    has(0, "diff --git ") || has(0, "@@ -") || (has(0, "--- ") && has(1, "+++ ")) || (has(0, "+++ ") && has(1, "@@ -"))
}

#[cfg(test)]
mod tests {
    use super::Piece::{Diff, Prose};
    use super::*;

    #[test]
    fn a_diff_keeps_every_character_with_a_fence_or_without() {
        let diff = "--- a/x.md\n+++ b/x.md\n@@ -1,3 +1,3 @@\n ```\n-`a` *b*\n+`a` __c__\n ```\n";
        for (opening, closing) in [("", ""), ("```diff\n", "```\n"), ("```\n", "```\r\n")] {
            let pieces = split(&format!("Apply?\n{opening}{diff}{closing}Thanks."));
            assert_eq!(pieces, [Prose("Apply?\n".into()), Diff(diff.into()), Prose("Thanks.".into())]);
        }
    }

    #[test]
    fn a_list_and_a_rule_are_no_diff() {
        let text = "- one\n+ two\n--- \n```sh\nls\n```";
        assert_eq!(split(text), [Prose(text.into())]);
    }
}
