//! The arguments of the commands that are about people: `tokens`, `memories` and `conversations`.

use std::time::Duration;

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use stepkeep_core::parse_duration;
use stepkeep_runtime::Role;

use super::example;

#[derive(Subcommand)]
pub(crate) enum Tokens {
    /// Make a person's token, and print it once
    #[command(after_help = example("tokens create ann --role approver --group finance --expires 90d"))]
    Create(NewToken),
    /// List the named tokens
    #[command(after_help = example("tokens list --json"))]
    List,
    /// End a person's token, sessions and links, at once on every server
    #[command(after_help = example("tokens revoke ann"))]
    Revoke { name: String },
}

#[derive(clap::Args)]
pub(crate) struct NewToken {
    /// It goes on record with all that they do
    pub(crate) name: String,
    /// What they may do
    #[arg(long, value_parser = role())]
    pub(crate) role: Role,
    /// A group that `approvers` can name
    #[arg(long = "group", value_name = "NAME")]
    pub(crate) groups: Vec<String>,
    /// How long it works, as in 90d [default: until it is revoked]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) expires: Option<Duration>,
    /// For a user: a flow that they can start and see [default: all]
    #[arg(long = "flow", value_name = "NAME")]
    pub(crate) flows: Vec<String>,
    /// For a user: the context of their runs
    #[arg(long, value_name = "JSON|@FILE")]
    pub(crate) context: Option<String>,
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::ALL.map(Role::name)).try_map(|name| serde_json::from_value(name.into()))
}

#[derive(clap::Args)]
pub(crate) struct Memories {
    #[arg(default_value = "list")]
    pub(crate) action: MemoryAction,
    /// Whose they are. `delete` needs it [default: user]
    #[arg(long, value_name = "NAME", required_if_eq("action", "delete"))]
    pub(crate) user: Option<String>,
    /// Only those of this agent
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Only this one
    #[arg(long)]
    pub(crate) id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum MemoryAction {
    List,
    Delete,
}

#[derive(clap::Args)]
pub(crate) struct Conversations {
    #[arg(default_value = "list")]
    pub(crate) action: ConversationAction,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// Only those on this topic
    #[arg(long, value_name = "NAME")]
    pub(crate) topic: Option<String>,
    /// Only those that this agent or role keeps
    #[arg(long, value_name = "NAME")]
    pub(crate) owner: Option<String>,
    /// Only those with this party
    #[arg(long, value_name = "NAME")]
    pub(crate) remote: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ConversationAction {
    List,
    Show,
    Delete,
}
