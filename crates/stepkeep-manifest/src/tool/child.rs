//! Tools of type `agent`: another agent, flow or team, as a child run.

use serde_json::json;
use stepkeep_agent::{ChildRun, Tool};
use stepkeep_schema::Schema;

use super::{Declaration, ToolType};
use crate::fields::Shape::Text;
use crate::fields::{Table, table};
use crate::reader::Reader;

pub(super) const TYPE: ToolType = ToolType::new("agent", FIELDS, read);

const FIELDS: Table = table! {
    "file": Text, "agent: another agent, flow or team, to run as a child.";
};

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        let Some(file) = fields.get("file") else {
            reader.error_if_strict(&fields.0.span, "this `agent` tool has no `file`, and so no implementation");
            return None;
        };
        let unit = reader.include(file)?;
        reader.refuse_call_settings(fields);
        let message = json!({"type": "object", "required": ["message"], "properties": {"message": {"type": "string"}}});
        let parameters = if unit.converses() { Schema::new(message).ok() } else { unit.input };
        Some(Tool { parameters, description: unit.description, ..Tool::new(name, ChildRun(unit.flow)) })
    })
}
