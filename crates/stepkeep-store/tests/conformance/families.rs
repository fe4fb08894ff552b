//! The writes of runs and their forks.

use super::*;

async fn fork(store: &dyn Store, id: &str, original: &str) -> bool {
    store.create(Header { original: Some(original.into()), ..header(id, "flow") }, record(1, json!(1))).await.unwrap()
}

pub(super) async fn a_family_knows_its_writes_until_its_last_run_is_removed(connect: Connect<'_>) {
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

pub(super) async fn of_forks_that_race_for_a_write_one_gets_it(connect: Connect<'_>) {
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

pub(super) async fn a_listed_write_stays_as_it_is(connect: Connect<'_>) {
    let store = connect();
    let families = store.families();
    begin(&*store, "a").await;
    families.create("a").await.unwrap();
    assert!(fork(&*store, "b", "a").await);
    families.add_writes("a", &[write("pay", "25"), write("other", "30")]).await.unwrap();
    assert_eq!(families.other_writer("b", &write("pay", "25"), Reused::default()).await.unwrap().as_deref(), Some("a"));
}
