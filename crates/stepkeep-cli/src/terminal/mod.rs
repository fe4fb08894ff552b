//! All that is written for people and scripts. Results go to standard output, and the rest to
//! standard error.

mod invisible;
mod keyboard;
mod outcome;
mod progress;
mod screen;
pub(crate) mod test_results;
mod timeline;

use std::io::{self, BufWriter, ErrorKind, Stdout, Write};
use std::sync::OnceLock;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;
use stepkeep_core::{Secrets, format_duration, json};
use stepkeep_manifest::Diagnostics;

pub(crate) use self::invisible::reveal;
pub(crate) use self::keyboard::Keyboard;
pub(crate) use self::outcome::{conclude, conclude_detached, describe, note_fix};
pub(crate) use self::progress::Progress;
pub(crate) use self::screen::Screen;
pub(crate) use self::timeline::Timeline;
use crate::error::{Error, Exit};

static HIDDEN: OnceLock<Secrets> = OnceLock::new();

/// Keeps these out of standard error from now on.
pub(crate) fn hide(secrets: Secrets) {
    let _ = HIDDEN.set(secrets);
}

/// Returns what puts the terminal back as it is now, for a process that leaves in the middle of a line editor.
pub(crate) fn keep_modes() -> impl FnOnce() {
    #[cfg(unix)]
    let modes = rustix::termios::tcgetattr(io::stdin());
    move || {
        #[cfg(unix)]
        let _ =
            modes.map(|modes| rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &modes));
    }
}

/// Standard input and output, for a protocol alone. Whatever else writes to the one, as a tool's own child process may, reaches
/// standard error, and whatever reads the other finds it empty.
#[cfg(unix)]
pub(crate) fn take_standard_streams() -> io::Result<(tokio::fs::File, tokio::fs::File)> {
    use std::fs::File;
    use std::os::fd::AsFd;

    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((File::from(input).into(), File::from(output).into()))
}

#[cfg(not(unix))]
pub(crate) fn take_standard_streams() -> io::Result<(tokio::fs::File, tokio::fs::File)> {
    use std::fs::File;
    use std::os::windows::io::AsHandle;

    let (input, output) =
        (io::stdin().as_handle().try_clone_to_owned()?, io::stdout().as_handle().try_clone_to_owned()?);
    Ok((File::from(input).into(), File::from(output).into()))
}

/// Standard output. A reader that has left is no error: what follows is dropped.
pub(crate) struct Lines(Option<BufWriter<Stdout>>);

impl Lines {
    pub(crate) fn new() -> Self {
        Self(Some(BufWriter::new(io::stdout())))
    }

    pub(crate) fn write(&mut self, line: &str) -> Result<(), Error> {
        self.attempt(|out| writeln!(out, "{line}"))
    }

    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        self.attempt(BufWriter::flush)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_none()
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<(), Error> {
        match self.0.as_mut().map_or(Ok(()), write) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.0 = None,
            written => written.map_err(Error::Output)?,
        }
        Ok(())
    }
}

pub(crate) fn print(text: &str) -> Result<Exit, Error> {
    let mut lines = Lines::new();
    lines.write(text).and_then(|()| lines.flush()).map(|()| Exit::Completed)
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

fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .filter(|(_, width)| **width > 0)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn to_stderr(text: &str) {
    let mut text = text.to_owned();
    if let Some(secrets) = HIDDEN.get() {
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

/// Text from a model, a tool or a user, without what could move the cursor or reorder a line.
pub(crate) fn clean(text: &str) -> String {
    let is_command = |c: char| {
        (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_command, "\u{FFFD}")
}

/// The clean start of a text, on one line.
fn brief(text: &str, chars: usize) -> String {
    clean(&json::excerpt(text, chars))
}

/// `names` head the two sides. A text's lines are compared one by one.
pub(crate) fn diff(names: [&str; 2], old: Option<&Value>, new: Option<&Value>) -> String {
    let lines =
        |value: Option<&Value>| value.map(|value| format!("{value:#}\n").replace("\\n", "\\n\n")).unwrap_or_default();
    let diff = TextDiff::from_lines(lines(old), lines(new)).unified_diff().header(names[0], names[1]).to_string();
    let painted = diff.lines().map(clean).map(|line| match line.chars().next() {
        Some('-') => style(line).red().to_string(),
        Some('+') => style(line).green().to_string(),
        _ => line,
    });
    painted.collect::<Vec<_>>().join("\n")
}

pub(crate) fn dollars(cost: f64) -> String {
    format!("${cost:.4}")
}

/// In whole seconds, once it has any.
pub(crate) fn rounded(duration: Duration) -> String {
    format_duration(if duration.as_secs() > 0 { Duration::from_secs(duration.as_secs()) } else { duration })
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
