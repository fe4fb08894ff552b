//! Finding runs without reading their journals.

use super::*;

pub(super) async fn runs_are_listed_by_status_and_by_open_gates(connect: Connect<'_>) {
    let store = connect();
    let (gated, _running) = (begin(&*store, "z").await, begin(&*store, "a").await);
    let wake_at = Some(Timestamp::from_millis(77));
    let release = Some(Release { status: Status::Waiting, wake_at, checkpoint: None });
    store.append(&gated, &Batch { gates_opened: vec![GateId(1)], release, ..batch(1, 2) }).await.unwrap();
    assert_eq!(ids(&*store, Filter::default()).await, ["z", "a"]);
    assert_eq!(ids(&*store, Filter { status: Some(Status::Running), ..Filter::default() }).await, ["a"]);
    assert_eq!(ids(&*store, Filter { with_open_gates: true, ..Filter::default() }).await, ["z"]);
    let summary = store.summary("z").await.unwrap();
    assert_eq!((summary.created.millis(), summary.updated.millis(), summary.wake_at), (1001, 1003, wake_at));
}

pub(super) async fn lists_come_in_pages_from_either_end(connect: Connect<'_>) {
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

pub(super) async fn ends_are_numbered_in_order_and_no_number_is_given_twice(connect: Connect<'_>) {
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
