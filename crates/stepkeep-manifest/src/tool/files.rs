//! Tools of type `files`.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_agent::{Destination, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Failure, FailureKind, Impact, TryError};
use stepkeep_expr::Names;
use stepkeep_schema::Schema;
use stepkeep_tools::{FileTool, Files};

use super::{Declaration, ToolType};
use crate::fields::{Shape, Table, table};
use crate::reader::Reader;
use crate::yaml::Node;

pub(super) const TYPE: ToolType = ToolType::new("files", FIELDS, read);

const FIELDS: Table = table! {
    "root": Shape::Text, "files: the folder that the tools are confined to. search: the folder of documents.";
    "include": Shape::Names, "mcp, openapi, files, memory: offer only these of its tools.";
};

/// The one template that `root` may be.
const RUN_FOLDER: &str = "{{run.folder}}";

pub(super) struct FileAction {
    /// With none, the run's own folder.
    root: Option<PathBuf>,
    tool: FileTool,
}

#[async_trait]
impl SimpleAction for FileAction {
    fn default_effect(&self) -> Impact {
        // Nothing outside the run depends on what is in its folder.
        if self.root.is_none() { self.tool.effect().min(Impact::Write) } else { self.tool.effect() }
    }

    fn open_files(&self) -> u32 {
        3
    }

    fn destination(&self, _: &Names) -> Option<Destination> {
        Some(Destination { place: self.root.as_ref()?.display().to_string(), details: Vec::new() })
    }

    fn result_if_lost(&self) -> Option<Value> {
        let lost = "The call was cut off. The file has either its old contents or its new: read it to see which.";
        self.root.is_none().then(|| lost.into())
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let files = match &self.root {
            Some(root) => Files { root: root.clone(), store: cx.host.store.clone(), is_shared_with_shell: false },
            None => {
                let folder = cx.run_folder().await?;
                if let Some(loss) = folder.loss {
                    return Err(Failure::new(FailureKind::Tool, format!("nothing was done, since {loss}")).into());
                }
                Files { root: folder.work, store: None, is_shared_with_shell: true }
            }
        };
        if self.tool == FileTool::Read
            && cx.edition().attaches_results()
            && let Some(inline) =
                files.clone().read_media(cx.arguments["path"].as_str().unwrap_or("."), cx.bounds).await?
        {
            return Ok(cx.keep_attachments(inline).await);
        }
        let output = files.call(self.tool, Value::clone(&cx.arguments), cx.bounds).await?;
        Ok(match self.tool {
            FileTool::Read => cx.read_whole_text(output),
            _ => cx.read_as(output, false),
        })
    }
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    let is_of_run = fields.get("root").and_then(Node::text).is_some_and(|root| root.replace(' ', "") == RUN_FOLDER);
    let root = if is_of_run { None } else { reader.root_folder(fields) };
    if !is_of_run && root.is_none() {
        return Vec::new();
    }
    let tools = FileTool::ALL.map(|tool| Tool {
        description: tool.description().into(),
        parameters: Schema::new(tool.parameters()).ok(),
        ..Tool::new(tool.name(), FileAction { root: root.clone(), tool })
    });
    reader.included(fields, "file tool", tools.into())
}

impl Reader<'_> {
    pub(super) fn root_folder(&mut self, fields: Declaration<'_>) -> Option<PathBuf> {
        let node = fields.get("root").or_else(|| self.required(fields.0, "root"))?;
        let root = self.text(node)?;
        if root.contains("{{") {
            self.error_if_strict(&node.span, "`root` is not a template: it names one folder for all runs")
                .help("for file tools in the shell's folder, write \"{{ run.folder }}\" and nothing more");
        }
        let root = self.folder.join(root);
        self.loader.needs.folders.insert(root.clone());
        Some(root)
    }
}
