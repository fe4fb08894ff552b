//! Random flows that reserve and pay, each in two versions.
//!
//! A call's argument `n` names it within its run, and begins with its branch. `v` differs between the versions.

use std::path::Path;

use fastrand::Rng;
use stepkeep_core::Renames;
use stepkeep_manifest::Definition;

use crate::world::indented;

const MAX_BRANCHES: usize = 3;

/// `@` stands for the branch's name, and `V` for the version. A step whose name ends in it is renamed.
const BRANCHES: &[&str] = &[
    r#"@_V: {start: true, tool: reserve, args: {n: "@/1", v: V}}
@_2: {listen: @_V, tool: reserve, args: {n: "@/2", v: V}}
@_3: {listen: @_2, approve: "Go on?", remind: [{after: 1s, tool: tell}]}"#,
    r#"@_V: {start: true, for_each: [0, 1, 2], concurrency: 1, tool: reserve, args: {n: "@/{{ item }}", v: V}}
@_2: {listen: @_V, wait: {for: 2s}}"#,
    r#"@_V: {start: true, flow: childV.yaml, input: {n: "@"}, retry: 3, on_error: continue}"#,
    r#"@_V: {start: true, flow: childV.yaml, input: {n: "@"}}"#,
    r#"@_V: {start: true, flow: childV.yaml, input: {n: "@"}, timeout: 300ms, on_error: continue}"#,
    r#"@_V: {start: true, tool: pay, args: {n: "@/invoice"}}
@_2: {listen: @_V, approve: "Go on with V?"}"#,
    r#"@_V: {start: true, tool: reserve, args: {n: "@/1", v: V}}
@_2: {listen: @_V, tool: pay, args: {n: "shared/invoice"}, retry: 2}"#,
    r#"@_V: {start: true, wait: {for: 1s}, route: {fail: "It is refused."}}"#,
];

const CHILD: &str = r#"steps:
  b0_V: {start: true, tool: reserve, args: {n: "{{ input.n }}/child/1", v: V}}
  second: {listen: b0_V, tool: reserve, args: {n: "{{ input.n }}/child/2", v: V}}
  ok: {listen: second, approve: "Go on?"}"#;

pub(super) struct Flow {
    pub(super) versions: [Definition; 2],
    pub(super) has_limits: bool,
    pub(super) takes_turns: bool,
}

pub(super) fn write(folder: &Path, chance: &mut Rng) -> Flow {
    let (has_limits, takes_turns) = (chance.bool(), chance.u8(..5) == 0);
    let limits = if has_limits { ", rate_limit: 3/s, max_concurrency: 2" } else { "" };
    let mut verify = |tool: &str| match chance.choice(["", "ask", "resend"]).unwrap() {
        "" => String::new(),
        otherwise => format!(
            ", verify: {{tool: find, args: {{tool: {tool}, with: '{{{{ args }}}}'}}, if: output is not none, else: {otherwise}}}"
        ),
    };
    let (of_reserve, of_pay, of_release) = (verify("reserve"), verify("pay"), verify("release"));
    let undo = ", undo: {tool: release, args: {id: '{{ output.id }}'}}";
    let undo_of_pay = if chance.bool() { undo } else { "" };
    let tools = format!(
        "tools:
  - {{name: reserve, retry: 2{undo}{of_reserve}{limits}}}
  - {{name: pay, once: '{{{{ args.n }}}}'{undo_of_pay}{of_pay}}}
  - {{name: release{of_release}}}
  - {{name: find}}
  - {{name: tell}}"
    );
    let count = chance.usize(1..=MAX_BRANCHES);
    let branches = (0..count).map(|at| BRANCHES[chance.usize(..BRANCHES.len())].replace('@', &format!("b{at}")));
    let steps = branches.collect::<Vec<_>>().join("\n").replace('\n', "\n  ");
    let concurrency = if takes_turns { "concurrency: {limit: 1}\n" } else { "" };
    let versions = [0, 1].map(|version| {
        let write = |name: &str, spec: &str| {
            let spec = indented(&format!("{tools}\n{spec}")).replace('V', &format!("v{version}"));
            let path = folder.join(format!("{name}v{version}.yaml"));
            std::fs::write(
                &path,
                format!("apiVersion: stepkeep/v1\nkind: Flow\nmetadata: {{name: {name}}}\nspec:\n{spec}\n"),
            )
            .unwrap();
            Definition::of_file(&path)
        };
        write("child", CHILD);
        write("flow", &format!("{concurrency}steps:\n  {steps}"))
    });
    Flow { versions, has_limits, takes_turns }
}

pub(super) fn renames(to: usize) -> Renames {
    (0..MAX_BRANCHES).map(|at| (format!("b{at}_v{}", 1 - to), format!("b{at}_v{to}"))).collect()
}
