//! The arguments of the commands that send something to a run: a decision, a signal or a message.

use std::path::PathBuf;

use stepkeep_core::GateId;

#[derive(clap::Args)]
pub(crate) struct Gate {
    /// The run
    pub(crate) id: String,
    /// May be left out when just one is open
    pub(crate) gate: Option<GateId>,
    #[command(flatten)]
    pub(crate) sender: Sender,
}

#[derive(clap::Args)]
pub(crate) struct Steer {
    /// The run
    pub(crate) id: String,
    /// The agent reads it before its next call of the model
    pub(crate) message: String,
    /// An image or a PDF to send with it
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// Stop the model, its reads and its shell at once, and reject its calls that wait for approval
    #[arg(long)]
    pub(crate) interrupt: bool,
    #[command(flatten)]
    pub(crate) sender: Sender,
}

#[derive(clap::Args)]
pub(crate) struct Sender {
    /// Who this comes from [default: the login name]
    #[arg(long, value_name = "NAME")]
    pub(crate) by: Option<String>,
    /// Record it, and leave the run for another process to drive
    #[arg(long)]
    pub(crate) detach: bool,
}
