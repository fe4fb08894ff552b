//! From journal entries to events. It keeps only what is open, so its memory does not follow the run's length.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use stepkeep_agent::is_summary_call;
use stepkeep_core::{
    Data, Decision, EffectId, EffectInfo, EffectKind, Ending, Entry, Failure, FailureKind, GateId, Graph, Progress,
    Record, Run, ScopeId, Shape, Timestamp, Usage, VisitId, timer_due,
};
use stepkeep_engine as engine;

use super::{Effect, Event, EventKind, Source, Visit, VisitEnd};

/// It must be given a journal from its first record, or a drive from its beginning.
#[derive(Default)]
pub struct Tracker {
    /// Of the last record.
    seq: u64,
    time: Timestamp,
    scopes: HashMap<ScopeId, OpenScope>,
    visits: BTreeMap<VisitId, OpenVisit>,
    effects: BTreeMap<EffectId, OpenEffect>,
}

struct OpenScope {
    graph: Arc<Graph>,
    path: String,
    parent: Option<Arc<Effect>>,
}

struct OpenVisit {
    visit: Arc<Visit>,
    scope: ScopeId,
    /// As it is called now.
    step: String,
    /// It has failed its scope, and goes on if the run is resumed.
    has_failed: bool,
}

struct OpenEffect {
    effect: Arc<Effect>,
    /// When the try under way was sent.
    sent: Option<Timestamp>,
    child: Option<ScopeId>,
    /// The last that it has opened.
    gate: Option<GateId>,
}

impl Tracker {
    pub fn record(&mut self, record: &Record) -> Vec<Event> {
        (self.seq, self.time) = (record.seq, record.time);
        let kinds = self.apply(&record.entry).unwrap_or_default();
        kinds.into_iter().map(|kind| self.event(kind)).collect()
    }

    pub(crate) fn observe(&mut self, happened: &engine::Event<'_>) -> Vec<Event> {
        match *happened {
            engine::Event::Loaded(run) => {
                self.load(run);
                vec![self.event(EventKind::Loaded { open_visits: self.open_visits() })]
            }
            engine::Event::Recorded(record) => self.record(record),
            engine::Event::Text { effect, text, .. } => self.text(effect, text.into()).into_iter().collect(),
            engine::Event::Items { visit, done, total } => vec![self.event(EventKind::Items { visit, done, total })],
        }
    }

    pub(super) fn text(&self, effect: &EffectId, text: String) -> Option<Event> {
        Some(self.event(EventKind::Text { effect: self.effect(effect)?, text }))
    }

    fn load(&mut self, run: &Run) {
        self.seq = run.seq();
        // Undos, notices and the like belong to no step, so no scope lists their visit.
        self.load_effects(run, VisitId::RUN);
        // A child's scope comes after its parent's.
        for (scope_id, scope) in run.scopes() {
            self.open_scope(scope_id, scope.graph.clone(), scope.parent.as_ref());
            for (id, visit) in scope.visits().filter_map(|id| Some((id, run.visit(id)?))) {
                self.open_visit(id, scope_id, &visit.step, visit.seq, visit.began);
                self.load_effects(run, id);
            }
        }
        for gate in run.gates() {
            if let Some(open) = gate.effect.as_ref().and_then(|id| self.effects.get_mut(id)) {
                open.gate = Some(gate.id);
            }
        }
    }

    fn load_effects(&mut self, run: &Run, id: VisitId) {
        let Some(visit) = run.visit(id) else { return };
        for (key, state) in &visit.effects {
            if state.child.is_some() || !matches!(state.progress, Progress::Done(_)) {
                self.open_effect(&EffectId::new(id, key), &state.purpose, &state.request, state.seq);
            }
        }
    }

    /// `None` if the entry makes no event.
    fn apply(&mut self, entry: &Entry) -> Option<Vec<EventKind>> {
        let kind = match entry {
            Entry::RunStarted(start) => {
                self.open_scope(ScopeId::ROOT, start.graph.clone(), None);
                return None;
            }
            Entry::ChildStarted(child) => {
                self.open_scope(child.scope, child.graph.clone(), Some(&child.parent));
                return None;
            }
            Entry::RunUpgraded(upgrade) => {
                self.reshape(ScopeId::ROOT, &upgrade.shape);
                EventKind::Upgraded { by: upgrade.by.clone() }
            }
            Entry::ChildUpgraded { scope, shape } => {
                self.reshape(*scope, shape);
                return None;
            }
            Entry::RunRecovered => EventKind::Recovered,
            Entry::RunResumed => {
                for open in self.visits.values_mut() {
                    open.has_failed = false;
                }
                EventKind::Resumed
            }
            Entry::RunCompleted { output } => self.end_run(Ending::Halted(output.clone())),
            Entry::RunFailed { error } => self.end_run(Ending::Failed(error.clone())),
            Entry::RunCancelled { by } => self.end_run(Ending::Cancelled { by: by.clone() }),

            Entry::VisitStarted { visit, scope, step } => {
                EventKind::VisitStarted(self.open_visit(*visit, *scope, step, self.seq, self.time)?)
            }
            Entry::VisitRetried { visit, error, .. } => {
                EventKind::VisitRetried { visit: self.visits.get(visit)?.visit.clone(), error: error.clone() }
            }
            Entry::VisitFinished { visit, outcome } => {
                let visit = self.close_visit(*visit)?;
                let patch = (!outcome.patch.is_empty())
                    .then(|| EventKind::Patch { visit: visit.clone(), changes: outcome.patch.clone() });
                let end = EventKind::VisitEnded { visit, end: VisitEnd::Finished(outcome.output.clone()) };
                return Some(patch.into_iter().chain([end]).collect());
            }
            Entry::VisitFailed { visit, error } => self.fail_visit(*visit, error)?,
            Entry::VisitWithdrawn { visit } => {
                EventKind::VisitEnded { visit: self.close_visit(*visit)?, end: VisitEnd::Withdrawn }
            }

            Entry::EffectRequested { id, purpose, request } => {
                let effect = self.open_effect(id, purpose, request, self.seq);
                let until = if purpose.kind == EffectKind::Timer { timer_due(request, self.time) } else { None };
                let wait = until.map(|until| EventKind::Wait { effect: effect.clone(), until });
                return Some([EventKind::EffectRequested(effect)].into_iter().chain(wait).collect());
            }
            Entry::EffectRewritten { id, request } => {
                Arc::make_mut(&mut self.effects.get_mut(id)?.effect).request = request.clone();
                return None;
            }
            Entry::EffectDelayed { id, delay } => EventKind::Delayed { effect: self.effect(id)?, delay: delay.clone() },
            Entry::EffectDropped { id } => {
                let effect = self.effect(id)?;
                self.close_effect(id);
                EventKind::EffectDropped(effect)
            }
            Entry::EffectStarted { id, .. } => {
                let open = self.effects.get_mut(id)?;
                open.sent = Some(self.time);
                EventKind::TryStarted(open.effect.clone())
            }
            Entry::EffectRetried { id, error, at, .. } => {
                let open = self.effects.get_mut(id)?;
                EventKind::TryFailed {
                    effect: open.effect.clone(),
                    started: open.sent.take(),
                    error: error.clone(),
                    retry_at: *at,
                }
            }
            Entry::EffectFinished { id, output, usage, reused, cached } => {
                let message = self.message(id, output);
                let end = self.end_effect(id, Ok(output.clone()), *usage, *reused, *cached)?;
                return Some(message.into_iter().chain([end]).collect());
            }
            Entry::EffectFailed { id, error, reused, .. } => {
                self.end_effect(id, Err(error.clone()), None, *reused, false)?
            }

            Entry::GateOpened { gate } => {
                let open = gate.effect.as_ref().and_then(|id| self.effects.get_mut(id));
                let effect = open.map(|open| {
                    // If it was sent, it is in doubt, and what ends it is no longer that try.
                    open.sent = None;
                    open.gate = Some(gate.id);
                    open.effect.clone()
                });
                EventKind::GateOpened { gate: Box::new(gate.clone()), effect }
            }
            Entry::GateVoted { gate, vote } => EventKind::GateVoted { gate: *gate, vote: vote.clone() },
            Entry::GateDecided { gate, decision, by, verified, at } => {
                self.take_edit(*gate, decision);
                let (decision, by) = (decision.clone(), by.clone());
                EventKind::GateDecided { gate: *gate, decision, by, verified: *verified, at: *at }
            }
            Entry::GateWithdrawn { gate } => EventKind::GateWithdrawn { gate: *gate },
            Entry::SignalReceived { event, by, .. } => EventKind::Signal { event: event.clone(), by: by.clone() },
            Entry::SteeringReceived { message, by, .. } => {
                EventKind::Steering { message: message.clone(), by: by.clone() }
            }
            Entry::Warning { message } => EventKind::Warning(message.clone()),
            Entry::RunStopping { .. }
            | Entry::VisitStopping { .. }
            | Entry::LineAdded(_)
            | Entry::EffectKept { .. }
            | Entry::UndoRegistered(_)
            | Entry::UndoEnded { .. }
            | Entry::UndoWaived { .. } => return None,
        };
        Some(vec![kind])
    }

    fn open_scope(&mut self, id: ScopeId, graph: Arc<Graph>, parent: Option<&EffectId>) {
        let parent = parent.and_then(|parent| self.effects.get_mut(parent)).map(|open| {
            open.child = Some(id);
            open.effect.clone()
        });
        let path = parent.as_ref().map_or_else(String::new, |parent| {
            let place = parent.place();
            match parent.purpose.item {
                Some(item) => format!("{place}[{item}]/"),
                None => format!("{place}/"),
            }
        });
        self.scopes.insert(id, OpenScope { graph, path, parent });
    }

    /// A visit that is open keeps the name that it began under.
    fn reshape(&mut self, id: ScopeId, shape: &Shape) {
        let Some(scope) = self.scopes.get_mut(&id) else { return };
        scope.graph = shape.graph.clone();
        for open in self.visits.values_mut().filter(|open| open.scope == id) {
            open.step = shape.name_of(&open.step).into();
        }
    }

    fn open_visit(
        &mut self,
        id: VisitId,
        scope: ScopeId,
        step: &str,
        seq: u64,
        began: Timestamp,
    ) -> Option<Arc<Visit>> {
        let OpenScope { path, parent, .. } = self.scopes.get(&scope)?;
        let visit = Arc::new(Visit { id, step: step.into(), path: path.clone(), parent: parent.clone(), seq, began });
        self.visits.insert(id, OpenVisit { visit: visit.clone(), scope, step: step.into(), has_failed: false });
        Some(visit)
    }

    fn fail_visit(&mut self, id: VisitId, error: &Failure) -> Option<EventKind> {
        let open = self.visits.get_mut(&id)?;
        open.has_failed = true;
        let visit = open.visit.clone();
        let graph = self.scopes.get(&open.scope).map(|scope| &scope.graph);
        let has_on_error = graph
            .is_some_and(|graph| graph.position(&open.step).is_some_and(|at| graph.steps()[at].on_error.is_some()));
        if has_on_error && error.kind != FailureKind::Changed {
            self.close_visit(id);
        }
        Some(EventKind::VisitEnded { visit, end: VisitEnd::Failed(error.clone()) })
    }

    fn close_visit(&mut self, id: VisitId) -> Option<Arc<Visit>> {
        let own = self
            .effects
            .range(EffectId::new(id, "")..)
            .map(|(effect, _)| effect)
            .take_while(|effect| effect.visit == id);
        for effect in own.cloned().collect::<Vec<_>>() {
            self.close_effect(&effect);
        }
        Some(self.visits.remove(&id)?.visit)
    }

    fn open_effect(&mut self, id: &EffectId, purpose: &EffectInfo, request: &Data, seq: u64) -> Arc<Effect> {
        let visit = self.visits.get(&id.visit).map(|open| open.visit.clone());
        let effect =
            Arc::new(Effect { id: id.clone(), purpose: purpose.clone(), request: request.clone(), visit, seq });
        self.effects.insert(id.clone(), OpenEffect { effect: effect.clone(), sent: None, child: None, gate: None });
        effect
    }

    fn take_edit(&mut self, gate: GateId, decision: &Decision) {
        if let Decision::Approve { args: Some(args) } = decision
            && let Some(open) = self.effects.values_mut().find(|open| open.gate == Some(gate))
        {
            Arc::make_mut(&mut open.effect).request = args.clone();
        }
    }

    fn message(&self, id: &EffectId, output: &Data) -> Option<EventKind> {
        let effect = self.effect(id).filter(|effect| effect.is_model() && !is_summary_call(&id.key))?;
        let text = output["text"].as_str().filter(|text| !text.is_empty())?;
        Some(EventKind::Message { effect, text: text.into() })
    }

    fn end_effect(
        &mut self,
        id: &EffectId,
        result: Result<Data, Failure>,
        usage: Option<Usage>,
        reused: bool,
        cached: bool,
    ) -> Option<EventKind> {
        let open = self.effects.get(id)?;
        let source = match open.sent {
            _ if reused => Source::Original,
            _ if cached => Source::Cache,
            Some(sent) => Source::Try(sent),
            None => Source::Other,
        };
        let effect = open.effect.clone();
        // A child run that has failed goes on if its parent is tried again.
        if result.is_ok() || open.child.is_none() {
            self.close_effect(id);
        }
        Some(EventKind::EffectEnded { effect, source, result, usage })
    }

    fn close_effect(&mut self, id: &EffectId) {
        if let Some(OpenEffect { child: Some(child), .. }) = self.effects.remove(id) {
            self.scopes.remove(&child);
        }
    }

    fn end_run(&self, ending: Ending) -> EventKind {
        EventKind::Ended { ending, open_visits: self.open_visits() }
    }

    fn open_visits(&self) -> Vec<Arc<Visit>> {
        self.visits.values().filter(|open| !open.has_failed).map(|open| open.visit.clone()).collect()
    }

    fn effect(&self, id: &EffectId) -> Option<Arc<Effect>> {
        Some(self.effects.get(id)?.effect.clone())
    }

    fn event(&self, kind: EventKind) -> Event {
        Event { seq: self.seq, time: self.time, kind }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_drive_reports_a_call_of_the_run_itself_that_an_earlier_drive_requested() {
        let start = stepkeep_core::Start {
            version: stepkeep_core::JOURNAL_VERSION,
            id: "run".into(),
            flow: "flow".into(),
            input: Data::default(),
            settings: Default::default(),
            nonce: String::new(),
            state: Arc::new(json!({})),
            graph: Arc::new(Vec::new().into()),
            definition: Data::default(),
            past: None,
            concurrency: None,
            started_by: Vec::new(),
            secrets: None,
        };
        let record = |seq, entry| Record { seq, time: Timestamp::default(), entry };
        let id = EffectId::new(VisitId::RUN, "undo.3/call");
        let purpose = serde_json::from_value(json!({"kind": "tool", "name": "refund", "hash": ""})).unwrap();
        let requested = Entry::EffectRequested { id: id.clone(), purpose, request: Data::default() };
        let run = Run::of(&[record(1, Entry::RunStarted(Arc::new(start))), record(2, requested)]).unwrap();

        let mut tracker = Tracker::default();
        tracker.load(&run);
        let started = Entry::EffectStarted { id, reserved: Default::default(), accounts: Vec::new() };
        let events = tracker.record(&record(3, started));
        let [Event { kind: EventKind::TryStarted(effect), .. }] = &events[..] else { panic!("{events:?}") };
        assert_eq!(effect.role(), Some("undo"));
    }
}
