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

    /// The line editor turns bracketed paste on for each line that it reads.
    fn at_prompt(&mut self, number: usize, typed: &str) {
        until(|| (self.shows("").matches("\x1b[?2004h").count() >= number).then_some(()));
        write!(self.keys, "{typed}\r").unwrap();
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
fn a_chat_edits_its_line_asks_its_gates_and_outlives_a_cancelled_turn() {
    let shell = Shell::new();
    shell.agent(TOOLS);
    shell.server.script(|request| {
        match request.body["messages"].as_array().map(|all| all[all.len() - 1]["content"].as_str().unwrap()) {
            Some("pay") => crate::server::calls(json!({"pay": {}})),
            Some("hang") => crate::server::never(),
            Some(told) => says(&format!("got {told}")),
            None => answer(200, "paid"),
        }
    });
    let mut terminal = Terminal::new(&shell, "chat agent.yaml");
    // Ctrl+A goes to the start of the line.
    terminal.at_prompt(1, "ay\x01p");
    terminal.answer("[l]ater: ", "a");
    terminal.at_prompt(2, "hang");
    until(|| (shell.server.hits("/v1").len() == 3).then_some(()));
    rustix::process::kill_process(rustix::process::Pid::from_child(&terminal.process.0), rustix::process::Signal::INT)
        .unwrap();
    terminal.at_prompt(3, "more");
    terminal.at_prompt(4, "/quit");
    assert_eq!(terminal.process.exit(), 0);
    let kept = shell.json("conversations", 0);
    let texts: Vec<_> = kept[0]["messages"].as_array().unwrap().iter().map(|message| &message["text"]).collect();
    assert_eq!(texts, ["pay", "got paid", "hang", "more", "got more"]);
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
    shell.copy("examples/accounts-payable/scans");
    shell.flow("steps: {only: {start: true}}");
    shell.run("run flow.yaml --id scanned --attach scans/paper.png", 0);
    for line in ["run agent.yaml go --id r", "events r", "show r", "attachment scanned paper.png", "schema"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            shell.command(line).stdout(writer.try_clone().unwrap()).stderr(Stdio::from(writer)).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
}
