//! Making runs, reading them back and removing them.

use super::*;

pub(super) async fn an_id_is_created_once(connect: Connect<'_>) {
    let store = connect();
    assert!(store.create(header("r", "one"), record(1, json!("first"))).await.unwrap());
    assert!(!connect().create(header("r", "two"), record(1, json!("second"))).await.unwrap());
    assert_eq!(store.read("r", 0, 9).await.unwrap(), [record(1, json!("first"))]);
    let summary = store.summary("r").await.unwrap();
    assert_eq!((summary.flow.as_str(), summary.status), ("one", Status::Queued));
    assert!(matches!(store.claim("other", true).await, Err(StoreError::NoSuchRun(_))));
}

pub(super) async fn any_value_comes_back_as_it_went_in(connect: Connect<'_>) {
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

pub(super) async fn a_refused_append_changes_nothing_and_spares_the_others(connect: Connect<'_>) {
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

pub(super) async fn a_checkpoint_lasts_until_the_next_or_the_end(connect: Connect<'_>) {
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

pub(super) async fn a_cached_result_lasts_until_it_expires_or_its_run_is_removed(connect: Connect<'_>) {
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

pub(super) async fn removing_a_run_harms_no_other(connect: Connect<'_>) {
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
