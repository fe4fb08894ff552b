//! A limit on how much of a run's data one expression reads.
//!
//! MiniJinja charges fuel for what it makes, and for the outermost items that it visits. Comparing or printing a value
//! also reads all that is inside it, in methods that are given no way to charge for that or to fail.

use std::cell::Cell;

use minijinja::Error;

use crate::language::invalid;

const MAX_READ: usize = 128 << 20;

/// What each value counts for, besides its text.
const BYTES_PER_VALUE: usize = 32;

thread_local! {
    /// `None` once the limit is passed.
    static BYTES_LEFT: Cell<Option<usize>> = const { Cell::new(Some(MAX_READ)) };
}

/// Past the limit all data looks empty, so that `evaluate` soon ends. Its result is then dropped.
pub(crate) fn limited<T>(evaluate: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    BYTES_LEFT.set(Some(MAX_READ));
    let result = evaluate();
    if has_run_out() {
        return Err(invalid(format!("it passed the limit of {} MiB that one expression may read", MAX_READ >> 20)));
    }
    result
}

/// Counts one value. Returns `None` if that passes the limit.
pub(crate) fn charge(text_bytes: usize) -> Option<()> {
    let left = BYTES_LEFT.get()?.checked_sub(BYTES_PER_VALUE + text_bytes);
    BYTES_LEFT.set(left);
    left.map(drop)
}

pub(crate) fn has_run_out() -> bool {
    BYTES_LEFT.get().is_none()
}
