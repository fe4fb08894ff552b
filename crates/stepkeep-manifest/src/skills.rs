//! Skills, in the Agent Skills format: a folder for each, with `SKILL.md` and any other files.
//!
//! Nothing in a skill changes what a tool may do, so its `allowed-tools` is not read.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Agent, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Failure, FailureKind, Impact, TryError, did_you_mean, json};
use stepkeep_schema::Schema;
use stepkeep_tools::{FileTool, Files};

use crate::yaml::{Documents, Node};
use crate::{ReadError, read_text};

const MAIN_FILE: &str = "SKILL.md";
const LOAD: &str = "load_skill";

/// In bytes.
const MAX_MAIN_FILE: usize = 1 << 20;

/// In characters, as the format has it.
const MAX_DESCRIPTION: usize = 1024;

const MAX_LISTED_FILES: usize = 100;

struct Skill {
    /// That of its folder.
    name: String,
    description: String,
    instructions: String,
}

/// Tells the agent of the skills in this folder, and gives it the tool that loads them.
pub fn add_skills(agent: &mut Agent, folder: &Path) {
    let folder = std::path::absolute(folder).unwrap_or(folder.into());
    agent.tools.retain(|tool| !tool.is::<Load>());
    agent.tools.push(load_tool(folder.clone()));
    agent.list_of_skills = Some(list_tool(folder));
}

pub(crate) fn list_tool(folder: PathBuf) -> Arc<Tool> {
    Arc::new(Tool::new("list of skills", List(folder)))
}

pub(crate) fn load_tool(folder: PathBuf) -> Tool {
    let text = json!({"type": "string"});
    let parameters = json!({"type": "object", "properties": {"name": text, "file": text}, "required": ["name"]});
    Tool {
        description: "Reads a skill's instructions. With `file`, it reads that file of the skill instead.".into(),
        parameters: Schema::new(parameters).ok(),
        gives_instructions: true,
        ..Tool::new(LOAD, Load(folder))
    }
}

/// What is wrong with the skills that will be left out.
pub(crate) fn faults(folder: &Path) -> Vec<String> {
    read_all(folder).map(|(_, faults)| faults).unwrap_or_default()
}

struct List(PathBuf);

#[async_trait]
impl SimpleAction for List {
    fn is_self_contained(&self) -> bool {
        true
    }

    fn default_effect(&self) -> Impact {
        Impact::Read
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let (skills, faults) = read_all(&self.0)?;
        for fault in faults {
            cx.warn(fault);
        }
        if skills.is_empty() {
            return Ok("".into());
        }
        let lines: String = skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)).collect();
        Ok(format!("You have these skills. When one fits the task, first read it with {LOAD}.{lines}").into())
    }
}

struct Load(PathBuf);

#[async_trait]
impl SimpleAction for Load {
    fn is_self_contained(&self) -> bool {
        true
    }

    fn default_effect(&self) -> Impact {
        Impact::Read
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let (name, (skills, _)) = (cx.arguments["name"].as_str().unwrap_or_default(), read_all(&self.0)?);
        let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
            let hint = did_you_mean(name, skills.iter().map(|skill| skill.name.as_str()));
            return Err(failure(format!("there is no skill `{}`; {hint}", json::excerpt(name, 100))).into());
        };
        let root = self.0.join(&skill.name);
        let Some(path) = cx.arguments["file"].as_str().filter(|path| !path.is_empty()) else {
            let files = other_files(&root);
            let more = if files.is_empty() {
                String::new()
            } else {
                format!("\n\nIts files, in {}: {}", root.display(), files.join(", "))
            };
            return Ok(format!("{}{more}", skill.instructions).into());
        };
        let files = Files { root, store: cx.host.store.clone(), is_shared_with_shell: false };
        match files.clone().read_media(path, cx.bounds).await? {
            Some(inline) => Ok(cx.keep_attachments(inline).await),
            None => Ok(cx.read_whole_text(files.call(FileTool::Read, json!({"path": path}), cx.bounds).await?)),
        }
    }
}

/// By name, with what is wrong with any others.
fn read_all(folder: &Path) -> Result<(Vec<Skill>, Vec<String>), Failure> {
    let unreadable = |error| failure(format!("cannot read the skills in {}: {error}", folder.display()));
    let entries = folder.read_dir().map_err(unreadable)?.flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let (mut skills, mut faults) = (Vec::new(), Vec::new());
    for name in names.into_iter().filter(|name| folder.join(name).join(MAIN_FILE).is_file()) {
        match read(&folder.join(&name), &name) {
            Ok(skill) => skills.push(skill),
            Err(why) => faults.push(format!("the skill `{name}` is left out, since its {MAIN_FILE} {why}")),
        }
    }
    Ok((skills, faults))
}

fn read(folder: &Path, name: &str) -> Result<Skill, String> {
    let unreadable = |error: ReadError| format!("cannot be read: {error}");
    let real = |path: &Path| path.canonicalize().map_err(|error| unreadable(error.into()));
    let file = real(&folder.join(MAIN_FILE))?;
    if !file.starts_with(real(folder)?) {
        return Err("is a link that leads out of its folder".into());
    }
    let text = read_text(File::open(file), Some(MAX_MAIN_FILE)).map_err(unreadable)?.replace("\r\n", "\n");
    let parts = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (front_matter, instructions) = parts.ok_or("does not begin with fields between two lines of `---`")?;
    let description = description(front_matter).filter(|text| !text.trim().is_empty()).ok_or("has no `description`")?;
    let description = json::excerpt(&description, MAX_DESCRIPTION);
    Ok(Skill { name: name.into(), description, instructions: instructions.trim().into() })
}

fn description(front_matter: &str) -> Option<String> {
    match Documents::new(front_matter).next() {
        Ok(fields) => fields?.get("description").and_then(Node::text).map(String::from),
        // Many have a colon in it with no quotes, which is not YAML.
        Err(_) => front_matter.lines().find_map(|line| line.strip_prefix("description:")).map(String::from),
    }
}

/// From the skill's folder, less those that are hidden.
fn other_files(root: &Path) -> Vec<String> {
    let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in root.join(&folder).read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type() {
                _ if name.starts_with('.') || name == MAIN_FILE => {}
                Ok(kind) if kind.is_dir() => folders.push(format!("{folder}{name}/")),
                _ => files.push(format!("{folder}{name}")),
            }
        }
    }
    files.sort_by_key(|file| (file.matches('/').count(), file.clone()));
    files.truncate(MAX_LISTED_FILES);
    files
}

fn failure(message: String) -> Failure {
    Failure::new(FailureKind::Tool, message)
}
