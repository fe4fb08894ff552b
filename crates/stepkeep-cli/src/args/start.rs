//! The arguments of the commands that start runs: `run`, `chat` and `fork`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use stepkeep_core::{Mode, parse_label};

#[derive(clap::Args)]
pub(crate) struct Run {
    /// An agent manifest, a flow or a team, or FILE.py:NAME
    pub(crate) file: PathBuf,
    /// Short for --input '{"message": MESSAGE}'
    pub(crate) message: Option<String>,
    /// The run's input; `-` reads standard input
    #[arg(long, value_name = "JSON|@FILE|-", conflicts_with = "message", allow_negative_numbers = true)]
    pub(crate) input: Option<String>,
    /// An image or a PDF, added to the input's `attachments`
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// Who the run is for [default: user]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// Take a turn on this topic of the user's, and go on with its conversation
    #[arg(long, value_name = "NAME")]
    pub(crate) topic: Option<String>,
    #[command(flatten)]
    pub(crate) values: RunValues,
    #[command(flatten)]
    pub(crate) options: StartOptions,
}

#[derive(clap::Args)]
pub(crate) struct Chat {
    /// An agent manifest or a team, or FILE.py:NAME
    pub(crate) file: PathBuf,
    /// Who is talking [default: user]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// The conversation to go on with [default: the agent's or the team's name]
    #[arg(long, value_name = "NAME")]
    pub(crate) topic: Option<String>,
    #[command(flatten)]
    pub(crate) values: RunValues,
    #[command(flatten)]
    pub(crate) options: RunOptions,
}

#[derive(clap::Args)]
pub(crate) struct Fork {
    /// The run to take results from. It does not change
    #[arg(value_name = "ID")]
    pub(crate) original: String,
    /// Run this file [default: the original's own copy]
    #[arg(long)]
    pub(crate) file: Option<PathBuf>,
    /// Run this step, and all after it, live
    #[arg(long, value_name = "STEP")]
    pub(crate) from: Option<String>,
    /// As for `run`. A fork does not get the original's
    #[arg(long = "secret", value_name = "NAME[=VALUE]")]
    pub(crate) secrets: Vec<String>,
    #[command(flatten)]
    pub(crate) options: StartOptions,
}

#[derive(clap::Args)]
pub(crate) struct StartOptions {
    /// The new run's id. If it exists with the same input, it is resumed
    #[arg(long)]
    pub(crate) id: Option<String>,
    #[command(flatten)]
    pub(crate) run: RunOptions,
    /// Who starts it, and so cannot be one of its `approvers` [default: the login name]
    #[arg(long, value_name = "NAME")]
    pub(crate) by: Option<String>,
    /// Only queue the run
    #[arg(long)]
    pub(crate) detach: bool,
}

#[derive(clap::Args)]
pub(crate) struct RunOptions {
    /// Replace every agent's model, as in openai:gpt-4o-mini
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// What a model may do without asking [default: ask]
    #[arg(long, value_parser = mode())]
    pub(crate) mode: Option<Mode>,
    /// Implementations for function tools
    #[arg(long, value_name = "FILE")]
    pub(crate) tools: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct RunValues {
    /// An object that templates read as `context`
    #[arg(long, value_name = "JSON|@FILE")]
    pub(crate) context: Option<String>,
    /// A value that tools read as `secrets.NAME`. With no VALUE, that of the variable NAME
    #[arg(long = "secret", value_name = "NAME[=VALUE]")]
    pub(crate) secrets: Vec<String>,
    /// A name and a value to find the run by
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
    pub(crate) labels: Vec<(String, String)>,
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(["read-only", "ask", "auto"]).try_map(|name| serde_json::from_value(name.into()))
}
