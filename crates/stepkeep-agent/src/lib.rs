//! Agents and tools on the engine: the model-tool loop, conversations, teams, and the hooks that govern them.

mod agent;
mod agent_flow;
mod answer;
mod attachments;
mod budgets;
mod calls;
mod chain;
mod conversation;
mod daily;
mod data_folder;
mod host;
mod mcp;
mod memory;
mod names;
mod permissions;
mod planned;
mod stand_ins;
mod task;
mod team;
mod tool;
mod transcript;
mod window;

pub use agent::Agent;
pub use agent_flow::AgentFlow;
pub use attachments::{Attach, is_attach_call};
pub use chain::{Arguments, Chain, Link, parameters as chain_parameters};
pub use conversation::{ConversationReport, MessageReport, is_summary_call};
pub use daily::Daily;
pub use data_folder::{DataFolder, RunFolder};
pub use host::Host;
pub use mcp::{DeclaredServer, Mcp, is_result, listed_server, tool_for_step};
pub use memory::{Memories, Memory, MemoryAction};
pub use names::{Rule, arguments, key_rule, names};
pub use planned::{Links, PlannedCall, Reminder, send_notices};
pub use stand_ins::{DeclaredNames, ModelCall, StandIns};
use stepkeep_engine::Engine;
pub use task::{Escalation, Task};
pub use team::{INBOX, InboxRule, Judge, Peer, Role, SEND_MESSAGE, Team};
pub use tool::{
    Action, Caller, ChildRun, Destination, Function, Invocation, SimpleAction, Tool, ToolContext, Unbound, Undo, Undos,
    Verify, portable,
};
pub use window::Window;

/// Adds the permission modes and the limits. They come last, so they judge what other hooks leave.
pub fn with_policy(engine: Engine) -> Engine {
    engine.with_hook(permissions::Permissions).with_hook(budgets::Budgets)
}
