//! `memories`.

use serde_json::json;
use stepkeep_agent::Memory;
use stepkeep_runtime::MemoryFilter;

use crate::args::{Memories, MemoryAction};
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

pub(crate) async fn memories(project: &Project, args: Memories) -> Result<Exit, Error> {
    let user = args.user.as_deref().unwrap_or("user");
    let filter = MemoryFilter { user, agent: args.agent.as_deref(), id: args.id.as_deref() };
    let runtime = project.runtime()?;
    let service = project.service(&runtime, None);
    if args.action == MemoryAction::Delete {
        let deleted = service.delete_memories(filter).await?;
        runtime.engine().store().compact().await?;
        if project.json {
            return terminal::print_json(&json!({"deleted": deleted}));
        }
        return terminal::print(&format!("Deleted {}.", counted(deleted)));
    }
    let memories = service.memories(filter).await?;
    if project.json {
        return terminal::print_json(&memories);
    }
    let rows = memories.into_iter().map(|Memory { id, agent, time, text, .. }| vec![id, agent, time.to_string(), text]);
    let none = format!("No agent remembers anything of `{user}`. For another user, give --user.");
    terminal::print_table(&["ID", "AGENT", "TIME", "TEXT"], rows.collect(), &terminal::clean(&none))
}

pub(super) fn counted(memories: usize) -> String {
    format!("{memories} {}", if memories == 1 { "memory" } else { "memories" })
}
