//! The arguments of `upgrade`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Upgrade {
    /// [default: all that are unfinished or can be resumed]
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<String>,
    /// Only the runs of this flow [default: that of --file]
    #[arg(long, value_name = "NAME")]
    pub(crate) flow: Option<String>,
    /// Move them to this file [default: each run's own]
    #[arg(long)]
    pub(crate) file: Option<PathBuf>,
    /// A step has a new name
    #[arg(long, value_name = "OLD=NEW", value_parser = rename)]
    pub(crate) rename: Vec<(String, String)>,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Who upgrades them [default: the login name]
    #[arg(long, value_name = "NAME")]
    pub(crate) by: Option<String>,
}

fn rename(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((old, new)) if !old.is_empty() && !new.is_empty() => Ok((old.into(), new.into())),
        _ => Err("write the step's old name and its new one, as in check=review"),
    }
}
