//! A run's visits and effects, each with its time, for `show`.

use std::collections::{BTreeMap, HashMap};

use console::style;
use stepkeep_core::{EffectId, EffectKind, Entry, GateId, Record, ScopeId, Timestamp, VisitId, format_duration};

use super::progress::{call_label, source};
use super::{brief, columns};

/// Without `--all`, a longer timeline loses its middle.
const MAX_ROWS: usize = 80;

const BAR: usize = 20;

/// A row's place in the tree: its parent's, and then its own position in the journal.
type Key = Vec<u64>;

#[derive(Default)]
pub(crate) struct Timeline {
    rows: BTreeMap<Key, Row>,
    visits: HashMap<VisitId, Key>,
    effects: HashMap<EffectId, Key>,
    scopes: HashMap<ScopeId, Key>,
    gates: HashMap<GateId, Key>,
    began: Option<Timestamp>,
}

struct Row {
    label: String,
    began: Timestamp,
    ended: Option<Timestamp>,
    notes: Vec<String>,
    failed: bool,
}

impl Timeline {
    pub(crate) fn add(&mut self, record: &Record) {
        let time = record.time;
        self.began.get_or_insert(time);
        match &record.entry {
            Entry::RunRecovered => self.mark(record, "taken over after a crash"),
            Entry::RunResumed => self.mark(record, "resumed after the failure"),
            Entry::RunCancelled { by } => self.mark(record, &format!("cancelled by {by}")),
            Entry::SignalReceived { event, by, .. } => self.mark(record, &format!("signal {event} from {by}")),
            Entry::ChildStarted(child) => {
                self.scopes.extend(self.effects.get(&child.parent).map(|key| (child.scope, key.clone())))
            }
            Entry::VisitStarted { visit, scope, step } => {
                let key = self.open(self.scopes.get(scope).cloned(), record, brief(step, 60));
                self.visits.insert(*visit, key);
            }
            Entry::VisitFinished { visit, .. } => self.close(self.visits.get(visit).cloned(), time, None, false),
            Entry::VisitFailed { visit, error } => {
                self.close(self.visits.get(visit).cloned(), time, Some(error.message.clone()), true)
            }
            Entry::VisitWithdrawn { visit } => {
                self.close(self.visits.get(visit).cloned(), time, Some("withdrawn".into()), false)
            }
            Entry::EffectRequested { id, purpose, request } if purpose.kind != EffectKind::Timeout => {
                let label = match purpose.kind {
                    EffectKind::Question => "ask".into(),
                    EffectKind::Timer => "wait".into(),
                    EffectKind::Event => format!("event {}", call_label(purpose, request)),
                    EffectKind::Child => format!("flow {}", call_label(purpose, request)),
                    _ => brief(&call_label(purpose, request), 48),
                };
                let label = purpose.item.map(|item| format!("[{item}] ")).unwrap_or_default() + &label;
                let key = self.open(self.visits.get(&id.visit).cloned(), record, label);
                self.effects.insert(id.clone(), key);
            }
            Entry::EffectRetried { id, .. } => self.note(self.effects.get(id).cloned(), "retried".into()),
            Entry::EffectFinished { id, usage, reused, cached, .. } => {
                let tokens = usage.map(|usage| format!("{} in, {} out", usage.input_tokens, usage.output_tokens));
                self.close(
                    self.effects.get(id).cloned(),
                    time,
                    tokens.or(source(*reused, *cached).map(String::from)),
                    false,
                );
            }
            Entry::EffectFailed { id, error, .. } => {
                self.close(self.effects.get(id).cloned(), time, Some(error.message.clone()), true)
            }
            Entry::GateOpened { gate } => {
                let parent = gate.effect.as_ref().and_then(|id| self.effects.get(id)).cloned();
                let key = self.open(
                    parent,
                    record,
                    format!("gate {} ({})", gate.id, gate.question.kind.name().replace('_', " ")),
                );
                self.gates.insert(gate.id, key);
            }
            Entry::GateDecided { gate, decision, by, at } => {
                self.close(
                    self.gates.get(gate).cloned(),
                    *at,
                    Some(format!("{} by {by}", decision.past_tense())),
                    false,
                );
            }
            Entry::GateWithdrawn { gate } => {
                self.close(self.gates.get(gate).cloned(), time, Some("withdrawn".into()), false)
            }
            _ => {}
        }
    }

    /// What is still open is drawn up to `now`.
    pub(crate) fn rows(&self, now: Timestamp, is_alive: bool, all: bool) -> Vec<String> {
        let began = self.began.unwrap_or(now);
        let cell = |time: Timestamp| {
            (time.since(began).as_secs_f64() / now.since(began).as_secs_f64().max(1e-3) * BAR as f64) as usize
        };
        let left_out = if all { 0 } else { self.rows.len().saturating_sub(MAX_ROWS) };
        let shown =
            self.rows.iter().enumerate().filter(|(at, _)| !(MAX_ROWS / 2..MAX_ROWS / 2 + left_out).contains(at));
        let rows = shown.map(|(_, (key, row))| {
            // What a visit had open when it ended has ended with it.
            let ended = (1..=key.len()).rev().find_map(|depth| self.rows.get(&key[..depth])?.ended);
            let (from, until) = (cell(row.began).min(BAR - 1), ended.unwrap_or(now));
            let bar = style("█".repeat(cell(until).clamp(from + 1, BAR) - from));
            let bar = if row.failed {
                bar.red()
            } else if ended.is_some() {
                bar.green()
            } else {
                bar.yellow()
            };
            let open = ended.is_none().then(|| if is_alive { "under way" } else { "open" }.into());
            vec![
                style(format!("+{}", format_duration(row.began.since(began)))).dim().to_string(),
                format!("{}{}", "  ".repeat(key.len() - 1), row.label),
                format!("{}{bar}", " ".repeat(from)),
                format_duration(until.since(row.began)),
                row.notes.iter().cloned().chain(open).collect::<Vec<_>>().join("; "),
            ]
        });
        let mut lines = columns(&rows.collect::<Vec<_>>());
        if left_out > 0 {
            lines.insert(MAX_ROWS / 2, format!("… {left_out} more rows; --all shows them"));
        }
        lines
    }

    fn open(&mut self, parent: Option<Key>, record: &Record, label: String) -> Key {
        let key: Key = parent.into_iter().flatten().chain([record.seq]).collect();
        self.rows.insert(key.clone(), Row { label, began: record.time, ended: None, notes: Vec::new(), failed: false });
        key
    }

    fn mark(&mut self, record: &Record, what: &str) {
        let key = self.open(None, record, format!("({})", brief(what, 60)));
        self.close(Some(key), record.time, None, false);
    }

    fn note(&mut self, key: Option<Key>, note: String) {
        if let Some(row) = key.and_then(|key| self.rows.get_mut(&key)).filter(|row| !row.notes.contains(&note)) {
            row.notes.push(note);
        }
    }

    fn close(&mut self, key: Option<Key>, time: Timestamp, note: Option<String>, failed: bool) {
        let Some(row) = key.and_then(|key| self.rows.get_mut(&key)) else { return };
        (row.ended, row.failed) = (Some(time), failed);
        row.notes.extend(note.map(|note| brief(&note, 70)));
    }
}
