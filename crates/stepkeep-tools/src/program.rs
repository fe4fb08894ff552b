//! Starting a program, for a command, a shell or an MCP server.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use stepkeep_core::Failure;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;

use crate::watchdog::{Stop, Watchdog};
use crate::{Sandbox, failure};

/// How long output may go on after the exit, from a child that the program left running.
pub(crate) const OUTPUT_GRACE: Duration = Duration::from_millis(500);

/// It is run without a shell, and with no environment but `env`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Program {
    pub argv: Vec<String>,
    /// Of two with one name, the later counts.
    pub env: Vec<(String, String)>,
    pub folder: PathBuf,
    pub sandbox: Option<Sandbox>,
}

/// Kills a program and all its children, if its call is dropped or this process dies before it has exited.
pub(crate) struct Group {
    pub(crate) leader: Option<u32>,
    _watchdog: Option<Watchdog>,
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.leader.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

impl Program {
    /// Its three pipes and a handle on its process, and its watchdog's pipe and handle.
    pub const OPEN_FILES: u32 = 6;

    /// With all three of its streams piped.
    pub(crate) fn spawn(&self, stop: Stop) -> Result<(Child, Group), Failure> {
        let (program, arguments) = self.argv.split_first().ok_or_else(|| failure("the command is empty"))?;
        let mut command = tokio::process::Command::new(if program.contains('/') {
            self.folder.join(program)
        } else {
            program.into()
        });
        let mut watchdog = Watchdog::start(stop);
        let is_left_to_watchdog = stop == Stop::Gently && watchdog.is_some();
        command.args(arguments).env_clear().current_dir(&self.folder).kill_on_drop(!is_left_to_watchdog);
        for (name, value) in &self.env {
            match &self.sandbox {
                Some(sandbox) if name == "PATH" => command.env(name, sandbox.usable_path(value)),
                _ => command.env(name, value),
            };
        }
        // In a group of its own, it is spared the terminal's Ctrl+C and can finish a write.
        #[cfg(unix)]
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = match &self.sandbox {
            None => command.spawn(),
            Some(sandbox) => {
                let runtime = tokio::runtime::Handle::current();
                let spawn = move || {
                    let _in_runtime = runtime.enter();
                    command.spawn()
                };
                sandbox.run(spawn).map_err(|error| failure(error.to_string()))?
            }
        };
        let child = spawned.map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::ArgumentListTooLong => {
                    "; an argument can have 128 KiB, so write long text to a file in parts"
                }
                ErrorKind::NotFound | ErrorKind::PermissionDenied if self.sandbox.is_some() => {
                    "; in a sandbox, its folder may have to be `readable`"
                }
                _ => "",
            };
            failure(format!("cannot start `{program}` in {}: {error}{hint}", self.folder.display()))
        })?;
        if let Some((watchdog, leader)) = watchdog.as_mut().zip(child.id()) {
            watchdog.watch(leader);
        }
        let group = Group { leader: if is_left_to_watchdog { None } else { child.id() }, _watchdog: watchdog };
        Ok((child, group))
    }

    /// Lets it write in this folder, and has it take that for its home and for its temporary files.
    pub fn with_scratch_folder(mut self, folder: PathBuf) -> Self {
        self.env.retain(|(name, _)| name != "HOME");
        self.env.splice(..0, ["HOME", "TMPDIR"].map(|name| (name.into(), folder.to_string_lossy().into())));
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.writable.push(folder);
        }
        self
    }
}

pub(crate) async fn drain(pipe: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&[u8])) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 16 << 10];
    while let Ok(len @ 1..) = pipe.read(&mut buffer).await {
        take(&buffer[..len]);
    }
}
