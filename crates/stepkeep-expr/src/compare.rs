//! `<`, `<=`, `>` and `>=`, for values of one kind only.
//!
//! MiniJinja orders all values, with every text above every number. A confidence that came as "0.9"
//! would then take the wrong route in silence.

use minijinja::{Error, Value};
use stepkeep_core::json;

use crate::language::invalid;
use crate::products::{CLOSING, OPENING};
use crate::values::to_data;

const ORDERINGS: &[&str] = &["<", "<=", ">", ">="];

/// What ends an operand, by binding more loosely than it.
const BOUNDS: &[&str] = &["and", "or", "not", "if", "else", ",", ":", "=", "==", "!=", "in", "<", "<=", ">", ">="];

/// Turns each `a < b` among the words of an expression into a call of [`compare`]. A chain such as
/// `a < b < c` is left as it is.
pub(crate) fn guarded(words: Vec<String>) -> Vec<String> {
    let mut guarded = words.clone();
    // A final `recursive` belongs to the `for` tag that the expression is in, unless it names an attribute.
    let words = match words.as_slice() {
        [before @ .., last] if last == "recursive" && before.last().is_some_and(|word| word != ".") => before,
        all => all,
    };
    for at in (0..words.len()).filter(|&at| ORDERINGS.contains(&words[at].as_str())) {
        let left = operand(words[..at].iter().rev(), CLOSING, OPENING);
        let right = operand(words[at + 1..].iter(), OPENING, CLOSING);
        if let (Some(left @ 1..), Some(right @ 1..)) = (left, right) {
            guarded[at - left].insert_str(0, "((");
            guarded[at] = format!(")|_compare(\"{}\",", words[at]);
            guarded[at + right].push_str("))");
        }
    }
    guarded
}

/// How many of these words make up the operand, or `None` if another comparison shares it.
fn operand<'a>(words: impl ExactSizeIterator<Item = &'a String>, opens: &[&str], closes: &[&str]) -> Option<usize> {
    let (mut depth, all) = (0, words.len());
    for (taken, word) in words.map(String::as_str).enumerate() {
        match depth {
            0 if ORDERINGS.contains(&word) || ["==", "!=", "in", "is"].contains(&word) => return None,
            0 if BOUNDS.contains(&word) || closes.contains(&word) => return Some(taken),
            _ => depth += i32::from(opens.contains(&word)) - i32::from(closes.contains(&word)),
        }
    }
    Some(all)
}

pub(crate) fn compare(left: Value, operator: &str, right: Value) -> Result<bool, Error> {
    if left.kind() != right.kind() || left.is_undefined() {
        let [left, right] = [to_data(&left)?, to_data(&right)?].map(|value| json::kind(&value));
        return Err(invalid(format!(
            "`{operator}` cannot compare {left} with {right}; `| float` turns text into a number"
        )));
    }
    Ok(match operator {
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        _ => left >= right,
    })
}
