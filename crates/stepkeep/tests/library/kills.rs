//! A Rust flow in a real process that is killed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use stepkeep::{Context, Decision, Effect, Flow, GateKind, Runtime};

use crate::flows::single;

const FOLDER: &str = "STEPKEEP_TEST_VICTIM";

/// Three writes at once, each of which adds its name to a file. In the victim, the last never answers.
fn flow(folder: &Path, hangs: bool) -> Flow<()> {
    let log = folder.join("log");
    single(move |cx: Context, ()| {
        let log = log.clone();
        async move {
            let write = |name: &'static str| {
                let log = &log;
                cx.effect(Effect::write(name), move |_| async move {
                    std::fs::File::options().create(true).append(true).open(log)?.write_all(name.as_bytes())?;
                    if hangs && name == "c" { std::future::pending().await } else { Ok(name.to_owned()) }
                })
            };
            Ok(futures::future::try_join_all(["a", "b", "c"].map(write)).await?.concat())
        }
    })
}

#[tokio::test]
async fn a_killed_run_keeps_its_finished_writes_and_asks_about_the_one_cut_off() {
    // The test runs itself again, as the victim.
    if let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) {
        let runtime = Runtime::open(folder.join("store.db")).unwrap();
        runtime.start_as("r", &flow(&folder, true), ()).await.unwrap();
        return tokio::time::sleep(Duration::from_secs(60)).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut victim =
        command.arg("a_killed_run_keeps").env(FOLDER, folder.path()).stdout(Stdio::null()).spawn().unwrap();
    let runtime = Runtime::builder().flow(&flow(folder.path(), false)).open(folder.path().join("store.db")).unwrap();
    while !async { runtime.run("r").await?.export().await }
        .await
        .is_ok_and(|journal| journal.matches("effect_finished").count() == 2)
    {
        assert!(victim.try_wait().unwrap().is_none());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(runtime.recover().await.unwrap().is_empty());
    victim.kill().and_then(|()| victim.wait()).unwrap();

    let run = runtime.recover().await.unwrap().remove(0);
    let gate = run.wait().await.unwrap().gates.remove(0);
    assert_eq!((gate.kind, gate.tool.as_deref()), (GateKind::InDoubt, Some("c")));
    run.decide(&gate.id, Decision::answer("C".to_owned())).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "abC");
    assert_eq!(std::fs::read_to_string(folder.path().join("log")).unwrap(), "abc");
}
