//! The command line. Its names are a promise: add to them, and change nothing.

mod decide;
mod help;
mod json;
mod people;
mod search;
mod serve;
mod start;
mod testing;
mod upgrade;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use stepkeep_core::parse_duration;

pub(crate) use self::decide::{Gate, Sender, Steer};
pub(crate) use self::json::{context_argument, json_argument};
pub(crate) use self::people::{ConversationAction, Conversations, Memories, MemoryAction, NewToken, Tokens};
pub(crate) use self::search::{RunFilter, Runs};
pub(crate) use self::serve::{Mcp, Serve, WorkerOptions};
pub(crate) use self::start::{Chat, Fork, Run, RunOptions, StartOptions};
pub(crate) use self::testing::{Case, Test};
pub(crate) use self::upgrade::Upgrade;

const EXIT_STATUS: &str = "Exit status: 0 completed or queued, 1 failed or cancelled, 2 refused, 3 not finished.";

/// Durable runs of LLM agents and flows.
#[derive(Parser)]
#[command(name = "stepkeep", version)]
#[command(after_help = format!("{}\n\n{EXIT_STATUS}", example(r#"run agent.yaml "Hello""#)))]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) global: Global,
}

impl Args {
    /// Exits the process if the arguments are wrong, or if they ask for help.
    pub(crate) fn read(arguments: Vec<OsString>) -> Self {
        let matches = help::with_groups(Self::command()).get_matches_from(arguments);
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub(crate) struct Global {
    /// The store [default: STEPKEEP_STORE, else `store` in stepkeep.toml, else .stepkeep/store.db]
    #[arg(long, global = true, value_name = "PATH|URL")]
    pub(crate) store: Option<OsString>,
    /// Print the result as JSON, with no progress and no questions
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Drive a run only as far as is due now: stay for no timer, topic or question
    #[arg(long, global = true)]
    pub(crate) no_wait: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a run, and drive it until it ends or only gates remain
    #[command(after_help = example(r#"run agent.yaml "Summarize notes.txt" --model openai:gpt-4o-mini"#))]
    Run(Run),
    /// Talk to an agent or a team
    #[command(after_help = example("chat team.yaml --user ann --topic order-1042"))]
    Chat(Chat),
    /// Drive a crashed, failed or waiting run on
    #[command(after_help = example("resume r1"))]
    Resume {
        /// The run
        id: String,
    },
    /// Let a gate through
    #[command(after_help = example(r#"approve r1 g2 --args '{"amount": 20}'"#))]
    Approve {
        #[command(flatten)]
        gate: Gate,
        /// Run the tool with these arguments instead
        #[arg(long, value_name = "JSON|@FILE")]
        args: Option<String>,
    },
    /// Turn a gate down
    #[command(after_help = example(r#"reject r1 --reason "Ask for a receipt first""#))]
    Reject {
        #[command(flatten)]
        gate: Gate,
        /// What the model or the flow is told
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Give a gate its value
    #[command(after_help = example(r#"answer r1 --value '{"seats": 2}'"#))]
    Answer {
        #[command(flatten)]
        gate: Gate,
        /// The value, as JSON
        #[arg(long, value_name = "JSON|@FILE", required_unless_present = "text", allow_negative_numbers = true)]
        value: Option<String>,
        /// The value, as text
        #[arg(long, conflicts_with = "value", allow_hyphen_values = true)]
        text: Option<String>,
    },
    /// Send an event to a run; one sent early is kept
    #[command(after_help = example("signal r1 paid --value 25"))]
    Signal {
        /// The run
        id: String,
        /// As a `wait` step names it
        event: String,
        /// The event's value
        #[arg(long, value_name = "JSON|@FILE", allow_negative_numbers = true)]
        value: Option<String>,
        #[command(flatten)]
        sender: Sender,
    },
    /// Add a message to the turn that a run's agent is taking
    #[command(after_help = example(r#"steer r1 "Leave the tests as they are" --interrupt"#))]
    Steer(Steer),
    /// End a run and its children, stop their tools, and undo their calls
    #[command(after_help = example("cancel r1 --by ann"))]
    Cancel {
        /// The run
        id: String,
        /// Who cancels it [default: the login name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// Undo nothing
        #[arg(long)]
        keep: bool,
    },
    /// Move unfinished and failed runs to their files as they now are
    #[command(after_help = example("upgrade --flow invoices --rename check=review --dry-run"))]
    Upgrade(Upgrade),
    /// Show a run's timeline, and what it waits for
    #[command(after_help = example("show r1 --all"))]
    Show {
        /// The run
        id: String,
        /// Show every row of a long timeline
        #[arg(long)]
        all: bool,
    },
    /// List and search runs
    #[command(after_help = example("runs A-1042 --status failed --since 7d"))]
    Runs(Runs),
    /// Total runs, tokens, cost and time at gates, for the last 30 days by default
    #[command(after_help = example("usage --since 2030-01-01 --flow support"))]
    Usage(RunFilter),
    /// List the open gates of all runs
    #[command(after_help = example("gates --json"))]
    Gates,
    /// List, show or delete conversations
    #[command(after_help = example("conversations show --user ann --topic order-1042"))]
    Conversations(Conversations),
    /// List or delete what agents remember of a user
    #[command(after_help = example("memories delete --user ann --agent support"))]
    Memories(Memories),
    /// Write out an image or a PDF of a run
    #[command(after_help = example("attachment r1 scan.pdf > scan.pdf"))]
    Attachment {
        /// The run
        id: String,
        /// The attachment's name, or the start of its id
        name: String,
    },
    /// Print a run's journal as JSON Lines
    #[command(after_help = example("events r1 --after 10 --follow"))]
    Events {
        /// The run
        id: String,
        /// Begin after this entry
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        after: u64,
        /// Keep printing until the run ends
        #[arg(long)]
        follow: bool,
    },
    /// Print all of a run, for `replay` to read
    #[command(after_help = example("export r1 > r1.jsonl"))]
    Export {
        /// The run
        id: String,
    },
    /// Run a recorded run again with no calls, and say whether it does the same
    #[command(after_help = example("replay r1.jsonl --file flow.yaml"))]
    Replay {
        /// A run's id, a file written by `export`, or a folder of those
        #[arg(value_name = "ID|PATH")]
        run: String,
        /// Replay against this file [default: the run's own copy]
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// Run the cases of test files, with stand-ins for tools and nothing stored
    #[command(after_help = example("test . --crashes --junit results.xml"))]
    Test(Test),
    /// Print a test file whose case is a stored run
    #[command(after_help = example("case r1 --script > refund.test.yaml"))]
    Case(Case),
    /// Start a run that reuses another's results wherever its requests are the same
    #[command(after_help = example("fork r1 --file flow.yaml --from review"))]
    Fork(Fork),
    /// Remove runs that have ended
    #[command(after_help = example("rm r1 r2"))]
    Rm {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Remove old runs that have ended, except those with a call in doubt
    #[command(after_help = example("prune --older-than 30d"))]
    Prune {
        /// Since the run ended, as in 30d
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        older_than: Duration,
    },
    /// Remove a user's runs, conversations, memories and tokens
    #[command(after_help = example("forget --user ann"))]
    Forget {
        #[arg(long, value_name = "NAME")]
        user: String,
    },
    /// Create, list or revoke the tokens of named people
    #[command(subcommand, after_help = example("tokens create ann --role approver --group finance --expires 90d"))]
    Tokens(Tokens),
    /// Write a file to begin from
    #[command(after_help = example("init flow invoices.yaml"))]
    Init {
        #[arg(default_value = "agent")]
        kind: Starter,
        /// [default: KIND.yaml]
        file: Option<PathBuf>,
    },
    /// Serve files over HTTP, with their triggers, a web UI and a worker
    #[command(after_help = example("serve flows --listen 127.0.0.1:8000"))]
    Serve(Serve),
    /// Serve files as MCP tools, on standard input and output
    #[command(after_help = example("mcp flows --user ann"))]
    Mcp(Mcp),
    /// Drive whatever runs are due, with no HTTP
    #[command(after_help = example("worker --concurrency 32"))]
    Worker(WorkerOptions),
    /// List the processes that are alive, and the runs that they hold
    #[command(after_help = example("workers --json"))]
    Workers,
    /// Copy a SQLite store to a file, even while it is in use
    #[command(after_help = example("backup monday.db"))]
    Backup {
        /// A file that does not exist yet
        file: PathBuf,
    },
    /// Copy a SQLite store, with its waiting runs, into PostgreSQL
    #[command(after_help = example("migrate --to postgres://localhost/stepkeep"))]
    Migrate {
        /// An empty store
        #[arg(long, value_name = "URL")]
        to: String,
    },
    /// Find the faults in files without running them
    #[command(after_help = example("check flow.yaml agent.yaml"))]
    Check {
        /// Agents, flows, teams and tests, folders of them, or Python files
        #[arg(required = true, value_name = "PATH")]
        files: Vec<PathBuf>,
        /// Implementations for function tools
        #[arg(long, value_name = "FILE")]
        tools: Option<PathBuf>,
    },
    /// Draw a flow, or a stored run
    #[command(after_help = example("graph flow.yaml --format svg > flow.svg"))]
    Graph {
        #[arg(required_unless_present = "run")]
        file: Option<PathBuf>,
        /// Draw this run, with how far it has come
        #[arg(long, value_name = "ID", conflicts_with = "file")]
        run: Option<String>,
        #[arg(long, default_value = "mermaid")]
        format: Format,
    },
    /// List pools, and ask each endpoint whether it is there
    #[command(after_help = example("models ollama:qwen3"))]
    Models {
        /// Pools or models [default: every pool, and the default model]
        #[arg(value_name = "MODEL")]
        names: Vec<String>,
    },
    /// Sign in to an MCP server that wants OAuth
    #[command(after_help = example("login https://mcp.example.com/mcp"))]
    Login(Login),
    /// Forget the login for an MCP server
    #[command(after_help = example("logout https://mcp.example.com/mcp"))]
    Logout {
        /// Its name in .mcp.json, or its URL
        server: String,
    },
    /// Print a JSON Schema of flow, agent and test files, for editors
    #[command(after_help = example("schema > stepkeep.schema.json"))]
    Schema,
    /// Print a script by which a shell completes commands and options
    #[command(after_help = example("completions bash > ~/.local/share/bash-completion/completions/stepkeep"))]
    Completions { shell: Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Starter {
    Agent,
    Flow,
    Team,
}

#[derive(clap::Args)]
pub(crate) struct Login {
    /// Its name in .mcp.json, or its URL
    pub(crate) server: String,
    /// A scope to ask for, beside those of the last login [default: those that the server asks for]
    #[arg(long)]
    pub(crate) scope: Vec<String>,
    /// The id of an app that you have registered, or the URL of its metadata [default: it registers itself]
    #[arg(long, value_name = "ID")]
    pub(crate) client_id: Option<String>,
    /// The variable that holds that app's secret
    #[arg(long, value_name = "NAME", requires = "client_id")]
    pub(crate) client_secret_env: Option<String>,
    /// The browser comes back to `/callback` on this port of 127.0.0.1 [default: any free port]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub(crate) port: u16,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Mermaid,
    Dot,
    Svg,
}

pub(crate) fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "stepkeep", &mut script);
    String::from_utf8_lossy(&script).into()
}

fn example(arguments: &str) -> String {
    format!("Example:\n  stepkeep {arguments}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_an_example_that_its_command_accepts() {
        let root = Args::command();
        for command in root.get_subcommands().chain([&root]) {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has none")).to_string();
            let words = shlex::split(help.lines().nth(1).unwrap().split('>').next().unwrap()).unwrap();
            assert!(words[..2].contains(&command.get_name().into()), "{help}");
            root.clone().try_get_matches_from(words).unwrap();
        }
    }
}
