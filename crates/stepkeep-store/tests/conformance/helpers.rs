//! Records, batches and steps that many cases share.

use super::*;

pub(super) fn record(seq: u64, output: Value) -> Record {
    Record {
        seq,
        time: Timestamp::from_millis(1000 + seq as i64),
        entry: Entry::RunCompleted { output: Arc::new(output) },
    }
}

pub(super) fn header(id: &str, flow: &str) -> Header {
    Header { id: id.into(), flow: flow.into(), needs: flow.into(), ..Header::default() }
}

pub(super) fn topic() -> Topic {
    Topic { user: "ann".into(), name: "t'%".into() }
}

pub(super) fn two_at_a_time() -> Queue {
    Queue::Key { flow: "flow".into(), concurrency: Concurrency { key: "k".into(), limit: 2 } }
}

pub(super) fn batch(after: u64, count: u64) -> Batch {
    Batch { after, records: (1..=count).map(|n| record(after + n, json!(after + n))).collect(), ..Batch::default() }
}

pub(super) fn release(after: u64, status: Status) -> Batch {
    Batch { release: Some(Release { status, wake_at: None, checkpoint: None }), ..batch(after, 0) }
}

pub(super) fn mail(request: Request) -> Mail {
    Mail { by: "tester".into(), verified: true, at: Timestamp::from_millis(5), request }
}

pub(super) fn approve(gate: u32) -> Mail {
    mail(Request::Decide { gate: GateId(gate), decision: Decision::Approve { args: Some(Arc::new(json!({"a": 1}))) } })
}

pub(super) fn write(place: &str, request: &str) -> Write {
    Write { seq: 3, place: place.into(), request: request.into() }
}

pub(super) async fn ids(store: &dyn Store, filter: Filter) -> Vec<String> {
    store.list(filter).await.unwrap().into_iter().map(|run| run.id).collect()
}

/// With whether the last owner died holding the run.
pub(super) async fn claim(store: &dyn Store, id: &str) -> (Lease, bool) {
    match store.claim(id, true).await.unwrap() {
        Claim::Taken(Taken { lease, recovered, .. }) => (lease, recovered),
        other => panic!("{id} is {other:?}"),
    }
}

/// Creates a run and claims it.
pub(super) async fn begin(store: &dyn Store, id: &str) -> Lease {
    assert!(store.create(header(id, "flow"), record(1, json!(1))).await.unwrap());
    claim(store, id).await.0
}

/// Fails a run of one record, and returns the number of its end.
pub(super) async fn end(store: &dyn Store, id: &str) -> u64 {
    store.append(&claim(store, id).await.0, &release(1, Status::Failed)).await.unwrap();
    store.summary(id).await.unwrap().end_number.unwrap()
}

pub(super) async fn length(store: &dyn Store, id: &str) -> usize {
    store.read(id, 0, usize::MAX).await.unwrap().len()
}
