//! One command in a shell. However it ends, that is its result.

use std::path::Path;
use std::pin::pin;
use std::process::ExitStatus;

use stepkeep_core::Failure;

use crate::program::{OUTPUT_GRACE, drain};
use crate::watchdog::Stop;
use crate::{Bounds, Output, Program};

pub struct ShellResult {
    pub end: ShellEnd,
    pub stdout: Output,
    pub stderr: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShellEnd {
    /// As a shell reports it: 128 and the number, for a signal.
    Exited(Option<i32>),
    TimedOut,
    Interrupted,
}

/// The words that start a shell on a command. Models write for Bash.
pub fn shell_argv(command: &str) -> Vec<String> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    [shell, "-c", command].map(String::from).into()
}

/// Whatever it has left running in the background ends with it. An error means that it has not begun.
pub async fn run_shell(
    shell: Program,
    bounds: Bounds,
    interruption: impl Future<Output = ()>,
) -> Result<ShellResult, Failure> {
    let (mut child, group) = shell.spawn(Stop::AtOnce)?;
    drop(child.stdin.take());
    let (pipes, limit) = ((child.stdout.take(), child.stderr.take()), bounds.max_output / 2);
    let (mut stdout, mut stderr) = (Output::default(), Output::default());
    let end = {
        let mut reading = pin!(futures::future::maybe_done(async {
            tokio::join!(
                drain(pipes.0, |bytes| stdout.push_keeping_end(bytes, limit)),
                drain(pipes.1, |bytes| stderr.push_keeping_end(bytes, limit)),
            );
        }));
        let keep_reading = async {
            reading.as_mut().await;
            std::future::pending().await
        };
        let end = tokio::select! {
            biased;
            status = child.wait() => ShellEnd::Exited(status.ok().and_then(exit_code)),
            () = tokio::time::sleep(bounds.timeout) => ShellEnd::TimedOut,
            () = interruption => ShellEnd::Interrupted,
            never = keep_reading => never,
        };
        drop(group);
        let _ = tokio::time::timeout(OUTPUT_GRACE, reading).await;
        end
    };
    Ok(ShellResult { end, stdout, stderr })
}

fn exit_code(status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Some(128 + signal);
    }
    status.code()
}
