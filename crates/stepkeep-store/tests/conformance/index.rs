//! The part of the contract that search, the inbox and usage rely on.

use futures::future::try_join_all;

use super::*;

async fn update(store: &dyn Store, id: &str, from: u64, seq: u64) -> IndexUpdate {
    let run = store.summary(id).await.unwrap().number;
    IndexUpdate { run, from, seq, last_seq: seq, json: format!("{seq}"), ..IndexUpdate::default() }
}

fn terms(terms: &str) -> Vec<String> {
    terms.split_whitespace().map(String::from).collect()
}

pub(super) async fn a_run_is_unindexed_until_the_index_has_all_of_it(connect: Connect<'_>) {
    let store = connect();
    let unindexed = async || ids(&*store, Filter { unindexed: true, ..Filter::default() }).await;
    let index = async |from, seq| store.index().update(vec![update(&*store, "a", from, seq).await]).await.unwrap();
    let lease = begin(&*store, "a").await;
    index(0, 1).await;
    store.append(&lease, &Batch { release: release(0, Status::Waiting).release, ..batch(1, 2) }).await.unwrap();
    index(1, 2).await;
    assert_eq!(unindexed().await, ["a"]);
    index(2, 3).await;
    assert!(unindexed().await.is_empty());

    let amendment = Amendment { after: 3, records: batch(3, 1).records, ..Amendment::default() };
    assert!(store.amend("a", amendment).await.unwrap());
    // It is another process's, and late.
    index(2, 4).await;
    assert_eq!(unindexed().await, ["a"]);
    let number = store.summary("a").await.unwrap().number;
    assert_eq!(
        store.index().get(vec![number, 999]).await.unwrap().iter().map(|run| &run.json).collect::<Vec<_>>(),
        ["3"]
    );
}

pub(super) async fn a_search_finds_the_same_by_a_rare_term_and_by_a_common_one(connect: Connect<'_>) {
    let store = connect();
    let runs = (0..1100).map(|number| store.create(header(&format!("r{number}"), "flow"), record(1, json!(1))));
    try_join_all(runs).await.unwrap();
    let all = store.list(Filter::default()).await.unwrap();
    let updates = all.iter().enumerate().map(|(at, run)| {
        let terms = terms(&format!("common n{at} {}", if at == 1099 { "élan" } else { "most" }));
        IndexUpdate { run: run.number, seq: 1, last_seq: 1, terms, ..IndexUpdate::default() }
    });
    store.index().update(updates.collect()).await.unwrap();
    for (words, wanted) in [
        ("comm", vec![1099, 1098]),
        ("common most", vec![1098, 1097]),
        ("common n7", vec![799, 798]),
        ("él", vec![1099]),
        ("ommon", vec![]),
        ("élan most", vec![]),
    ] {
        let filter = Filter { terms: terms(words), newest_first: true, limit: Some(2), ..Filter::default() };
        assert_eq!(
            ids(&*store, filter).await,
            wanted.into_iter().map(|at: usize| all[at].id.clone()).collect::<Vec<_>>(),
            "{words}"
        );
    }
}

pub(super) async fn indexed_gates_come_by_rank_while_they_are_open(connect: Connect<'_>) {
    let store = connect();
    let lease = begin(&*store, "a").await;
    store
        .append(&lease, &Batch { gates_opened: vec![GateId(1), GateId(2), GateId(3)], ..release(1, Status::Waiting) })
        .await
        .unwrap();
    let gates = [(1, "c", "pay"), (2, "a", "pay late"), (3, "b", "ask")].map(|(gate, rank, words)| IndexedGate {
        gate: GateId(gate),
        rank: rank.into(),
        terms: terms(words),
        json: format!("g{gate}"),
    });
    store.index().update(vec![IndexUpdate { gates: gates.into(), ..update(&*store, "a", 0, 1).await }]).await.unwrap();
    let listed = async |words, after: &str| {
        let found = store.index().gates(terms(words), after.into(), 2).await.unwrap();
        found.into_iter().map(|(_, json)| json).collect::<Vec<_>>()
    };
    assert_eq!(
        [listed("", "").await, listed("", "a").await, listed("pa", "").await],
        [["g2", "g3"], ["g3", "g1"], ["g2", "g1"]]
    );
    store.post("a", approve(2)).await.unwrap();
    assert_eq!(listed("pay", "").await, ["g1"]);
}

pub(super) async fn usage_is_added_once_and_outlasts_runs_and_names(connect: Connect<'_>) {
    let store = connect();
    let totals = Totals { runs: 1, gate_ms: 7, ..Totals::default() };
    for (id, user, day) in [("a", "ann", 5), ("b", "bo", 5), ("c", "ann", 6)] {
        store.append(&begin(&*store, id).await, &release(1, Status::Completed)).await.unwrap();
        let usage = vec![DailyUsage { day, flow: "flow".into(), model: String::new(), user: user.into(), totals }];
        let update = IndexUpdate { usage, ..update(&*store, id, 0, 1).await };
        store.index().update(vec![update.clone(), update.clone()]).await.unwrap();
        store.remove(id).await.unwrap();
        store.index().update(vec![update]).await.unwrap();
    }
    let runs_by = async |by, last_day| {
        let filter = UsageFilter { first_day: 5, last_day, flow: Some("flow".into()), user: None };
        let rows = store.index().usage(filter, by).await.unwrap();
        let mut rows: Vec<_> =
            rows.into_iter().map(|(name, totals)| format!("{name} {} {}", totals.runs, totals.gate_ms)).collect();
        rows.sort();
        rows
    };
    assert_eq!(runs_by(UsageBy::Day, 6).await, ["5 2 14", "6 1 7"]);
    assert_eq!(runs_by(UsageBy::User, 5).await, ["ann 1 7", "bo 1 7"]);
    for user in ["ann", "bo"] {
        store.index().forget(user).await.unwrap();
    }
    assert_eq!(runs_by(UsageBy::User, 6).await, [" 3 21"]);
}
