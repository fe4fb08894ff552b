//! Putting values into words and columns. Nothing here prints.

use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style};
use serde_json::Value;
use similar::TextDiff;
use stepkeep_core::{format_duration, json};

/// Text from a model, a tool or a user, without what could move the cursor or reorder a line.
pub(crate) fn clean(text: &str) -> String {
    let is_command = |c: char| {
        (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_command, "\u{FFFD}")
}

/// The clean start of a text, on one line.
pub(super) fn brief(text: &str, chars: usize) -> String {
    clean(&json::excerpt(text, chars))
}

/// Aligns the cells of the rows. A column whose cells are all empty is left out.
pub(super) fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .filter(|(_, width)| **width > 0)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// `names` head the two sides. A text's lines are compared one by one.
pub(crate) fn diff(names: [&str; 2], old: Option<&Value>, new: Option<&Value>) -> String {
    let lines =
        |value: Option<&Value>| value.map(|value| format!("{value:#}\n").replace("\\n", "\\n\n")).unwrap_or_default();
    let diff = TextDiff::from_lines(lines(old), lines(new)).unified_diff().header(names[0], names[1]).to_string();
    let painted = diff.lines().map(clean).map(|line| match line.chars().next() {
        Some('-') => style(line).red().to_string(),
        Some('+') => style(line).green().to_string(),
        _ => line,
    });
    painted.collect::<Vec<_>>().join("\n")
}

pub(crate) fn dollars(cost: f64) -> String {
    format!("${cost:.4}")
}

/// In whole seconds, once it has any.
pub(crate) fn rounded(duration: Duration) -> String {
    format_duration(if duration.as_secs() > 0 { Duration::from_secs(duration.as_secs()) } else { duration })
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
