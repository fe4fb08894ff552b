//! Tools of type `command`, and the command of a step.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_agent::{Destination, SimpleAction, Tool, ToolContext};
use stepkeep_core::{TryError, json};
use stepkeep_engine::Retry;
use stepkeep_expr::{Names, Template};
use stepkeep_tools::{Command, ExitCodes, Program, Sandbox};

use super::{Declaration, ToolType, sandbox};
use crate::fields::Shape::{ListOf, MapOf, Text};
use crate::fields::{EXIT_CODES, Expression, Table, table};
use crate::in_scope::{CALL, RUN, SECRETS};
use crate::reader::Reader;
use crate::yaml::{Kind, Node};

pub(super) const TYPE: ToolType = ToolType { also_reads: &sandbox::FIELDS, ..ToolType::new("command", FIELDS, read) };

const FIELDS: Table = table! {
    "command": ListOf(&Text), "command: the program and its arguments. No shell reads them. mcp: the same, with no template.", Expression::Template(&[CALL]);
    "env": MapOf(&Text), "command, shell, mcp: variables to set.", Expression::Template(&[CALL, SECRETS]);
    "exit_codes": EXIT_CODES, "command: what its exit codes mean.";
};

/// All of a command but its words.
struct Setup {
    env: Vec<(String, Template)>,
    folder: PathBuf,
    exit_codes: ExitCodes,
    sandbox: Option<Sandbox>,
}

impl Setup {
    async fn run(&self, cx: &ToolContext<'_>, argv: Vec<String>, arguments: &Value) -> Result<Value, TryError> {
        let mut env = cx.host.inherited();
        env.push(("STEPKEEP_IDEMPOTENCY_KEY".into(), cx.idempotency_key.clone()));
        let mut program = Program { argv, env, folder: self.folder.clone(), sandbox: self.sandbox.clone() };
        if let Some(sandbox) = &mut program.sandbox {
            let folder = cx.run_folder().await?;
            program.env.push(("STEPKEEP_RUN_FOLDER".into(), folder.work.to_string_lossy().into()));
            sandbox.writable.push(folder.work);
            program = program.with_scratch_folder(folder.scratch);
        }
        program.env.extend(cx.fill_pairs(&self.env)?);
        let command = Command { program, stdin: format!("{arguments}\n"), exit_codes: self.exit_codes.clone() };
        Ok(cx.read(command.run(cx.bounds).await?))
    }
}

struct CommandTool {
    argv: Vec<Template>,
    setup: Setup,
}

#[async_trait]
impl SimpleAction for CommandTool {
    fn open_files(&self) -> u32 {
        Program::OPEN_FILES
    }

    fn destination(&self, names: &Names) -> Option<Destination> {
        let templates = self.argv.iter().chain(self.setup.env.iter().map(|(_, value)| value));
        Destination::filled(self.setup.folder.display().to_string(), templates, names)
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let argv = self.argv.iter().map(|word| cx.fill(word)).collect::<Result<_, _>>()?;
        self.setup.run(cx, argv, &cx.arguments).await
    }
}

/// A step's own command. Its request is `{"argv", "args"}`, so the journal holds what was run.
struct StepCommand(Setup);

#[async_trait]
impl SimpleAction for StepCommand {
    fn open_files(&self) -> u32 {
        Program::OPEN_FILES
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let argv = cx.arguments["argv"].as_array().into_iter().flatten().map(json::to_text).collect();
        self.0.run(cx, argv, &cx.arguments["args"]).await
    }
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        let argv = reader.argv(fields.get("command"), fields.0, CALL)?;
        Some(reader.command_tool(fields, CALL, |setup| Tool::new(name, CommandTool { argv, setup })))
    })
}

impl Reader<'_> {
    pub(crate) fn step_command(&mut self, name: &str, step: &Node) -> Tool {
        self.loader.needs.names.tools.insert(name.into());
        self.command_tool(Declaration(step), RUN, |setup| Tool::new(name, StepCommand(setup)))
    }

    fn command_tool(&mut self, fields: Declaration<'_>, scope: &[&str], make: impl FnOnce(Setup) -> Tool) -> Tool {
        let exit_codes = fields.get("exit_codes").map(|node| self.exit_codes(node)).unwrap_or_default();
        let tries_later = !exit_codes.try_later.is_empty();
        let sandbox = self.sandbox_for_program(fields, self.folder.clone());
        let setup =
            Setup { env: self.templates(fields.get("env"), scope), folder: self.folder.clone(), exit_codes, sandbox };
        let tool = self.with_declared_effect(make(setup), fields);
        if tries_later { Tool { retry: Retry::times(3), ..tool } } else { tool }
    }

    fn exit_codes(&mut self, node: &Node) -> ExitCodes {
        let mut codes = ExitCodes::default();
        for name in ["unknown", "try_later"] {
            for item in self.list(node.get(name)) {
                let Some(code) = self.count(item, 1) else { continue };
                match u8::try_from(code) {
                    Err(_) => {
                        self.expected::<()>(item, "an exit code from 1 to 255");
                    }
                    Ok(code) if name == "unknown" => codes.unknown.push(code),
                    Ok(code) if !codes.unknown.contains(&code) => codes.try_later.push(code),
                    Ok(code) => {
                        self.error(
                            &item.span,
                            format!("{code} is also under `unknown`, and can mean only one of the two"),
                        );
                    }
                }
            }
        }
        codes
    }

    pub(crate) fn argv(&mut self, node: Option<&Node>, holder: &Node, scope: &[&str]) -> Option<Vec<Template>> {
        match node.map(|node| &node.kind) {
            Some(Kind::List(items)) if !items.is_empty() => {
                self.loader.needs.folders.insert(self.folder.clone());
                Some(items.iter().filter_map(|item| self.template(item, scope)).collect())
            }
            _ => {
                let help = "no shell reads it, so write each word as an element, as in [git, status]";
                self.error_if_strict(
                    &node.unwrap_or(holder).span,
                    "`command` must be a list of a program and its arguments",
                )
                .help(help);
                None
            }
        }
    }
}
