//! Flows that are written in code, with no types: names are strings, values are JSON, and every effect has a key
//! that its caller chooses. The typed Rust API stands on this, and so can another language.
//!
//! After a crash or a wait a step runs again from its top, and the journal answers each effect by its key. So the keys
//! of concurrent branches must not depend on which branch comes first.

mod branches;
mod context;
mod effects;
mod flow;
mod tools;

pub use self::context::StepContext;
pub use self::effects::EffectFuture;
pub use self::flow::{CodeFlow, CodeStep, InvalidFlow, StepOutput};
pub use self::tools::{child_tool, declare_tools};
