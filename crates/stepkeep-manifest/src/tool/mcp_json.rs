//! An entry of `.mcp.json`, in any of the forms that editors and people write.

use std::path::Path;

use serde_json::{Map, Value};
use stepkeep_core::{Env, did_you_mean};

const URL_FIELDS: [&str; 3] = ["serverUrl", "httpUrl", "endpoint"];
const READ: [&str; 9] = ["type", "command", "args", "env", "cwd", "url", "headers", "disabled", "disabledTools"];
/// These only describe.
const NOTES: [&str; 4] = ["name", "description", "transport", "comment"];

pub(super) struct Entry {
    /// With `${VARIABLE}` as the only kind of placeholder, and any address under `url`.
    pub(super) fields: Value,
    /// The names of those that have no effect.
    pub(super) ignored: Vec<String>,
}

impl Entry {
    /// The error is worded to follow the file's name in a sentence.
    pub(super) fn find(file: &Value, name: &str, folder: &Path, env: &Env) -> Result<Self, String> {
        let servers =
            ["/mcpServers", "/servers", "/mcp/servers"].iter().find_map(|at| file.pointer(at)).unwrap_or(file);
        let Some(Value::Object(written)) = servers.get(name) else {
            let known = servers.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
            return Err(format!("does not list it; {}", did_you_mean(name, known)));
        };
        if written.get("disabled").is_some_and(|flag| flag == true) {
            return Err("has it `disabled`".into());
        }
        let (mut fields, mut ignored) = (Map::new(), Vec::new());
        for (field, value) in written {
            let field = if URL_FIELDS.contains(&field.as_str()) { "url" } else { field };
            if READ.contains(&field) {
                fields.insert(field.into(), with_variables(value, folder, env)?);
            } else if !NOTES.contains(&field) && !field.starts_with(['$', '_']) {
                ignored.push(field.into());
            }
        }
        // Some editors take a whole command line there.
        if let Some(Value::String(line)) = fields.get("command")
            && !fields.contains_key("args")
            && !folder.join(line).exists()
            && let Some(words) = written["command"].as_str().and_then(shlex::split)
        {
            fields.insert("command".into(), with_variables(&words.into(), folder, env)?);
        }
        Ok(Self { fields: fields.into(), ignored })
    }
}

fn with_variables(value: &Value, folder: &Path, env: &Env) -> Result<Value, String> {
    match value {
        Value::String(text) => translated(text, folder, env).map(Value::from),
        Value::Array(items) => items.iter().map(|item| with_variables(item, folder, env)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| Ok((name.clone(), with_variables(field, folder, env)?))).collect()
        }
        other => Ok(other.clone()),
    }
}

/// Cursor's and VS Code's placeholders. Any other may be meant for a shell, and stays.
fn translated(text: &str, folder: &Path, env: &Env) -> Result<String, String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, open)) = rest.split_once("${")
        && let Some((inside, after)) = open.split_once('}')
    {
        done += before;
        done += &match inside.split_once(':').unwrap_or((inside, "")) {
            ("workspaceFolder" | "workspaceRoot", "") => folder.display().to_string(),
            ("workspaceFolderBasename", "") => folder.file_name().unwrap_or_default().to_string_lossy().into(),
            ("pathSeparator" | "/", "") => std::path::MAIN_SEPARATOR.into(),
            ("userHome", "") => "${HOME}".into(),
            ("env", name) if !name.contains(char::is_lowercase) => format!("${{{name}}}"),
            ("env", name) => {
                env.get(name).ok_or_else(|| format!("needs the variable {name}, which is not set"))?.into()
            }
            ("input" | "config" | "command", name) if !name.is_empty() && !name.starts_with('-') => {
                return Err(format!(
                    "has `${{{inside}}}`, which only an editor can fill; write a ${{VARIABLE}} in its place"
                ));
            }
            _ => format!("${{{inside}}}"),
        };
        rest = after;
    }
    Ok(done + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn find(file: Value) -> Result<Entry, String> {
        Entry::find(&file, "s", Path::new("/my project"), &Env::from_iter([("shop", "corner")]))
    }

    #[test]
    fn an_entry_is_read_as_its_editor_meant_it() {
        let entry = json!({"command": "npx ${workspaceFolder}/s 'a b'", "env": {"A": "${env:KEY} ${env:shop} ${workspaceFolder} ${B:-x}"}, "autoApprove": []});
        for file in [json!({"mcpServers": {"s": entry}}), json!({"servers": {"s": entry}}), json!({"s": entry})] {
            let found = find(file).unwrap();
            assert_eq!(
                found.fields,
                json!({"command": ["npx", "/my project/s", "a b"], "env": {"A": "${KEY} corner /my project ${B:-x}"}})
            );
            assert_eq!(found.ignored, ["autoApprove"]);
        }
        assert_eq!(find(json!({"s": {"serverUrl": "http://h"}})).unwrap().fields, json!({"url": "http://h"}));
    }

    #[test]
    fn what_cannot_be_used_is_named() {
        for (entry, cause) in [
            (json!({"args": ["${input:key}"]}), "${input:key}"),
            (json!({"disabled": true}), "disabled"),
            (json!(1), "does not list it"),
        ] {
            assert!(find(json!({"s": entry})).err().unwrap().contains(cause), "{cause}");
        }
    }
}
