//! The part of the contract that attachments rely on.

use stepkeep_core::{AttachedFile, Attachment, json};

use super::*;

fn file(base64: &str) -> AttachedFile {
    let id = json::sha256(json!(base64).to_string().as_bytes());
    AttachedFile { attachment: Attachment { id, ..Attachment::default() }, base64: base64.into() }
}

fn of_ann(id: &str, attachments: &[&AttachedFile]) -> Header {
    Header { user: "ann".into(), attachments: attachments.iter().copied().cloned().collect(), ..header(id, "flow") }
}

async fn has(store: &dyn Store, user: &str, file: &AttachedFile) -> bool {
    let found = store.attachments().get(user, &file.attachment.id).await.unwrap();
    found.inspect(|found| assert_eq!(*found, file.base64)).is_some()
}

async fn end_and_remove(store: &dyn Store, id: &str) {
    store.append(&claim(store, id).await.0, &release(1, Status::Completed)).await.unwrap();
    assert!(store.remove(id).await.unwrap());
}

pub(super) async fn an_attachment_is_its_users_until_their_last_run_with_it_goes(connect: Connect<'_>) {
    let (store, given, kept) = (connect(), file("AAAA"), file("BBBB"));
    store.create(of_ann("a", &[&given, &given]), record(1, json!(1))).await.unwrap();
    store.create(of_ann("b", &[]), record(1, json!(1))).await.unwrap();
    for file in [&given, &kept, &kept] {
        store.attachments().keep("b", file).await.unwrap();
    }
    assert!(matches!(store.attachments().keep("none", &kept).await, Err(StoreError::NoSuchRun(_))));
    assert!(has(&*connect(), "ann", &kept).await && !has(&*store, "bo", &kept).await);

    end_and_remove(&*store, "b").await;
    assert!(has(&*store, "ann", &given).await && !has(&*store, "ann", &kept).await);
    end_and_remove(&*store, "a").await;
    assert!(!has(&*store, "ann", &given).await);
}

pub(super) async fn a_run_that_is_not_created_brings_no_attachment(connect: Connect<'_>) {
    let (store, given) = (connect(), file("AAAA"));
    store.create(of_ann("a", &[]), record(1, json!(1))).await.unwrap();
    assert!(!store.create(of_ann("a", &[&given]), record(1, json!(1))).await.unwrap());
    assert!(!has(&*store, "ann", &given).await);
}

pub(super) async fn a_fork_keeps_its_originals_attachments(connect: Connect<'_>) {
    let (store, given) = (connect(), file("AAAA"));
    store.create(of_ann("a", &[&given]), record(1, json!(1))).await.unwrap();
    store.create(Header { original: Some("a".into()), ..of_ann("fork", &[]) }, record(1, json!(1))).await.unwrap();
    end_and_remove(&*store, "a").await;
    assert!(has(&*store, "ann", &given).await);
    end_and_remove(&*store, "fork").await;
    assert!(!has(&*store, "ann", &given).await);
}

pub(super) async fn a_conversation_keeps_those_attachments_of_its_run_that_it_names(connect: Connect<'_>) {
    let (store, named, unnamed, foreign) = (connect(), file("AAAA"), file("BBBB"), file("CCCC"));
    store.create(Header { user: "bo".into(), ..of_ann("other", &[&foreign]) }, record(1, json!(1))).await.unwrap();
    let on_topic = Header { queue: Some(Queue::Topic(topic())), ..of_ann("r", &[&named, &unnamed]) };
    store.create(on_topic, record(1, json!(1))).await.unwrap();
    let conversation = Conversation { topic: topic(), parties: Parties { owner: "a".into(), remote: "x".into() } };
    let content = Arc::new(json!({"attachments": [named.attachment, foreign.attachment]}));
    let line = Line { run: "r".into(), turn: "t".into(), time: Timestamp::default(), content };
    let last = Batch { lines: vec![(conversation.clone(), line)], ..release(1, Status::Completed) };
    store.append(&claim(&*store, "r").await.0, &last).await.unwrap();
    assert!(store.remove("r").await.unwrap());

    assert!(has(&*store, "ann", &named).await);
    assert!(!has(&*store, "ann", &unnamed).await && !has(&*store, "ann", &foreign).await);
    assert!(store.conversations().delete(&conversation).await.unwrap());
    assert!(!has(&*store, "ann", &named).await);
}
