#![cfg(test)]
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use serde_json::{Value, json};
use stepkeep_core::{Secrets, TryError};
use stepkeep_tools::{Bounds, Command, FileTool, Files, Output};

const BOUNDS: Bounds = Bounds::new(Duration::from_secs(20), 100);

async fn shell(script: &str, bounds: Bounds) -> Result<Output, TryError> {
    let env = vec![("PATH".into(), "/usr/bin:/bin".into())];
    let argv = ["sh", "-c", script].map(String::from).into();
    Command {
        program: stepkeep_tools::Program { argv, env, folder: "/".into(), sandbox: None },
        stdin: "x".repeat(1 << 20),
        exit_codes: Default::default(),
    }
    .run(bounds)
    .await
}

#[tokio::test]
async fn a_flood_of_output_is_cut_with_a_note() {
    let text = shell("head -c 30000000 /dev/zero | tr '\\0' a", BOUNDS).await.unwrap().into_text(&Secrets::default());
    assert_eq!(text, "a".repeat(100) + "\n[The output was cut here, at its limit of 100 bytes.]");
}

#[tokio::test]
async fn an_exit_status_is_an_answer_and_a_kill_or_a_timeout_is_not() {
    let Err(TryError::Transient { failure, .. }) = shell("echo no >&2; exit 4", BOUNDS).await else { panic!() };
    assert_eq!((failure.status, failure.message.as_str()), (Some(4), "`sh` exited with status 4: no"));
    assert!(matches!(shell("kill -9 $$", BOUNDS).await, Err(TryError::Unanswered(_))));
    let brief = Bounds { timeout: Duration::from_millis(50), ..BOUNDS };
    assert!(matches!(shell("sleep 30", brief).await, Err(TryError::Unanswered(_))));
}

async fn call(files: &Files, tool: FileTool, arguments: Value) -> Result<String, String> {
    match files.clone().call(tool, arguments, BOUNDS).await {
        Ok(output) => Ok(output.into_text(&Secrets::default())),
        Err(error) => Err(format!("{error:?}")),
    }
}

#[tokio::test]
async fn files_are_written_edited_found_and_read() {
    let folder = tempfile::tempdir().unwrap();
    let files = Files { root: folder.path().into(), store: None, is_shared_with_shell: false };
    call(&files, FileTool::Write, json!({"path": "a/b.txt", "content": "one\nTwo\none\n"})).await.unwrap();
    let edit = |old| call(&files, FileTool::Edit, json!({"path": "a/b.txt", "old": old, "new": "Zwei"}));
    assert!(edit("one").await.unwrap_err().contains("occurs 2 times"));
    edit("Two").await.unwrap();
    assert_eq!(call(&files, FileTool::Search, json!({"query": "zWEI"})).await.unwrap(), "a/b.txt:2: Zwei\n");
    assert_eq!(call(&files, FileTool::List, json!({})).await.unwrap(), "a/\n");
    assert_eq!(call(&files, FileTool::Read, json!({"path": "a/b.txt", "from_line": 2})).await.unwrap(), "Zwei\none\n");
}

#[tokio::test]
async fn no_path_leaves_the_root_or_reaches_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let outer = folder.path().canonicalize().unwrap();
    let root = outer.join("root");
    fs::create_dir(&root).unwrap();
    fs::write(outer.join("private"), "classified").unwrap();
    fs::write(root.join("store.db-wal"), "classified").unwrap();
    symlink(&outer, root.join("up")).unwrap();
    symlink(outer.join("new"), root.join("dangling")).unwrap();
    let files = Files { store: Some(root.join("store.db")), root, is_shared_with_shell: false };
    let absolute = outer.join("private");
    for path in
        ["../private", "up/private", "up/new", "dangling", "x/../../new", "store.db-wal", absolute.to_str().unwrap()]
    {
        for tool in [FileTool::Read, FileTool::Write] {
            let error = call(&files, tool, json!({"path": path, "content": "x"})).await.unwrap_err();
            assert!(error.contains("outside"), "{path}: {error}");
        }
    }
    assert_eq!(
        call(&files, FileTool::Search, json!({"query": "classified"})).await.unwrap(),
        "No line holds that text."
    );
    assert!(!outer.join("new").exists());
}

#[tokio::test]
async fn edits_of_one_file_at_once_all_apply() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("f"), "abcdefgh").unwrap();
    let files = Files { root: folder.path().into(), store: None, is_shared_with_shell: false };
    let edit = |old: char| {
        files.clone().call(FileTool::Edit, json!({"path": "f", "old": old, "new": old.to_ascii_uppercase()}), BOUNDS)
    };
    ('a'..='h').map(edit).collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert_eq!(fs::read_to_string(folder.path().join("f")).unwrap(), "ABCDEFGH");
}
