//! What is found before a run.

use stepkeep_schema::Schema;

use crate::world::World;

/// Each fault as `LINE:COLUMN level: message`, with lines counted from the start of `spec`.
fn faults(spec: &str) -> Vec<String> {
    let world = World::new(0);
    let diagnostics =
        world.try_load(world.write("flow.yaml", spec)).map_or_else(|all| all, |manifest| manifest.warnings);
    let lines = diagnostics.iter().map(|fault| {
        let (_, line, column) = fault.position().unwrap();
        let help = fault.help.as_deref().filter(|help| help.starts_with("did you mean")).unwrap_or_default();
        format!(
            "{}:{} {}: {} {help}",
            line - 5,
            column - 2,
            if fault.is_error { "error" } else { "warning" },
            fault.message
        )
        .trim()
        .to_owned()
    });
    lines.collect()
}

#[test]
fn every_error_is_reported_at_once_and_at_its_place() {
    let spec = "state: {count: 0}
steps:
  draft: {start: true, agent: c, prompt: '{{ steps.drfat }} {{ state.cuont }} {{ item }}'}
  check: {listen: draff, tool: lok, rout: [], timeout: soon}
  again: {flow: flow.yaml, route: [{goto: chek}]}";
    let mut found = faults(spec);
    assert!(found.remove(8).ends_with("flow.yaml includes itself"));
    assert_eq!(
        found,
        [
            "3:31 error: there is no agent `c` did you mean `a`?",
            "3:46 error: there is no step `drfat` did you mean `draft`?",
            "3:64 error: there is no key of the state `cuont` did you mean `count`?",
            "3:82 error: there is no name `item` here",
            "4:19 error: there is no step or label `draff` did you mean `draft`?",
            "4:32 error: there is no tool `lok` did you mean `look`?",
            "4:37 error: there is no field `rout` did you mean `route`?",
            "4:56 error: expected a duration such as 500ms, 30s, 5m, 2h or 3d, found `soon`",
            "5:43 error: there is no step `chek` did you mean `check`?",
        ]
    );
}

#[test]
fn what_can_never_happen_is_a_warning() {
    let spec = "steps:
  pick: {start: true, route: [{if: input.x, goto: a}, {if: input.y, emit: unheard}, {goto: b}]}
  a: {}
  b: {}
  join: {listen: {all: [a, b]}}
  lost: {}";
    assert_eq!(
        faults(spec),
        [
            "2:75 warning: nobody listens for `unheard`",
            "5:3 warning: `join` waits for both `a` and `b`, and `pick` leads to only one of them",
            "6:3 warning: `lost` can never run",
        ]
    );
    let in_a_loop = "steps: {pick: {start: true, route: [{if: visits.pick == 1, goto: a}, {goto: b}]}, a: {route: {goto: [pick, c]}}, c: {}, b: {}, join: {listen: {all: [c, b]}}}";
    assert_eq!(faults(in_a_loop), [""; 0]);
}

#[test]
fn what_is_ambiguous_in_yaml_is_refused_with_its_cause() {
    for (spec, cause) in [
        ("steps: {a: {start: true}, a: {}}", "given twice"),
        ("steps: {a: {value: {{ x }}}}", "put it in quotes"),
        ("steps: !env X", "YAML tag"),
    ] {
        assert!(faults(spec)[0].contains(cause), "{:?}", faults(spec));
    }
}

#[test]
fn no_damage_to_a_file_panics_the_reader() {
    let (world, chance) = (World::new(0), &mut fastrand::Rng::with_seed(1));
    let examples = [
        include_str!("../../../../tests/files/samples/analysis/flow.yaml"),
        include_str!("../../../../examples/refund/agent.yaml"),
    ];
    let bits = [
        "", ": ", "- ", "{", "]", "\"", "\n", "\t", "é", "*finding", "{{", "${", "{% ", "~", "-1", "1e999", "<<: ",
        "\0", "|",
    ];
    let mut refused = 0;
    for _ in 0..1500 {
        let mut letters: Vec<_> = examples[chance.usize(..2)].chars().collect();
        for _ in 0..chance.usize(1..4) {
            let at = chance.usize(..letters.len() - 12);
            letters.splice(at..at + chance.usize(..12), bits[chance.usize(..bits.len())].chars());
        }
        if let Err(diagnostics) = world.try_load(world.write_text("damaged.yaml", &String::from_iter(letters))) {
            assert!(diagnostics.render(false).contains("damaged.yaml:"));
            refused += 1;
        }
    }
    assert!((500..1500).contains(&refused), "{refused}");
}

#[test]
fn the_schema_for_editors_takes_a_flow_and_finds_a_wrong_field() {
    let schema = Schema::new(stepkeep_manifest::schema()).unwrap();
    let flow = |field: &str| {
        let step = serde_json::json!({"start": true, "listen": {"all": ["a"]}, "retry": 2, field: [{"goto": "a"}]});
        serde_json::json!({"apiVersion": "stepkeep/v1", "kind": "Flow", "spec": {"agents": {"a": {"file": "a"}}, "steps": {"a": step}}})
    };
    schema.check(&flow("route")).unwrap();
    assert!(schema.check(&flow("rout")).unwrap_err().to_string().contains("rout"));
}
