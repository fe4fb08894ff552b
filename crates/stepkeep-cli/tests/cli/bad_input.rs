//! What is refused says why, and changes nothing.

use std::process::Command;

use crate::shell::{Shell, finish};

#[test]
fn a_wrong_manifest_is_shown_at_its_place() {
    let shell = Shell::new();
    shell.agent("limits: {model_calls: many}");
    let expected = "\
error: expected a whole number of 1 or more, found `many`
 --> agent.yaml:6:25
  |
6 |   limits: {model_calls: many}
  |                         ^^^^
";
    assert!(shell.run("run agent.yaml go", 2).err.starts_with(expected));
    assert!(!shell.path(".stepkeep").exists());
}

#[test]
fn what_a_run_lacks_is_named_before_it_starts() {
    let shell = Shell::new();
    shell.agent("limits: {cost_usd: 1}");
    assert!(finish(shell.command("run agent.yaml go").env_remove("OPENAI_BASE_URL"), 2).err.contains("OPENAI_API_KEY"));
    assert!(shell.run("run agent.yaml go", 2).err.contains("[prices.\"openai:m\"]"));
    shell.write("stepkeep.toml", "\nmodle = 1");
    assert!(shell.run("runs", 2).err.contains("stepkeep.toml:2:1"));
    assert!(!shell.path(".stepkeep").exists());
}

#[test]
fn a_value_off_its_schema_is_refused_with_its_path() {
    let shell = Shell::new();
    shell.flow(
        "input: &s {properties: {a: {items: {type: integer}}}}\n  steps: {ask: {start: true, ask: Which?, schema: *s}}",
    );
    assert!(shell.run(r#"run flow.yaml --input {"a":[1,"x"]}"#, 2).err.contains("at /a/1"));
    let before = shell.json("run flow.yaml --id r", 3);
    assert!(shell.run(r#"answer r --value {"a":["x"]}"#, 2).err.contains("at /a/0"));
    assert_eq!(shell.json("show r", 0), before);
}

#[test]
fn a_file_that_is_no_store_is_left_as_it_is() {
    let shell = Shell::new();
    shell.agent("");
    shell.write("notes.txt", "my notes");
    assert!(shell.run("run agent.yaml go --store notes.txt", 2).err.contains("not a Stepkeep store"));
    assert_eq!(std::fs::read(shell.path("notes.txt")).unwrap(), b"my notes");
}

#[test]
fn a_run_that_runs_out_of_disk_goes_on_when_there_is_room() {
    let shell = Shell::new();
    shell.flow("steps: {a: {start: true, add: {n: 1}, route: {if: state.n < 300, goto: a}}}");
    // A limit on the size of files fails writes as a full disk does, and needs no privileges.
    let line = format!("trap '' XFSZ; ulimit -f 1200; exec {} run flow.yaml --id r", env!("CARGO_BIN_EXE_stepkeep"));
    let error = finish(Command::new("sh").args(["-c", &line]).env_clear().current_dir(shell.path("")), 1).err;
    assert!(error.contains("space") && error.contains("resume r"), "{error}");
    assert_eq!(shell.json("resume r", 0)["state"]["n"], 300);
}

#[test]
fn the_examples_have_no_error_and_no_warning() {
    let shell = Shell::new();
    for folder in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap() {
        let folder = folder.unwrap().path();
        // Those are checked by the Python package's tests.
        if folder.ends_with("python") || folder.ends_with("support") {
            continue;
        }
        let printed = finish(shell.command("check").arg(folder), 0);
        assert_eq!(printed.err, "");
    }
}

#[test]
fn an_mcp_server_that_does_not_start_is_named_with_its_last_output() {
    for (command, said) in [
        ("[nonesuch]", "cannot start `nonesuch`"),
        ("[sh, -c, 'echo Usage: junk; sleep 100']", "Usage: junk"),
        ("[sh, -c, 'head -c 2000000 /dev/zero >&2; echo last words >&2']", "last words"),
    ] {
        let shell = Shell::new();
        shell.agent(&format!("tools: [{{type: mcp, name: broken, timeout: 2s, command: {command}}}]"));
        let error = shell.run("run agent.yaml go", 1).err;
        assert!(error.contains("MCP server `broken`") && error.contains(said) && error.len() < 20_000, "{error}");
    }
    let shell = Shell::new();
    shell.agent("tools: [{type: mcp, server: unlisted}]");
    assert!(
        shell.run("check agent.yaml", 0).err.contains("warning")
            && shell.run("run agent.yaml go", 2).err.contains(".mcp.json")
    );
}
