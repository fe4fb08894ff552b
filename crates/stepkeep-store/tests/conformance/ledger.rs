//! Tallies and marks.

use super::*;

pub(super) async fn racers_pass_no_limit_and_move_a_mark_once(connect: Connect<'_>) {
    let racers: Vec<_> = (0..6).map(|_| connect()).collect();
    let at = Timestamp::from_millis;
    let tally = |amount, now| Tally { key: "k".into(), amount, limit: Some(10), now: at(now), expires: at(now + 5) };
    let tallied = join_all(racers.iter().map(|racer| racer.ledger().tally(tally(3, 0)))).await;
    assert_eq!(tallied.iter().filter(|tallied| *tallied.as_ref().unwrap() == Tallied::Added).count(), 3);
    let ledger = racers[0].ledger();
    assert_eq!(ledger.tally(tally(2, 1)).await.unwrap(), Tallied::Refused(9));
    assert_eq!(ledger.tally(tally(11, 6)).await.unwrap(), Tallied::Refused(0));
    for (old, new) in [(None, "one"), (Some("one"), "two")] {
        let moved = join_all(racers.iter().map(|racer| racer.ledger().move_mark("m", old, new))).await;
        assert_eq!(moved.into_iter().filter(|moved| *moved.as_ref().unwrap()).count(), 1);
        assert_eq!(ledger.mark("m").await.unwrap().as_deref(), Some(new));
    }
}

pub(super) async fn a_tally_expires_when_its_last_change_says(connect: Connect<'_>) {
    let store = connect();
    let at = Timestamp::from_millis;
    let tally = |now| Tally { key: "k".into(), amount: 1, limit: Some(2), now: at(now), expires: at(now + 5) };
    for (now, wanted) in [(0, Tallied::Added), (4, Tallied::Added), (8, Tallied::Refused(2)), (9, Tallied::Added)] {
        assert_eq!(store.ledger().tally(tally(now)).await.unwrap(), wanted, "at {now}");
    }
}
