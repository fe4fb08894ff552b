//! Expressions in users' files.
//!
//! The language is MiniJinja, with these differences: a missing path is an error that names it, so is
//! `<` between unlike values, values print as JSON, and `${VAR}` reads the environment. Only an
//! author's text is ever compiled. What it evaluates to stays data.

mod compare;
mod dates;
mod language;
mod meter;
mod names;
mod products;
mod rewrite;
mod template;
mod values;
mod variables;

pub use names::Names;
pub use rewrite::Path;
use stepkeep_core::{Failure, FailureKind};
pub use template::{Condition, Pattern, Template};
pub use variables::{Unset, expand, variables};

/// The most work that one expression may do. A unit is an instruction, or 64 bytes of data.
pub const MAX_WORK: u64 = 1_000_000;

/// The most bytes that one expression may produce.
pub(crate) const MAX_RESULT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExprError(String);

impl From<minijinja::Error> for ExprError {
    fn from(error: minijinja::Error) -> Self {
        use minijinja::ErrorKind;
        Self(match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) => format!("it passed the limit of {MAX_WORK} units of work for one expression"),
            (ErrorKind::InvalidOperation | ErrorKind::SyntaxError, Some(detail)) => detail.into(),
            (kind, Some(detail)) => format!("{kind}: {detail}"),
            (kind, None) => kind.to_string(),
        })
    }
}

impl From<ExprError> for Failure {
    fn from(error: ExprError) -> Self {
        Self::new(FailureKind::Expression, error.0)
    }
}
