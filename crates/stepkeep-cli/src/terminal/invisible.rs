//! Text that a person decides on must hide nothing. The web UI marks the same characters.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What draws as nothing or as an ordinary space. The first group is an emoji with its own selector, which is harmless.
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(\p{Extended_Pictographic}\x{FE0F})|[[\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\x{2800}]--\x20]";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Writes each invisible character as its JSON escape.
pub(crate) fn reveal(text: &str) -> String {
    if text.is_ascii() {
        return text.into();
    }
    let escape = |found: &Captures<'_>| match found.get(1) {
        Some(emoji) => emoji.as_str().to_owned(),
        None => found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    INVISIBLE.replace_all(text, escape).into()
}
