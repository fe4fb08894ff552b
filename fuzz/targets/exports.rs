//! Any text, as an exported run that is parsed, folded, reported and prepared for a replay.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use stepkeep_core::{EffectId, Entry, Record, Recording, Run, Status, Timestamp, VisitId};
use stepkeep_draw::Picture;
use stepkeep_engine::Report;
use stepkeep_fuzz::mutate;
use stepkeep_store::Summary;

fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    // Lines that do not fit are passed over and the rest renumbered, or few inputs would get far.
    let mut records = text.lines().filter_map(|line| Record::of_export(line).ok()).flatten();
    let Some(first) = records.next() else { return };
    let Ok(mut run) = Run::begin(&first) else { return };
    let mut kept = vec![first];
    for record in records {
        let (record, mut next) = (Record { seq: run.seq().wrapping_add(1), ..record }, run.clone());
        if next.apply(&record).is_ok() {
            read(&next);
            kept.push(record);
            run = next;
        }
    }

    let checkpoint: Run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
    assert_eq!(report(&checkpoint), report(&run));
    let picture = Picture::of_run(&run);
    let _ = (picture.svg(), picture.mermaid(), picture.dot());
    // As a fork does.
    if run.can_revive() {
        kept.push(Record { seq: run.seq() + 1, time: Timestamp::default(), entry: Entry::RunResumed });
    }
    Recording::of(&kept).unwrap();
});

/// What the driver asks of a run.
fn read(run: &Run) {
    let _ = (run.ready().count(), run.gates().count(), run.stale_gates().count(), run.unmatched(), run.can_revive());
    for (_, scope) in run.scopes() {
        let _ = scope.conclusion();
        for visit in scope.visits().chain([VisitId::RUN]) {
            let _ = (run.recorded_visit(visit), run.has_unanswered(visit, ""));
            for (key, effect) in &run.visit(visit).unwrap().effects {
                let id = EffectId::new(visit, key);
                let _ = (effect.due(), run.address(&id), run.is_stopped(&id), run.recorded(&id));
                run.worked(&id, Timestamp::default(), Timestamp::from_millis(i64::MAX));
            }
        }
    }
}

fn report(run: &Run) -> String {
    let summary = Summary {
        user: String::new(),
        number: 1,
        id: String::new(),
        flow: String::new(),
        needs: String::new(),
        status: Status::Waiting,
        owner_alive: false,
        created: Timestamp::default(),
        updated: Timestamp::default(),
        last_seq: run.seq(),
        ended: None,
        end_number: None,
        forked_from: None,
        has_family: false,
        wake_at: None,
        behind: None,
    };
    serde_json::to_string(&Report::new(run, &summary)).unwrap()
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| { mutate(data, size, max_size, seed) });
