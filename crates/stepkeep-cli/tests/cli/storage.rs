//! Export, replay, fork, and giving space back.

use serde_json::json;

use crate::server::{answer, says};
use crate::shell::{Shell, TOOLS, finish};

const FLOW: &str = "agents: {a: {role: a, llm: {provider: openai, model: m}}}
  steps:
    one: {start: true, agent: a, prompt: first}
    two: {listen: one, agent: a, prompt: \"and\\nsecond\"}";

#[test]
fn an_export_replays_anywhere_and_a_fork_outlives_its_original() {
    let (shell, elsewhere) = (Shell::new(), Shell::new());
    shell.flow(FLOW);
    shell.run("run flow.yaml --id r", 0);
    elsewhere.write("r.jsonl", shell.run("export r", 0).out);
    finish(elsewhere.command("replay r.jsonl").env_clear(), 0);
    assert!(!elsewhere.path(".stepkeep").exists());

    shell.flow(&FLOW.replace("second", "other"));
    let diff = shell.run("replay r --file flow.yaml", 1).out;
    assert!(diff.contains("step `two`") && diff.contains("\n-second") && diff.contains("\n+other"), "{diff}");
    assert_eq!(shell.json("fork r --file flow.yaml --id f", 0)["usage"]["model_calls"], 1);
    shell.run("rm r", 0);
    shell.run("replay f", 0);
    assert_eq!(shell.server.hits("/v1").len(), 3);
}

#[test]
fn prune_gives_space_back_and_spares_what_is_unfinished_or_in_doubt() {
    let shell = Shell::new();
    shell.agent(TOOLS);
    shell.server.script(|_| says(&"x".repeat(3_000_000)));
    shell.run("run agent.yaml go --id big", 0);
    shell.server.agent(json!({"pay": {}}), |_| answer(504, ""));
    shell.run("run agent.yaml go --id waiting", 3);
    shell.run("run agent.yaml go --id doubt --mode auto", 3);
    assert_eq!(shell.json("cancel doubt", 0)["in_doubt"][0]["tool"], "pay");
    assert!((3_000_000..4_000_000).contains(&shell.stored().len()), "a large value is stored once");

    assert_eq!(shell.json("prune --older-than 1h", 0)["removed"], json!([]));
    assert_eq!(shell.json("prune --older-than 0s", 0), json!({"removed": ["big"], "spared": ["doubt"]}));
    assert!(shell.stored().len() < 600_000);
    shell.run("rm doubt waiting", 2);
    assert_eq!(shell.json("runs", 0).as_array().unwrap().len(), 2);
    assert_eq!(shell.json("gates", 0)[0]["run"], "waiting");
}
