//! The worker, as a host sees it: bounds, triggers, recovery and faults of the store.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;
use stepkeep::testing::Clock;
use stepkeep::{Context, Effect, ErrorKind, Flow, Graph, Next, Result, RunFilter, Runtime, Status, Step, Trigger};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::flows::single;

fn echo(name: &str) -> Flow<Value> {
    Graph::<(), _>::new(name)
        .start(Step::<Value, Value>::new("echo").runs(|_, input| async { Ok(input) }))
        .build()
        .unwrap()
}

async fn count(runtime: &Runtime, flow: &str, status: Status) -> usize {
    runtime.runs(RunFilter::default().flow(flow).status(status).limit(1000)).await.map_or(0, |runs| runs.len())
}

/// Works until `holds` does.
async fn work_until(runtime: &Runtime, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        returned = runtime.work() => panic!("it stopped working: {returned:?}"),
        waited = timeout(Duration::from_secs(60), waiting) => waited.unwrap(),
    }
}

fn sql(store: &Path, statement: &str) {
    rusqlite::Connection::open(store).unwrap().execute_batch(statement).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn no_more_runs_are_driven_at_once_than_the_bound() {
    let (now, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counters = (now, most.clone());
    let flow = single(move |_: Context, ()| {
        let (now, most) = counters.clone();
        async move {
            most.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            sleep(Duration::from_millis(20)).await;
            Ok(now.fetch_sub(1, Ordering::SeqCst))
        }
    });
    let runtime = Runtime::builder().concurrency(2).in_memory();
    for _ in 0..10 {
        runtime.start(&flow, ()).await.unwrap();
    }
    work_until(&runtime, async || count(&runtime, "single", Status::Completed).await == 10).await;
    assert_eq!(most.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_runtime_that_is_not_asked_to_work_drives_only_its_own_runs() {
    let folder = tempfile::tempdir().unwrap();
    let open =
        |runs| Runtime::builder().flow(&echo("a")).concurrency(runs).open(folder.path().join("store.db")).unwrap();
    let (front, back) = (open(0), open(9));
    let queued = front.start(&echo("a"), 1.into()).await.unwrap();
    back.start(&echo("a"), 2.into()).await.unwrap().wait().await.unwrap();
    assert_eq!(queued.report().await.unwrap().status, Status::Queued);
    work_until(&back, async || queued.output::<u8>().await.unwrap() == 1).await;
}

#[tokio::test]
async fn one_flows_backlog_does_not_hold_up_another_flow() {
    let folder = tempfile::tempdir().unwrap();
    let slow = single(|_: Context, ()| async {
        sleep(Duration::from_millis(30)).await;
        Ok(())
    });
    let builder = |runs| Runtime::builder().flow(&slow).flow(&echo("quick")).concurrency(runs);
    let [front, back] = [0, 1].map(|runs| builder(runs).open(folder.path().join("store.db")).unwrap());
    for _ in 0..200 {
        front.start(&slow, ()).await.unwrap();
    }
    front.start(&echo("quick"), Value::Null).await.unwrap();
    work_until(&back, async || count(&front, "quick", Status::Completed).await == 1).await;
    assert!(count(&front, "single", Status::Queued).await > 0);
}

#[tokio::test]
async fn runs_that_keep_waking_do_not_starve_a_new_run_of_their_flow() {
    const POLL: Step<bool> = Step::new("poll");
    let poll = async |cx: Context, again: bool| -> Result<Next> {
        if !again {
            return Ok(Next::pass(()));
        }
        sleep(Duration::from_millis(10)).await;
        cx.sleep(Duration::from_millis(15)).await?;
        Ok(Next::goto(POLL, true))
    };
    let flow = Graph::new("poll").start(POLL.runs(poll).goes_to(POLL)).build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [front, back] = [0, 1]
        .map(|runs| Runtime::builder().flow(&flow).concurrency(runs).open(folder.path().join("store.db")).unwrap());
    for again in [true, true, true, true, false] {
        front.start(&flow, again).await.unwrap();
    }
    work_until(&back, async || count(&front, "poll", Status::Completed).await == 1).await;
}

#[tokio::test]
async fn work_rides_out_a_fault_of_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store.db");
    let [front, back] = [0, 9].map(|runs| Runtime::builder().flow(&echo("a")).concurrency(runs).open(&store).unwrap());
    front.start(&echo("a"), Value::Null).await.unwrap();
    sql(&store, "ALTER TABLE runs RENAME TO hidden");
    let mend = async {
        sleep(Duration::from_millis(300)).await;
        sql(&store, "ALTER TABLE hidden RENAME TO runs");
    };
    tokio::join!(mend, work_until(&back, async || count(&front, "a", Status::Completed).await == 1));
}

#[tokio::test]
async fn recover_reads_no_run_that_has_completed() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store.db");
    let [front, back] = [0, 9].map(|runs| Runtime::builder().flow(&echo("a")).concurrency(runs).open(&store).unwrap());
    back.start_as("done", &echo("a"), Value::Null).await.unwrap().wait().await.unwrap();
    front.start_as("queued", &echo("a"), Value::Null).await.unwrap();
    // Any list that includes this row now fails.
    sql(&store, "UPDATE runs SET status = 'unreadable' WHERE id = 'done'");
    assert!(back.runs(RunFilter::default()).await.is_err());
    let recovered = back.recover().await.unwrap();
    assert_eq!(recovered.iter().map(|run| run.id()).collect::<Vec<_>>(), ["queued"]);
}

#[tokio::test]
async fn a_run_that_is_set_aside_has_failed_and_can_be_resumed_or_cancelled() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store.db");
    let flow = single(|cx: Context, ()| async move { Ok(cx.effect(Effect::read("look"), |_| async { Ok(7) }).await?) });
    let [front, back] = [0, 9].map(|runs| Runtime::builder().flow(&flow).concurrency(runs).open(&store).unwrap());
    for id in ["resumed", "cancelled"] {
        front.start_as(id, &flow, ()).await.unwrap();
    }
    sql(&store, "CREATE TRIGGER picky BEFORE INSERT ON journal BEGIN SELECT raise(ABORT, 'no'); END");
    work_until(&back, async || count(&front, "single", Status::Failed).await == 2).await;
    sql(&store, "DROP TRIGGER picky");

    let run = back.run("resumed").await.unwrap();
    assert!(run.output::<u8>().await.unwrap_err().to_string().contains("set aside"));
    run.resume().await.unwrap();
    assert_eq!(run.output::<u8>().await.unwrap(), 7);
    assert_eq!(back.run("cancelled").await.unwrap().cancel().await.unwrap().status, Status::Cancelled);
}

#[tokio::test]
async fn triggers_start_flows_that_are_written_in_code() {
    let clock = Clock::default();
    let nightly = echo("nightly").trigger(Trigger::cron("0 3 * * *", "Europe/Paris", 5)).unwrap();
    let follower = echo("follower").trigger(Trigger::after("nightly", Status::Completed)).unwrap();
    let runtime = Runtime::builder().clock(clock.clone()).flow(&nightly).in_memory();
    runtime.add(&follower);
    work_until(&runtime, async || {
        clock.advance(Duration::from_secs(3600));
        count(&runtime, "follower", Status::Completed).await > 0
    })
    .await;
    let followed = runtime.runs(RunFilter::default().flow("follower").status(Status::Completed)).await.unwrap();
    let input: Value = runtime.run(&followed[0].id).await.unwrap().output().await.unwrap();
    assert_eq!((&input["flow"], &input["output"]), (&"nightly".into(), &5.into()));
}

#[tokio::test]
async fn ticks_go_on_after_a_wrong_clock_is_put_back() {
    let folder = tempfile::tempdir().unwrap();
    let flow = echo("tick").trigger(Trigger::every(Duration::from_secs(10), 1).overlap()).unwrap();
    for error in [Duration::from_secs(365 * 86_400), Duration::ZERO] {
        let clock = Clock::default();
        clock.advance(error);
        let runtime = Runtime::builder().clock(clock.clone()).flow(&flow).open(folder.path().join("store.db")).unwrap();
        let all = async || runtime.runs(RunFilter::default()).await.unwrap().len();
        let before = all().await;
        work_until(&runtime, async || {
            clock.advance(Duration::from_secs(1));
            all().await > before + 1
        })
        .await;
        runtime.shutdown().await;
    }
}

#[test]
fn a_trigger_that_cannot_fire_is_refused() {
    let flow = single(|_: Context, ()| async { Ok(()) });
    for (trigger, cause) in [
        (Trigger::cron("every day", "UTC", ()), "write minute, hour"),
        (Trigger::cron("0 9 * * *", "Mars/Base", ()), "time zone"),
        (Trigger::every(Duration::ZERO, ()), "a second or more"),
        (Trigger::every(Duration::from_secs(5), 7), "input does not fit"),
        (Trigger::after("single", Status::Failed), "after itself"),
        (Trigger::after("other", Status::Waiting), "ends with"),
        (Trigger::webhook("a/b", "secret"), "a name of letters"),
        (Trigger::webhook("push", " "), "secret is empty"),
    ] {
        let error = flow.clone().trigger(trigger).err().unwrap();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(cause), "{error}");
    }
}

/// A flow whose runs go on for as long as the returned sender lives.
fn held_up() -> (Flow<()>, watch::Sender<()>) {
    let (sender, receiver) = watch::channel(());
    let flow = single(move |_: Context, ()| {
        let mut receiver = receiver.clone();
        async move { Ok(receiver.changed().await.is_err()) }
    });
    (flow, sender)
}

#[tokio::test]
async fn a_cancel_needs_no_slot() {
    for bound in [0, 1] {
        let (flow, _hold) = held_up();
        let runtime = Runtime::builder().concurrency(bound).in_memory();
        runtime.start(&flow, ()).await.unwrap();
        let queued = runtime.start(&flow, ()).await.unwrap();
        let report = timeout(Duration::from_secs(60), queued.cancel()).await.unwrap().unwrap();
        assert_eq!(report.status, Status::Cancelled);
    }
}

#[tokio::test]
async fn the_runs_that_a_working_runtime_starts_take_turns_by_flow() {
    let slow = single(|_: Context, ()| sleep(Duration::from_millis(30)).map(Ok));
    let runtime = Runtime::builder().concurrency(1).in_memory();
    work_until(&runtime, async || {
        sleep(Duration::from_millis(10)).await;
        for _ in 0..200 {
            runtime.start(&slow, ()).await.unwrap();
        }
        runtime.start(&echo("quick"), 1.into()).await.unwrap().output::<u8>().await.unwrap() == 1
    })
    .await;
    assert!(count(&runtime, "single", Status::Queued).await > 0);
}

#[tokio::test]
async fn a_resume_that_comes_while_the_run_is_failing_is_not_lost() {
    let (go, wait) = watch::channel(false);
    let tries = Arc::new(AtomicUsize::new(0));
    let flow = single(move |cx: Context, ()| {
        let (mut wait, tries) = (wait.clone(), tries.clone());
        async move {
            wait.wait_for(|go| *go).await?;
            let fails_once = |_| async {
                match tries.fetch_add(1, Ordering::SeqCst) {
                    0 => Err("down".into()),
                    _ => Ok(7),
                }
            };
            Ok(cx.effect(Effect::write("flaky"), fails_once).await?)
        }
    });
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    run.resume().await.unwrap();
    sleep(Duration::from_millis(20)).await;
    go.send(true).unwrap();
    assert_eq!(run.output::<u8>().await.unwrap(), 7);
}

#[tokio::test]
async fn a_worker_that_lacks_a_runs_code_still_records_that_its_owner_died() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("store.db");
    let (flow, _hold) = held_up();
    Runtime::open(&store).unwrap().start_as("orphan", &flow, ()).await.unwrap();
    let stranger = Runtime::open(&store).unwrap();
    let run = stranger.run("orphan").await.unwrap();
    work_until(&stranger, async || run.export().await.unwrap().contains("run_recovered")).await;
}

#[cfg(feature = "serve")]
#[tokio::test]
async fn a_read_only_server_takes_up_only_its_own_runs_whose_code_had_changed() {
    use stepkeep::{Decision, Mode, Question, ServeOptions};

    let asking = |prompt| single(move |cx: Context, ()| async move { Ok(cx.ask(Question::confirm(prompt)).await?) });
    let folder = tempfile::tempdir().unwrap();
    let open = |prompt, mode| {
        Runtime::builder().flow(&asking(prompt)).mode(mode).open(folder.path().join("store.db")).unwrap()
    };
    for (id, mode) in [("writes", Mode::Auto), ("reads", Mode::ReadOnly)] {
        let report = open("Old?", mode).start_as(id, &asking("Old?"), ()).await.unwrap().wait().await.unwrap();
        let run = open("New?", mode).run(id).await.unwrap();
        run.decide(&report.gates[0].id, Decision::approve()).await.unwrap();
        assert_eq!(run.output::<bool>().await.unwrap_err().kind(), ErrorKind::Changed);
    }

    let server = open("Old?", Mode::ReadOnly);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stop_when_done = async {
        while count(&server, "single", Status::Completed).await == 0 {
            sleep(Duration::from_millis(10)).await;
        }
        server.shutdown().await;
    };
    tokio::join!(server.serve(listener, ServeOptions::new("token")), stop_when_done).0.unwrap();
    assert_eq!(server.run("writes").await.unwrap().report().await.unwrap().status, Status::Failed);
}
