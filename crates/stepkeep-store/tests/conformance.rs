//! What every store must do. A back end joins by one line at the end of this file.
#![cfg(test)]

mod attachments;
mod comparison;
mod index;
mod people;
#[cfg(unix)]
mod postgres;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use stepkeep_core::{
    Concurrency, Decision, Entry, GateId, Parties, Queue, Record, Reused, Status, Timestamp, Topic, Write,
};
use stepkeep_store::*;

use self::attachments::*;
use self::index::*;
use self::people::*;

/// Each call stands for a new process on the same runs. Dropping a store is that process's death.
type Connect<'a> = &'a dyn Fn() -> Box<dyn Store>;

fn record(seq: u64, output: Value) -> Record {
    Record {
        seq,
        time: Timestamp::from_millis(1000 + seq as i64),
        entry: Entry::RunCompleted { output: Arc::new(output) },
    }
}

fn header(id: &str, flow: &str) -> Header {
    Header { id: id.into(), flow: flow.into(), needs: flow.into(), ..Header::default() }
}

fn topic() -> Topic {
    Topic { user: "ann".into(), name: "t'%".into() }
}

async fn ids(store: &dyn Store, filter: Filter) -> Vec<String> {
    store.list(filter).await.unwrap().into_iter().map(|run| run.id).collect()
}

fn batch(after: u64, count: u64) -> Batch {
    Batch { after, records: (1..=count).map(|n| record(after + n, json!(after + n))).collect(), ..Batch::default() }
}

fn release(after: u64, status: Status) -> Batch {
    Batch { release: Some(Release { status, wake_at: None, checkpoint: None }), ..batch(after, 0) }
}

fn mail(request: Request) -> Mail {
    Mail { by: "tester".into(), verified: true, at: Timestamp::from_millis(5), request }
}

fn approve(gate: u32) -> Mail {
    mail(Request::Decide { gate: GateId(gate), decision: Decision::Approve { args: Some(Arc::new(json!({"a": 1}))) } })
}

async fn claim(store: &dyn Store, id: &str) -> (Lease, bool) {
    match store.claim(id, true).await.unwrap() {
        Claim::Taken(Taken { lease, recovered, .. }) => (lease, recovered),
        other => panic!("{id} is {other:?}"),
    }
}

async fn begin(store: &dyn Store, id: &str) -> Lease {
    assert!(store.create(header(id, "flow"), record(1, json!(1))).await.unwrap());
    claim(store, id).await.0
}

async fn length(store: &dyn Store, id: &str) -> usize {
    store.read(id, 0, usize::MAX).await.unwrap().len()
}

async fn a_release_despite_mail_keeps_the_mail(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    store.post("r", mail(Request::Cancel { keep: false })).await.unwrap();
    assert_eq!(store.append(&lease, &release(1, Status::Failed)).await.unwrap(), Appended::Kept { has_family: false });
    let despite = Batch { despite_mail: true, ..release(1, Status::Failed) };
    assert_eq!(store.append(&lease, &despite).await.unwrap(), Appended::Released);
    assert_eq!((store.summary("r").await.unwrap().status, store.inbox("r").await.unwrap().len()), (Status::Failed, 1));
}

async fn an_id_is_created_once(connect: Connect<'_>) {
    let store = connect();
    assert!(store.create(header("r", "one"), record(1, json!("first"))).await.unwrap());
    assert!(!connect().create(header("r", "two"), record(1, json!("second"))).await.unwrap());
    assert_eq!(store.read("r", 0, 9).await.unwrap(), [record(1, json!("first"))]);
    let summary = store.summary("r").await.unwrap();
    assert_eq!((summary.flow.as_str(), summary.status), ("one", Status::Queued));
    assert!(matches!(store.claim("other", true).await, Err(StoreError::NoSuchRun(_))));
}

async fn any_value_comes_back_as_it_went_in(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    let long = "é\0😀".repeat(400);
    let values = [
        json!({"z": "a\0b", "a": u64::MAX, "f": 0.1 + 0.2, "blobs": [["/output", "00"]]}),
        json!({"a/b~c": [long, null, {"": long}], "many": (0..999).collect::<Vec<_>>()}),
        json!(long),
        (0..stepkeep_core::json::MAX_DEPTH).fold(json!(long), |inner, _| json!([inner])),
    ];
    let records: Vec<_> = (2..).zip(values).map(|(seq, value)| record(seq, value)).collect();
    store.append(&lease, &Batch { records: records.clone(), ..batch(1, 0) }).await.unwrap();
    let read = connect().read("r", 1, 9).await.unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), serde_json::to_string(&records).unwrap());
    assert_eq!(store.read("r", 2, 2).await.unwrap(), records[1..3]);
}

async fn a_live_owner_keeps_its_run_and_a_dead_one_loses_it(connect: Connect<'_>) {
    let (first, second) = (connect(), connect());
    let old = begin(&*first, "r").await;
    assert_eq!(second.claim("r", true).await.unwrap(), Claim::Held);
    assert_eq!(first.claim("r", true).await.unwrap(), Claim::Held);
    assert!(second.summary("r").await.unwrap().owner_alive);
    drop(first);
    assert!(!second.summary("r").await.unwrap().owner_alive);
    let (new, recovered) = claim(&*second, "r").await;
    assert!(recovered);
    assert!(matches!(second.append(&old, &batch(1, 1)).await, Err(StoreError::Fenced(_))));
    assert!(matches!(second.abandon(&old).await, Err(StoreError::Fenced(_))));
    second.append(&new, &batch(1, 1)).await.unwrap();
}

async fn a_lease_ends_with_its_release(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    assert_eq!(store.append(&lease, &release(1, Status::Failed)).await.unwrap(), Appended::Released);
    assert!(matches!(store.append(&lease, &batch(1, 1)).await, Err(StoreError::Fenced(_))));
    assert_eq!(store.claim("r", false).await.unwrap(), Claim::Ended);
    assert!(store.remove("r").await.unwrap());
    let again = begin(&*store, "r").await;
    assert!(matches!(store.append(&lease, &batch(1, 1)).await, Err(StoreError::Fenced(_))));
    store.abandon(&again).await.unwrap();
    assert_eq!(store.summary("r").await.unwrap().status, Status::Queued);
    assert!(!claim(&*store, "r").await.1);
}

async fn a_refused_append_changes_nothing_and_spares_the_others(connect: Connect<'_>) {
    let store = connect();
    let mut leases = Vec::new();
    for n in 0..9 {
        leases.push(begin(&*store, &format!("r{n}")).await);
    }
    let appends = leases.iter().zip(0..).map(async |(lease, n)| {
        store.append(lease, &Batch { gates_opened: vec![GateId(1)], ..batch(if n == 4 { 7 } else { 1 }, 2) }).await
    });
    let results = join_all(appends).await;
    assert!(matches!(results[4], Err(StoreError::Stale { expected: 7, actual: 1, .. })));
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 8);
    assert_eq!((length(&*store, "r4").await, length(&*store, "r5").await), (1, 3));
    assert_eq!(store.post("r4", approve(1)).await.unwrap(), Posted::GateClosed);
}

async fn one_of_racing_decisions_is_accepted(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    let gates_opened = (1..=3).map(GateId).collect();
    store.append(&lease, &Batch { gates_opened, ..batch(1, 0) }).await.unwrap();
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let posted = join_all(racers.iter().map(|racer| racer.post("r", approve(1)))).await;
    assert_eq!(posted.into_iter().filter(|posted| *posted.as_ref().unwrap() == Posted::Accepted).count(), 1);

    store.append(&lease, &Batch { gates_closed: vec![GateId(2)], ..batch(1, 0) }).await.unwrap();
    assert_eq!(store.post("r", approve(2)).await.unwrap(), Posted::GateClosed);
    assert_eq!(store.post("r", mail(Request::Cancel { keep: false })).await.unwrap(), Posted::Accepted);
    assert_eq!(store.post("r", approve(3)).await.unwrap(), Posted::GateClosed);
    let inbox: Vec<_> = store.inbox("r").await.unwrap().into_iter().map(|(_, mail)| mail).collect();
    assert_eq!(inbox, [approve(1), mail(Request::Cancel { keep: false })]);
}

async fn a_run_is_not_released_over_unread_mail(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    let signal = mail(Request::Signal(Signal { event: "paid".into(), ..Signal::default() }));
    connect().post("r", signal.clone()).await.unwrap();
    assert_eq!(store.append(&lease, &release(1, Status::Waiting)).await.unwrap(), Appended::Kept { has_family: false });
    let mail_taken = vec![store.inbox("r").await.unwrap()[0].0];
    let last = Batch { mail_taken, ..release(1, Status::Waiting) };
    assert_eq!(store.append(&lease, &last).await.unwrap(), Appended::Released);
    assert_eq!(store.summary("r").await.unwrap().status, Status::Waiting);

    store.post("r", signal.clone()).await.unwrap();
    assert_eq!(store.summary("r").await.unwrap().status, Status::Queued);
    let ended = begin(&*store, "ended").await;
    store.append(&ended, &release(1, Status::Completed)).await.unwrap();
    assert_eq!(store.post("ended", signal).await.unwrap(), Posted::RunEnded);
}

async fn an_owner_hears_of_new_mail_only(connect: Connect<'_>) {
    let (store, other) = (connect(), connect());
    let lease = begin(&*store, "r").await;
    let (heard, _) = tokio::join!(store.await_mail(&lease, 0), other.post("r", mail(Request::Cancel { keep: false })));
    heard.unwrap();
    let seen = store.inbox("r").await.unwrap()[0].0;
    assert!(tokio::time::timeout(Duration::from_millis(150), store.await_mail(&lease, seen)).await.is_err());
}

async fn runs_are_listed_by_status_and_by_open_gates(connect: Connect<'_>) {
    let store = connect();
    let (gated, _running) = (begin(&*store, "z").await, begin(&*store, "a").await);
    let wake_at = Some(Timestamp::from_millis(77));
    let release = Some(Release { status: Status::Waiting, wake_at, checkpoint: None });
    store.append(&gated, &Batch { gates_opened: vec![GateId(1)], release, ..batch(1, 2) }).await.unwrap();
    let ids = async |filter| store.list(filter).await.unwrap().into_iter().map(|run| run.id).collect::<Vec<_>>();
    assert_eq!(ids(Filter::default()).await, ["z", "a"]);
    assert_eq!(ids(Filter { status: Some(Status::Running), ..Filter::default() }).await, ["a"]);
    assert_eq!(ids(Filter { with_open_gates: true, ..Filter::default() }).await, ["z"]);
    let summary = store.summary("z").await.unwrap();
    assert_eq!((summary.created.millis(), summary.updated.millis(), summary.wake_at), (1001, 1003, wake_at));
}

async fn a_checkpoint_lasts_until_the_next_or_the_end(connect: Connect<'_>) {
    let store = connect();
    store.create(header("r", "flow"), record(1, json!(1))).await.unwrap();
    let steps = [
        (Status::Waiting, Some("a"), Some("a")),
        (Status::Waiting, None, Some("a")),
        (Status::Failed, None, None),
        (Status::Completed, Some("b"), Some("b")),
    ];
    for (status, written, kept) in steps {
        let release = Some(Release { status, wake_at: None, checkpoint: written.map(String::from) });
        let lease = store.claim("r", true).await.unwrap().taken().unwrap().lease;
        store.append(&lease, &Batch { release, ..batch(1, 0) }).await.unwrap();
        assert_eq!(store.checkpoint("r").await.unwrap().as_deref(), kept);
    }
}

async fn removing_a_run_harms_no_other(connect: Connect<'_>) {
    let store = connect();
    let shared = record(1, json!("x".repeat(5000)));
    for id in ["gone", "kept"] {
        store.create(header(id, "flow"), shared.clone()).await.unwrap();
    }
    assert!(!store.remove("gone").await.unwrap());
    store.append(&claim(&*store, "gone").await.0, &release(1, Status::Cancelled)).await.unwrap();
    assert!(store.remove("gone").await.unwrap());
    store.compact().await.unwrap();
    assert!(matches!(store.read("gone", 0, 9).await, Err(StoreError::NoSuchRun(_))));
    assert_eq!(store.read("kept", 0, 9).await.unwrap(), [shared]);
}

async fn a_cached_result_lasts_until_it_expires_or_its_run_is_removed(connect: Connect<'_>) {
    let store = connect();
    store.append(&begin(&*store, "r").await, &release(1, Status::Completed)).await.unwrap();
    let at = |made| Cached {
        value: Arc::new(json!(made)),
        made: Timestamp::from_millis(made),
        expires: Timestamp::from_millis(made + 10),
    };
    for (key, made) in [("old", 0), ("new", 5), ("new", 10)] {
        store.cache_put("r", key, at(made)).await.unwrap();
    }
    assert_eq!(
        (connect().cache_get("old").await.unwrap(), connect().cache_get("new").await.unwrap()),
        (None, Some(at(10)))
    );
    store.remove("r").await.unwrap();
    assert_eq!(store.cache_get("new").await.unwrap(), None);
}

async fn runs_on_a_topic_take_turns_in_order(connect: Connect<'_>) {
    let store = connect();
    for id in ["a", "b", "c", "d"] {
        store
            .create(Header { queue: Some(Queue::Topic(topic())), ..header(id, "flow") }, record(1, json!(1)))
            .await
            .unwrap();
    }
    let end = async |id, status| store.append(&claim(&*store, id).await.0, &release(1, status)).await.unwrap();
    assert_eq!(store.claim("b", true).await.unwrap(), Claim::Behind("a".into()));
    store.post("d", mail(Request::Signal(Signal { event: "e".into(), ..Signal::default() }))).await.unwrap();
    end("a", Status::Waiting).await;
    let waiting = store.summary("d").await.unwrap();
    assert_eq!((waiting.status, waiting.behind.as_deref()), (Status::Waiting, Some("a")));

    store.post("b", mail(Request::Cancel { keep: false })).await.unwrap();
    let mail_taken = vec![store.inbox("b").await.unwrap()[0].0];
    store.append(&claim(&*store, "b").await.0, &Batch { mail_taken, ..release(1, Status::Cancelled) }).await.unwrap();
    assert_eq!(
        ids(&*store, Filter { queued_on: Some(Queue::Topic(topic())), ..Filter::default() }).await,
        ["a", "c", "d"]
    );
    assert_eq!(store.claim("c", true).await.unwrap(), Claim::Behind("a".into()));

    end("a", Status::Failed).await;
    assert_eq!(store.summary("c").await.unwrap().status, Status::Queued);
    assert_eq!(store.claim("a", true).await.unwrap(), Claim::Behind("c".into()));
    assert_eq!(store.summary("a").await.unwrap().status, Status::Failed);
}

async fn of_runs_created_at_once_one_holds_the_topic(connect: Connect<'_>) {
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let on_topic = |n: usize| Header { queue: Some(Queue::Topic(topic())), ..header(&format!("r{n}"), "flow") };
    join_all(racers.iter().enumerate().map(|(n, racer)| racer.create(on_topic(n), record(1, json!(1))))).await;
    assert_eq!(
        (racers[0].count(Status::Queued).await.unwrap(), racers[0].count(Status::Waiting).await.unwrap()),
        (1, 5)
    );
}

async fn a_conversation_grows_with_its_commit_and_outlasts_its_run(connect: Connect<'_>) {
    let store = connect();
    store
        .create(Header { queue: Some(Queue::Topic(topic())), ..header("r", "flow") }, record(1, json!(1)))
        .await
        .unwrap();
    let lease = claim(&*store, "r").await.0;
    let with =
        |remote: &str| Conversation { topic: topic(), parties: Parties { owner: "a".into(), remote: remote.into() } };
    let line = |n: u32| Line {
        run: "r".into(),
        turn: "t".into(),
        time: Timestamp::default(),
        content: Arc::new(json!([n, "\0"])),
    };
    let lines = vec![(with("x"), line(1)), (with("y"), line(2)), (with("x"), line(3))];
    store.append(&lease, &Batch { lines: lines.clone(), ..batch(1, 1) }).await.unwrap();
    store.append(&lease, &Batch { lines, ..batch(1, 1) }).await.unwrap_err();
    assert!(!store.conversations().delete(&with("x")).await.unwrap());
    store.append(&lease, &release(2, Status::Completed)).await.unwrap();
    store.remove("r").await.unwrap();

    let kept = store.conversations();
    assert_eq!(kept.lines(&with("x")).await.unwrap(), [line(1), line(3)]);
    let numbered = kept.lines_from(&with("x"), 0).await.unwrap();
    assert_eq!(kept.lines_from(&with("x"), numbered[1].0).await.unwrap(), numbered[1..]);
    let first = kept.list(ConversationFilter { limit: Some(1), ..Default::default() }).await.unwrap();
    let rest = kept
        .list(ConversationFilter { after: first[0].0, user: Some("ann".into()), ..Default::default() })
        .await
        .unwrap();
    assert_eq!((first.len(), &first[0].1, rest.len(), &rest[0].1), (1, &with("x"), 1, &with("y")));
    assert!(kept.delete(&with("x")).await.unwrap());
    assert!(kept.list(ConversationFilter { remote: Some("x".into()), ..Default::default() }).await.unwrap().is_empty());
    assert_eq!((kept.lines(&with("x")).await.unwrap(), kept.lines(&with("y")).await.unwrap()), (vec![], vec![line(2)]));
}

async fn workers_share_what_is_due_and_leave_what_they_cannot_run(connect: Connect<'_>) {
    let (store, dying) = (connect(), connect());
    for (id, alarm) in [("early", 5), ("late", 50)] {
        let release =
            Some(Release { status: Status::Waiting, wake_at: Some(Timestamp::from_millis(alarm)), checkpoint: None });
        store.append(&begin(&*store, id).await, &Batch { release, ..batch(1, 0) }).await.unwrap();
    }
    let _held = (begin(&*store, "held").await, begin(&*dying, "orphan").await);
    drop(dying);
    for (id, flow) in [("foreign", "other"), ("q1", "flow"), ("q2", "flow")] {
        store.create(header(id, flow), record(1, json!(1))).await.unwrap();
    }
    let due = DueQuery {
        now: Timestamp::from_millis(10),
        limit: 2,
        except_needs: vec!["other".into()],
        ..DueQuery::default()
    };
    let workers = [connect(), connect(), connect()];
    let mut taken = Vec::new();
    for _ in 0..2 {
        for got in join_all(workers.iter().map(|worker| worker.claim_due(due.clone()))).await {
            assert!(got.as_ref().unwrap().len() <= 2);
            taken.extend(got.unwrap().into_iter().map(|taken| (taken.lease.run, taken.recovered)));
        }
    }
    taken.sort();
    assert_eq!(json!(taken), json!([["early", false], ["orphan", true], ["q1", false], ["q2", false]]));
    assert_eq!(store.owners().await.unwrap().iter().map(|owner| owner.runs.len()).sum::<usize>(), 5);
}

async fn what_has_been_due_longest_is_taken_first(connect: Connect<'_>) {
    let store = connect();
    let at = |millis| Record { time: Timestamp::from_millis(millis), ..record(1, json!(1)) };
    for (id, alarm) in [("timer 30", 30), ("timer 10", 10)] {
        let release =
            Some(Release { status: Status::Waiting, wake_at: Some(Timestamp::from_millis(alarm)), checkpoint: None });
        store.append(&begin(&*store, id).await, &Batch { release, ..batch(1, 0) }).await.unwrap();
    }
    for (id, flow, time) in [("queued 40", "flow", 40), ("queued 20", "flow", 20), ("other 50", "other", 50)] {
        store.create(header(id, flow), at(time)).await.unwrap();
    }
    let due = DueQuery { now: Timestamp::from_millis(99), limit: 1, ..DueQuery::default() };
    let mut order = store.claim_due(DueQuery { except_flows: vec!["flow".into()], ..due.clone() }).await.unwrap();
    for _ in 0..5 {
        order.extend(store.claim_due(due.clone()).await.unwrap());
    }
    let order: Vec<_> = order.iter().map(|taken| &taken.lease.run).collect();
    assert_eq!(order, ["other 50", "timer 10", "queued 20", "timer 30", "queued 40"]);
}

async fn the_backlog_counts_runs_behind_a_topic(connect: Connect<'_>) {
    let store = connect();
    for id in ["a", "b", "c"] {
        store
            .create(Header { queue: Some(Queue::Topic(topic())), ..header(id, "flow") }, record(1, json!(1)))
            .await
            .unwrap();
    }
    assert_eq!(store.backlog().await.unwrap(), 3);
    claim(&*store, "a").await;
    assert_eq!(store.backlog().await.unwrap(), 2);
}

async fn lists_come_in_pages_from_either_end(connect: Connect<'_>) {
    let store = connect();
    for (id, flow) in [("a", "one"), ("b", "two"), ("c", "one"), ("d", "one")] {
        store.create(header(id, flow), record(1, json!(1))).await.unwrap();
    }
    store.append(&claim(&*store, "c").await.0, &release(1, Status::Completed)).await.unwrap();
    let number = store.summary("c").await.unwrap().number;
    let of_one = Filter { flow: Some("one".into()), ..Filter::default() };
    assert_eq!(ids(&*store, Filter { newest_first: true, limit: Some(2), ..of_one.clone() }).await, ["d", "c"]);
    assert_eq!(ids(&*store, Filter { newest_first: true, after: Some(number), ..of_one.clone() }).await, ["a"]);
    assert_eq!(ids(&*store, Filter { after: Some(number), ..Filter::default() }).await, ["d"]);
    let named = ["d", "gone", "b"].map(String::from).into();
    assert_eq!(ids(&*store, Filter { ids: named, ..Filter::default() }).await, ["b", "d"]);
}

async fn end(store: &dyn Store, id: &str) -> u64 {
    store.append(&claim(store, id).await.0, &release(1, Status::Failed)).await.unwrap();
    store.summary(id).await.unwrap().end_number.unwrap()
}

async fn ends_are_numbered_in_order_and_no_number_is_given_twice(connect: Connect<'_>) {
    let store = connect();
    for id in ["a", "b"] {
        store.create(header(id, "flow"), record(1, json!(1))).await.unwrap();
    }
    assert_eq!(store.last_end_number("flow").await.unwrap(), 0);
    let (of_b, of_a) = (end(&*store, "b").await, end(&*store, "a").await);
    assert_eq!(store.last_end_number("flow").await.unwrap(), of_a);
    let after = |number| Filter { flow: Some("flow".into()), ended_after: Some(number), ..Filter::default() };
    assert_eq!(ids(&*store, after(of_b)).await, ["a"]);
    store.remove("a").await.unwrap();
    end(&*store, "b").await;
    assert_eq!(ids(&*store, after(of_a)).await, ["b"]);
}

fn write(place: &str, request: &str) -> Write {
    Write { seq: 3, place: place.into(), request: request.into() }
}

async fn fork(store: &dyn Store, id: &str, original: &str) -> bool {
    store.create(Header { original: Some(original.into()), ..header(id, "flow") }, record(1, json!(1))).await.unwrap()
}

async fn a_family_knows_its_writes_until_its_last_run_is_removed(connect: Connect<'_>) {
    let store = connect();
    let (families, none, lease) = (store.families(), Reused::default(), begin(&*store, "a").await);
    families.create("a").await.unwrap();
    assert_eq!(store.append(&lease, &batch(1, 0)).await.unwrap(), Appended::Kept { has_family: true });
    store.abandon(&lease).await.unwrap();
    assert!(fork(&*store, "b", "a").await && fork(&*store, "c", "b").await && !fork(&*store, "d", "gone").await);
    assert_eq!(ids(&*store, Filter { forked_from: Some("a".into()), ..Filter::default() }).await, ["b"]);
    begin(&*store, "stranger").await;

    assert_eq!(families.claim_write("a", &write("pay", "25"), none).await.unwrap(), None);
    for (run, write, reused, found) in [
        ("c", write("pay", "30"), none, Some("a")),
        ("c", write("other", "25"), none, Some("a")),
        ("c", write("other", "30"), none, None),
        ("c", write("pay", "25"), Reused { same_place: 1, same_request: 1 }, None),
        ("a", write("pay", "25"), none, None),
        ("stranger", write("pay", "25"), none, None),
    ] {
        assert_eq!(families.other_writer(run, &write, reused).await.unwrap().as_deref(), found, "{run} {write:?}");
    }

    families.add_writes("c", &[write("pay", "25")]).await.unwrap();
    assert_eq!(families.claim_write("a", &write("pay", "25"), none).await.unwrap(), None, "it is listed already");
    families.remove_write("c", &write("pay", "25")).await.unwrap();
    families.remove_write("a", &write("pay", "25")).await.unwrap();
    assert_eq!(families.claim_write("b", &write("pay", "25"), none).await.unwrap(), None);
    for id in ["a", "b"] {
        end(&*store, id).await;
        assert!(store.remove(id).await.unwrap());
    }
    assert_eq!(families.claim_write("c", &write("pay", "25"), none).await.unwrap().as_deref(), Some("b"));
}

async fn of_forks_that_race_for_a_write_one_gets_it(connect: Connect<'_>) {
    let stores = [connect(), connect(), connect()];
    begin(&*stores[0], "a").await;
    stores[0].families().create("a").await.unwrap();
    let forks: Vec<_> = (0..12).map(|n| format!("f{n}")).collect();
    for id in &forks {
        fork(&*stores[0], id, "a").await;
    }
    let write = write("pay", "25");
    let claims = forks
        .iter()
        .zip(stores.iter().cycle())
        .map(|(id, store)| store.families().claim_write(id, &write, Reused::default()));
    assert_eq!(join_all(claims).await.into_iter().filter(|other| other.as_ref().unwrap().is_none()).count(), 1);
}

async fn racers_pass_no_limit_and_move_a_mark_once(connect: Connect<'_>) {
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let at = Timestamp::from_millis;
    let tally = |amount, now| Tally { key: "k".into(), amount, limit: Some(10), now: at(now), expires: at(now + 5) };
    let tallied = join_all(racers.iter().map(|racer| racer.ledger().tally(tally(3, 0)))).await;
    assert_eq!(tallied.iter().filter(|tallied| *tallied.as_ref().unwrap() == Tallied::Added).count(), 3);
    let ledger = racers[0].ledger();
    assert_eq!(ledger.tally(tally(2, 1)).await.unwrap(), Tallied::Refused(9));
    assert_eq!(ledger.tally(tally(11, 6)).await.unwrap(), Tallied::Refused(0));
    for (old, new) in [(None, "one"), (Some("one"), "two")] {
        let moved = join_all(racers.iter().map(|racer| racer.ledger().move_mark("m", old, new))).await;
        assert_eq!(moved.into_iter().filter(|moved| *moved.as_ref().unwrap()).count(), 1);
        assert_eq!(ledger.mark("m").await.unwrap().as_deref(), Some(new));
    }
}

fn two_at_a_time() -> Queue {
    Queue::Key { flow: "flow".into(), concurrency: Concurrency { key: "k".into(), limit: 2 } }
}

async fn of_runs_created_at_once_as_many_go_on_as_their_queue_is_wide(connect: Connect<'_>) {
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let keyed = |n: usize| Header { queue: Some(two_at_a_time()), ..header(&format!("r{n}"), "flow") };
    join_all(racers.iter().enumerate().map(|(n, racer)| racer.create(keyed(n), record(1, json!(1))))).await;
    let store = &*racers[0];
    let (all, queued) =
        (ids(store, Filter::default()).await, Filter { status: Some(Status::Queued), ..Filter::default() });
    assert_eq!(ids(store, queued.clone()).await, all[..2]);
    store.append(&claim(store, &all[1]).await.0, &release(1, Status::Completed)).await.unwrap();
    assert_eq!(ids(store, queued).await, [&*all[0], &*all[2]]);
}

async fn an_amendment_needs_an_idle_run_and_ends_a_dead_owners_lease(connect: Connect<'_>) {
    let (owner, store) = (connect(), connect());
    let amendment =
        |after| Amendment { after, records: batch(after, 2).records, needs: "new".into(), ..Amendment::default() };
    begin(&*owner, "r").await;
    assert!(!store.amend("r", amendment(1)).await.unwrap());
    drop(owner);
    while store.summary("r").await.unwrap().owner_alive {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(store.amend("r", amendment(1)).await.unwrap());
    assert!(!store.amend("r", amendment(1)).await.unwrap());
    assert_eq!((length(&*store, "r").await, &*store.summary("r").await.unwrap().needs), (3, "new"));
    assert!(claim(&*store, "r").await.1, "the crash is still to be recorded");
}

async fn of_racers_for_an_item_one_changes_it(connect: Connect<'_>) {
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let (items, item) = (racers[0].items(), |value: &str| Item { value: value.into(), ..Item::default() });
    for (old, new) in [(None, Some("one")), (Some("one"), Some("two")), (Some("two"), None)] {
        let swapped = join_all(racers.iter().map(|racer| racer.items().swap("n", "k", old, new.map(item)))).await;
        assert_eq!(swapped.into_iter().filter(|swapped| *swapped.as_ref().unwrap()).count(), 1);
        assert_eq!(items.get("n", "k").await.unwrap().as_deref(), new);
    }
    for (namespace, key) in [("m", "0"), ("n", "2 a"), ("n", "10 b")] {
        items.swap(namespace, key, None, Some(item("v"))).await.unwrap();
    }
    assert_eq!(items.first("n").await.unwrap(), Some(("10 b".into(), "v".into())));
}

macro_rules! conformance {
    ($backend:ident, $connect:expr) => {
        conformance!($backend, $connect;
            an_id_is_created_once,
            a_release_despite_mail_keeps_the_mail,
            any_value_comes_back_as_it_went_in,
            a_live_owner_keeps_its_run_and_a_dead_one_loses_it,
            a_lease_ends_with_its_release,
            a_refused_append_changes_nothing_and_spares_the_others,
            one_of_racing_decisions_is_accepted,
            a_run_is_not_released_over_unread_mail,
            an_owner_hears_of_new_mail_only,
            runs_are_listed_by_status_and_by_open_gates,
            a_checkpoint_lasts_until_the_next_or_the_end,
            a_cached_result_lasts_until_it_expires_or_its_run_is_removed,
            runs_on_a_topic_take_turns_in_order,
            of_runs_created_at_once_one_holds_the_topic,
            a_conversation_grows_with_its_commit_and_outlasts_its_run,
            workers_share_what_is_due_and_leave_what_they_cannot_run,
            what_has_been_due_longest_is_taken_first,
            the_backlog_counts_runs_behind_a_topic,
            lists_come_in_pages_from_either_end,
            racers_pass_no_limit_and_move_a_mark_once,
            ends_are_numbered_in_order_and_no_number_is_given_twice,
            a_family_knows_its_writes_until_its_last_run_is_removed,
            of_forks_that_race_for_a_write_one_gets_it,
            of_runs_created_at_once_as_many_go_on_as_their_queue_is_wide,
            an_amendment_needs_an_idle_run_and_ends_a_dead_owners_lease,
            of_racers_for_an_item_one_changes_it,
            items_are_listed_by_namespace_and_by_user_until_they_expire,
            runs_are_listed_by_user,
            secrets_come_with_their_run_and_outlast_only_a_failure,
            a_vote_wakes_its_run_and_closes_no_gate,
            an_attachment_is_its_users_until_their_last_run_with_it_goes,
            a_run_that_is_not_created_brings_no_attachment,
            a_fork_keeps_its_originals_attachments,
            a_conversation_keeps_those_attachments_of_its_run_that_it_names,
            a_run_is_unindexed_until_the_index_has_all_of_it,
            a_search_finds_the_same_by_a_rare_term_and_by_a_common_one,
            indexed_gates_come_by_rank_while_they_are_open,
            usage_is_added_once_and_outlasts_runs_and_names,
            removing_a_run_harms_no_other
        );
    };
    ($backend:ident, $connect:expr; $($case:ident),*) => {
        mod $backend {
            use super::*;
            $(#[tokio::test]
            async fn $case() {
                if let Some(connect) = $connect {
                    super::$case(&connect).await;
                }
            })*
        }
    };
}

fn in_memory() -> impl Fn() -> Box<dyn Store> {
    let store = MemoryStore::default();
    move || Box::new(store.connect())
}

fn in_sqlite() -> impl Fn() -> Box<dyn Store> {
    let folder = tempfile::tempdir().unwrap();
    move || Box::new(SqliteStore::open(&folder.path().join("store.db")).unwrap())
}

#[cfg(unix)]
fn in_postgres() -> Option<impl Fn() -> Box<dyn Store>> {
    static SCHEMAS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let (server, schema) = (postgres::Postgres::shared()?, SCHEMAS.fetch_add(1, std::sync::atomic::Ordering::SeqCst));
    Some(move || {
        let store = PostgresStore::new(
            &format!("{}?schema=s{schema}", server.url),
            Duration::from_secs(60),
            &Default::default(),
        )
        .unwrap();
        store.connect().unwrap();
        Box::new(store) as _
    })
}

conformance!(memory, Some(in_memory()));
conformance!(sqlite, Some(in_sqlite()));
#[cfg(unix)]
conformance!(postgresql, in_postgres());
