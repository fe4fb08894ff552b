//! What a run has asked of models, tools and people, read from its journal.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use stepkeep_agent::{is_result, is_summary_call, listed_server};
use stepkeep_core::{
    Data, Decision, EffectId, EffectKind, Ending, Failure, FailureKind, Gate, GateId, GateKind, Record, Timestamp,
    TryError, Usage, VisitId, verify_part,
};
use stepkeep_llm::{Completion, ModelReply};
use stepkeep_manifest::test::Reply;
use stepkeep_runtime::watch::{Effect, Event, EventKind, Source, Tracker};

/// Marks a recorded result as one page of a longer one.
const PAGE: &str = "$page";

#[derive(Default)]
pub(crate) struct History {
    /// In the order in which they were first sent.
    pub(crate) calls: Vec<Call>,
    /// Each names its step and its task.
    pub(crate) replies: Vec<Reply>,
    pub(crate) servers: BTreeMap<String, Arc<Value>>,
    pub(crate) acts: Vec<(Timestamp, Act)>,
    /// Each with the path to its child run.
    pub(crate) visited: BTreeSet<String>,
    /// Two steps, items or branches have had calls under way at once.
    pub(crate) is_parallel: bool,
    /// The tries that have no outcome at the journal's end, each with its position.
    pub(crate) unanswered: HashMap<EffectId, (Arc<Effect>, u64)>,
}

/// One call of a tool, however many tries, pages or rounds it took.
pub(crate) struct Call {
    pub(crate) effect: Arc<Effect>,
    /// Otherwise the cache, a business key or a fork's original has answered it.
    pub(crate) was_sent: bool,
    /// One for each try.
    pub(crate) answers: Vec<Result<Value, TryError>>,
}

/// What people and the clock have done.
pub(crate) enum Act {
    Decided {
        gate: Box<OpenGate>,
        decision: Decision,
        by: String,
        /// Its step had another gate open.
        is_ambiguous: bool,
    },
    Signalled {
        event: String,
        value: Data,
    },
    Cancelled,
    /// A timer, a reminder or a deadline has come due.
    TimePassed,
}

#[derive(Clone)]
pub(crate) struct OpenGate {
    pub(crate) gate: Gate,
    pub(crate) place: String,
    /// The call that it is about.
    pub(crate) call: Option<(String, Data)>,
}

/// Numbers the tasks of each step, in the order in which they first call their model.
#[derive(Default)]
pub(crate) struct Tasks(HashMap<String, HashMap<(VisitId, String), usize>>);

impl Tasks {
    pub(crate) fn number(&mut self, place: &str, call: &EffectId) -> usize {
        let tasks = self.0.entry(place.into()).or_default();
        let next = tasks.len() + 1;
        *tasks.entry((call.visit, call.part().into())).or_insert(next)
    }
}

impl Call {
    pub(crate) fn tool(&self) -> &str {
        &self.effect.purpose.name
    }
}

impl History {
    pub(crate) fn of(records: &[Record]) -> Self {
        let (mut tracker, mut reader) = (Tracker::default(), Reader::default());
        for record in records {
            if let stepkeep_core::Entry::SignalReceived { event, value, .. } = &record.entry {
                reader.history.acts.push((record.time, Act::Signalled { event: event.clone(), value: value.clone() }));
            }
            for event in tracker.record(record) {
                reader.read(&event);
            }
        }
        reader.history
    }

    pub(crate) fn sent_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.was_sent)
    }
}

#[derive(Default)]
struct Reader {
    history: History,
    tasks: Tasks,
    /// The position in `calls` of each call that has not ended.
    open: HashMap<EffectId, usize>,
    /// The calls that go on in further effects, whose keys begin with their own.
    continued: Vec<(EffectId, usize)>,
    gates: BTreeMap<GateId, OpenGate>,
}

impl Reader {
    fn read(&mut self, event: &Event) {
        match &event.kind {
            EventKind::VisitStarted(visit) => {
                self.history.visited.insert(visit.place());
            }
            EventKind::EffectRequested(effect) if effect.role() == Some("remind") => self.act(event, Act::TimePassed),
            EventKind::EffectRequested(effect) if effect.role() == Some("verify") => self.begin_verify(effect),
            EventKind::TryStarted(effect) => self.begin_try(effect, event.seq),
            EventKind::TryFailed { effect, error, .. } => {
                self.end_try(effect, Err(TryError::Transient { failure: error.clone(), after: None }), None);
            }
            EventKind::EffectEnded { effect, .. }
                if matches!(effect.purpose.kind, EffectKind::Timer | EffectKind::Timeout)
                    && self.continuing(&effect.id).is_none() =>
            {
                self.act(event, Act::TimePassed);
            }
            EventKind::EffectEnded { effect, source, result, usage } if effect.is_call() => {
                self.end_call(effect, *source, result, *usage);
            }
            EventKind::GateOpened { gate, effect } => self.open_gate(gate, effect.as_ref()),
            EventKind::GateVoted { gate, vote } => self.decide(event, *gate, &vote.decision, &vote.by),
            EventKind::GateDecided { gate, decision, by, .. } => {
                self.decide(event, *gate, decision, by);
                self.gates.remove(gate);
            }
            EventKind::GateWithdrawn { gate } => {
                self.gates.remove(gate);
            }
            EventKind::Ended { ending: Ending::Cancelled { .. }, .. } => self.act(event, Act::Cancelled),
            _ => {}
        }
    }

    fn act(&mut self, event: &Event, act: Act) {
        self.history.acts.push((event.time, act));
    }

    fn begin_try(&mut self, effect: &Arc<Effect>, seq: u64) {
        let (id, unanswered) = (&effect.id, &mut self.history.unanswered);
        if !self.history.is_parallel {
            self.history.is_parallel =
                unanswered.keys().any(|other| (other.visit, other.part()) != (id.visit, id.part()));
        }
        unanswered.insert(id.clone(), (effect.clone(), seq));
        if effect.is_model() && !is_summary_call(&id.key) {
            self.tasks.number(&effect.place(), id);
        } else if effect.calls_a_tool() && self.continuing(id).is_none() && !self.open.contains_key(id) {
            self.add_call(effect, true);
        }
    }

    /// A `verify` read shows that the call which it checks has had no answer.
    fn begin_verify(&mut self, read: &Effect) {
        let mut sent = self.history.unanswered.values().map(|(call, _)| call);
        if let Some(call) = sent.find(|call| read.id.key.starts_with(&format!("{}/", verify_part(call.seq)))).cloned() {
            self.end_try(&call, Err(no_answer()), None);
        }
    }

    fn add_call(&mut self, effect: &Arc<Effect>, was_sent: bool) {
        self.open.insert(effect.id.clone(), self.history.calls.len());
        self.history.calls.push(Call { effect: effect.clone(), was_sent, answers: Vec::new() });
    }

    fn end_call(&mut self, effect: &Arc<Effect>, source: Source, result: &Result<Data, Failure>, usage: Option<Usage>) {
        let is_reused = matches!(source, Source::Cache | Source::Original);
        if is_reused && effect.calls_a_tool() && self.continuing(&effect.id).is_none() {
            self.add_call(effect, false);
        }
        // Any other end comes from a person, a hook or a verify.
        if is_reused || (source != Source::Other && self.history.unanswered.contains_key(&effect.id)) {
            self.end_try(effect, result.clone().map(Arc::unwrap_or_clone).map_err(TryError::Final), usage);
        }
        self.open.remove(&effect.id);
    }

    fn end_try(&mut self, effect: &Arc<Effect>, answer: Result<Value, TryError>, usage: Option<Usage>) {
        self.history.unanswered.remove(&effect.id);
        if effect.is_model() {
            return self.add_reply(effect, answer, usage);
        }
        if let (Some(server), Ok(tools)) = (listed_server(&effect.purpose.name), &answer) {
            self.history.servers.insert(server.into(), Arc::new(tools.clone()));
        } else if let Some(at) = self.continuing(&effect.id) {
            self.add_continuation(at, answer);
        } else if let Some(&at) = self.open.get(&effect.id) {
            let goes_on = answer.as_ref().is_ok_and(|output| output.get(PAGE).is_some() || !is_result(output));
            if goes_on {
                self.continued.push((effect.id.clone(), at));
            }
            self.history.calls[at].answers.push(answer.map(without_page));
        }
    }

    /// The position of the call that this effect is a later page, round or question of.
    fn continuing(&self, id: &EffectId) -> Option<usize> {
        let is_part_of = |first: &EffectId| {
            first.visit == id.visit && id.key.strip_prefix(&first.key).is_some_and(|rest| rest.starts_with('.'))
        };
        self.continued.iter().rev().find(|(first, _)| is_part_of(first)).map(|(_, at)| *at)
    }

    /// Merges a later page or round into a call's last answer.
    fn add_continuation(&mut self, call: usize, answer: Result<Value, TryError>) {
        let Some(last) = self.history.calls[call].answers.last_mut() else { return };
        match (last, answer) {
            (_, Err(TryError::Transient { .. })) => {}
            (Ok(Value::Array(items)), Ok(page)) if page.get(PAGE).is_some() => {
                items.extend(page["items"].as_array().into_iter().flatten().cloned());
            }
            (last, answer) => *last = answer,
        }
    }

    fn add_reply(&mut self, effect: &Effect, answer: Result<Value, TryError>, usage: Option<Usage>) {
        if is_summary_call(&effect.id.key) {
            return;
        }
        let place = effect.place();
        let task = Some(self.tasks.number(&place, &effect.id));
        let answer = answer.map(|reply| Completion::new(ModelReply::deserialize(reply).unwrap_or_default(), usage));
        self.history.replies.push(Reply { step: Some(place), task, when: None, answer });
    }

    fn open_gate(&mut self, gate: &Gate, effect: Option<&Arc<Effect>>) {
        if let Some(effect) = effect.filter(|effect| self.history.unanswered.contains_key(&effect.id))
            && gate.question.kind == GateKind::InDoubt
        {
            self.end_try(effect, Err(no_answer()), None);
        }
        // A stand-in gives the whole result of a call, and asks nothing on the way.
        let is_inside_call = gate.effect.as_ref().is_some_and(|id| {
            self.continuing(id).is_some()
                || self.open.keys().any(|call| call.visit == id.visit && id.key.starts_with(&format!("{}.", call.key)))
        });
        if is_inside_call {
            return;
        }
        let call = match (&gate.question.call, effect) {
            (Some(call), _) => Some((call.tool.clone(), call.arguments.clone())),
            (None, Some(effect)) if effect.calls_a_tool() => {
                Some((effect.purpose.name.clone(), effect.request.clone()))
            }
            _ => None,
        };
        let place = effect.and_then(|effect| effect.visit.as_ref()).map_or(gate.step.clone(), |visit| visit.place());
        self.gates.insert(gate.id, OpenGate { gate: gate.clone(), place, call });
    }

    fn decide(&mut self, event: &Event, id: GateId, decision: &Decision, by: &str) {
        let Some(gate) = self.gates.get(&id) else { return };
        let act = if *decision == Decision::Expire {
            Act::TimePassed
        } else {
            let is_ambiguous = self.gates.values().any(|other| other.gate.id != id && other.place == gate.place);
            Act::Decided { gate: Box::new(gate.clone()), decision: decision.clone(), by: by.into(), is_ambiguous }
        };
        self.act(event, act);
    }
}

fn no_answer() -> TryError {
    TryError::Unanswered(Failure::new(FailureKind::Timeout, "it gave no answer"))
}

fn without_page(mut output: Value) -> Value {
    match output.get(PAGE) {
        None => output,
        Some(_) if output.get("body").is_some() => output["body"].take(),
        Some(_) => output["items"].take(),
    }
}
