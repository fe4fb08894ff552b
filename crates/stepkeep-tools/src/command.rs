use std::pin::pin;
use std::process::ExitStatus;

use stepkeep_core::TryError;
use tokio::io::AsyncWriteExt;

use crate::output::Tail;
use crate::program::{OUTPUT_GRACE, drain};
use crate::watchdog::Stop;
use crate::{Bounds, Output, Program, failure};

/// A program whose output is a tool's result, and whose failure is the tool's.
pub struct Command {
    pub program: Program,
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

impl Command {
    pub async fn run(self, bounds: Bounds) -> Result<Output, TryError> {
        let (mut child, mut group) = self.program.spawn(Stop::AtOnce)?;
        let program = &self.program.argv[0];
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());

        let (mut output, mut errors) = (Output::default(), Tail::default());
        let exit = bounds.in_time(async {
            let mut pipes = pin!(async {
                let write = async {
                    if let Some(mut stdin) = stdin {
                        // A command need not read its input.
                        let _ = stdin.write_all(self.stdin.as_bytes()).await;
                    }
                };
                tokio::join!(
                    write,
                    drain(stdout, |bytes| output.push_keeping_end(bytes, bounds.max_output)),
                    drain(stderr, |bytes| errors.push(bytes))
                );
            });
            let (exit, are_pipes_closed) = tokio::select! {
                exit = child.wait() => (exit, false),
                () = &mut pipes => (child.wait().await, true),
            };
            group.leader = None;
            if !are_pipes_closed {
                let _ = tokio::time::timeout(OUTPUT_GRACE, pipes).await;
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
        printed.push(&output.end.0);
        Err(failed(program, exit, &self.exit_codes, [errors.text(), printed.text()].join("\n").trim()))
    }
}

fn failed(program: &str, exit: ExitStatus, meanings: &ExitCodes, printed: &str) -> TryError {
    let detail = if printed.is_empty() { String::new() } else { format!(": {printed}") };
    match exit.code() {
        Some(code) => {
            let failure =
                failure(format!("`{program}` exited with status {code}{detail}")).with_status(code.try_into().ok());
            let is_in = |codes: &[u8]| codes.iter().any(|listed| i32::from(*listed) == code);
            if is_in(&meanings.unknown) {
                TryError::Unanswered(failure)
            } else if meanings.try_later.is_empty() || is_in(&meanings.try_later) {
                TryError::Transient { failure, after: None }
            } else {
                TryError::Final(failure)
            }
        }
        None => TryError::Unanswered(failure(format!("`{program}` was ended by {exit}{detail}"))),
    }
}
