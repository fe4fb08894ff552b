//! A run's visits and effects, each with its time, for `show`.

use std::collections::{BTreeMap, HashMap};

use console::style;
use stepkeep_core::{Decision, Delay, EffectKind, Ending, GateId, Timestamp, format_duration};
use stepkeep_runtime::watch::{Effect, Event, EventKind, Visit, VisitEnd};

use super::progress::{call_label, shell_fault, source_label};
use super::{brief, columns};

/// Without `--all`, a longer timeline loses its middle.
const MAX_ROWS: usize = 80;

/// The width of the whole run, in characters.
const BAR: usize = 20;

/// A row's place in the tree: its parent's, and then its own position in the journal.
type Key = Vec<u64>;

pub(crate) struct Timeline {
    rows: BTreeMap<Key, Row>,
    gates: HashMap<GateId, Key>,
    began: Timestamp,
}

struct Row {
    label: String,
    began: Timestamp,
    ended: Option<Timestamp>,
    notes: Vec<String>,
    failed: bool,
}

impl Timeline {
    pub(crate) fn new(began: Timestamp) -> Self {
        Self { rows: BTreeMap::new(), gates: HashMap::new(), began }
    }

    pub(crate) fn add(&mut self, event: &Event) {
        let time = event.time;
        match &event.kind {
            EventKind::Recovered => self.mark(event, "taken over after a crash"),
            EventKind::Resumed => self.mark(event, "resumed after the failure"),
            EventKind::Upgraded { by } => self.mark(event, &format!("upgraded by {by}")),
            EventKind::Ended { ending: Ending::Cancelled { by }, .. } => {
                self.mark(event, &format!("cancelled by {by}"))
            }
            EventKind::Signal { event: name, by } => self.mark(event, &format!("signal {name} from {by}")),
            EventKind::Steering { message, by } => {
                let kind = if message.interrupt { "interruption" } else { "message" };
                self.mark(event, &format!("{kind} from {by}: {}", brief(&message.text, 60)));
            }
            EventKind::VisitStarted(visit) => self.open(key_of_visit(visit), time, brief(&visit.step, 60)),
            EventKind::VisitEnded { visit, end } => {
                let note = match end {
                    VisitEnd::Finished(_) => None,
                    VisitEnd::Failed(error) => Some(error.without_traceback().message),
                    VisitEnd::Withdrawn => Some("withdrawn".into()),
                };
                self.close(&key_of_visit(visit), time, note, matches!(end, VisitEnd::Failed(_)));
            }
            EventKind::EffectRequested(effect) if effect.purpose.kind != EffectKind::Timeout => {
                self.open(key_of_effect(effect), time, effect_label(effect))
            }
            EventKind::Delayed { effect, delay } => {
                let setting = match delay {
                    Delay::RateLimit { .. } => "rate_limit",
                    Delay::MaxConcurrency => "max_concurrency",
                    Delay::BusinessKey { .. } => "once",
                };
                self.note(&key_of_effect(effect), format!("waited for `{setting}`"));
            }
            EventKind::EffectDropped(effect) => self.close(&key_of_effect(effect), time, Some("dropped".into()), false),
            EventKind::TryFailed { effect, .. } => self.note(&key_of_effect(effect), "retried".into()),
            EventKind::EffectEnded { effect, source, result, usage } => {
                let note = match (result, usage) {
                    (Err(error), _) => Some(error.without_traceback().message),
                    (Ok(_), Some(usage)) => Some(format!("{} in, {} out", usage.input_tokens, usage.output_tokens)),
                    (Ok(output), None) => shell_fault(effect, output).or(source_label(*source).map(String::from)),
                };
                self.close(&key_of_effect(effect), time, note, result.is_err());
            }
            EventKind::GateOpened { gate, effect } => {
                let mut key = effect.as_deref().map(key_of_effect).unwrap_or_default();
                key.push(event.seq);
                self.gates.insert(gate.id, key.clone());
                self.open(key, time, format!("gate {} ({})", gate.id, gate.question.kind.name().replace('_', " ")));
            }
            EventKind::GateVoted { gate, vote } => {
                if let Some(key) = self.gates.get(gate).cloned() {
                    self.note(&key, brief(&decided(&vote.decision, &vote.by, vote.verified), 70));
                }
            }
            EventKind::GateDecided { gate, decision, by, verified, at } => {
                self.close_gate(*gate, *at, decided(decision, by, *verified))
            }
            EventKind::GateWithdrawn { gate } => self.close_gate(*gate, time, "withdrawn".into()),
            _ => {}
        }
    }

    /// What has not ended is drawn up to `now`, with the note `unended`.
    pub(crate) fn rows(&self, now: Timestamp, unended: &str, all: bool) -> Vec<String> {
        let began = self.began;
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
            let open = ended.is_none().then(|| unended.into());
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

    fn open(&mut self, key: Key, began: Timestamp, label: String) {
        self.rows.insert(key, Row { label, began, ended: None, notes: Vec::new(), failed: false });
    }

    fn mark(&mut self, event: &Event, what: &str) {
        self.open(vec![event.seq], event.time, format!("({})", brief(what, 60)));
        self.close(&[event.seq], event.time, None, false);
    }

    fn note(&mut self, key: &[u64], note: String) {
        if let Some(row) = self.rows.get_mut(key)
            && !row.notes.contains(&note)
        {
            row.notes.push(note);
        }
    }

    fn close(&mut self, key: &[u64], time: Timestamp, note: Option<String>, failed: bool) {
        let Some(row) = self.rows.get_mut(key) else { return };
        row.ended = Some(time);
        row.failed = failed;
        row.notes.extend(note.map(|note| brief(&note, 70)));
    }

    fn close_gate(&mut self, gate: GateId, time: Timestamp, note: String) {
        if let Some(key) = self.gates.get(&gate).cloned() {
            self.close(&key, time, Some(note), false);
        }
    }
}

fn decided(decision: &Decision, by: &str, verified: bool) -> String {
    format!("{} by {by}{}", decision.past_tense(), if verified { " (signed in)" } else { "" })
}

fn key_of_visit(visit: &Visit) -> Key {
    let mut key = visit.parent.as_deref().map(key_of_effect).unwrap_or_default();
    key.push(visit.seq);
    key
}

fn key_of_effect(effect: &Effect) -> Key {
    let mut key = effect.visit.as_deref().map(key_of_visit).unwrap_or_default();
    key.push(effect.seq);
    key
}

fn effect_label(effect: &Effect) -> String {
    let label = match effect.purpose.kind {
        EffectKind::Question => "ask".into(),
        EffectKind::Timer => "wait".into(),
        EffectKind::Event => format!("event {}", call_label(effect)),
        EffectKind::Child => format!("flow {}", call_label(effect)),
        _ => brief(&call_label(effect), 48),
    };
    match (effect.role(), effect.purpose.item) {
        (Some(role), _) => format!("{role}: {label}"),
        (None, Some(item)) => format!("[{item}] {label}"),
        (None, None) => label,
    }
}
