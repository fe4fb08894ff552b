//! The runs of a topic or of a `concurrency` key.

use super::*;

pub(super) async fn runs_on_a_topic_go_one_at_a_time_in_order(connect: Connect<'_>) {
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

pub(super) async fn of_runs_created_at_once_one_holds_the_topic(connect: Connect<'_>) {
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let on_topic = |n: usize| Header { queue: Some(Queue::Topic(topic())), ..header(&format!("r{n}"), "flow") };
    join_all(racers.iter().enumerate().map(|(n, racer)| racer.create(on_topic(n), record(1, json!(1))))).await;
    assert_eq!(
        (racers[0].count(Status::Queued).await.unwrap(), racers[0].count(Status::Waiting).await.unwrap()),
        (1, 5)
    );
}

pub(super) async fn of_runs_created_at_once_as_many_go_on_as_their_queue_is_wide(connect: Connect<'_>) {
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

pub(super) async fn a_queue_may_have_any_width(connect: Connect<'_>) {
    let store = connect();
    let widest = Queue::Key { flow: "flow".into(), concurrency: Concurrency { key: "k".into(), limit: u32::MAX } };
    for id in ["a", "b"] {
        let header = Header { queue: Some(widest.clone()), ..header(id, "flow") };
        assert!(store.create(header, record(1, json!(1))).await.unwrap());
    }
    assert_eq!(store.count(Status::Queued).await.unwrap(), 2);
}

pub(super) async fn the_backlog_counts_runs_behind_a_topic(connect: Connect<'_>) {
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
