//! Flows that are written in code, with no types: names are strings, values are JSON, and every effect has a key
//! that its caller chooses. The typed Rust API stands on this, and so does Python, through [`external`].
//!
//! After a crash or a wait a step runs again from its top, and the journal answers each effect by its key. So the keys
//! of concurrent branches must not depend on which branch comes first.

mod branches;
mod context;
mod effects;
pub mod external;
mod flow;
mod loader;
mod team;
mod tools;

pub use self::context::StepContext;
pub use self::effects::{CodeTask, EffectFuture};
pub use self::flow::{CodeFlow, CodeStep, InvalidFlow, StepOutput};
pub use self::loader::{CodeDefinition, CodeLoader, PythonSource};
pub use self::team::{CodeTeam, InvalidTeam};
pub use self::tools::{child_tool, declare_tools};
