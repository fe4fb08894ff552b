//! Steps, joins, state and effects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, try_join_all};
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep::testing::{Clock, replay};
use stepkeep::{
    Arrival, Context, Decision, Effect, Error, ErrorKind, Flow, GateKind, Graph, Json, Limits, Next, Question, Result,
    Runtime, State, Step,
};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    log: Vec<String>,
    count: i64,
    owner: String,
    tags: HashSet<u8>,
    inner: Inner,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Inner {
    list: Vec<u8>,
}

/// A flow of one step.
pub(crate) fn single<S: State, T: Json, F>(code: impl Fn(Context<S>, ()) -> F + Send + Sync + 'static) -> Flow<()>
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    Graph::new("single").start(Step::<(), T>::new("only").runs(code)).build().unwrap()
}

async fn output<T: Json>(flow: &Flow<()>) -> Result<T, Error> {
    Runtime::builder().in_memory().start(flow, ()).await?.output().await
}

struct Joins;

#[stepkeep::flow]
impl Joins {
    #[start(on_error = rescue)]
    async fn broken(&self, _: Context<Tally>) -> Result<Value> {
        Err("no luck".into())
    }

    #[start]
    async fn quick(&self, cx: Context<Tally>) -> Result<u8> {
        cx.add(|tally| &mut tally.count, 1)?;
        Ok(1)
    }

    #[start]
    async fn slow(&self, cx: Context<Tally>) -> Result<u8> {
        Ok(cx.ask(Question::new("never answered")).await?)
    }

    #[step]
    async fn rescue(&self, cx: Context<Tally>, error: Error) -> Result<String> {
        cx.add(|tally| &mut tally.count, 2)?;
        Ok(error.to_string())
    }

    #[listen(first(quick, slow))]
    async fn race(&self, _: Context<Tally>, winner: u8) -> Result<u8> {
        Ok(winner)
    }

    #[listen(state(|tally| tally.count == 3))]
    async fn alarm(&self, cx: Context<Tally>) -> Result<i64> {
        Ok(cx.state()?.count)
    }

    #[listen(settled(broken, slow, race))]
    async fn gather(&self, _: Context<Tally>, all: (Arrival<Value>, Arrival<u8>, Arrival<u8>)) -> Result<bool> {
        Ok(matches!(all, (Arrival::Failed(_), Arrival::Missing, Arrival::Passed(1))))
    }

    #[listen(all(gather, rescue, alarm))]
    async fn end(&self, _: Context<Tally>, all: (bool, String, i64)) -> Result<(bool, String, i64)> {
        Ok(all)
    }
}

#[tokio::test]
async fn every_kind_of_join_delivers_typed_values() {
    let all: (bool, String, i64) = output(&Joins.into_flow().unwrap()).await.unwrap();
    assert_eq!(all, (true, "step `broken`: no luck".into(), 3));
}

#[tokio::test]
async fn parallel_appends_merge_and_a_lost_update_names_both_steps() {
    let both = |change: fn(&mut Tally)| {
        let node =
            |name| Step::<()>::new(name).runs(move |cx: Context<Tally>, ()| async move { Ok(cx.update(change)?) });
        Graph::new("both").start(node("left")).start(node("right")).build().unwrap()
    };
    let run = Runtime::builder().in_memory().start(&both(|tally| tally.log.push("x".into())), ()).await.unwrap();
    assert_eq!(run.wait().await.unwrap().state::<Tally>().unwrap().log, ["x", "x"]);
    let error = output::<()>(&both(|tally| tally.owner.push('x'))).await.unwrap_err().to_string();
    assert!(["left", "right", "owner"].iter().all(|word| error.contains(word)), "{error}");
}

#[tokio::test]
async fn the_journal_gets_only_what_is_new_in_the_state() {
    const GROW: Step<usize> = Step::new("grow");
    let grow = |cx: Context<Tally>, left: usize| async move {
        cx.update(|tally| tally.log.push("first".into()))?;
        cx.update(|tally| tally.log.push("second".into()))?;
        if left == 50 {
            cx.update(|tally| tally.inner.list.push(7))?;
            cx.update(|tally| tally.tags.extend(0..50))?;
        }
        Result::Ok(if left > 1 { Next::goto(GROW, left - 1) } else { Next::pass(()) })
    };
    let flow = Graph::new("grow").start(GROW.runs(grow).goes_to(GROW)).build().unwrap();
    let run = Runtime::builder().in_memory().start(&flow, 100).await.unwrap();
    let tally: Tally = run.wait().await.unwrap().state().unwrap();
    assert_eq!((tally.log.len(), tally.inner.list, tally.tags.len()), (200, vec![7], 50));
    let journal = run.export().await.unwrap();
    assert_eq!(
        ["\"first\"", "\"second\"", "\"key\":\"tags\""].map(|text| journal.matches(text).count()),
        [100, 100, 1]
    );
}

#[tokio::test]
async fn a_value_that_does_not_survive_json_is_refused_when_written() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Ambiguous {
        Few { a: u8 },
        More { a: u8, b: u8 },
    }
    for flow in [
        single(|_: Context, ()| async { Ok(vec![Some(f64::NAN)]) }),
        single(|cx: Context, ()| async move {
            Ok(cx.effect(Effect::read("a").args(&Some(f64::NAN)), |_| async { Ok(()) }).await?)
        }),
        single(|_: Context, ()| async { Ok(HashMap::from([((1, 2), 3)])) }),
        single(|_: Context, ()| async { Ok(Ambiguous::More { a: 1, b: 2 }) }),
    ] {
        let error = output::<Value>(&flow).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Schema && error.to_string().contains("not survive JSON"), "{error}");
    }
}

#[tokio::test]
async fn a_panic_fails_its_visit_and_no_other_run() {
    let runtime = Runtime::builder().in_memory();
    let bad = runtime.start(&single::<(), (), _>(|_, ()| async { panic!("oh no") }), ()).await.unwrap();
    assert_eq!(bad.output::<()>().await.unwrap_err().to_string(), "step `only`: the step panicked: oh no");
    let good = runtime.start(&single(|_: Context, ()| async { Ok(1) }), ()).await.unwrap();
    assert_eq!(good.output::<u8>().await.unwrap(), 1);
}

#[tokio::test]
async fn a_retry_repeats_the_failed_effect_and_no_write_that_succeeded() {
    let calls = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let counted = calls.clone();
    let code = move |cx: Context, ()| {
        let calls = counted.clone();
        async move {
            let count = |at: usize| calls[at].fetch_add(1, Ordering::SeqCst);
            cx.effect(Effect::write("pay"), |_| async { Ok(count(0)) }).await?;
            let flaky = cx
                .effect(Effect::read("look"), |_| async { if count(1) < 2 { Err("down".into()) } else { Ok(()) } })
                .await;
            Result::Ok(flaky.map_err(|error| format!("wrapped: {error}"))?)
        }
    };
    output::<()>(
        &Graph::new("retry").start(Step::<()>::new("a").runs(code).retry(3).backoff(Duration::ZERO)).build().unwrap(),
    )
    .await
    .unwrap();
    assert_eq!(calls.each_ref().map(|calls| calls.load(Ordering::SeqCst)), [1, 3]);
}

#[tokio::test]
async fn time_chance_events_and_children_are_recorded_across_a_long_sleep_and_replay() {
    let child = single(|cx: Context, ()| async move { Ok(cx.event::<u64>("paid").await?) });
    let seen = Arc::new(parking_lot::Mutex::new(HashSet::new()));
    let (noted, clock) = (seen.clone(), Clock::default());
    let flow = single(move |cx: Context, ()| {
        let (child, seen) = (child.clone(), noted.clone());
        async move {
            let (before, draws) = (cx.now().await?, try_join_all([cx.random(), cx.random()]).await?);
            seen.lock().insert((before, draws));
            cx.sleep(Duration::from_secs(3 * 86_400)).await?;
            Ok((cx.now().await?.duration_since(before)?.as_secs(), cx.child::<(), u64>(&child, ()).await?))
        }
    });
    let run = Runtime::builder().clock(clock.clone()).in_memory().start(&flow, ()).await.unwrap();
    assert!(run.idle().await.unwrap().waiting_for[0].contains("a timer"));
    clock.advance(Duration::from_secs(3 * 86_400));
    assert_eq!(run.wait().await.unwrap().gates[0].kind, GateKind::Event);
    run.signal("paid", 9).await.unwrap();
    assert_eq!(run.output::<(u64, u64)>().await.unwrap(), (3 * 86_400, 9));
    replay(&run.export().await.unwrap(), &flow).await.unwrap();
    assert_eq!(seen.lock().len(), 1);
    let other = single(|cx: Context, ()| async move { Ok(cx.random().await?) });
    assert!(
        replay(&run.export().await.unwrap(), &other).await.unwrap_err().to_string().contains("step `only` differs")
    );
}

#[tokio::test]
async fn a_timeout_and_a_rejection_are_errors_of_the_step_and_a_resume_asks_again() {
    let ask = Step::<(), u8>::new("ask")
        .runs(|cx: Context, ()| async move { Ok(cx.ask::<u8>(Question::new("How many?")).await?) });
    let (flow, clock) =
        (Graph::new("ask").start(ask.timeout(Duration::from_secs(60))).build().unwrap(), Clock::default());
    let run = Runtime::builder().clock(clock.clone()).in_memory().start(&flow, ()).await.unwrap();
    run.wait().await.unwrap();
    clock.advance(Duration::from_secs(61));
    assert_eq!(run.output::<u8>().await.unwrap_err().kind(), ErrorKind::Timeout);
    for (decision, result) in [(Decision::reject("no"), Err(ErrorKind::Rejected)), (Decision::answer(4), Ok(4))] {
        run.resume().await.unwrap();
        run.decide(&run.wait().await.unwrap().gates[0].id, decision).await.unwrap();
        assert_eq!(run.output::<u8>().await.map_err(|error| error.kind()), result);
    }
}

#[tokio::test]
async fn a_wrong_graph_is_refused_and_a_goto_must_be_declared() {
    const LOOP: Step<()> = Step::new("loop");
    let node = || LOOP.runs(|_: Context, ()| async { Ok(Next::<()>::goto(LOOP, ())) });
    let refusal = |graph: Graph<(), ()>| graph.build().err().unwrap().to_string();
    assert!(refusal(Graph::new("g").step(node())).contains("no start"));
    assert!(refusal(Graph::new("g").start(node()).step(node())).contains("added twice"));
    assert!(refusal(Graph::new("g").start(node().goes_to(Step::<()>::new("ghost")))).contains("`ghost`"));
    assert!(
        output::<()>(&Graph::new("g").start(node()).build().unwrap())
            .await
            .unwrap_err()
            .to_string()
            .contains("goes_to")
    );
    let endless = Graph::new("g").start(node().goes_to(LOOP)).limits(Limits::default().visits(9).or_fail());
    assert_eq!(output::<()>(&endless.build().unwrap()).await.unwrap_err().kind(), ErrorKind::Limit);
}

#[tokio::test]
async fn appends_of_parallel_steps_merge_and_a_deeper_list_is_refused() {
    let logs = |name: &'static str| {
        Step::<(), ()>::new(name).runs(move |cx: Context<Tally>, ()| async move {
            cx.append(|tally| &mut tally.log, name.to_owned())?;
            assert_eq!(cx.state()?.log, [name]);
            Ok(())
        })
    };
    let flow: Flow<()> = Graph::new("logs").start(logs("a")).start(logs("b")).build().unwrap();
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    assert_eq!(run.wait().await.unwrap().state::<Tally>().unwrap().log, ["a", "b"]);

    let deeper = single(|cx: Context<Tally>, ()| async move { Ok(cx.append(|tally| &mut tally.inner.list, 1)?) });
    assert_eq!(output::<()>(&deeper).await.unwrap_err().kind(), ErrorKind::Patch);
}

#[tokio::test]
async fn a_call_under_way_is_not_woken_by_the_answers_of_others() {
    let flow = single(|cx: Context, ()| async move {
        let polls = AtomicUsize::new(0);
        let silent = cx.effect(Effect::read("silent"), |_| {
            std::future::poll_fn(|_| {
                polls.fetch_add(1, Ordering::SeqCst);
                Poll::<Result<()>>::Pending
            })
        });
        let others = async {
            for _ in 0..100 {
                cx.effect(Effect::read("quick"), |_| async { Ok(()) }).await?;
            }
            Ok(())
        };
        // Each is polled only when it has been woken.
        FuturesUnordered::from_iter([Either::Left(silent), Either::Right(others)]).next().await.unwrap()?;
        Ok(polls.load(Ordering::SeqCst))
    });
    let run = Runtime::builder().in_memory().start(&flow, ()).await.unwrap();
    let polls = run.output::<usize>().await.unwrap();
    assert!((1..10).contains(&polls), "{polls}");
}
