//! Tools of type `command`, and the command of a step.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_agent::{Destination, SimpleAction, Tool, ToolContext};
use stepkeep_core::{TryError, json};
use stepkeep_expr::{Names, Template};
use stepkeep_tools::{Command, Output};

use super::{CALL, Declaration, ToolType};
use crate::fields::Shape::{ListOf, MapOf, Text};
use crate::fields::{Table, table};
use crate::reader::Reader;
use crate::yaml::{Kind, Node};

pub(super) const TYPE: ToolType = ToolType::new("command", FIELDS, read);

const FIELDS: Table = table! {
    "command": ListOf(&Text), "command: the program and its arguments. No shell reads them.";
    "env": MapOf(&Text), "command: variables to set.";
};

struct CommandTool {
    argv: Vec<Template>,
    env: Vec<(String, Template)>,
    folder: PathBuf,
}

#[async_trait]
impl SimpleAction for CommandTool {
    fn destination(&self, names: &Names) -> Option<Destination> {
        let templates = self.argv.iter().chain(self.env.iter().map(|(_, value)| value));
        Destination::filled(self.folder.display().to_string(), templates, names)
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Output, TryError> {
        let argv = self.argv.iter().map(|word| cx.fill(word)).collect::<Result<_, _>>()?;
        run(cx, argv, &self.env, &self.folder, &cx.arguments).await
    }
}

/// A step's own command. Its request is `{"argv", "args"}`, so the journal holds what was run.
pub(crate) struct StepCommand {
    pub(crate) env: Vec<(String, Template)>,
    pub(crate) folder: PathBuf,
}

#[async_trait]
impl SimpleAction for StepCommand {
    async fn send(&self, cx: &ToolContext<'_>) -> Result<Output, TryError> {
        let argv = cx.arguments["argv"].as_array().into_iter().flatten().map(json::to_text).collect();
        run(cx, argv, &self.env, &self.folder, &cx.arguments["args"]).await
    }
}

async fn run(
    cx: &ToolContext<'_>,
    argv: Vec<String>,
    own_env: &[(String, Template)],
    folder: &Path,
    arguments: &Value,
) -> Result<Output, TryError> {
    let mut env = cx.host.inherited();
    env.push(("STEPKEEP_IDEMPOTENCY_KEY".into(), cx.idempotency_key.clone()));
    env.extend(cx.fill_pairs(own_env)?);
    Command { argv, env, folder: folder.into(), stdin: format!("{arguments}\n") }.run(cx.bounds).await
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        let argv = reader.argv(fields.get("command"), fields.0, CALL)?;
        let command =
            CommandTool { argv, env: reader.templates(fields.get("env"), CALL), folder: reader.folder.clone() };
        Some(reader.with_declared_effect(Tool::new(name, command), fields))
    })
}

impl Reader<'_> {
    pub(crate) fn argv(&mut self, node: Option<&Node>, holder: &Node, scope: &[&str]) -> Option<Vec<Template>> {
        match node.map(|node| &node.kind) {
            Some(Kind::List(items)) if !items.is_empty() => {
                self.loader.needs.folders.insert(self.folder.clone());
                Some(items.iter().filter_map(|item| self.template(item, scope)).collect())
            }
            _ => {
                let help = "no shell reads it, so write each word as an element, as in [git, status]";
                self.object(&node.unwrap_or(holder).span, "`command` must be a list of a program and its arguments")
                    .help(help);
                None
            }
        }
    }
}
