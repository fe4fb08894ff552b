//! Parts of a text, by a length in bytes and in whole characters.

/// At most so many bytes from its start.
pub fn start(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rev().find(|at| text.is_char_boundary(*at));
    &text[..end.unwrap_or(0)]
}

/// At most so many bytes from its end.
pub fn end(text: &str, bytes: usize) -> &str {
    let start = (text.len().saturating_sub(bytes)..text.len()).find(|at| text.is_char_boundary(*at));
    &text[start.unwrap_or(text.len())..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_is_cut_in_two() {
        assert_eq!([0, 1, 2, 3, 9].map(|bytes| start("aéb", bytes)), ["", "a", "a", "aé", "aéb"]);
        assert_eq!([0, 1, 2, 3, 9].map(|bytes| end("aéb", bytes)), ["", "b", "b", "éb", "aéb"]);
    }
}
