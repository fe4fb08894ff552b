use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use stepkeep_core::{Failure, TryError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use crate::watchdog::{Stop, Watchdog};
use crate::{Bounds, Output, failure};

/// How much of the end of standard error is kept for the error message.
const ERROR_TAIL: usize = 16 << 10;

/// How long output may go on after the exit, from a child that the command left running.
const OUTPUT_GRACE: Duration = Duration::from_millis(500);

/// A program, run without a shell and with no environment but `env`.
pub struct Command {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub folder: PathBuf,
    pub stdin: String,
    pub exit_codes: ExitCodes,
}

/// What a program's author says that its exit codes mean. Any other but 0 is a definite failure.
#[derive(Clone, Default)]
pub struct ExitCodes {
    /// It cannot tell whether its work was done.
    pub unknown: Vec<u8>,
    /// It did nothing, and may succeed later. If any is listed, no other failure is tried again.
    pub try_later: Vec<u8>,
}

/// Kills a command and all its children, if its call is dropped or this process dies before it has exited.
pub(crate) struct Group {
    leader: Option<u32>,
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

/// The end of what a process has said.
#[derive(Default)]
pub(crate) struct Tail(Vec<u8>);

impl Tail {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(ERROR_TAIL)..]);
        self.0.drain(..self.0.len().saturating_sub(ERROR_TAIL));
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim().into()
    }
}

/// Starts a program with all three of its streams piped.
pub(crate) fn spawn(
    argv: &[String],
    env: Vec<(String, String)>,
    folder: &Path,
    stop: Stop,
) -> Result<(Child, Group), Failure> {
    let (program, arguments) = argv.split_first().ok_or_else(|| failure("the command is empty"))?;
    let mut command =
        tokio::process::Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    let mut watchdog = Watchdog::start(stop);
    let is_left_to_watchdog = stop == Stop::Gently && watchdog.is_some();
    command.args(arguments).env_clear().envs(env).current_dir(folder).kill_on_drop(!is_left_to_watchdog);
    // In a group of its own, it is spared the terminal's Ctrl+C and can finish a write.
    #[cfg(unix)]
    command.process_group(0);
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let child =
        spawned.map_err(|error| failure(format!("cannot start `{program}` in {}: {error}", folder.display())))?;
    if let Some((watchdog, leader)) = watchdog.as_mut().zip(child.id()) {
        watchdog.watch(leader);
    }
    let group = Group { leader: if is_left_to_watchdog { None } else { child.id() }, _watchdog: watchdog };
    Ok((child, group))
}

impl Command {
    /// Its three pipes and a handle on its process, and its watchdog's pipe and handle.
    pub const OPEN_FILES: u32 = 6;

    pub async fn run(self, bounds: Bounds) -> Result<Output, TryError> {
        let (mut child, mut group) = spawn(&self.argv, self.env, &self.folder, Stop::AtOnce)?;
        let program = &self.argv[0];
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());

        let (mut output, mut errors) = (Output::default(), Tail::default());
        let exit = bounds.in_time(async {
            let mut talk = pin!(async {
                let write = async {
                    if let Some(mut stdin) = stdin {
                        // A command need not read its input.
                        let _ = stdin.write_all(self.stdin.as_bytes()).await;
                    }
                };
                tokio::join!(
                    write,
                    drain(stdout, |bytes| output.push(bytes, bounds.max_output)),
                    drain(stderr, |bytes| errors.push(bytes))
                );
            });
            let (exit, has_talked) = tokio::select! {
                exit = child.wait() => (exit, false),
                () = &mut talk => (child.wait().await, true),
            };
            group.leader = None;
            if !has_talked {
                let _ = tokio::time::timeout(OUTPUT_GRACE, talk).await;
            }
            exit.map_err(|error| TryError::Unanswered(failure(format!("lost track of `{program}`: {error}"))))
        });
        let exit = exit.await?;
        if exit.success() {
            return Ok(output);
        }
        // A test runner, for one, says what failed on its standard output.
        let mut printed = Tail::default();
        printed.push(&output.bytes);
        Err(failed(program, exit, &self.exit_codes, [errors.text(), printed.text()].join("\n").trim()))
    }
}

pub(crate) async fn drain(pipe: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&[u8])) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 16 << 10]) else { return };
    while let Ok(len @ 1..) = pipe.read(&mut buffer).await {
        take(&buffer[..len]);
    }
}

fn failed(program: &str, exit: ExitStatus, meanings: &ExitCodes, said: &str) -> TryError {
    let said = Some(said).filter(|said| !said.is_empty()).map(|said| format!(": {said}")).unwrap_or_default();
    match exit.code() {
        Some(code) => {
            let failure =
                failure(format!("`{program}` exited with status {code}{said}")).with_status(code.try_into().ok());
            let is_in = |codes: &[u8]| codes.iter().any(|listed| i32::from(*listed) == code);
            if is_in(&meanings.unknown) {
                TryError::Unanswered(failure)
            } else if meanings.try_later.is_empty() || is_in(&meanings.try_later) {
                TryError::Transient { failure, after: None }
            } else {
                TryError::Final(failure)
            }
        }
        None => TryError::Unanswered(failure(format!("`{program}` was ended by {exit}{said}"))),
    }
}
