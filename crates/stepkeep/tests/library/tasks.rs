//! Steps that span tasks.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;
use stepkeep::testing::replay;
use stepkeep::{Context, Decision, Effect, ErrorKind, Flow, Question, Result, Run, Runtime, Status};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::flows::single;

const A_WHILE: Duration = Duration::from_millis(100);

async fn start(flow: &Flow<()>) -> Run {
    Runtime::builder().in_memory().start(flow, ()).await.unwrap()
}

async fn write(cx: &Context, writes: &AtomicUsize) -> Result<()> {
    let count = |_| async {
        writes.fetch_add(1, Ordering::SeqCst);
        Ok(())
    };
    Ok(cx.effect(Effect::write("count"), count).await?)
}

async fn confirm(cx: &Context) -> Result<bool> {
    Ok(cx.ask(Question::confirm("Go on?")).await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn effects_from_plain_tasks_are_recorded_once_and_replay() {
    let writes = Arc::new(AtomicUsize::new(0));
    let counted = writes.clone();
    let flow = single(move |cx: Context, ()| {
        let writes = counted.clone();
        async move {
            let tasks = (0..8).map(|_| {
                let (cx, writes) = (cx.branch(), writes.clone());
                tokio::spawn(async move {
                    for _ in 0..5 {
                        write(&cx, &writes).await.unwrap();
                    }
                })
            });
            try_join_all(tasks).await?;
            confirm(&cx).await
        }
    });
    let run = start(&flow).await;
    run.decide(&run.wait().await.unwrap().gates[0].id, Decision::approve()).await.unwrap();
    assert!(run.output::<bool>().await.unwrap());
    replay(&run.export().await.unwrap(), &flow).await.unwrap();
    assert_eq!(writes.load(Ordering::SeqCst), 40);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_not_released_while_one_branch_waits_and_another_works() {
    for way in ["spawn", "busy", "for_each"] {
        let writes = Arc::new(AtomicUsize::new(0));
        let counted = writes.clone();
        let flow = single(move |cx: Context, ()| {
            let writes = counted.clone();
            let work = move |cx: Context| {
                let writes = writes.clone();
                async move {
                    sleep(A_WHILE).await;
                    write(&cx, &writes).await
                }
            };
            async move {
                match way {
                    "spawn" => tokio::try_join!(cx.spawn(work), confirm(&cx)).map(drop),
                    "busy" => tokio::try_join!(cx.busy(work(cx.branch())), confirm(&cx)).map(drop),
                    _ => {
                        let work = &work;
                        let item = |cx, waits| async move {
                            if waits { confirm(&cx).await.map(drop) } else { work(cx).await }
                        };
                        cx.for_each([true, false], 2, item).await.map(drop)
                    }
                }
            }
        });
        let run = start(&flow).await;
        let gate = run.wait().await.unwrap().gates.remove(0);
        assert_eq!(writes.load(Ordering::SeqCst), 1, "{way}");
        run.decide(&gate.id, Decision::approve()).await.unwrap();
        run.output::<()>().await.unwrap();
        assert_eq!(writes.load(Ordering::SeqCst), 1, "{way}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn gates_in_many_tasks_are_each_opened_once_and_none_is_slept_through() {
    let flow = single(|cx: Context, ()| async move {
        let task = |cx: Context| async move {
            cx.spawn(|cx| async move { Ok(confirm(&cx).await? && confirm(&cx).await?) }).await
        };
        Ok(try_join_all((0..6).map(|_| cx.spawn(task))).await?.len())
    });
    for _ in 0..10 {
        let (run, mut decided) = (start(&flow).await, Vec::new());
        while let gates = run.wait().await.unwrap().gates
            && !gates.is_empty()
        {
            for gate in gates {
                run.decide(&gate.id, Decision::approve()).await.unwrap();
                decided.push(gate.id);
            }
        }
        assert_eq!((run.output::<usize>().await.unwrap(), decided.len()), (6, 12), "{decided:?}");
    }
}

#[tokio::test]
async fn an_item_that_waits_through_the_steps_own_context_lets_the_run_go() {
    let flow = single(|cx: Context, ()| async move { cx.for_each([1, 2], 2, |_, _| confirm(&cx)).await });
    assert_eq!(start(&flow).await.wait().await.unwrap().gates.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_context_that_outlives_its_step_refuses_effects() {
    let (leak, mut leaked) = mpsc::unbounded_channel();
    let flow = single(move |cx: Context, ()| {
        leak.send(cx.clone()).unwrap();
        async move { confirm(&cx).await }
    });
    let (run, writes) = (start(&flow).await, AtomicUsize::new(0));
    run.decide(&run.wait().await.unwrap().gates[0].id, Decision::approve()).await.unwrap();
    run.output::<bool>().await.unwrap();
    for _ in ["suspended", "ended"] {
        let cx = leaked.recv().await.unwrap();
        let refusal = write(&cx, &writes).await.unwrap_err();
        assert!(refusal.to_string().contains("makes no more effects"), "{refusal}");
    }
    assert_eq!((writes.into_inner(), run.report().await.unwrap().usage.tool_calls), (0, 0));
}

#[tokio::test]
async fn a_panic_in_a_task_fails_its_step() {
    let flow = single(|cx: Context, ()| async move { cx.spawn::<(), _, _>(|_| async { panic!("in a task") }).await });
    let error = start(&flow).await.output::<()>().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Crash && error.to_string().contains("in a task"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_not_released_between_the_items_of_a_task() {
    let flow = single(|cx: Context, ()| async move {
        let item = |cx: Context, waits: bool| async move { if waits { confirm(&cx).await } else { Ok(true) } };
        let items = (0..3000).map(|index| index % 1000 == 999);
        cx.spawn(move |cx| async move { cx.for_each(items, 2, item).await }).await
    });
    for _ in 0..5 {
        assert_eq!(start(&flow).await.idle().await.unwrap().gates.len(), 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_that_has_stopped_waiting_for_its_task_is_at_work() {
    let flow = single(|cx: Context, ()| async move {
        let mut task = pin!(cx.spawn(|_| sleep(A_WHILE).map(Ok)));
        assert!(timeout(A_WHILE / 10, &mut task).await.is_err());
        sleep(A_WHILE * 2).await;
        task.await
    });
    assert_eq!(start(&flow).await.idle().await.unwrap().status, Status::Completed);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_effect_that_its_task_no_longer_polls_holds_up_no_other() {
    let in_task = |cx: Context| async move {
        let mut question = pin!(confirm(&cx));
        tokio::select! {
            biased;
            answer = &mut question => return answer,
            slept = cx.sleep(A_WHILE) => slept?,
        }
        cx.sleep(A_WHILE).await?;
        question.await
    };
    let flow = single(move |cx: Context, ()| async move {
        // So that the timers fire in one attempt.
        cx.busy(cx.spawn(in_task)).await
    });
    let run = start(&flow).await;
    let mut events = run.events(0);
    let mut timers = 0;
    while timers < 2 {
        let entry = timeout(Duration::from_secs(60), events.next()).await.unwrap().unwrap().unwrap();
        timers += usize::from(entry.kind == "effect_finished");
    }
    run.decide(&run.report().await.unwrap().gates[0].id, Decision::approve()).await.unwrap();
    assert!(run.output::<bool>().await.unwrap());
}
