//! Small values that outlast runs.

use super::*;

pub(super) async fn of_racers_for_an_item_one_changes_it(connect: Connect<'_>) {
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

pub(super) async fn items_are_listed_by_namespace_and_by_user_until_they_expire(connect: Connect<'_>) {
    let store = connect();
    let items = store.items();
    for (namespace, key, user, expires) in [
        ("n", "b", Some("ann"), Some(20)),
        ("n", "a", None, Some(10)),
        ("m", "c", Some("ann"), None),
        ("n", "d", Some("bo"), None),
    ] {
        let item =
            Item { value: "v".into(), user: user.map(String::from), expires: expires.map(Timestamp::from_millis) };
        assert!(items.swap(namespace, key, None, Some(item)).await.unwrap());
    }
    let keys = |listed: Vec<ListedItem>| listed.into_iter().map(|item| item.key).collect::<Vec<_>>();
    assert_eq!(keys(items.list("n").await.unwrap()), ["a", "b", "d"]);
    assert_eq!(keys(items.of_user("ann").await.unwrap()), ["c", "b"]);

    items.remove_expired(Timestamp::from_millis(10)).await.unwrap();
    assert_eq!(keys(items.list("n").await.unwrap()), ["b", "d"]);
    // A new value brings its own user and its own end.
    assert!(items.swap("n", "b", Some("v"), Some(Item::default())).await.unwrap());
    items.remove_expired(Timestamp::from_millis(99)).await.unwrap();
    assert_eq!(keys(items.list("n").await.unwrap()), ["b", "d"]);
    assert_eq!(keys(items.of_user("ann").await.unwrap()), ["c"]);
}
