//! Writes, as a run and its forks tell each other of them.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{Corrupt, EffectInfo, Entry, Gate, GateKind, Place, Record, Run, json};

/// A call that has changed the world, or may have. Two are alike if their `place` or their `request` is equal.
///
/// Stores hold these digests, so they must never change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The position of its request in its run's journal.
    pub seq: u64,
    /// A digest of its step and item.
    pub place: String,
    /// A digest of its step and request, by which it is known if an edit has moved it to another item.
    pub request: String,
}

/// For a write that a fork is about to make: how many results of writes like it the fork has taken from its original.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reused {
    pub same_place: u64,
    pub same_request: u64,
}

impl Write {
    pub(crate) fn new(place: &Place, purpose: &EffectInfo, seq: u64) -> Self {
        Self {
            seq,
            place: json::digest(&json!(["place", place.to_string(), purpose.item])),
            request: json::digest(&json!(["request", place.without_items(), purpose.hash])),
        }
    }

    /// The writes that the run itself has made, or may have, and has not undone.
    pub fn all_in(records: &[Record]) -> Result<Vec<Self>, Corrupt> {
        let (first, rest) = records.split_first().ok_or(Corrupt::NoStart)?;
        let mut run = Run::begin(first)?;
        let mut writes = BTreeMap::<u64, (Place, EffectInfo)>::new();
        for record in rest {
            if let Some((path, shape)) = run.reshaped_by(&record.entry) {
                for (place, _) in writes.values_mut() {
                    place.rename(path, shape);
                }
            }
            run.apply(record)?;
            let (id, is_made_outside) = match &record.entry {
                Entry::EffectStarted { id, .. }
                | Entry::EffectRetried { id, .. }
                | Entry::EffectFinished { id, reused: false, .. }
                | Entry::EffectFailed { id, reused: false, .. } => (id, false),
                // Whoever gives the result of a tool with no implementation makes the call.
                Entry::GateOpened { gate: Gate { effect: Some(id), question, .. } }
                    if question.kind == GateKind::Tool =>
                {
                    (id, true)
                }
                Entry::UndoEnded { call, undone: true } => {
                    writes.remove(call);
                    continue;
                }
                _ => continue,
            };
            if run.write(id).is_none() {
                continue;
            }
            let Some(effect) = run.effect(id) else { continue };
            if is_made_outside || effect.may_have_written() {
                writes.insert(effect.seq, (run.place(id.visit), effect.purpose.clone()));
            } else {
                writes.remove(&effect.seq);
            }
        }
        Ok(writes.iter().map(|(seq, (place, purpose))| Self::new(place, purpose, *seq)).collect())
    }
}
