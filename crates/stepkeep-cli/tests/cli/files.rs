//! Files as people write them, and those that `init` writes for them.

use std::process::Command;

use serde_json::json;

use crate::server::answer;
use crate::shell::{Shell, finish};

#[test]
fn what_init_writes_checks_clean_fits_its_schema_and_runs() {
    let shell = Shell::new();
    for (kind, exit) in [("agent", 0), ("flow", 3), ("team", 0)] {
        shell.run(&format!("init {kind} new/{kind}:1.yaml"), 0);
        assert_eq!(shell.json(&format!("check new/{kind}:1.yaml"), 0)[0]["diagnostics"], json!([]));
        assert_eq!(
            shell.json(&format!("run new/{kind}:1.yaml hi --model openai:m"), exit)["flow"],
            format!("{kind}:1")
        );
    }
    assert_eq!(std::fs::read_to_string(shell.path("new/stepkeep.schema.json")).unwrap(), shell.run("schema", 0).out);
    shell.write("agent.yaml", "mine");
    shell.run("init", 2);
    assert_eq!(std::fs::read(shell.path("agent.yaml")).unwrap(), b"mine");
}

#[test]
fn check_says_what_runs_and_what_is_needed_first() {
    let shell = Shell::new();
    shell.agent("tools: [{name: lookup}, {type: http, name: get, endpoint: '${SHOP}/x'}]");
    let said = shell.run("check agent.yaml", 0).out;
    for part in ["agent agent on openai:m, with lookup, get", "SHOP is not set", "unbound: lookup"] {
        assert!(said.contains(part), "{said}");
    }
}

#[test]
fn a_token_file_is_read_for_each_call_and_never_stored() {
    let shell = Shell::new();
    shell.flow(
        "tools: [{type: http, name: get, endpoint: '${API}/x', auth: {type: bearer, tokenPath: token}}]
  steps:
    a: {start: true, tool: get}
    rotate: {listen: a, command: [cp, newer, token]}
    b: {listen: rotate, tool: get}",
    );
    assert!(shell.run("run flow.yaml", 2).err.contains("cannot read the token"));
    shell.write("token", "first-credential\n");
    shell.write("newer", "second-credential\n");
    shell.server.script(|request| answer(200, request.header("authorization").unwrap()));
    shell.run("run flow.yaml", 0);
    let sent: Vec<_> =
        shell.server.hits("/x").iter().map(|hit| hit.header("authorization").unwrap().to_owned()).collect();
    assert_eq!(sent, ["Bearer first-credential", "Bearer second-credential"]);
    assert!(!String::from_utf8_lossy(&shell.stored()).contains("-credential"));
}

#[test]
fn a_file_past_a_limit_is_refused_within_256_mib() {
    let shell = Shell::new();
    let aliases: String = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let files = [
        format!("x-0: &a0 x\n{aliases}"),
        format!("x-0: &a0 {}\n{aliases}", "x".repeat(3 << 20)),
        format!("a: {}", "[".repeat(1 << 20)),
        format!("a: [{}]", "0,".repeat((2 << 20) - 10)),
        "#".repeat(5 << 20),
    ];
    for file in files {
        shell.write("big.yaml", file);
        let mut capped = Command::new("sh");
        capped.args(["-c", "ulimit -v 262144; exec \"$0\" check big.yaml", env!("CARGO_BIN_EXE_stepkeep")]);
        let said = finish(capped.current_dir(shell.path(".")), 2).err;
        assert!(said.contains("limit") && said.len() < 2000, "{said:.500}");
    }
}
