//! Conversations and their lines.

use super::*;

pub(super) async fn a_conversation_grows_with_its_commit_and_outlasts_its_run(connect: Connect<'_>) {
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
