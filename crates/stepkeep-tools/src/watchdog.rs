//! Ending a command when this process dies, however it dies.

use std::io::{PipeWriter, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Its standard input ends when the system closes the other end, which only this process holds.
const SCRIPT: &str = r#"read -r group && ! read -r _ && kill -s KILL -- "-$group""#;

/// A shell that kills a process group once this process is gone. Dropping it ends the shell, and spares the group.
pub(crate) struct Watchdog {
    shell: Child,
    input: PipeWriter,
}

impl Watchdog {
    /// `None` on a system with no shell.
    pub(crate) fn start() -> Option<Self> {
        let (reader, input) = std::io::pipe().ok()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().current_dir("/");
        // In a group of its own, it outlives a signal to this process's group.
        #[cfg(unix)]
        shell.process_group(0);
        Some(Self { shell: shell.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?, input })
    }

    pub(crate) fn watch(&mut self, group: u32) {
        let _ = writeln!(self.input, "{group}");
    }
}

impl Drop for Watchdog {
    /// This comes before its input is closed.
    fn drop(&mut self) {
        let _ = self.shell.start_kill();
    }
}
