//! The arguments of `serve`, `mcp` and `worker`.

use std::path::PathBuf;
use std::time::Duration;

use stepkeep_core::parse_duration;

use super::RunOptions;

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Agents, flows and teams, folders of them, or Python files
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7420")]
    pub(crate) listen: String,
    /// With this many runs queued, requests for more get 429
    #[arg(long, value_name = "RUNS", default_value_t = stepkeep_server::DEFAULT_MAX_QUEUED)]
    pub(crate) max_queued: u64,
    #[command(flatten)]
    pub(crate) options: RunOptions,
    #[command(flatten)]
    pub(crate) worker: WorkerOptions,
}

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// Agents, flows and teams, folders of them, or Python files
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Who is at the client, and whom the runs are for [default: the login name starts them, for `user`]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    #[command(flatten)]
    pub(crate) options: RunOptions,
}

#[derive(clap::Args)]
pub(crate) struct WorkerOptions {
    /// The most runs to drive at once. Those that wait do not count [default: 256, or 0 with --serves]
    #[arg(long, value_name = "RUNS")]
    pub(crate) concurrency: Option<usize>,
    /// Remove the runs that ended this long ago, as `prune` does [default: `retention` in stepkeep.toml, else never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) retention: Option<Duration>,
    /// On PostgreSQL: how long this process may be silent before its runs are taken over [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = lease)]
    pub(crate) lease: Option<Duration>,
    /// On PostgreSQL: answer the calls to nodes:POOL, with this machine's pool or model of that name
    #[arg(long, value_name = "POOL")]
    pub(crate) serves: Vec<String>,
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = parse_duration(text).map_err(|error| error.to_string())?;
    if (1..=86_400).contains(&lease.as_secs()) { Ok(lease) } else { Err("a lease is from 1s to 1d".into()) }
}
