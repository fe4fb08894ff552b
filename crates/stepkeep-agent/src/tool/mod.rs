//! A tool as its author declared it. `call` sees one call through, and `send` makes one try.

mod call;
mod send;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_core::{Failure, FailureKind, Impact, TryError, did_you_mean, json};
use stepkeep_engine::{Approval, Flow, Retry, Try};
use stepkeep_expr::Template;
use stepkeep_http::Method;
use stepkeep_schema::Schema;
use stepkeep_tools::{FileTool, McpServer};

pub(crate) use self::send::shortened;
use crate::{Chain, Mcp, Messenger};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Option<Schema>,
    pub action: Action,
    pub effect: Impact,
    pub idempotent: bool,
    pub idempotency_key: Option<Template>,
    pub timeout: Duration,
    pub retry: Retry,
    pub approval: Approval,
    pub approval_timeout: Option<Duration>,
    pub parse: bool,
    /// In bytes. The default depends on the [`Caller`].
    pub max_output: Option<usize>,
    /// How long a result serves equal calls.
    pub cache: Option<Duration>,
}

/// One try at a tool that the host program implements.
pub type Function = dyn Fn(Try) -> BoxFuture<'static, Result<Value, TryError>> + Send + Sync;

#[derive(Clone)]
pub enum Action {
    Http {
        method: Method,
        endpoint: Template,
        headers: Vec<(String, Template)>,
        token: Option<TokenFile>,
    },
    Command {
        argv: Vec<Template>,
        env: Vec<(String, Template)>,
        folder: PathBuf,
    },
    /// A step's own command. Its request is `{"argv", "args"}`, so the journal holds what was run.
    Step {
        env: Vec<(String, Template)>,
        folder: PathBuf,
    },
    Files {
        root: PathBuf,
        tool: FileTool,
    },
    Function(Arc<Function>),
    Chain(Chain),
    /// Stands for all the tools of a server, until it has been asked for them.
    McpServer(Mcp),
    McpTool {
        server: Option<Arc<McpServer>>,
        name: String,
    },
    /// The tool of this name among these, once their servers have been asked.
    Listed(Arc<Vec<Tool>>),
    /// Another agent or flow, as a child run.
    Child(Arc<dyn Flow>),
    Message(Arc<Messenger>),
    /// It has no implementation, and whoever runs the flow gives its result.
    Unbound,
}

/// A credential that is read for each call, since such files are rotated.
#[derive(Clone)]
pub struct TokenFile {
    pub path: PathBuf,
    pub header: &'static str,
    pub prefix: &'static str,
}

impl TokenFile {
    pub fn read(&self) -> Result<String, Failure> {
        let is_small_file = self.path.metadata().map(|found| found.is_file() && found.len() <= 1 << 16);
        let read = is_small_file.and_then(|fits| match fits {
            true => std::fs::read_to_string(&self.path),
            false => Err(std::io::Error::other("it is not a file of up to 64 KiB")),
        });
        let unreadable = |error| {
            Failure::new(FailureKind::Tool, format!("cannot read the token in {}: {error}", self.path.display()))
        };
        Ok(read.map_err(unreadable)?.trim_start_matches('\u{FEFF}').trim().into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Model,
    Step,
}

impl Caller {
    fn max_output(self) -> usize {
        match self {
            Self::Model => 100_000,
            Self::Step => 16 << 20,
        }
    }
}

impl Tool {
    /// A tool with the defaults of its kind.
    pub fn new(name: impl Into<String>, action: Action) -> Self {
        let effect = match &action {
            Action::Http { method: Method::GET | Method::HEAD, .. } => Impact::Read,
            Action::Files { tool, .. } => tool.effect(),
            // The calls inside it are judged one by one.
            Action::Chain(_) | Action::Child(_) | Action::Message(_) | Action::McpServer(_) | Action::Listed(_) => {
                Impact::Read
            }
            _ => Impact::Destructive,
        };
        let tool = Self {
            name: name.into(),
            description: String::new(),
            parameters: None,
            action,
            effect,
            idempotent: false,
            idempotency_key: None,
            timeout: DEFAULT_TIMEOUT,
            retry: Retry::ONCE,
            approval: Approval::ByMode,
            approval_timeout: None,
            parse: true,
            max_output: None,
            cache: None,
        };
        tool.with_effect(effect, None)
    }

    /// Also sets the defaults that follow from these.
    pub fn with_effect(self, effect: Impact, idempotent: Option<bool>) -> Self {
        let idempotent = idempotent.unwrap_or(effect.is_read());
        let retry =
            if idempotent && matches!(self.action, Action::Http { .. }) { Retry::times(3) } else { Retry::ONCE };
        Self { effect, idempotent, retry, ..self }
    }
}

/// A name that every provider takes.
pub fn portable(name: &str) -> String {
    let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    lead.into_iter()
        .chain(name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }))
        .take(64)
        .collect()
}

/// By its own name, or by the one that models know it by.
pub(crate) fn find<'a>(tools: &'a [Tool], name: &str) -> Result<&'a Tool, Failure> {
    let found = tools
        .iter()
        .find(|tool| tool.name == name)
        .or_else(|| tools.iter().find(|tool| portable(&tool.name) == portable(name)));
    found.ok_or_else(|| {
        let hint = did_you_mean(name, tools.iter().map(|tool| tool.name.as_str()));
        Failure::new(FailureKind::Tool, format!("there is no tool `{}`; {hint}", json::excerpt(name, 100)))
    })
}
