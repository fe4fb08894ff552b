//! The tool of type `shell`.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Destination, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Impact, TryError};
use stepkeep_expr::{Names, Template};
use stepkeep_schema::Schema;
use stepkeep_tools::{Program, Sandbox, ShellEnd, ShellResult, run_shell, shell_argv};

use super::{Declaration, ToolType};
use crate::fields::Shape::{Flag, Names as Paths};
use crate::fields::{Table, table};
use crate::in_scope::CALL;
use crate::reader::Reader;

pub(super) const TYPE: ToolType = ToolType { also_reads: &["env"], ..ToolType::new("shell", FIELDS, read) };

const FIELDS: Table = table! {
    "sandbox": Flag, "shell, command, mcp: confine its processes. Default: true for shell, else false.";
    "network": Flag, "In a sandbox: it may use the network.";
    "readable": Paths, "In a sandbox: more files and folders that it may read and run.";
    "writable": Paths, "In a sandbox: more that it may change.";
};

struct Shell {
    env: Vec<(String, Template)>,
    sandbox: Option<Sandbox>,
}

impl Shell {
    /// Whether a command can change nothing but the run's own folder.
    fn is_confined(&self) -> bool {
        self.sandbox.as_ref().is_some_and(|sandbox| !sandbox.network && sandbox.writable.is_empty())
    }

    fn description(&self) -> String {
        let mut text = String::from(
            "Runs a command with Bash, in a folder that is yours for this task. Files stay from one call to the next, \
             until you answer; the current folder, variables and background processes do not.",
        );
        if let Some(sandbox) = &self.sandbox {
            text += " Other folders may be closed to you, /tmp too: use $TMPDIR.";
            text += if sandbox.network { "" } else { " There is no network." };
            for (variable, _) in granted(sandbox) {
                text += &format!(" ${variable} lists more paths, separated by colons.");
            }
        }
        text
    }
}

#[async_trait]
impl SimpleAction for Shell {
    fn default_effect(&self) -> Impact {
        if self.is_confined() { Impact::Write } else { Impact::Destructive }
    }

    fn open_files(&self) -> u32 {
        Program::OPEN_FILES
    }

    /// Each run has a folder of its own, so nothing is cached.
    fn destination(&self, _: &Names) -> Option<Destination> {
        None
    }

    fn result_if_lost(&self) -> Option<Value> {
        let lost = "[The command was cut off, and its output is lost. It may have run in part or in full: look before you repeat it.]";
        self.is_confined().then(|| json!({"exit": null, "stdout": "", "stderr": lost, "timed_out": false}))
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let folder = cx.run_folder().await?;
        let mut sandbox = self.sandbox.clone();
        let mut env = cx.host.inherited();
        if let Some(sandbox) = &mut sandbox {
            env.extend(granted(sandbox));
            sandbox.writable.push(folder.work.clone());
        }
        let argv = shell_argv(cx.arguments["command"].as_str().unwrap_or_default());
        let mut shell = Program { argv, env, folder: folder.work, sandbox };
        if shell.sandbox.is_some() {
            shell = shell.with_scratch_folder(folder.scratch);
        }
        shell.env.extend(cx.fill_pairs(&self.env)?);

        let ShellResult { end, stdout, stderr } = run_shell(shell, cx.bounds, cx.interrupted()).await?;
        let mut stderr = cx.read_both_ends(stderr);
        if let Some(loss) = folder.loss {
            stderr.insert_str(0, &format!("[Note: {loss}.]\n"));
        }
        if end == ShellEnd::Interrupted {
            stderr += "[The command was stopped, since a new message has come.]";
        }
        let exit = if let ShellEnd::Exited(code) = end { code } else { None };
        Ok(
            json!({"exit": exit, "stdout": cx.read_both_ends(stdout), "stderr": stderr, "timed_out": end == ShellEnd::TimedOut}),
        )
    }
}

/// Variables that name the author's paths. A prompt that named them would differ from one machine to the next.
fn granted(sandbox: &Sandbox) -> Vec<(String, String)> {
    let lists = [("READABLE", &sandbox.readable), ("WRITABLE", &sandbox.writable)];
    let joined = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":");
    lists.into_iter().filter(|(_, paths)| !paths.is_empty()).map(|(name, paths)| (name.into(), joined(paths))).collect()
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    let shell = Shell { env: reader.templates(fields.get("env"), CALL), sandbox: reader.sandbox(fields, true) };
    let description = fields.get("description").and_then(|text| reader.text(text));
    let parameters = json!({
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
        "additionalProperties": false,
    });
    let tool = Tool {
        description: description.unwrap_or_else(|| shell.description()),
        parameters: Schema::new(parameters).ok(),
        ..Tool::new("shell", shell)
    };
    vec![reader.with_declared_effect(tool, fields)]
}
