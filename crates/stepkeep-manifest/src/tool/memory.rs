//! The tools of type `memory`.

use stepkeep_agent::{MemoryAction, Tool};

use super::{Declaration, ToolType};
use crate::reader::Reader;

pub(super) const TYPE: ToolType = ToolType { also_reads: &["include"], ..ToolType::new("memory", &[], read) };

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.included(fields, "memory tool", MemoryAction::tools(reader.memory_agent.clone()))
}
