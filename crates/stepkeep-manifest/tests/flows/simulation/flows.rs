//! Random flows, made of branches that between them use every kind of effect and of stop.
//!
//! Each call has an argument `n` that no other has but the same call in a fork, and each branch adds one to `state.done`.

use std::path::Path;

use fastrand::Rng;
use stepkeep_manifest::Definition;

use crate::world::indented;

/// `@` stands for the branch's name, `N` for the start of an `n`, and `FIRST` and `LAST` for the fields of its ends.
const BRANCHES: &[&str] = &[
    r#"@: {FIRST, agent: clerk, prompt: "N", LAST}"#,
    r#"@: {FIRST, for_each: [0, 1, 2], concurrency: 2, tool: pay, args: {n: "N{{ item }}"}, LAST}"#,
    r#"@: {FIRST, flow: child.yaml, input: {n: "N"}, retry: 3, LAST}"#,
    r#"@: {FIRST, flow: child.yaml, input: {n: "N"}, timeout: 150ms, LAST}"#,
    r#"@: {FIRST, for_each: [0, 1], flow: child.yaml, input: {n: "N{{ item }}"}, timeout: 20s, LAST}"#,
    r#"@: {FIRST, tool: pay, args: {n: "N"}, timeout: 60ms, retry: 2, LAST}"#,
    r#"@: {FIRST, tool: put, args: {n: "N"}, timeout: 400ms, LAST}"#,
    r#"@: {FIRST, approve: "Go on?", LAST}"#,
    r#"@: {FIRST, tool: refund, args: {n: "N"}, LAST}"#,
    r#"@: {FIRST, ask: "Go on?", timeout: 1s, LAST}"#,
    r#"@: {FIRST, wait: {event: @}, LAST}"#,
    r#"@: {FIRST, wait: {for: 3s}, LAST}"#,
    r#"@_loop: {FIRST, tool: put, args: {n: "N{{ visits.@_loop }}"}, on_error: continue, route: [{if: visits.@_loop < 3, goto: @_loop}]}
@: {listen: @_loop, LAST}"#,
    r#"@_event: {FIRST, wait: {event: @}}
@_timer: {FIRST, wait: {for: 400ms}}
@_refund: {FIRST, tool: refund, args: {n: "N"}, on_error: continue}
@: {listen: {first: [@_event, @_timer, @_refund]}, LAST}"#,
];

const HEAD: &str = "apiVersion: stepkeep/v1
kind: Flow
spec:
  tools: &tools [{name: look, retry: 2}, {name: put, retry: 2}, {name: pay, retry: 2, approval: never},
    {name: refund, approval: always, approval_timeout: 2s}]
";

const CHILD: &str = r#"  steps:
    pay: {start: true, tool: pay, args: {n: "{{ input.n }}pay"}}
    look: {listen: pay, tool: look, args: {n: "{{ input.n }}look"}}
"#;

/// Also returns how many branches it has.
pub(super) fn write(folder: &Path, chance: &mut Rng) -> (Definition, usize) {
    let count = chance.usize(2..=4);
    let branch = |at: usize| {
        let follows = (at > 0 && chance.bool()).then(|| format!("listen: b{}", chance.usize(..at)));
        BRANCHES[chance.usize(..BRANCHES.len())]
            .replace('N', "{{ input.family }}/@/")
            .replace('@', &format!("b{at}"))
            .replace("FIRST", follows.as_deref().unwrap_or("start: true"))
            .replace("LAST", "on_error: continue, add: {done: 1}")
    };
    let steps = (0..count).map(branch).collect::<Vec<_>>().join("\n").replace('\n', "\n  ");
    let limit = ["", "limits: {visits: 3}\n"][usize::from(chance.u8(..6) == 0)];
    let spec = format!(
        "agents: {{clerk: {{role: a, tools: *tools}}}}\n{limit}output: '{{{{ state.done }}}}'\nsteps:\n  {steps}"
    );
    std::fs::write(folder.join("child.yaml"), format!("{HEAD}{CHILD}")).unwrap();
    std::fs::write(folder.join("flow.yaml"), format!("{HEAD}{}\n", indented(&spec))).unwrap();
    (Definition::of_file(&folder.join("flow.yaml")), count)
}
