//! Agents and tools on the engine: the model-tool loop, and the hooks that govern it.

mod agent;
mod answer;
mod budgets;
mod chain;
mod host;
mod mcp;
mod permissions;
mod task;
mod tool;
mod transcript;

pub use agent::Agent;
pub use chain::{Arguments, Chain, Link, parameters as chain_parameters};
pub use host::Host;
pub use mcp::Mcp;
use stepkeep_engine::Engine;
pub use task::{Escalation, Task};
pub use tool::{Action, Caller, Function, Tool, portable};

/// Adds the permission modes and the limits. They come last, so they judge what other hooks leave.
pub fn governed(engine: Engine) -> Engine {
    engine.with_hook(permissions::Permissions).with_hook(budgets::Budgets)
}
