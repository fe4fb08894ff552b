//! The `stepkeep` command: parse, call, print.

mod args;
mod commands;
mod drive;
mod error;
mod log;
mod programs;
mod project;
mod stops;
mod terminal;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_llm::Provider;
use stepkeep_runtime::code::CodeLoader;
use tokio::runtime::Builder;

use crate::args::{Args, Command};
use crate::commands::{
    attachments, backup, chat, conversations, decide, files, init, login, memories, migrate, models, read, remove,
    replay, serve, start, test, tokens, upgrade, usage,
};
use crate::error::{Error, Exit};
use crate::project::Project;

/// What the Python package adds to the command.
pub struct Python {
    pub code_loader: Arc<dyn CodeLoader>,
    /// Serves the models that are named `python:…`.
    pub models: Arc<dyn Provider>,
}

/// Runs the command with these arguments, of which the first is its own name. Returns the exit status.
pub fn main(arguments: Vec<OsString>, python: Option<Python>) -> u8 {
    let program_name = arguments.first().map_or("stepkeep".into(), |name| name.to_string_lossy().into());
    let args = Args::read(arguments);
    stepkeep_http::open_files::raise_limit();
    // Other threads need a moment to drop their tasks, which is what stops MCP servers.
    let (mut builder, shutdown_grace) = match args.command {
        Command::Serve(_) | Command::Worker(_) | Command::Mcp(_) | Command::Test(_) => {
            (Builder::new_multi_thread(), Duration::from_secs(1))
        }
        _ => (Builder::new_current_thread(), Duration::ZERO),
    };
    // The main thread has this much stack, and whatever loads and runs there must do so on any thread.
    let result = builder.thread_stack_size(8 << 20).enable_all().build().map_err(Error::System).and_then(|runtime| {
        let result = runtime.block_on(dispatch(args, program_name, python));
        // A local model may still be in the middle of a token.
        runtime.shutdown_timeout(shutdown_grace);
        result
    });
    let exit = result.unwrap_or_else(|error| {
        terminal::report(&error);
        error.exit()
    });
    exit as u8
}

async fn dispatch(args: Args, program_name: String, python: Option<Python>) -> Result<Exit, Error> {
    let open = |lease| Project::open(args.global, lease, program_name, python);
    match args.command {
        Command::Run(run) => start::run(&open(None)?, run).await,
        Command::Resume { id } => start::resume(&open(None)?, &id).await,
        Command::Fork(fork) => start::fork(&open(None)?, fork).await,
        Command::Approve { gate, args } => decide::approve(&open(None)?, gate, args).await,
        Command::Reject { gate, reason } => decide::reject(&open(None)?, gate, reason).await,
        Command::Answer { gate, value, text } => decide::answer(&open(None)?, gate, value, text).await,
        Command::Signal { id, event, value, sender } => decide::signal(&open(None)?, &id, &event, value, sender).await,
        Command::Steer(args) => decide::steer(&open(None)?, args).await,
        Command::Cancel { id, by, keep } => decide::cancel(&open(None)?, &id, by, keep).await,
        Command::Upgrade(args) => upgrade::upgrade(&open(None)?, args).await,
        Command::Show { id, all } => read::show(&open(None)?, &id, all).await,
        Command::Runs(args) => read::runs(&open(None)?, args).await,
        Command::Usage(filter) => usage::usage(&open(None)?, filter).await,
        Command::Gates => read::gates(&open(None)?).await,
        Command::Events { id, after, follow } => read::events(&open(None)?, &id, after, follow).await,
        Command::Export { id } => read::events(&open(None)?, &id, 0, false).await,
        Command::Replay { run, file } => replay::replay(&open(None)?, &run, file).await,
        Command::Test(args) => test::test(open(None)?, args).await,
        Command::Case(args) => test::case(&open(None)?, args).await,
        Command::Rm { ids } => remove::rm(&open(None)?, ids).await,
        Command::Prune { older_than } => remove::prune(&open(None)?, older_than).await,
        Command::Forget { user } => remove::forget(&open(None)?, &user).await,
        Command::Tokens(args) => tokens::tokens(&open(None)?, args).await,
        Command::Check { files, tools } => files::check(&open(None)?, &files, tools),
        Command::Graph { file, run, format } => files::graph(&open(None)?, file, run, format).await,
        Command::Models { names } => models::models(&open(None)?, names).await,
        Command::Chat(args) => chat::chat(&open(None)?, args).await,
        Command::Conversations(args) => conversations::conversations(&open(None)?, args).await,
        Command::Memories(args) => memories::memories(&open(None)?, args).await,
        Command::Attachment { id, name } => attachments::attachment(&open(None)?, &id, &name).await,
        Command::Init { kind, file } => init::init(&open(None)?, kind, file),
        Command::Serve(args) => serve::serve(&open(args.worker.lease)?, args).await,
        Command::Mcp(args) => serve::mcp(&open(None)?, args).await,
        Command::Worker(args) => serve::worker(&open(args.lease)?, args).await,
        Command::Workers => serve::workers(&open(None)?).await,
        Command::Backup { file } => backup::backup(&open(None)?, &file),
        Command::Migrate { to } => migrate::migrate(&open(None)?, &to).await,
        Command::Login(args) => login::login(&open(None)?, args).await,
        Command::Logout { server } => login::logout(&open(None)?, &server),
        Command::Schema => files::schema(),
        Command::Completions { shell } => terminal::print(&args::completions(shell)),
    }
}
