//! `*`, which can repeat a list.
//!
//! MiniJinja makes such a list without copying anything, and so charges no fuel for it. One that is nested would then
//! take any time and memory to print or to compare.

use std::collections::BTreeSet;

/// What binds more loosely than `*`. So does `-`, where it stands between two operands.
const BOUNDS: &[&str] =
    &["and", "or", "not", "if", "else", ",", ":", "=", "==", "!=", "in", "<", "<=", ">", ">=", "+", "~", "recursive"];
pub(crate) const OPENING: &[&str] = &["(", "[", "{"];
pub(crate) const CLOSING: &[&str] = &[")", "]", "}"];
const OPERATORS: &[&str] = &["-", "*", "/", "//", "%", "**"];

/// Passes each product among the words of an expression through the filter `_product`, which charges for its size.
pub(crate) fn charged(words: Vec<String>) -> Vec<String> {
    let (mut starts, mut ends) = (BTreeSet::new(), BTreeSet::new());
    for at in (0..words.len()).filter(|&at| words[at] == "*") {
        let left = operand_len(&words, (0..at).rev(), CLOSING, OPENING);
        let right = operand_len(&words, at + 1..words.len(), OPENING, CLOSING);
        // With nothing on its left, it spreads a list over the arguments of a call.
        if left > 0 && right > 0 {
            starts.insert(at - left);
            ends.insert(at + right);
        }
    }
    let mut charged = Vec::new();
    for (at, word) in words.into_iter().enumerate() {
        if starts.contains(&at) {
            charged.extend(["(", "("].map(String::from));
        }
        charged.push(word);
        if ends.contains(&at) {
            charged.extend([")", "|", "_product", ")"].map(String::from));
        }
    }
    charged
}

/// How many of the words at these positions, which lead away from a `*`, belong to the product.
fn operand_len(words: &[String], positions: impl Iterator<Item = usize>, enters: &[&str], leaves: &[&str]) -> usize {
    let mut depth = 0;
    let belongs = |at: &usize| {
        let word = words[*at].as_str();
        if depth == 0 && (leaves.contains(&word) || is_bound(words, *at)) {
            return false;
        }
        depth += i32::from(enters.contains(&word)) - i32::from(leaves.contains(&word));
        true
    };
    positions.take_while(belongs).count()
}

fn is_bound(words: &[String], at: usize) -> bool {
    let before = at.checked_sub(1).map(|before| words[before].as_str());
    match words[at].as_str() {
        // The sign of a test's argument.
        "-" | "+" if at > 0 && is_name_of_test(words, at - 1) => false,
        "-" | "+" => before.is_some_and(|word| ![BOUNDS, OPENING, OPERATORS].iter().any(|list| list.contains(&word))),
        // The name of an attribute, a filter or a test.
        _ if matches!(before, Some("." | "|" | "is")) || is_name_of_test(words, at) => false,
        word => BOUNDS.contains(&word),
    }
}

fn is_name_of_test(words: &[String], at: usize) -> bool {
    let before = &words[..at];
    before.ends_with(&["is".into()]) || before.ends_with(&["is".into(), "not".into()])
}
