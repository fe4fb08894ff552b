//! A provider's key: a fixed one, or one that a file or a command gives afresh.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use stepkeep_core::{Env, json};
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::{Class, ModelError};

/// The clouds' tokens last an hour or more, but a command may hand out one that is nearly spent.
const REUSE_FOR: Duration = Duration::from_secs(300);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_FILE: u64 = 64 << 10;

pub(crate) enum Key {
    Fixed(String),
    File(PathBuf),
    Command(KeyCommand),
}

pub(crate) struct KeyCommand {
    argv: Vec<String>,
    folder: PathBuf,
    env: Env,
    /// What it last printed, and when.
    last: Mutex<Option<(String, Instant)>>,
}

impl Key {
    pub(crate) fn of_command(argv: Vec<String>, folder: PathBuf, env: Env) -> Self {
        Self::Command(KeyCommand { argv, folder, env, last: Mutex::default() })
    }

    /// `refused` is a key that the server has just turned down. A command is run again if that is its latest.
    pub(crate) async fn get(&self, refused: Option<&str>) -> Result<String, ModelError> {
        match self {
            Self::Fixed(key) => Ok(key.clone()),
            Self::File(path) => {
                let mut text = String::new();
                let read = async { tokio::fs::File::open(path).await?.take(MAX_FILE).read_to_string(&mut text).await };
                let source = format!("the `api_key_file` {}", path.display());
                read.await.map_err(|error| unavailable(format!("cannot read {source}: {error}")))?;
                one_line(&text, &source)
            }
            Self::Command(command) => {
                let mut last = command.last.lock().await;
                if let Some((key, at)) = &*last
                    && at.elapsed() < REUSE_FOR
                    && refused != Some(key)
                {
                    return Ok(key.clone());
                }
                let key = command.run().await?;
                *last = Some((key.clone(), Instant::now()));
                Ok(key)
            }
        }
    }
}

impl KeyCommand {
    async fn run(&self) -> Result<String, ModelError> {
        let (program, arguments) = self.argv.split_first().ok_or(unavailable("`api_key_command` is empty".into()))?;
        let source = format!("the `api_key_command` `{program}`");
        let mut command = tokio::process::Command::new(if program.contains('/') {
            self.folder.join(program)
        } else {
            program.into()
        });
        command.args(arguments).envs(self.env.iter()).current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(COMMAND_TIMEOUT, command.output())
            .await
            .map_err(|_| unavailable(format!("{source} did not end in {} s", COMMAND_TIMEOUT.as_secs())))?
            .map_err(|error| unavailable(format!("cannot start {source}: {error}")))?;
        if !output.status.success() {
            let said = json::excerpt(&String::from_utf8_lossy(&output.stderr), 400);
            return Err(unavailable(format!("{source} ended with {}: {said}", output.status)));
        }
        one_line(&String::from_utf8_lossy(&output.stdout), &source)
    }
}

fn one_line(text: &str, source: &str) -> Result<String, ModelError> {
    match text.trim_start_matches('\u{FEFF}').trim() {
        key if key.is_empty() || key.contains('\n') => {
            Err(unavailable(format!("{source} must give the key alone, on one line")))
        }
        key => Ok(key.into()),
    }
}

/// It counts as a refused key, so that a pool goes on to an endpoint whose key may be available.
fn unavailable(message: String) -> ModelError {
    ModelError { is_key_refused: true, ..ModelError::new(Class::Invalid, message) }
}
