//! Mail for a run's owner: decisions, signals and cancels.

use super::*;

pub(super) async fn one_of_racing_decisions_is_accepted(connect: Connect<'_>) {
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

pub(super) async fn a_run_is_not_released_over_unread_mail(connect: Connect<'_>) {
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

pub(super) async fn a_release_despite_mail_keeps_the_mail(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "r").await;
    store.post("r", mail(Request::Cancel { keep: false })).await.unwrap();
    assert_eq!(store.append(&lease, &release(1, Status::Failed)).await.unwrap(), Appended::Kept { has_family: false });
    let despite = Batch { despite_mail: true, ..release(1, Status::Failed) };
    assert_eq!(store.append(&lease, &despite).await.unwrap(), Appended::Released);
    assert_eq!((store.summary("r").await.unwrap().status, store.inbox("r").await.unwrap().len()), (Status::Failed, 1));
}

pub(super) async fn an_owner_hears_of_new_mail_only(connect: Connect<'_>) {
    let (store, other) = (connect(), connect());
    let lease = begin(&*store, "r").await;
    let (heard, _) = tokio::join!(store.await_mail(&lease, 0), other.post("r", mail(Request::Cancel { keep: false })));
    heard.unwrap();
    let seen = store.inbox("r").await.unwrap()[0].0;
    assert!(tokio::time::timeout(Duration::from_millis(150), store.await_mail(&lease, seen)).await.is_err());
}
