//! Ending a command when this process dies, however it dies.

use std::io::{PipeWriter, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Its standard input ends when the system closes the other end, which only this process holds.
const AT_ONCE: &str = r#"read -r group && ! read -r _ && kill -s KILL -- "-$group""#;

/// The same, but the group's leader has two seconds to exit by itself, and then the group has one after SIGTERM.
const GENTLY: &str = r#"read -r group || exit; read -r _
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$group" || break; sleep 0.2; done
kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group""#;

/// How a program is ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    AtOnce,
    /// For a server, which exits when its input is closed.
    Gently,
}

/// A shell that kills a process group once this process is gone. Dropping it spares a group that is to be stopped
/// at once, and sets the shell to work on any other.
pub(crate) struct Watchdog {
    shell: Child,
    input: PipeWriter,
    stop: Stop,
}

impl Watchdog {
    /// `None` on a system with no shell.
    pub(crate) fn start(stop: Stop) -> Option<Self> {
        let (reader, input) = std::io::pipe().ok()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", if stop == Stop::Gently { GENTLY } else { AT_ONCE }]).env_clear().current_dir("/");
        // In a group of its own, it outlives a signal to this process's group.
        #[cfg(unix)]
        shell.process_group(0);
        Some(Self { shell: shell.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?, input, stop })
    }

    pub(crate) fn watch(&mut self, group: u32) {
        let _ = writeln!(self.input, "{group}");
    }
}

impl Drop for Watchdog {
    /// This comes before its input is closed.
    fn drop(&mut self) {
        if self.stop == Stop::AtOnce {
            let _ = self.shell.start_kill();
        }
    }
}
