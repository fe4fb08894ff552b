//! All that is written for people and scripts. Results go to standard output, and the rest to
//! standard error.

mod invisible;
mod keyboard;
mod outcome;
mod progress;
mod screen;
mod streams;
pub(crate) mod test_results;
mod text;
mod timeline;

use std::io::{self, BufWriter, ErrorKind, Stdout, Write};
use std::sync::OnceLock;

use console::style;
use serde::Serialize;
use stepkeep_core::Secrets;
use stepkeep_manifest::Diagnostics;

pub(crate) use self::invisible::reveal;
pub(crate) use self::keyboard::Keyboard;
pub(crate) use self::outcome::{conclude, conclude_detached, describe, note_fix};
pub(crate) use self::progress::Progress;
pub(crate) use self::screen::{FRAME, Screen};
pub(crate) use self::streams::{save_modes, take_standard_streams};
use self::text::{brief, columns};
pub(crate) use self::text::{clean, counted, diff, dollars, rounded};
pub(crate) use self::timeline::Timeline;
use crate::error::{Error, Exit};

static SECRETS: OnceLock<Secrets> = OnceLock::new();

/// Keeps these out of standard error from now on.
pub(crate) fn redact_from_stderr(secrets: Secrets) {
    let _ = SECRETS.set(secrets);
}

/// Standard output. If its reader closes the pipe, as `head` does, that is no error, and later writes are dropped.
pub(crate) struct StandardOutput(Option<BufWriter<Stdout>>);

impl StandardOutput {
    pub(crate) fn new() -> Self {
        Self(Some(BufWriter::new(io::stdout())))
    }

    pub(crate) fn write_line(&mut self, line: &str) -> Result<(), Error> {
        self.attempt(|out| writeln!(out, "{line}"))
    }

    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        self.attempt(BufWriter::flush)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_none()
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<(), Error> {
        let Some(out) = &mut self.0 else { return Ok(()) };
        match write(out) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.0 = None,
            written => written.map_err(Error::Output)?,
        }
        Ok(())
    }
}

pub(crate) fn print(text: &str) -> Result<Exit, Error> {
    let mut out = StandardOutput::new();
    out.write_line(text)?;
    out.flush()?;
    Ok(Exit::Completed)
}

pub(crate) fn print_bytes(bytes: &[u8]) -> Result<Exit, Error> {
    let mut out = StandardOutput::new();
    out.attempt(|out| out.write_all(bytes))?;
    out.flush()?;
    Ok(Exit::Completed)
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<Exit, Error> {
    print(&serde_json::to_string(value).map_err(|error| Error::Output(error.into()))?)
}

pub(crate) fn print_table(head: &[&str], rows: Vec<Vec<String>>, if_empty: &str) -> Result<Exit, Error> {
    if rows.is_empty() {
        to_stderr(&format!("{if_empty}\n"));
        return Ok(Exit::Completed);
    }
    let rows = rows.into_iter().map(|row| row.iter().map(|cell| brief(cell, 130)).collect());
    let head = head.iter().map(|name| style(name).bold().to_string()).collect();
    print(&columns(&std::iter::once(head).chain(rows).collect::<Vec<_>>()).join("\n"))
}

fn to_stderr(text: &str) {
    let mut text = text.to_owned();
    if let Some(secrets) = SECRETS.get() {
        secrets.redact_text(&mut text);
    }
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn error_line(message: &str) -> String {
    format!("{}: {}", style("error").for_stderr().red().bold(), clean(message))
}

pub(crate) fn error(message: &str) {
    to_stderr(&(error_line(message) + "\n"));
}

pub(crate) fn report(cause: &Error) {
    match cause {
        Error::Runtime(stepkeep_runtime::Error::File(diagnostics)) => {
            diagnose(diagnostics);
            error(&format!("stopped at {}", counted(diagnostics.errors() as u64, "error")));
        }
        Error::Runtime(stepkeep_runtime::Error::MissingRequirements(missing)) => {
            for requirement in missing {
                error(requirement);
            }
        }
        other => error(&other.to_string()),
    }
}

pub(crate) fn warn(message: &str) {
    to_stderr(&format!("{}: {}\n", style("warning").for_stderr().yellow().bold(), clean(message)));
}

pub(crate) fn note(message: &str) {
    to_stderr(&format!("{}: {}\n", style("note").for_stderr().cyan().bold(), clean(message)));
}

pub(crate) fn diagnose(diagnostics: &Diagnostics) {
    to_stderr(&diagnostics.render(console::colors_enabled_stderr()));
}
