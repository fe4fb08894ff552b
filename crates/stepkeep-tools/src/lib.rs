//! One try at a built-in tool. Whether, when and how often to try is the engine's business.

mod command;
mod files;
mod http;
mod mcp;
mod oauth;
mod output;
mod program;
mod sandbox;
mod shell;
mod watchdog;

use std::path::Path;
use std::time::Duration;

pub use self::http::{Body, Content, HttpAnswer, HttpCall, basic_auth, form_pairs};
pub use command::{Command, ExitCodes};
pub use files::{FileTool, Files};
pub use mcp::{
    Elicitation, LoginError, LoginOptions, Logins, McpReply, McpResult, McpServer, McpServers, PendingLogin, Transport,
};
pub use oauth::{ClientCredentials, Tokens};
pub use output::Output;
pub use program::Program;
pub use sandbox::{Sandbox, SandboxError};
pub use shell::{ShellEnd, ShellResult, run_shell, shell_argv};
use stepkeep_core::{Failure, FailureKind, TryError, format_duration};

/// What one try may take.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub timeout: Duration,
    /// In bytes. What comes after is never held.
    pub max_output: usize,
    /// The same, for an answer that may be an image or a PDF.
    pub max_media: usize,
}

impl Bounds {
    pub const fn new(timeout: Duration, max_output: usize) -> Self {
        Self { timeout, max_output, max_media: max_output }
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, TryError>>) -> Result<T, TryError> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(|_| {
            let message = format!("it timed out after {}", format_duration(self.timeout));
            Err(TryError::Unanswered(Failure::new(FailureKind::Timeout, message)))
        })
    }
}

fn failure(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Tool, message)
}

/// Whether `path` is `file`, or begins with its name as `store.db-wal` does.
fn is_named_after(path: &Path, file: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(file.as_os_str().as_encoded_bytes())
}
