//! `init`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde_json::json;

use crate::args::Starter;
use crate::error::{Error, Exit};
use crate::project::{Project, quoted};
use crate::terminal;

const SCHEMA: &str = "stepkeep.schema.json";

pub(crate) fn init(project: &Project, starter: Starter, file: Option<PathBuf>) -> Result<Exit, Error> {
    let (kind, text, message) = match starter {
        Starter::Agent => ("agent", include_str!("../../starters/agent.yaml"), "What day is it?"),
        Starter::Flow => ("flow", include_str!("../../starters/flow.yaml"), "the tides"),
        Starter::Team => ("team", include_str!("../../starters/team.yaml"), "Say good morning in French."),
    };
    let file = file.unwrap_or_else(|| format!("{kind}.yaml").into());
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Err(Error::Input("the file has comments, so it is YAML; end its name with .yaml".into()));
    }
    let schema = file.with_file_name(SCHEMA);
    // A JSON string is also a quoted YAML string, whatever the name holds.
    let name = json!(file.file_stem().unwrap_or_default().to_string_lossy());
    let text = format!("# yaml-language-server: $schema={SCHEMA}\n{}", text.replace("NAME", &name.to_string()));
    let write = || {
        if let Some(folder) = file.parent() {
            fs::create_dir_all(folder)?;
        }
        File::create_new(&file)?.write_all(text.as_bytes())?;
        fs::write(&schema, format!("{:#}\n", stepkeep_manifest::schema()))
    };
    write().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists if file.exists() => {
            Error::Input(format!("{} exists, and was left as it is; name another file", file.display()))
        }
        _ => Error::Input(format!("cannot write {}: {error}", file.display())),
    })?;
    if project.json {
        return terminal::print_json(&json!({"file": file.to_string_lossy(), "schema": schema.to_string_lossy()}));
    }
    let run = project.command(&format!("run {} {}", quoted(&file.to_string_lossy()), quoted(message)));
    terminal::print(&format!("Wrote {}, and {} for editors. Try it:\n  {run}", file.display(), schema.display()))
}
