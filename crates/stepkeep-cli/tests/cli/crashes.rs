//! Processes that are killed, stopped or in a race.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::server::{answer, never};
use crate::shell::{Shell, TOOLS, until};

#[test]
fn after_kill_9_a_finished_call_is_kept_and_a_cut_write_is_in_doubt() {
    let shell = Shell::new();
    shell.agent(TOOLS);
    let calls = json!({"look": {}, "pay": {"sum": 5}});
    shell.server.agent(calls.clone(), |request| if request.path == "/pay" { never() } else { answer(200, "seen") });
    let process = shell.spawn("run agent.yaml go --id r --mode auto");
    until(|| shell.server.hits("/pay").pop());
    until(|| shell.run("events r", 0).out.contains("\"seen\"").then_some(()));
    assert!(shell.run("resume r", 2).err.contains("still alive"));
    drop(process);

    std::fs::remove_file(shell.path("agent.yaml")).unwrap();
    shell.server.agent(calls, |_| answer(200, "paid"));
    assert!(shell.run("show r", 0).out.contains("the last one died"));
    assert_eq!(shell.json("resume r", 3)["gates"][0]["kind"], "in_doubt");
    assert_eq!(shell.server.hits("/pay").len(), 1);
    assert_eq!(shell.run("approve r", 0).out, "seen|paid\n");
    let pays = shell.server.hits("/pay");
    assert_eq!(pays[0].header("idempotency-key").unwrap(), pays[1].header("idempotency-key").unwrap());
    assert_eq!((shell.server.hits("/look").len(), shell.server.hits("/v1").len()), (1, 2));
}

#[test]
fn of_racing_decisions_one_counts_and_is_on_record() {
    let shell = Shell::new();
    shell.agent(TOOLS);
    shell.server.agent(json!({"pay": {}}), |_| answer(200, "paid"));
    assert!(shell.run("run agent.yaml go --id r", 3).err.contains("stepkeep approve r g1\n"));
    let mut racers: Vec<_> = (0..5).map(|number| shell.spawn(&format!("approve r g1 --by racer{number}"))).collect();
    let exits: Vec<_> = racers.iter_mut().map(|racer| racer.exit()).collect();
    let winner = exits.iter().position(|exit| *exit == 0).unwrap();
    assert_eq!((exits.iter().sum::<i32>(), shell.server.hits("/pay").len()), (8, 1));
    assert!(shell.run("reject r g1", 2).err.contains(&format!("racer{winner} approved it")));
}

#[test]
fn a_stop_lets_a_write_finish_and_starts_nothing_new() {
    let shell = Shell::new();
    shell.flow(
        "steps:
    write: {start: true, command: [sh, -c, 'echo >> began; until [ -e go ]; do sleep 0.02; done']}
    read: {start: true, effect: read, command: [sh, -c, '[ -e go ] && exit; echo $$ > pid; exec sleep 100']}
    next: {listen: {all: [write, read]}, command: [touch, next]}",
    );
    let mut process = shell.spawn("run flow.yaml --id r");
    let reader = until(|| pid_in(&shell, "pid").filter(|_| shell.path("began").exists()));
    kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
    until(|| is_gone(reader).then_some(()));
    shell.write("go", "");
    assert_eq!((process.exit(), shell.path("next").exists()), (3, false));
    shell.run("resume r", 0);
    assert!(shell.path("next").exists() && std::fs::read(shell.path("began")).unwrap() == b"\n");
}

#[test]
fn cancel_stops_a_tools_children() {
    let shell = Shell::new();
    shell.flow("steps: {nap: {start: true, effect: read, command: [sh, -c, 'sleep 100 & echo $! > pid; wait']}}");
    let mut process = shell.spawn("run flow.yaml --id r");
    let sleeper = until(|| pid_in(&shell, "pid"));
    assert_eq!((&shell.json("cancel r", 0)["status"], process.exit()), (&json!("cancelled"), 1));
    until(|| is_gone(sleeper).then_some(()));
}

#[test]
fn a_cancel_that_a_paused_owner_has_not_taken_is_unfinished_and_stands() {
    let shell = Shell::new();
    shell.flow("steps: {nap: {start: true, effect: read, command: [sh, -c, 'echo $$ > pid; exec sleep 100']}}");
    let mut process = shell.spawn("run flow.yaml --id r");
    until(|| pid_in(&shell, "pid"));
    kill_process(Pid::from_child(&process.0), Signal::STOP).unwrap();
    assert_eq!(shell.json("cancel r", 3)["status"], "running");
    kill_process(Pid::from_child(&process.0), Signal::CONT).unwrap();
    assert_eq!((process.exit(), &shell.json("show r", 0)["status"]), (1, &json!("cancelled")));
}

#[test]
fn a_process_that_lacks_a_variable_records_the_decision_and_leaves_the_run() {
    let shell = Shell::new();
    shell.agent(TOOLS);
    shell.server.agent(json!({"pay": {}}), |_| answer(200, "paid"));
    shell.run("run agent.yaml go --id r", 3);
    assert!(crate::shell::finish(shell.command("approve r").env_remove("API"), 3).err.contains("API is not set"));
    assert_eq!(shell.run("resume r", 0).out, "paid\n");
}

fn pid_in(shell: &Shell, file: &str) -> Option<u32> {
    std::fs::read_to_string(shell.path(file)).ok()?.trim().parse().ok()
}

fn is_gone(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}
