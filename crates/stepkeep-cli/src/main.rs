//! The `stepkeep` command: parse, call, print.

mod args;
mod commands;
mod config;
mod drive;
mod error;
mod location;
mod project;
mod stops;
mod terminal;
mod topic;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tokio::runtime::Builder;

use crate::args::{Args, Command, Serve};
use crate::commands::{chat, conversations, decide, files, init, migrate, models, read, remove, replay, serve, start};
use crate::error::{Error, Exit};
use crate::project::Project;

/// A run's records are made on one thread and freed on another, which is slow in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args = Args::parse();
    // Other threads need a moment to drop their tasks, which is what stops MCP servers.
    let (mut runtime, patience) = match args.command {
        Command::Serve(_) | Command::Worker(_) => (Builder::new_multi_thread(), Duration::from_secs(1)),
        _ => (Builder::new_current_thread(), Duration::ZERO),
    };
    // As much as the main thread has, so that what loads and runs there does so on any.
    let result = runtime.thread_stack_size(8 << 20).enable_all().build().map_err(Error::System).and_then(|runtime| {
        let result = runtime.block_on(dispatch(args));
        // A local model may still be in the middle of a token.
        runtime.shutdown_timeout(patience);
        result
    });
    ExitCode::from(result.unwrap_or_else(Error::report) as u8)
}

async fn dispatch(args: Args) -> Result<Exit, Error> {
    let lease = match &args.command {
        Command::Serve(Serve { work, .. }) | Command::Worker(work) => work.lease,
        _ => None,
    };
    let project = &Project::open(args.global, lease)?;
    match args.command {
        Command::Run(run) => start::run(project, run).await,
        Command::Resume { id } => start::resume(project, &id).await,
        Command::Fork(fork) => start::fork(project, fork).await,
        Command::Approve { gate, args } => decide::approve(project, gate, args).await,
        Command::Reject { gate, reason } => decide::reject(project, gate, reason).await,
        Command::Answer { gate, value, text } => decide::answer(project, gate, value, text).await,
        Command::Signal { id, event, value, sender } => decide::signal(project, &id, &event, value, sender).await,
        Command::Cancel { id, by } => decide::cancel(project, &id, by).await,
        Command::Show { id, all } => read::show(project, &id, all).await,
        Command::Runs { status } => read::runs(project, status).await,
        Command::Gates => read::gates(project).await,
        Command::Events { id, after, follow } => read::events(project, &id, after, follow).await,
        Command::Export { id } => read::events(project, &id, 0, false).await,
        Command::Replay { run, file } => replay::replay(project, &run, file).await,
        Command::Rm { ids } => remove::rm(project, ids).await,
        Command::Prune { older_than } => remove::prune(project, older_than).await,
        Command::Check { files, tools } => files::check(project, &files, tools),
        Command::Graph { file, run, format } => files::graph(project, file, run, format).await,
        Command::Models { names } => models::models(project, names).await,
        Command::Chat(args) => chat::chat(project, args).await,
        Command::Conversations(args) => conversations::conversations(project, args).await,
        Command::Init { kind, file } => init::init(project, kind, file),
        Command::Serve(args) => serve::serve(project, args).await,
        Command::Worker(args) => serve::worker(project, args).await,
        Command::Workers => serve::workers(project).await,
        Command::Migrate { to } => migrate::migrate(project, &to).await,
        Command::Schema => files::schema(),
        Command::Completions { shell } => terminal::print(&args::completions(shell)),
    }
}
