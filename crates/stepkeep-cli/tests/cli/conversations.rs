//! Topics and teams, across processes.

use serde_json::{Value, json};

use crate::server::{Request, answer, calls, never, says};
use crate::shell::{Process, Shell, TOOLS, until};

fn texts(shell: &Shell, filter: &str) -> Vec<Value> {
    let found = shell.json(&format!("conversations {filter}"), 0);
    found[0]["messages"].as_array().unwrap().iter().map(|message| message["text"].clone()).collect()
}

#[test]
fn the_team_example_is_killed_and_resumed() {
    let shell = Shell::new();
    shell.copy("examples/refund");
    shell.copy("tests/files/samples/support");
    let model = |hangs: bool| {
        move |request: &Request| {
            let messages = request.body["messages"].as_array().unwrap();
            match (messages[0]["content"].as_str().unwrap().contains("front desk"), messages.len()) {
                (true, 2) => calls(json!({"send_message": {"to": "billing", "message": "Refund 25 for A-1."}})),
                (false, 2) => calls(json!({"refund": {"order": "A-1", "amount": 25}})),
                (false, _) if hangs => never(),
                _ => says(messages[3]["content"].as_str().unwrap()),
            }
        }
    };
    shell.server.script(model(true));
    let process = shell.spawn("run support/team.yaml help --topic t --id r --mode auto --model openai:m");
    until(|| (shell.server.hits("/v1").len() == 3).then_some(()));
    drop(process);

    shell.server.script(model(false));
    assert_eq!(shell.run("resume r", 0).out, "Refunded 25 for order A-1\n");
    assert_eq!(std::fs::read_to_string(shell.path("refund/ledger.txt")).unwrap().lines().count(), 1);
    for filter in ["--owner support.billing", "--remote support.billing"] {
        assert_eq!(texts(&shell, filter), ["Refund 25 for A-1.", "Refunded 25 for order A-1"]);
    }
}

#[test]
fn behind_a_gate_messages_queue_and_whoever_frees_the_topic_drives_them() {
    for (frees, first) in [("approve a", &["pay", "hello"][..]), ("cancel a", &["pay"])] {
        let shell = Shell::new();
        shell.agent(TOOLS);
        shell.server.script(|request| match request.body["messages"].as_array().and_then(|all| all.last()) {
            Some(last) if last["content"] == "pay" => calls(json!({"pay": {}})),
            Some(_) => says("hello"),
            None => answer(200, "paid"),
        });
        shell.run("run agent.yaml pay --topic t --id a", 3);
        assert!(shell.run("run agent.yaml second --topic t --id b", 3).err.contains("run `a`, which holds its topic"));
        assert_eq!(shell.json("run agent.yaml third --topic t --id c", 3)["status"], "waiting");
        assert_eq!(shell.json("run agent.yaml fourth --topic t --id d --detach", 0)["status"], "waiting");
        assert_eq!(shell.json("cancel c", 0)["status"], "cancelled");
        assert!(shell.run("conversations delete --topic t", 2).err.contains("cancel a"));
        shell.run("run agent.yaml other --topic t --user bo", 0);

        shell.run(frees, 0);
        assert_eq!(texts(&shell, "--user user"), [first, &["second", "hello", "fourth", "hello"]].concat());
        assert_eq!(shell.json("conversations delete --user user", 0), json!({"deleted": 1}));
        assert!(shell.run("conversations show", 0).out.starts_with("agent with bo"));
    }
}

#[test]
fn sigterm_ends_a_chat_at_its_prompt() {
    use std::io::Write;
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process};

    let shell = Shell::new();
    shell.agent("");
    shell.server.script(|_: &Request| says("Hello."));
    let mut chat = Process(shell.command("chat agent.yaml").stdin(Stdio::piped()).spawn().unwrap());
    writeln!(chat.0.stdin.as_ref().unwrap(), "Hi").unwrap();
    until(|| (shell.json("runs", 0)[0]["status"] == "completed").then_some(()));
    kill_process(Pid::from_child(&chat.0), Signal::TERM).unwrap();
    assert_eq!(chat.exit(), 3);
}
