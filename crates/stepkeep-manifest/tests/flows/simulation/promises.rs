//! The design's promises, as checks of what the outside saw against what the store holds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};
use stepkeep_core::{Data, Decision, EffectKind, Ending, Entry, FailureKind, GateKind, Record, Run, ScopeId};
use stepkeep_engine::{Engine, GateReport};
use stepkeep_manifest::Manifest;

use super::outside::CREDENTIAL;

/// All that has been seen from outside the store. Calls are known by their run and their `n`.
#[derive(Default)]
pub(super) struct Witness {
    pub(super) counts: BTreeMap<&'static str, u64>,
    /// How often each call has taken effect.
    pub(super) received: HashMap<(String, String), u32>,
    pub(super) decisions: Vec<Asked>,
    /// The accepted ones, by run and event.
    pub(super) signals: BTreeSet<(String, String)>,
    pub(super) cancelled: BTreeSet<String>,
    sent: HashMap<String, usize>,
    keys: HashMap<String, (String, Data)>,
    /// The engine would take a panic in a call for a failure of its step.
    broken: Vec<String>,
}

/// A decision that someone tried to make. Its position in the list is its `by`.
pub(super) struct Asked {
    pub(super) gate: GateReport,
    pub(super) n: String,
    pub(super) decision: Decision,
    /// `None` if they never heard.
    pub(super) accepted: Option<bool>,
}

/// The entries about calls, each with its call's `n`, or for a model, its place.
fn about_calls(journal: &[Record]) -> impl Iterator<Item = (String, &Entry)> {
    let mut names = HashMap::new();
    journal.iter().filter_map(move |record| match &record.entry {
        Entry::EffectRequested { id, purpose, request } => {
            let name = match purpose.kind {
                EffectKind::Tool => request["n"].as_str()?.to_owned(),
                EffectKind::Model => format!("model {id:?}"),
                _ => return None,
            };
            names.insert(id, name.clone());
            Some((name, &record.entry))
        }
        Entry::EffectStarted { id, .. } | Entry::EffectFinished { id, .. } => {
            Some((names.get(id)?.clone(), &record.entry))
        }
        _ => None,
    })
}

fn decided(journal: &[Record]) -> impl Iterator<Item = (usize, &Entry)> {
    journal.iter().filter_map(|record| match &record.entry {
        Entry::GateDecided { by, .. } => Some((by.parse().ok()?, &record.entry)),
        _ => None,
    })
}

impl Witness {
    fn expect(&mut self, holds: bool, promise: impl FnOnce() -> String) {
        self.broken.extend((!holds).then(promise));
    }

    /// `is_this` picks the calls that are counted together under `name`.
    fn on_send(&mut self, journal: &[Record], name: &str, is_this: impl Fn(&str) -> bool) {
        let is_intent = |(n, entry): &(String, &Entry)| is_this(n) && matches!(entry, Entry::EffectStarted { .. });
        let intents = about_calls(journal).filter(is_intent).count();
        let sent = *self.sent.entry(name.into()).and_modify(|sent| *sent += 1).or_insert(1);
        self.expect(sent <= intents, || format!("{name} is sent before its intent is durable"));
    }

    pub(super) fn on_model_call(&mut self, journal: &[Record], run: &str, told: &str) {
        self.on_send(journal, &format!("a model call of {run}"), |n| n.starts_with("model"));
        self.expect(!told.contains(CREDENTIAL), || "a model is shown a credential".into());
    }

    pub(super) fn on_tool_call(&mut self, journal: &[Record], run: &str, tool: &str, request: &Data, key: String) {
        let n = request["n"].as_str().unwrap();
        self.on_send(journal, &format!("{n} of {run}"), |other| other == n);
        let call = (run.to_owned(), request.clone());
        let fits = |(old_key, old): (&String, &(String, Data))| (*old_key == key) == (*old == call);
        self.expect(self.keys.iter().all(fits), || format!("{n} does not have one idempotency key to itself"));
        self.keys.insert(key, call);
        let approves = |asked: &Asked| match &asked.decision {
            _ if asked.n != n || asked.gate.kind != GateKind::Approval => false,
            Decision::Approve { args } => args.as_ref().or(asked.gate.arguments.as_ref()) == Some(request),
            _ => false,
        };
        let is_approved = tool != "refund" || decided(journal).any(|(at, _)| approves(&self.decisions[at]));
        self.expect(is_approved, || format!("{request} is sent, and is not what was approved"));
    }

    pub(super) fn on_shown(&mut self, shown: &Record, stored: Option<&Record>) {
        self.expect(Some(shown) == stored, || format!("{shown:?} is shown, and the store has {stored:?}"));
    }

    pub(super) fn judge(&mut self, id: &str, journal: &[Record], branches: usize) {
        assert!(self.broken.is_empty(), "{}", self.broken[0]);
        assert!(!json!(journal).to_string().contains(CREDENTIAL), "a credential is stored");
        self.judge_calls(id, journal);
        self.judge_mail(id, journal);
        let run = Run::of(journal).unwrap();
        match run.ended() {
            Some(Ending::Halted(done)) => assert_eq!(**done, branches, "a branch was dropped, or counted twice"),
            ending => assert!(self.cancelled.contains(id), "nobody cancelled it, and it ended as {ending:?}"),
        }
        let mut is_stopped = false;
        for record in journal {
            match &record.entry {
                Entry::RunStopping { scope: ScopeId::ROOT, .. } => is_stopped = true,
                Entry::RunResumed => is_stopped = false,
                Entry::EffectStarted { .. } => assert!(!is_stopped, "a call begins after a stop"),
                Entry::RunFailed { error } => assert_eq!(error.kind, FailureKind::Crash, "{error}"),
                Entry::GateOpened { gate } if gate.question.kind == GateKind::InDoubt => {
                    let is_put = gate.question.prompt.starts_with("`put`");
                    *self
                        .counts
                        .entry(if is_put { "idempotent writes in doubt" } else { "calls in doubt" })
                        .or_default() += 1;
                }
                Entry::GateOpened { gate } if gate.question.repeats => {
                    *self.counts.entry("writes that a relative had made").or_default() += 1;
                }
                _ => {}
            }
        }
    }

    /// How often a person let this call be sent again, or said that it had not happened.
    fn denials(&self, journal: &[Record], n: &str) -> u32 {
        let is_denial = |asked: &&Asked| {
            asked.n == n && asked.gate.kind == GateKind::InDoubt && !matches!(asked.decision, Decision::Answer { .. })
        };
        decided(journal).map(|(at, _)| &self.decisions[at]).filter(is_denial).count() as u32
    }

    fn times_received(&self, run: &str, n: &str) -> u32 {
        self.received.get(&(run.into(), n.into())).copied().unwrap_or(0)
    }

    fn judge_calls(&self, id: &str, journal: &[Record]) {
        let (mut finished, mut made, mut writes) = (HashSet::new(), HashSet::new(), Vec::new());
        for (n, entry) in about_calls(journal) {
            match entry {
                Entry::EffectRequested { purpose, .. } if purpose.effect.is_read() => {}
                Entry::EffectRequested { purpose, .. } => writes.push((n, purpose.once)),
                Entry::EffectStarted { .. } => assert!(!finished.contains(&n), "{n} had finished, and is made again"),
                Entry::EffectFinished { reused: true, .. } => drop(finished.insert(n)),
                _ => drop((finished.insert(n.clone()), made.insert(n))),
            }
        }
        let in_doubt: Vec<Value> =
            Run::of(journal).unwrap().unanswered().map(|(_, call)| call.arguments["n"].clone()).collect();
        for (n, is_once) in writes {
            // The receiver of an idempotent write takes it once, however often it comes.
            let received = self.times_received(id, &n).min(if is_once { u32::MAX } else { 1 });
            let (denials, is_known) = (self.denials(journal, &n), made.contains(&n) || in_doubt.contains(&json!(n)));
            assert!(received <= 1 + denials, "{n} was repeated in silence");
            assert!(received <= u32::from(is_known) + denials, "{n} happened, and its run does not know");
            assert!(received > 0 || !made.contains(&n), "{n} has finished, and never happened");
        }
    }

    /// Of the runs that made one write, all but one were let do so by a person.
    pub(super) fn judge_family(&self, journals: &[Vec<Record>]) {
        let mut writers = HashMap::new();
        for journal in journals {
            let id = Run::begin(&journal[0]).unwrap().start().id.clone();
            let is_write =
                |entry: &Entry| matches!(entry, Entry::EffectRequested { purpose, .. } if !purpose.effect.is_read());
            let writes: BTreeSet<_> =
                about_calls(journal).filter(|(_, entry)| is_write(entry)).map(|(n, _)| n).collect();
            for n in writes {
                let allows = |asked: &Asked| {
                    asked.n == n
                        && asked.gate.prompt.contains("already wrote")
                        && matches!(asked.decision, Decision::Approve { .. })
                };
                let is_allowed =
                    self.denials(journal, &n) > 0 || decided(journal).any(|(at, _)| allows(&self.decisions[at]));
                if self.times_received(&id, &n) > 0 && !is_allowed {
                    let other = writers.insert(n.clone(), id.clone());
                    assert_eq!(other, None, "{n} was made by {id} as well, in silence");
                }
            }
        }
    }

    fn judge_mail(&self, id: &str, journal: &[Record]) {
        let mut gates = HashSet::new();
        for (at, asked) in self.decisions.iter().enumerate().filter(|(_, asked)| asked.gate.run == id) {
            let recorded = decided(journal).filter(|(by, _)| *by == at).count();
            assert!(
                recorded <= 1 && asked.accepted != Some(recorded == 0),
                "decision {at} is recorded {recorded} times"
            );
            assert!(recorded == 0 || gates.insert(asked.gate.id), "gate {} is decided twice", asked.gate.id);
        }
        for (_, name) in self.signals.iter().filter(|(run, _)| run == id) {
            let is_it =
                |record: &&Record| matches!(&record.entry, Entry::SignalReceived { event, .. } if event == name);
            assert_eq!(journal.iter().filter(is_it).count(), 1, "the signal {name}");
        }
    }
}

/// A journal is plain data, from which the run follows again.
pub(super) async fn judge_replay(journal: &[Record], manifest: &Manifest) {
    let exported: String = journal.iter().map(|record| format!("{}\n", json!(record))).collect();
    let records = Record::of_export(&exported).unwrap();
    let difference = Engine::replay(&records, manifest.flow(), manifest.secrets()).await.unwrap();
    assert!(difference.is_none(), "the replay of {:?} differs: {difference:?}", Run::of(journal).unwrap().start().id);
}

/// Runs on one topic never work at the same time.
pub(super) fn judge_turns(journals: &[Vec<Record>]) {
    let mut turns = Vec::new();
    for journal in journals {
        let is_end = |record: &Record| matches!(record.entry, Entry::RunFailed { .. });
        for turn in journal.split_inclusive(is_end) {
            let mut calls = turn.iter().filter(|record| matches!(record.entry, Entry::EffectStarted { .. }));
            turns.extend(calls.next().map(|first| (first.time, calls.next_back().unwrap_or(first).time)));
        }
    }
    turns.sort();
    assert!(turns.windows(2).all(|pair| pair[0].1 <= pair[1].0), "two runs shared a topic: {turns:?}");
}
