//! Finding a value that some program has escaped. Programs differ in which characters they escape, so each character is
//! matched on its own.

use std::ops::Range;

/// The longest that one character's escape can be: four bytes of `%25XX`.
const MAX_ESCAPE: usize = 20;

/// Where `text` first has `value`, with any of its characters escaped as in JSON or in a URL.
pub(super) fn find(text: &str, value: &str) -> Option<Range<usize>> {
    if !(text.contains('%') || text.contains('\\') || (value.contains(' ') && text.contains('+'))) {
        return None;
    }
    starts(text, value).find_map(|start| match strip(&text[start..], value) {
        (rest, "") => Some(start..text.len() - rest.len()),
        _ => None,
    })
}

/// Where such a spelling begins, if `text` ends in the middle of one.
pub(super) fn find_cut(text: &str, value: &str) -> Option<usize> {
    let earliest = text.len().saturating_sub(value.len() * MAX_ESCAPE);
    starts(text, value).filter(|start| *start >= earliest).find(|start| {
        let (rest, unmatched) = strip(&text[*start..], value);
        let is_cut = rest.is_empty() || (rest.len() < MAX_ESCAPE && rest.starts_with(['%', '\\']));
        is_cut && !unmatched.is_empty() && unmatched.len() < value.len()
    })
}

fn starts(text: &str, value: &str) -> impl Iterator<Item = usize> {
    let first = value.bytes().next();
    text.bytes().enumerate().filter(move |(_, byte)| Some(*byte) == first || b"%\\".contains(byte)).map(|(at, _)| at)
}

/// Takes as much of `value` off the start of `text` as matches, and returns the rest of each.
fn strip<'t, 'v>(mut text: &'t str, value: &'v str) -> (&'t str, &'v str) {
    for (at, c) in value.char_indices() {
        match strip_url_escape(text, c).or_else(|| strip_json_escape(text, c)).or_else(|| text.strip_prefix(c)) {
            Some(rest) => text = rest,
            None => return (text, &value[at..]),
        }
    }
    (text, "")
}

fn strip_url_escape(mut text: &str, c: char) -> Option<&str> {
    if c == ' ' && text.starts_with('+') {
        return Some(&text[1..]);
    }
    for byte in c.encode_utf8(&mut [0; 4]).bytes() {
        let digits = text.strip_prefix('%')?;
        // A URL inside a URL is escaped twice.
        text = strip_hex(digits, 2, byte.into()).or_else(|| strip_hex(digits.strip_prefix("25")?, 2, byte.into()))?;
    }
    Some(text)
}

fn strip_json_escape(mut text: &str, c: char) -> Option<&str> {
    if c == '\\' && text.starts_with(r"\\") {
        return Some(&text[2..]);
    }
    let letter = match c {
        '/' | '"' => Some(c),
        '\n' => Some('n'),
        '\r' => Some('r'),
        '\t' => Some('t'),
        _ => None,
    };
    if let Some(letter) = letter
        && let Some(rest) = strip_backslashes(text)?.strip_prefix(letter)
    {
        return Some(rest);
    }
    for unit in c.encode_utf16(&mut [0; 2]) {
        text = strip_hex(strip_backslashes(text)?.strip_prefix('u')?, 4, *unit)?;
    }
    Some(text)
}

/// JSON inside JSON has up to three.
fn strip_backslashes(text: &str) -> Option<&str> {
    [r"\\\", r"\\", r"\"].into_iter().find_map(|backslashes| text.strip_prefix(backslashes))
}

fn strip_hex(text: &str, digits: usize, number: u16) -> Option<&str> {
    let (written, rest) = text.split_at_checked(digits)?;
    (u16::from_str_radix(written, 16) == Ok(number)).then_some(rest)
}
