//! The arguments of `test` and `case`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Test {
    /// Test files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Only the cases whose name has this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) only: Option<String>,
    /// Also crash each case at every commit, and resume it
    #[arg(long)]
    pub(crate) crashes: bool,
    /// Run each case that has no script on this model. Several are shown side by side [default: the files' `models`]
    #[arg(long = "model", value_name = "MODEL")]
    pub(crate) models: Vec<String>,
    /// Run each case so often [default: its own `repeat`]
    #[arg(long, value_name = "TIMES", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub(crate) repeat: Option<u32>,
    /// How many run at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    pub(crate) jobs: NonZeroUsize,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Case {
    /// A run's id, or a file written by `export`
    #[arg(value_name = "ID|FILE")]
    pub(crate) run: String,
    /// Also write its models' replies down, so that the case needs no real one
    #[arg(long)]
    pub(crate) script: bool,
}
