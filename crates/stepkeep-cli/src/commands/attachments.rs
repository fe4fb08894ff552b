//! `attachment`, and the files of `--attach`.

use std::io::IsTerminal;
use std::path::PathBuf;

use serde_json::{Value, json};
use stepkeep_core::{Attachment, did_you_mean};
use stepkeep_runtime as runtime;

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

/// Reads the files of `--attach`, as inline attachments.
pub(super) fn read(files: &[PathBuf]) -> Result<Vec<Value>, Error> {
    files.iter().map(|file| Ok(stepkeep_media::read(file).map_err(runtime::Error::from)?)).collect()
}

pub(crate) async fn attachment(project: &Project, id: &str, name: &str) -> Result<Exit, Error> {
    let service = project.service(&project.runtime()?, None);
    let mut all = Attachment::all_in(&json!(service.records(id).await?));
    all.sort_by(|one, other| (&one.id, &one.name).cmp(&(&other.id, &other.name)));
    all.dedup();
    let mut fitting: Vec<_> = all.iter().filter(|found| found.name == name || found.id.starts_with(name)).collect();
    fitting.dedup_by_key(|found| &found.id);
    let [only] = fitting[..] else {
        return Err(Error::Input(if fitting.is_empty() {
            let hint = did_you_mean(name, all.iter().map(|found| found.name.as_str()));
            format!("run `{id}` has no attachment `{name}`; {hint}")
        } else {
            let ids: Vec<_> = fitting.iter().map(|found| &found.id[..12]).collect();
            format!("several attachments fit `{name}`; give one of their ids: {}", ids.join(", "))
        }));
    };
    if std::io::stdout().is_terminal() {
        return Err(Error::Input("an attachment is not text; send it to a file with `> FILE`".into()));
    }
    let (_, bytes) = service.attachment(id, &only.id).await?;
    terminal::print_bytes(&bytes)
}
