//! Tools of type `files`.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_agent::{Destination, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Impact, TryError};
use stepkeep_expr::Names;
use stepkeep_schema::Schema;
use stepkeep_tools::{FileTool, Files};

use super::{Declaration, ToolType};
use crate::fields::{Shape, Table, table};
use crate::reader::Reader;

pub(super) const TYPE: ToolType = ToolType::new("files", FIELDS, read);

const FIELDS: Table = table! {
    "root": Shape::Text, "files: the folder that the tools are confined to.";
    "include": Shape::Names, "mcp, openapi, files: offer only these of its tools.";
};

pub(super) struct FileAction {
    root: PathBuf,
    tool: FileTool,
}

#[async_trait]
impl SimpleAction for FileAction {
    fn default_effect(&self) -> Impact {
        self.tool.effect()
    }

    fn open_files(&self) -> u32 {
        3
    }

    fn destination(&self, _: &Names) -> Option<Destination> {
        Some(Destination { place: self.root.display().to_string(), details: Vec::new() })
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let files = Files { root: self.root.clone(), store: cx.host.store.clone() };
        let output = files.call(self.tool, Value::clone(&cx.arguments), cx.bounds).await?;
        Ok(match self.tool {
            FileTool::Read => cx.read_whole_text(output),
            _ => cx.read_as(output, false),
        })
    }
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    for name in ["effect", "idempotent", "parameters"] {
        if let Some(stray) = fields.get(name) {
            reader.error_if_strict(&stray.span, format!("`{name}` has no effect: each of the file tools has its own"));
        }
    }
    let node = fields.get("root").or_else(|| reader.required(fields.0, "root"));
    let Some((node, root)) = node.and_then(|node| Some((node, reader.text(node)?))) else { return Vec::new() };
    if root.contains("{{") {
        reader.error_if_strict(&node.span, "`root` is not a template: it names one folder for all runs");
    }
    let root = reader.folder.join(root);
    reader.loader.needs.folders.insert(root.clone());
    let (all, included) = (FileTool::ALL.map(FileTool::name), fields.get("include").map(|names| reader.names(names)));
    for (name, span) in included.iter().flatten().filter(|(name, _)| !all.contains(&name.as_str())) {
        reader.unknown(span, "file tool", name, all);
    }
    let is_included =
        |tool: &FileTool| included.as_ref().is_none_or(|names| names.iter().any(|(name, _)| name == tool.name()));
    let tools = FileTool::ALL.into_iter().filter(is_included).map(|tool| Tool {
        description: tool.description().into(),
        parameters: Schema::new(tool.parameters()).ok(),
        ..Tool::new(tool.name(), FileAction { root: root.clone(), tool })
    });
    tools.collect()
}
