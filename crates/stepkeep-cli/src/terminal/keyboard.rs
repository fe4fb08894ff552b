//! Asking a gate of the person at the terminal.

use std::io::IsTerminal;
use std::sync::Arc;

use console::style;
use stepkeep_core::{Data, Decision, GateKind, json};
use stepkeep_engine::GateReport;
#[cfg(unix)]
use tokio::net::unix::pipe::Receiver;

use super::outcome::gate_lines;
use super::{Screen, error, to_stderr};

pub(crate) struct Keyboard<'a> {
    screen: &'a Screen,
}

/// Holds the screen for as long as a question is on it.
struct Question<'a> {
    screen: &'a Screen,
    is_open: bool,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if self.is_open {
            to_stderr("\n");
        }
        self.screen.hold(false);
    }
}

impl<'a> Keyboard<'a> {
    /// `None` if there is no person at a terminal to ask.
    pub(crate) fn new(screen: &'a Screen) -> Option<Self> {
        let is_attended = !screen.is_quiet() && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        is_attended.then_some(Self { screen })
    }

    /// `None` if the person leaves it for later.
    pub(crate) async fn ask(&self, gate: GateReport) -> Option<Decision> {
        self.screen.hold(true);
        let mut question = Question { screen: self.screen, is_open: true };
        to_stderr(&format!("\n{}\n", gate_lines(&gate).join("\n")));
        let choices: &[&str] = match gate.kind {
            GateKind::Approval if gate.arguments.is_some() => &["approve", "edit", "reject", "later"],
            GateKind::Question if gate.schema.is_some() => &["value", "reject", "later"],
            GateKind::Question if gate.is_yes_or_no => &["approve", "reject", "later"],
            GateKind::Question => &["approve", "value", "reject", "later"],
            GateKind::InDoubt => &["send it again", "it happened", "not done", "later"],
            GateKind::Undo => &["undo it", "done by hand", "keep the call", "later"],
            GateKind::Tool => &["value", "reject", "later"],
            GateKind::Approval | GateKind::Budget | GateKind::Event => &["approve", "reject", "later"],
        };
        let decision = match self.choose(choices).await? {
            "approve" | "send it again" | "undo it" => Some(Decision::Approve { args: None }),
            "done by hand" => Some(Decision::Answer { value: Arc::new(true.into()) }),
            "edit" => Some(Decision::Approve { args: Some(self.arguments().await?) }),
            "value" | "it happened" => Some(Decision::Answer { value: self.value(&gate).await? }),
            "reject" | "not done" | "keep the call" => {
                let reason = self.line("reason (optional)").await?;
                Some(Decision::Reject { reason: if reason.is_empty() { None } else { Some(reason) } })
            }
            _ => None,
        };
        question.is_open = false;
        decision
    }

    async fn choose<'c>(&self, choices: &[&'c str]) -> Option<&'c str> {
        let shown: Vec<_> = choices
            .iter()
            .map(|choice| format!("[{}]{}", style(&choice[..1]).for_stderr().bold(), &choice[1..]))
            .collect();
        loop {
            let typed = self.line(&shown.join(", ")).await?.to_lowercase();
            if let Some(choice) = choices.iter().find(|choice| !typed.is_empty() && choice.starts_with(&typed)) {
                return Some(choice);
            }
            to_stderr("  Type the letter in brackets.\n");
        }
    }

    async fn arguments(&self) -> Option<Data> {
        loop {
            match json::parse(&self.line("arguments, as JSON").await?) {
                Ok(arguments) => return Some(Arc::new(arguments)),
                Err(fault) => error(&format!("that is not valid JSON: {fault}")),
            }
        }
    }

    async fn value(&self, gate: &GateReport) -> Option<Data> {
        let typed = self.line("value (JSON or text)").await?;
        let wants_text = gate.schema.as_ref().is_some_and(|schema| schema["type"] == "string");
        let value = match json::parse(&typed) {
            Ok(value) if value.is_string() || !wants_text => value,
            _ => typed.into(),
        };
        Some(Arc::new(value))
    }

    /// `None` at the end of input.
    async fn line(&self, prompt: &str) -> Option<String> {
        // What was typed before a question was shown must not answer it.
        #[cfg(unix)]
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        to_stderr(&format!("  {prompt}: "));
        // Nothing reads until a line is there, so a question that is withdrawn leaves no reader behind.
        #[cfg(unix)]
        Receiver::from_owned_fd_unchecked(rustix::io::fcntl_dupfd_cloexec(std::io::stdin(), 0).ok()?)
            .ok()?
            .readable()
            .await
            .ok()?;
        let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
        Some(line.ok()??.ok()?.trim().to_owned())
    }
}
