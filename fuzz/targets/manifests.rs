//! Any bytes, as files that are loaded, whose faults are shown, and whose expressions are evaluated.
//!
//! The definition is sealed and its flow is never run, so this reads no file, starts no program and opens no
//! connection. `Manifest::missing_requirements` and `secrets` read token files, and must not be called here.

#![no_main]

use std::path::Path;
use std::sync::{Arc, LazyLock};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::{Value, json};
use stepkeep_agent::Host;
use stepkeep_core::{Data, Env, Timestamp, json};
use stepkeep_draw::Picture;
use stepkeep_expr::{Condition, Names, Template};
use stepkeep_fuzz::mutate;
use stepkeep_manifest::{Definition, Manifest, Trigger, parse_data, read_text};

/// Form feeds divide the input into these.
const FILES: [&str; 4] = ["main.yaml", "other.yaml", ".mcp.json", "tools.yaml"];

static HOST: LazyLock<Arc<Host>> =
    LazyLock::new(|| Arc::new(Host::new(Env::from_iter([("N", "10"), ("EMPTY", ""), ("TEXT", "é\"{{ 1 }}\\\n")]))));

static INPUT: LazyLock<Data> =
    LazyLock::new(|| Arc::new(json!({"message": "Grüße", "n": 2, "list": [1, null, {"a": [0.5, "b"]}], "map": {}})));

fuzz_target!(|data: &[u8]| {
    let Ok(text) = read_text(Ok(data), None) else { return };
    if text.starts_with("{{") || text.starts_with("{%") {
        return evaluate("", &text.into());
    }
    load(&text);
    if let Ok(value) = parse_data(text.split('\x0C').next().unwrap()) {
        evaluate("", &value);
    }
});

fn load(text: &str) {
    let path = |name| Path::new("/scratch").join(name);
    let texts: Vec<_> = FILES.map(path).into_iter().zip(text.split('\x0C').map(String::from)).collect();
    let tools = texts.get(3).map(|(path, _)| path.clone());
    let diagnostics =
        match Manifest::load(Definition::of_texts(path(FILES[0]), tools, texts.into_iter().collect()), &HOST) {
            Ok(manifest) => {
                let _ = [INPUT.clone(), Data::default()].map(|input| manifest.accept(input));
                let picture = Picture::new(&manifest.flow().graph());
                let _ = (picture.svg(), picture.mermaid(), picture.dot());
                for trigger in manifest.triggers() {
                    trigger.describe();
                    if let Trigger::Clock { schedule, .. } = trigger {
                        let now = Timestamp::from_millis(1_900_000_000_000);
                        schedule.after(schedule.caught_up(Timestamp::default(), now));
                    }
                }
                manifest.warnings
            }
            Err(diagnostics) => {
                assert!(diagnostics.errors() > 0, "a file is refused with no reason");
                diagnostics
            }
        };
    diagnostics.render(text.len().is_multiple_of(2));
}

fn evaluate(key: &str, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| evaluate(key, item)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| evaluate(key, field)),
        Value::String(text) if key == "if" || text.contains('{') => {
            let template = match key {
                "if" => Condition::new(text, &HOST.env).map(|condition| condition.0),
                "endpoint" => Template::url(text, &HOST.env),
                _ => Template::new(text, &HOST.env),
            };
            let names = ["input", "state", "output", "args"].into_iter();
            let names = names.fold(Names::default(), |names, name| names.with(name, &INPUT));
            if let Ok(value) = template.and_then(|template| template.value(&names)) {
                assert!(!json::too_deep(&value));
            }
        }
        _ => {}
    }
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| { mutate(data, size, max_size, seed) });
