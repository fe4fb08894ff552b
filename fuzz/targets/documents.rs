//! Any bytes, as a test file, a skill, a `.env` and a document to search. They are written to a folder of their own.

#![no_main]

#[allow(dead_code, reason = "it is private to its crate, and only a part of it reads text")]
#[path = "../../crates/stepkeep-search/src/passages.rs"]
mod passages;

use std::fs;
use std::sync::{Arc, LazyLock};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use stepkeep_agent::Host;
use stepkeep_core::Env;
use stepkeep_fuzz::mutate;
use stepkeep_manifest::test::TestFile;
use stepkeep_manifest::{Definition, Manifest};
use stepkeep_runtime::read_env;
use tempfile::TempDir;

const AGENT: &str = "apiVersion: ossa/v0.4\nkind: Agent\nspec: {role: r, skills: skills}";

static HOST: LazyLock<Arc<Host>> = LazyLock::new(|| Arc::new(Host::new(Env::from_iter([("N", "10")]))));

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("skills/one")).unwrap();
    fs::write(folder.path().join("agent.yaml"), AGENT).unwrap();
    folder
});

fuzz_target!(|data: &[u8]| {
    let written = |name| {
        let path = FOLDER.path().join(name);
        fs::write(&path, data).unwrap();
        path
    };
    match data.first() {
        Some(b'-') => {
            written("skills/one/SKILL.md");
            let loaded = Manifest::load(Definition::of_file(&FOLDER.path().join("agent.yaml")), &HOST);
            assert!(loaded.is_ok(), "a bad skill is only left out");
        }
        Some(b'A'..=b'Z') => {
            written(".env");
            let _ = read_env(FOLDER.path());
        }
        Some(b'#') => {
            let passages = passages::of_markdown("a.md", &String::from_utf8_lossy(data));
            assert!(passages.iter().all(|passage| passage.text.len() <= passages::MAX_PASSAGE));
        }
        _ => drop(TestFile::read(&written("a.test.yaml"), &HOST).diagnostics.render(false)),
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| { mutate(data, size, max_size, seed) });
