//! Standard error as a log, with a few lines under it that are drawn again and again.

use std::io::IsTerminal;
use std::time::Duration;

use console::{Term, truncate_str};
use parking_lot::Mutex;

use super::to_stderr;

/// How often the live lines are drawn.
pub(crate) const FRAME: Duration = Duration::from_millis(80);

pub(crate) struct Screen {
    /// `--json` was given.
    is_quiet: bool,
    /// Standard error is a terminal on which lines can be redrawn.
    is_live: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many live lines are on the screen.
    drawn: usize,
    /// Lines of the log that are not yet written.
    pending: Vec<String>,
    /// A question is on the screen.
    is_held: bool,
    download: Option<String>,
}

impl Screen {
    pub(crate) fn new(is_quiet: bool) -> Self {
        let is_live =
            !is_quiet && std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { is_quiet, is_live, state: Mutex::default() }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.is_live
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.is_quiet
    }

    /// In rows and columns.
    pub(super) fn size() -> (usize, usize) {
        let (rows, columns) = Term::stderr().size();
        (rows.into(), usize::from(columns).max(20))
    }

    /// Adds a line to the log. On a live screen, it appears with the next frame.
    pub(crate) fn log(&self, line: String) {
        if !self.is_quiet {
            self.state.lock().pending.push(line);
        }
        if !self.is_live {
            self.clear();
        }
    }

    pub(super) fn draw(&self, mut lines: Vec<String>) {
        let mut state = self.state.lock();
        lines.extend(state.download.clone());
        state.draw(&lines);
    }

    /// Writes the log out, and takes the live lines away.
    pub(crate) fn clear(&self) {
        self.state.lock().draw(&[]);
    }

    /// Keeps all else off the screen while a question is on it.
    pub(super) fn hold(&self, is_held: bool) {
        self.clear();
        self.state.lock().is_held = is_held;
    }

    #[cfg(feature = "local")]
    pub(crate) fn download(&self, what: &str, done: u64, total: Option<u64>) {
        let size = total.map(|total| format!(" of {}", total / 1_000_000)).unwrap_or_default();
        let line = format!("  {} {}{size} MB  {what}", bar(done, total.unwrap_or(u64::MAX)), done / 1_000_000);
        let is_under_way = total.is_none_or(|total| done < total);
        let is_new = std::mem::replace(&mut self.state.lock().download, is_under_way.then_some(line)).is_none();
        if is_new && is_under_way && total.is_none_or(|total| total > 10_000_000) {
            self.log(format!("Downloading {what}; this happens once."));
        }
    }
}

impl State {
    fn draw(&mut self, lines: &[String]) {
        if self.is_held {
            return;
        }
        let mut frame = if self.drawn > 0 { format!("\r\x1b[{}A\x1b[J", self.drawn) } else { String::new() };
        frame.extend(self.pending.drain(..).map(|line| line + "\n"));
        frame.extend(lines.iter().map(|line| format!("{}\n", truncate_str(line, Screen::size().1 - 1, "…"))));
        self.drawn = lines.len();
        to_stderr(&frame);
    }
}

pub(super) fn bar(done: u64, total: u64) -> String {
    const WIDTH: usize = 20;
    let filled = (done as f64 / total.max(1) as f64 * WIDTH as f64) as usize;
    "█".repeat(filled.min(WIDTH)) + &"░".repeat(WIDTH.saturating_sub(filled))
}
