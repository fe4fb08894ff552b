//! Who may append to a run, and which runs a worker gets.

use super::*;

pub(super) async fn a_live_owner_keeps_its_run_and_a_dead_one_loses_it(connect: Connect<'_>) {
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

pub(super) async fn a_lease_ends_with_its_release(connect: Connect<'_>) {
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

pub(super) async fn an_amendment_needs_an_idle_run_and_ends_a_dead_owners_lease(connect: Connect<'_>) {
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

pub(super) async fn workers_share_what_is_due_and_leave_what_they_cannot_run(connect: Connect<'_>) {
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

pub(super) async fn what_has_been_due_longest_is_taken_first(connect: Connect<'_>) {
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
