//! What a run is doing, as it does it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use console::{Style, measure_text_width};
use serde_json::Value;
use stepkeep_core::{EffectId, EffectKind, Timestamp, VisitId, format_duration};
use stepkeep_runtime::watch::{Effect, Event, EventKind, Source, Visit, VisitEnd};

use super::screen::bar;
use super::{FRAME, Screen, brief, clean};

/// A step that has finished this often is a loop, and is no longer logged.
const MAX_LOGGED: u64 = 20;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

pub(crate) struct Progress {
    screen: Arc<Screen>,
    /// The run is one agent, whose text is shown as it comes and whose one step is not.
    is_one_agent: bool,
    open_visits: BTreeMap<VisitId, Arc<Visit>>,
    /// How many items of each visit are done, and how many it has. This is kept apart from `open_visits`, since a count
    /// may arrive before its visit's start is durable.
    items: HashMap<VisitId, (usize, usize)>,
    /// The calls that have been sent, and when.
    calls: BTreeMap<EffectId, (Arc<Effect>, Timestamp)>,
    /// How often each step has finished.
    finished: HashMap<String, u64>,
    /// The text of the latest model call.
    text: String,
    /// The end of that text, which is not yet a whole line.
    partial: String,
}

impl Progress {
    pub(crate) fn new(screen: Arc<Screen>, is_one_agent: bool) -> Self {
        Self {
            screen,
            is_one_agent,
            open_visits: BTreeMap::new(),
            items: HashMap::new(),
            calls: BTreeMap::new(),
            finished: HashMap::new(),
            text: String::new(),
            partial: String::new(),
        }
    }

    /// The answer, if the screen has already shown it.
    pub(crate) fn streamed(&self) -> Option<&str> {
        (!self.text.is_empty()).then_some(&self.text)
    }

    pub(crate) fn observe(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Loaded { open_visits } => {
                self.open_visits = open_visits.iter().map(|visit| (visit.id, visit.clone())).collect();
                self.calls.clear();
            }
            EventKind::VisitStarted(visit) => {
                self.open_visits.insert(visit.id, visit.clone());
            }
            EventKind::Items { visit, done, total } => {
                self.items.insert(*visit, (*done, *total));
            }
            EventKind::VisitRetried { visit, error } => {
                let sign = paint(Style::new().yellow(), "↻");
                self.screen.log(format!(
                    "{sign} {} {}",
                    label(visit),
                    dim(&brief(&error.without_traceback().message, 160))
                ));
            }
            EventKind::VisitEnded { visit, end } => self.end_visit(visit, end, event.time),
            EventKind::TryStarted(effect) => {
                self.calls.insert(effect.id.clone(), (effect.clone(), event.time));
                self.text.clear();
            }
            EventKind::Text { text, .. } if self.is_one_agent && self.screen.is_live() => self.stream(text),
            EventKind::TryFailed { effect, error, retry_at, .. } => {
                self.end_text();
                let pause = format_duration(retry_at.since(event.time));
                let detail = format!("{}; trying again in {pause}", brief(&error.without_traceback().message, 160));
                self.log_call(effect, &paint(Style::new().yellow(), "↻"), &detail);
            }
            EventKind::EffectEnded { effect, source, result, .. } if effect.is_call() => {
                let fault = match result {
                    Ok(output) => shell_fault(effect, output),
                    Err(error) => Some(error.without_traceback().message),
                };
                self.end_call(effect, *source, fault, event.time)
            }
            EventKind::GateOpened { effect: Some(effect), .. } => {
                self.calls.remove(&effect.id);
            }
            _ => {}
        }
    }

    pub(crate) fn stopping(&mut self, grace: Duration) {
        self.end_text();
        if self.calls.values().any(|(call, _)| call.purpose.once) {
            let grace = format_duration(grace);
            self.screen.log(format!("Stopping: a write gets {grace} to answer. Interrupt again to leave it in doubt."));
        }
    }

    pub(crate) fn draw(&self, now: Timestamp) {
        let frame = now.millis() / FRAME.as_millis() as i64;
        let spinner = paint(Style::new().cyan(), SPINNER[frame as usize % SPINNER.len()]);
        let since = |time| dim(&format!("{}s", now.since(time).as_secs()));
        let room = Screen::size().0.saturating_sub(3).clamp(2, 12);
        let mut lines = Vec::new();
        if !self.partial.is_empty() {
            lines.push(self.partial.replace('\t', " "));
        }
        let is_writing = !self.text.is_empty();
        for (id, visit) in self.open_visits.iter().take(room + 1) {
            if !self.is_one_agent {
                let items = self
                    .items
                    .get(id)
                    .map(|&(done, total)| format!(" {} {done}/{total}", bar(done as u64, total as u64)));
                lines.push(format!("{spinner} {}{} {}", label(visit), items.unwrap_or_default(), since(visit.began)));
            }
            let calls = self
                .calls
                .range(EffectId::new(*id, "")..)
                .take_while(|(call, _)| call.visit == *id)
                .map(|(_, call)| call);
            for (call, sent) in calls.filter(|(call, _)| !(is_writing && call.is_model())).take(4) {
                lines.push(format!("  {spinner} {} {}", call_label(call), since(*sent)));
            }
        }

        if lines.len() > room {
            lines.truncate(room);
            lines.push(dim(&format!("  … {} steps are open", self.open_visits.len())));
        }
        self.screen.draw(lines);
    }

    fn end_visit(&mut self, visit: &Visit, end: &VisitEnd, time: Timestamp) {
        self.open_visits.remove(&visit.id);
        let items = self.items.remove(&visit.id);
        if is_in_item(visit) {
            return;
        }
        if !self.is_one_agent && !self.is_loop(visit) {
            let (sign, detail) = match end {
                VisitEnd::Finished(_) => {
                    let items = items.map(|(done, _)| format!("{} in ", super::counted(done as u64, "item")));
                    (
                        paint(Style::new().green(), "✓"),
                        items.unwrap_or_default() + &format_duration(time.since(visit.began)),
                    )
                }
                VisitEnd::Failed(_) => (paint(Style::new().red(), "✗"), "failed".into()),
                VisitEnd::Withdrawn => (paint(Style::new().red(), "✗"), "withdrawn".into()),
            };
            self.screen.log(format!("{sign} {} {}", label(visit), dim(&detail)));
        }
        *self.finished.entry(visit.place()).or_default() += 1;
    }

    fn end_call(&mut self, call: &Effect, source: Source, fault: Option<String>, time: Timestamp) {
        self.end_text();
        self.calls.remove(&call.id);
        if let Some(fault) = fault {
            return self.log_call(call, &paint(Style::new().red(), "✗"), &brief(&fault, 160));
        }
        let is_one_of_many = call.purpose.item.is_some()
            || call.visit.as_deref().is_some_and(|visit| is_in_item(visit) || self.is_loop(visit));
        let was_streamed = call.is_model() && !self.text.is_empty();
        if !is_one_of_many && !was_streamed {
            let detail = match source {
                Source::Try(sent) => format_duration(time.since(sent)),
                other => source_label(other).unwrap_or("answered").into(),
            };
            self.log_call(call, &paint(Style::new().green(), "✓"), &detail);
        }
    }

    fn is_loop(&self, visit: &Visit) -> bool {
        self.finished.get(&visit.place()).is_some_and(|count| *count >= MAX_LOGGED)
    }

    fn log_call(&self, call: &Effect, sign: &str, detail: &str) {
        self.screen.log(format!("  {sign} {} {}", call_label(call), dim(detail)));
    }

    /// Moves each line to the log as soon as it is whole or fills the screen's width.
    fn stream(&mut self, more: &str) {
        self.text += more;
        let width = Screen::size().1 - 2;
        for letter in clean(more).chars() {
            match letter {
                '\n' => self.screen.log(std::mem::take(&mut self.partial)),
                _ => self.partial.push(letter),
            }
            if measure_text_width(&self.partial) >= width {
                let rest = self.partial.split_off(self.partial.rfind(' ').map_or(self.partial.len(), |at| at + 1));
                self.screen.log(std::mem::replace(&mut self.partial, rest));
            }
        }
    }

    fn end_text(&mut self) {
        if !self.partial.is_empty() {
            self.screen.log(std::mem::take(&mut self.partial));
        }
    }
}

fn label(visit: &Visit) -> String {
    brief(&visit.place(), 80)
}

/// Whether it is in the child run of one item among many.
fn is_in_item(visit: &Visit) -> bool {
    visit.path.contains('[')
}

pub(super) fn call_label(Effect { purpose, request, .. }: &Effect) -> String {
    let shown = request.get("argv").unwrap_or(request).to_string();
    match purpose.kind {
        EffectKind::Tool if shown != "{}" => format!("{} {}", brief(&purpose.name, 64), brief(&shown, 60)),
        EffectKind::Model => format!("model {}", brief(&purpose.name, 64)),
        _ => brief(&purpose.name, 64),
    }
}

/// Says how a shell's command has gone wrong, if it has. The run itself treats that as a result, and not as a failure.
pub(super) fn shell_fault(effect: &Effect, output: &Value) -> Option<String> {
    if effect.purpose.name != "shell" {
        return None;
    }
    if output["timed_out"].as_bool()? {
        return Some("timed out".into());
    }
    match output["exit"].as_i64() {
        None => Some("cut off".into()),
        Some(0) => None,
        Some(code) => Some(format!("exit {code}")),
    }
}

/// Where a result came from, if not from a call.
pub(super) fn source_label(source: Source) -> Option<&'static str> {
    match source {
        Source::Original => Some("reused"),
        Source::Cache => Some("cached"),
        Source::Try(_) | Source::Other => None,
    }
}

fn paint(style: Style, text: &str) -> String {
    style.for_stderr().apply_to(text).to_string()
}

fn dim(text: &str) -> String {
    paint(Style::new().dim(), text)
}
