//! The part of the contract that users, secrets and votes rely on.

use super::*;

fn of_user(id: &str, user: &str) -> Header {
    Header { user: user.into(), ..header(id, "flow") }
}

pub(super) async fn runs_are_listed_by_user(connect: Connect<'_>) {
    let store = connect();
    for (id, user) in [("a", "ann"), ("b", "Ann"), ("c", "ann"), ("d", "ann")] {
        store.create(of_user(id, user), record(1, json!(1))).await.unwrap();
    }
    claim(&*store, "d").await;
    let filter = Filter { user: Some("ann".into()), newest_first: true, ..Filter::default() };
    assert_eq!(ids(&*store, filter.clone()).await, ["d", "c", "a"]);
    let narrower = Filter { status: Some(Status::Queued), flow: Some("flow".into()), limit: Some(1), ..filter };
    assert_eq!(ids(&*store, narrower).await, ["c"]);
    assert_eq!(store.summary("b").await.unwrap().user, "Ann");
}

pub(super) async fn secrets_come_with_their_run_and_outlast_only_a_failure(connect: Connect<'_>) {
    let store = connect();
    let with_secrets = |id: &str, sealed: &str| Header { secrets: Some(sealed.into()), ..of_user(id, "ann") };
    for status in [Status::Waiting, Status::Failed, Status::Completed, Status::Cancelled] {
        let id = status.name();
        assert!(store.create(with_secrets(id, "first"), record(1, json!(1))).await.unwrap());
        assert!(!store.create(with_secrets(id, "second"), record(1, json!(1))).await.unwrap());
        store.append(&claim(&*store, id).await.0, &release(1, status)).await.unwrap();
    }
    let kept = async || {
        let listed = store.items().of_user("ann").await.unwrap();
        listed.into_iter().map(|item| format!("{} {} {}", item.namespace, item.key, item.value)).collect::<Vec<_>>()
    };
    assert_eq!(kept().await, ["secrets failed first", "secrets waiting first"]);
    assert!(store.remove("failed").await.unwrap());
    assert_eq!(kept().await, ["secrets waiting first"]);
}

pub(super) async fn a_vote_wakes_its_run_and_closes_no_gate(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    store.append(&lease, &Batch { gates_opened: vec![GateId(1)], ..release(1, Status::Waiting) }).await.unwrap();
    let vote = mail(Request::Vote { gate: GateId(1), decision: Decision::Approve { args: None }, digest: "d".into() });
    assert_eq!(store.post("r", vote.clone()).await.unwrap(), Posted::Accepted);
    assert_eq!(store.inbox("r").await.unwrap()[0].1, vote);
    let gated = Filter { with_open_gates: true, status: Some(Status::Queued), ..Filter::default() };
    assert_eq!(ids(&*store, gated).await, ["r"]);
}
