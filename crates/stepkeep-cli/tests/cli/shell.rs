//! A scratch folder to run the binary in.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::server::Server;

pub(crate) const TOOLS: &str = r#"tools:
    - {type: http, name: look, endpoint: "${API}/look", retry: {backoff: 1ms}}
    - {type: http, name: pay, method: POST, endpoint: "${API}/pay"}"#;

pub(crate) struct Shell {
    pub(crate) server: Server,
    folder: tempfile::TempDir,
}

pub(crate) struct Printed {
    pub(crate) out: String,
    pub(crate) err: String,
}

/// Is killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Process {
    pub(crate) fn exit(&mut self) -> i32 {
        until(|| self.0.try_wait().unwrap()).code().unwrap()
    }
}

impl Shell {
    pub(crate) fn new() -> Self {
        Self { server: Server::start(), folder: tempfile::tempdir().unwrap() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Copies a folder of the repository into the working folder.
    pub(crate) fn copy(&self, folder: &str) {
        let source = format!("{}/../../{folder}", env!("CARGO_MANIFEST_DIR"));
        finish(Command::new("cp").args(["-r", &source]).arg(self.path(".")), 0);
    }

    /// Writes `agent.yaml`.
    pub(crate) fn agent(&self, spec: &str) {
        self.write("agent.yaml", format!("apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: r\n  llm: {{provider: openai, model: m}}\n  {spec}\n"));
    }

    /// Writes `flow.yaml`.
    pub(crate) fn flow(&self, spec: &str) {
        self.write("flow.yaml", format!("apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  {spec}\n"));
    }

    /// `line` is split at its spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stepkeep"));
        command.args(line.split(' ')).current_dir(self.folder.path()).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", "/usr/bin:/bin")
            .env("API", &self.server.url)
            .env("OPENAI_BASE_URL", format!("{}/v1", self.server.url));
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Process {
        Process(self.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str, exit: i32) -> Printed {
        finish(&mut self.command(line), exit)
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str, exit: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), exit).out).unwrap()
    }

    /// The store, with its log.
    pub(crate) fn stored(&self) -> Vec<u8> {
        self.path(".stepkeep")
            .read_dir()
            .unwrap()
            .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok())
            .flatten()
            .collect()
    }
}

#[track_caller]
pub(crate) fn finish(command: &mut Command, exit: i32) -> Printed {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(exit), "{out}\n{err}");
    Printed { out, err }
}

#[track_caller]
pub(crate) fn until<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
