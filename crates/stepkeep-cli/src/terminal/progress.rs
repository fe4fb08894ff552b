//! What a run is doing, as it does it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use console::{Style, measure_text_width};
use stepkeep_core::{
    Data, EffectId, EffectKind, Entry, Purpose, Record, Run, ScopeId, Timestamp, VisitId, format_duration,
};
use stepkeep_engine::Event;

use super::screen::bar;
use super::{Screen, brief, clean};

/// A step that has finished this often is a loop, and is no longer logged.
const MAX_LOGGED: u64 = 20;

pub(crate) struct Progress {
    screen: Arc<Screen>,
    /// The run is one agent, whose text is shown as it comes and whose one step is not.
    is_one_agent: bool,
    visits: BTreeMap<VisitId, Visit>,
    /// Done, and in all. The first count may come before its visit's start is durable.
    items: HashMap<VisitId, (usize, usize)>,
    calls: BTreeMap<EffectId, Call>,
    paths: HashMap<ScopeId, String>,
    finished: HashMap<String, u64>,
    /// The text of the latest model call, and the end of it that is not yet a whole line.
    text: String,
    partial: String,
}

struct Visit {
    label: String,
    /// It is in a child run of one item among many.
    is_item: bool,
    began: Timestamp,
}

struct Call {
    label: String,
    kind: EffectKind,
    is_item: bool,
    is_once: bool,
    started: Option<Timestamp>,
}

impl Progress {
    pub(crate) fn new(screen: Arc<Screen>, is_one_agent: bool) -> Self {
        let (visits, items, calls, paths, finished, text, partial) = Default::default();
        Self { screen, is_one_agent, visits, items, calls, paths, finished, text, partial }
    }

    /// The answer, if the screen has already shown it.
    pub(crate) fn streamed(&self) -> Option<String> {
        Some(self.text.clone()).filter(|text| !text.is_empty())
    }

    pub(crate) fn observe(&mut self, event: &Event<'_>) {
        match event {
            _ if self.screen.is_quiet() => {}
            Event::Loaded(run) => self.load(run),
            Event::Recorded(record) => self.record(record),
            Event::Text { text, .. } if self.is_one_agent && self.screen.is_live() => self.stream(text),
            Event::Text { .. } => {}
            Event::Items { visit, done, total } => {
                self.items.insert(*visit, (*done, *total));
            }
        }
    }

    pub(crate) fn stopping(&mut self, grace: Duration) {
        self.end_text();
        if self.calls.values().any(|call| call.is_once && call.started.is_some()) {
            let grace = format_duration(grace);
            self.screen.say(format!("Stopping: a write gets {grace} to answer. Interrupt again to leave it in doubt."));
        }
    }

    pub(crate) fn draw(&self, now: Timestamp) {
        let spinner = paint(
            Style::new().cyan(),
            ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"][(now.millis() / 80 % 10) as usize],
        );
        let since = |time| dim(&format!("{}s", now.since(time).as_secs()));
        let room = Screen::size().0.saturating_sub(3).clamp(2, 12);
        let mut lines: Vec<_> =
            Some(self.partial.replace('\t', " ")).into_iter().filter(|line| !line.is_empty()).collect();
        let is_writing = !self.text.is_empty();
        for (id, visit) in self.visits.iter().take(room + 1) {
            if !self.is_one_agent {
                let items = self
                    .items
                    .get(id)
                    .map(|&(done, total)| format!(" {} {done}/{total}", bar(done as u64, total as u64)));
                lines.push(format!("{spinner} {}{} {}", visit.label, items.unwrap_or_default(), since(visit.began)));
            }
            let calls = self
                .calls
                .range(EffectId::new(*id, "")..)
                .take_while(|(call, _)| call.visit == *id)
                .map(|(_, call)| call);
            let running = calls
                .filter(|call| !(is_writing && call.kind == EffectKind::Model))
                .filter_map(|call| Some((call, call.started?)));
            lines.extend(
                running.take(4).map(|(call, started)| format!("  {spinner} {} {}", call.label, since(started))),
            );
        }
        if lines.len() > room {
            lines.truncate(room);
            lines.push(dim(&format!("  … {} steps are open", self.visits.len())));
        }
        self.screen.draw(lines);
    }

    fn load(&mut self, run: &Run) {
        (self.visits, self.calls) = Default::default();
        for (id, scope) in run.scopes() {
            self.paths.insert(id, scope.path.clone());
            for (visit, open) in scope.visits().filter_map(|visit| Some((visit, run.visit(visit)?))) {
                self.start_visit(visit, id, &open.step, open.began);
                for (key, effect) in open
                    .effects
                    .iter()
                    .filter(|(_, effect)| !matches!(effect.progress, stepkeep_core::Progress::Done(_)))
                {
                    self.request(&EffectId::new(visit, key), &effect.purpose, &effect.request);
                }
            }
        }
    }

    fn record(&mut self, Record { time, entry, .. }: &Record) {
        match entry {
            Entry::ChildStarted(child) => {
                let parent = self.visits.get(&child.parent.visit).map_or("", |visit| &visit.label);
                let item = child.parent.key.split('/').next().filter(|part| part.parse::<usize>().is_ok());
                self.paths.insert(child.scope, item.map_or(format!("{parent}/"), |item| format!("{parent}[{item}]/")));
            }
            Entry::VisitStarted { visit, scope, step } => self.start_visit(*visit, *scope, step, *time),
            Entry::VisitFinished { visit, .. } => self.end_visit(*visit, *time, None),
            Entry::VisitFailed { visit, .. } => self.end_visit(*visit, *time, Some("failed")),
            Entry::VisitWithdrawn { visit } => self.end_visit(*visit, *time, Some("withdrawn")),
            Entry::VisitRetried { visit, error, .. } => {
                let label = self.visits.get(visit).map_or("", |visit| &visit.label);
                self.screen.say(format!(
                    "{} {label} {}",
                    paint(Style::new().yellow(), "↻"),
                    dim(&brief(&error.message, 160))
                ));
            }
            Entry::EffectRequested { id, purpose, request } => self.request(id, purpose, request),
            Entry::EffectStarted { id, .. } => {
                self.calls.entry(id.clone()).and_modify(|call| call.started = Some(*time));
                self.text.clear();
            }
            Entry::EffectRetried { id, error, at } => {
                self.end_text();
                let detail =
                    format!("{}; trying again in {}", brief(&error.message, 160), format_duration(at.since(*time)));
                self.log_call(id, &paint(Style::new().yellow(), "↻"), &detail);
            }
            Entry::EffectFinished { id, reused, cached, .. } => {
                self.end_text();
                let is_shown =
                    |call: &&Call| !(call.is_item || (call.kind == EffectKind::Model && !self.text.is_empty()));
                if let Some(call) = self.calls.get(id).filter(is_shown).filter(|_| !self.is_loop(id.visit)) {
                    let took = call.started.map(|started| format_duration(time.since(started)));
                    self.log_call(
                        id,
                        &paint(Style::new().green(), "✓"),
                        &took.unwrap_or(source(*reused, *cached).unwrap_or("answered").into()),
                    );
                }
                self.calls.remove(id);
            }
            Entry::EffectFailed { id, error, .. } => {
                self.end_text();
                self.log_call(id, &paint(Style::new().red(), "✗"), &brief(&error.message, 160));
                self.calls.remove(id);
            }
            Entry::GateOpened { gate } => {
                if let Some(call) = gate.effect.as_ref().and_then(|id| self.calls.get_mut(id)) {
                    call.started = None;
                }
            }
            _ => {}
        }
    }

    fn start_visit(&mut self, id: VisitId, scope: ScopeId, step: &str, began: Timestamp) {
        let path = self.paths.get(&scope).map_or("", String::as_str);
        self.visits
            .insert(id, Visit { label: brief(&format!("{path}{step}"), 80), is_item: path.contains('['), began });
    }

    fn end_visit(&mut self, id: VisitId, time: Timestamp, how: Option<&str>) {
        let (is_shown, items) = (!self.is_one_agent && !self.is_loop(id), self.items.remove(&id));
        let Some(visit) = self.visits.remove(&id).filter(|visit| !visit.is_item) else { return };
        let sign = if how.is_some() { paint(Style::new().red(), "✗") } else { paint(Style::new().green(), "✓") };
        if is_shown {
            let items =
                items.map(|(done, _)| format!("{} in ", super::counted(done as u64, "item"))).unwrap_or_default();
            let detail = how.map_or_else(|| items + &format_duration(time.since(visit.began)), String::from);
            self.screen.say(format!("{sign} {} {}", visit.label, dim(&detail)));
        }
        *self.finished.entry(visit.label).or_default() += 1;
    }

    fn is_loop(&self, visit: VisitId) -> bool {
        self.visits
            .get(&visit)
            .and_then(|visit| self.finished.get(&visit.label))
            .is_some_and(|count| *count >= MAX_LOGGED)
    }

    fn request(&mut self, id: &EffectId, purpose: &Purpose, request: &Data) {
        if matches!(purpose.kind, EffectKind::Model | EffectKind::Tool) {
            let is_item = purpose.item.is_some() || self.visits.get(&id.visit).is_some_and(|visit| visit.is_item);
            let call = Call {
                label: call_label(purpose, request),
                kind: purpose.kind,
                is_item,
                is_once: purpose.once,
                started: None,
            };
            self.calls.insert(id.clone(), call);
        }
    }

    fn log_call(&self, id: &EffectId, sign: &str, detail: &str) {
        if let Some(call) = self.calls.get(id) {
            self.screen.say(format!("  {sign} {} {}", call.label, dim(detail)));
        }
    }

    /// Moves each line to the log as soon as it is whole or fills the screen's width.
    fn stream(&mut self, more: &str) {
        self.text += more;
        let width = Screen::size().1 - 2;
        for letter in clean(more).chars() {
            match letter {
                '\n' => self.screen.say(std::mem::take(&mut self.partial)),
                _ => self.partial.push(letter),
            }
            if measure_text_width(&self.partial) >= width {
                let rest = self.partial.split_off(self.partial.rfind(' ').map_or(self.partial.len(), |at| at + 1));
                self.screen.say(std::mem::replace(&mut self.partial, rest));
            }
        }
    }

    fn end_text(&mut self) {
        if !self.partial.is_empty() {
            self.screen.say(std::mem::take(&mut self.partial));
        }
    }
}

pub(super) fn call_label(purpose: &Purpose, request: &Data) -> String {
    let shown = request.get("argv").unwrap_or(request).to_string();
    match purpose.kind {
        EffectKind::Tool if shown != "{}" => format!("{} {}", brief(&purpose.name, 64), brief(&shown, 60)),
        EffectKind::Model => format!("model {}", brief(&purpose.name, 64)),
        _ => brief(&purpose.name, 64),
    }
}

/// Where a result came from, if not from a call.
pub(super) fn source(reused: bool, cached: bool) -> Option<&'static str> {
    reused.then_some("reused").or(cached.then_some("cached"))
}

fn paint(style: Style, text: &str) -> String {
    style.for_stderr().apply_to(text).to_string()
}

fn dim(text: &str) -> String {
    paint(Style::new().dim(), text)
}
