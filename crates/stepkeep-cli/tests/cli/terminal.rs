//! The binary on a real terminal, and on pipes.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::json;

use crate::server::{answer, says};
use crate::shell::{Process, Shell, TOOLS, until};

struct Terminal {
    process: Process,
    keys: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn new(shell: &Shell, line: &str) -> Self {
        let keys = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        grantpt(&keys).and_then(|()| unlockpt(&keys)).unwrap();
        let device = || {
            File::options().read(true).write(true).open(ptsname(&keys, Vec::new()).unwrap().to_str().unwrap()).unwrap()
        };
        let mut command = shell.command(line);
        let process = Process(
            command
                .env("TERM", "xterm")
                .env("NO_COLOR", "1")
                .stdin(device())
                .stdout(device())
                .stderr(device())
                .spawn()
                .unwrap(),
        );
        let (screen, mut output) = (Arc::<Mutex<Vec<u8>>>::default(), keys.try_clone().unwrap());
        let (shown, mut buffer) = (screen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(len @ 1..) = output.read(&mut buffer) {
                shown.lock().extend(&buffer[..len]);
            }
        });
        Self { process, keys, screen }
    }

    /// Returns all that has been shown.
    fn shows(&self, text: &str) -> String {
        until(|| Some(String::from_utf8_lossy(&self.screen.lock()).into_owned()).filter(|shown| shown.contains(text)))
    }

    fn answer(&mut self, prompt: &str, typed: &str) {
        self.shows(prompt);
        writeln!(self.keys, "{typed}").unwrap();
    }
}

#[test]
fn a_gate_is_asked_in_place_and_the_run_goes_on() {
    let shell = Shell::new();
    shell.agent(TOOLS);
    shell.server.agent(json!({"pay": {"sum": 900}}), |_| answer(200, "paid"));
    let mut terminal = Terminal::new(&shell, "run agent.yaml go");
    terminal.answer("[l]ater: ", "e");
    terminal.answer("as JSON: ", "{\"sum\": 9}");
    assert_eq!((terminal.process.exit(), &shell.server.hits("/pay")[0].body), (0, &json!({"sum": 9})));
    let shown = terminal.shows("completed");
    assert!(shown.contains("{\"sum\":900}") && !shown.contains("\x1b[0m"), "{shown}");
}

#[test]
fn a_question_is_asked_while_a_timer_runs_and_leaves_when_it_is_decided_elsewhere() {
    let shell = Shell::new();
    shell.flow("steps: {ask: {start: true, ask: Now?}, nap: {start: true, wait: {for: 1h}}, end: {listen: {first: [ask, nap]}}}");
    let mut terminal = Terminal::new(&shell, "run flow.yaml --id r");
    terminal.shows("[l]ater: ");
    shell.command("answer r --text elsewhere").output().unwrap();
    assert_eq!(terminal.process.exit(), 0);
    terminal.shows("elsewhere");
}

#[test]
fn a_models_text_cannot_command_the_terminal() {
    let shell = Shell::new();
    shell.agent("");
    shell.server.script(|_| says("a\x1b]0;title\x07b"));
    assert!(!Terminal::new(&shell, "run agent.yaml go").shows("completed").contains("\x1b]"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let shell = Shell::new();
    shell.agent("");
    for line in ["run agent.yaml go --id r", "events r", "show r", "schema"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            shell.command(line).stdout(writer.try_clone().unwrap()).stderr(Stdio::from(writer)).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
}
