//! From a run's events to AG-UI's. A user's view of a run has no tool and no step's name, so those are the staff's alone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_agent::is_summary_call;
use stepkeep_core::{Data, EffectId, Failure, GateId, Graph, VisitId, json};
use stepkeep_runtime::Kind;
use stepkeep_runtime::watch::{Effect, Event, EventKind, Visit};

use super::interrupts::Position;

pub(super) struct Mapper {
    /// The client already has all events up to here.
    start: Position,
    graph: Arc<Graph>,
    kind: Kind,
    events: Vec<Value>,
    /// A copy of the client's messages. The only way to retract one is to send a snapshot of all the others.
    messages: Vec<Value>,
    /// The id of the message that each model is writing.
    writing: BTreeMap<EffectId, String>,
    last_text: String,
    /// A client allows one step of a name at a time, so further visits get a number.
    steps: BTreeMap<VisitId, String>,
    calls_at_gates: HashMap<GateId, String>,
}

impl Mapper {
    pub(super) fn new(start: Position, graph: Arc<Graph>, kind: Kind, messages: Vec<Value>) -> Self {
        Self {
            start,
            graph,
            kind,
            events: Vec::new(),
            messages,
            writing: BTreeMap::new(),
            last_text: String::new(),
            steps: BTreeMap::new(),
            calls_at_gates: HashMap::new(),
        }
    }

    pub(super) fn take_events(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.events)
    }

    pub(super) fn call_at(&self, gate: GateId) -> Option<String> {
        self.calls_at_gates.get(&gate).cloned()
    }

    pub(super) fn add(&mut self, event: &Event) {
        match &event.kind {
            EventKind::GateOpened { gate, effect: Some(effect) } if is_shown_call(effect) => {
                self.calls_at_gates.insert(gate.id, self.id_of(effect.seq));
            }
            EventKind::Message { effect, text } if event.seq <= self.start.seq && self.is_streamed(effect) => {
                self.last_text.clone_from(text)
            }
            _ if event.seq <= self.start.seq => {}
            EventKind::VisitStarted(visit) if self.kind == Kind::Flow && !visit.step.is_empty() => {
                self.begin_step(visit)
            }
            EventKind::VisitEnded { visit, .. } => self.end_step(visit.id),
            EventKind::Text { effect, text } if self.is_streamed(effect) => self.write(effect, text, event.seq),
            EventKind::Message { effect, text } if self.is_streamed(effect) => self.last_text.clone_from(text),
            EventKind::TryStarted(effect) | EventKind::TryFailed { effect, .. } => self.retract_text(&effect.id),
            EventKind::EffectRequested(effect) if is_shown_call(effect) => self.begin_call(effect),
            EventKind::EffectEnded { effect, result, .. } if is_shown_call(effect) => {
                self.end_call(effect, result, event.seq)
            }
            EventKind::EffectEnded { effect, result: Err(_), .. } => self.retract_text(&effect.id),
            EventKind::EffectEnded { effect, .. } => self.end_text(&effect.id),
            _ => {}
        }
    }

    pub(super) fn add_state(&mut self, state: &Value) {
        if state.as_object().is_some_and(|fields| !fields.is_empty()) {
            self.events.push(json!({"type": "STATE_SNAPSHOT", "snapshot": state}));
        }
    }

    /// Sends the run's output as a message, if it is text that has not just been streamed.
    pub(super) fn add_output(&mut self, output: &Value) {
        if let Some(text) = output.as_str().filter(|text| !text.is_empty() && text.trim() != self.last_text.trim()) {
            let id = format!("{}-output", self.start.run);
            self.events.push(json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}));
            self.events.push(json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text}));
            self.events.push(json!({"type": "TEXT_MESSAGE_END", "messageId": id}));
        }
    }

    /// A client refuses the end of a stream in which anything is open.
    pub(super) fn close_all(&mut self) {
        for call in self.writing.keys().cloned().collect::<Vec<_>>() {
            self.end_text(&call);
        }
        for visit in self.steps.keys().copied().collect::<Vec<_>>() {
            self.end_step(visit);
        }
    }

    fn id_of(&self, seq: u64) -> String {
        format!("{}-{seq}", self.start.run)
    }

    /// Whether its step has `stream`. A user's view has only those.
    fn is_streamed(&self, call: &Effect) -> bool {
        let has_stream =
            |visit: &Visit| self.graph.position(&visit.step).is_some_and(|at| self.graph.steps()[at].stream);
        !is_summary_call(&call.id.key)
            && call
                .visit
                .as_deref()
                .is_some_and(|visit| visit.step.is_empty() || (visit.path.is_empty() && has_stream(visit)))
    }

    fn begin_step(&mut self, visit: &Visit) {
        let mut name = visit.place();
        if self.steps.values().any(|open| *open == name) {
            name += &format!(" ({})", visit.id.0);
        }
        self.events.push(json!({"type": "STEP_STARTED", "stepName": name}));
        self.steps.insert(visit.id, name);
    }

    fn end_step(&mut self, visit: VisitId) {
        if let Some(name) = self.steps.remove(&visit) {
            self.events.push(json!({"type": "STEP_FINISHED", "stepName": name}));
        }
    }

    fn write(&mut self, call: &Effect, text: &str, seq: u64) {
        if text.is_empty() {
            return;
        }
        if !self.writing.contains_key(&call.id) {
            let id = format!("{}-{seq}", self.id_of(call.seq));
            self.events.push(json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}));
            self.messages.push(json!({"id": id, "role": "assistant", "content": ""}));
            self.writing.insert(call.id.clone(), id);
        }
        let id = &self.writing[&call.id];
        self.events.push(json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text}));
        if let Some(Value::String(content)) =
            self.messages.iter_mut().rev().find(|message| message["id"] == *id).map(|message| &mut message["content"])
        {
            content.push_str(text);
        }
    }

    fn end_text(&mut self, call: &EffectId) {
        if let Some(id) = self.writing.remove(call) {
            self.events.push(json!({"type": "TEXT_MESSAGE_END", "messageId": id}));
        }
    }

    /// Removes the text of a failed try from the client.
    fn retract_text(&mut self, call: &EffectId) {
        let Some(id) = self.writing.get(call).cloned() else { return };
        self.end_text(call);
        self.messages.retain(|message| message["id"] != id);
        self.events.push(json!({"type": "MESSAGES_SNAPSHOT", "messages": self.messages}));
    }

    fn begin_call(&mut self, call: &Effect) {
        let (id, name, arguments) = (self.id_of(call.seq), &call.purpose.name, call.request.to_string());
        self.events.push(json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name}));
        self.events.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments}));
        self.events.push(json!({"type": "TOOL_CALL_END", "toolCallId": id}));
        let made = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        self.messages.push(json!({"id": id, "role": "assistant", "toolCalls": [made]}));
    }

    fn end_call(&mut self, call: &Effect, result: &Result<Data, Failure>, seq: u64) {
        let content = match result {
            Ok(output) => json::to_text(output),
            Err(failure) => format!("Error: {}", failure.without_traceback().message),
        };
        let (id, call) = (self.id_of(seq), self.id_of(call.seq));
        self.events.push(json!({"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "role": "tool", "content": content}));
        self.messages.push(json!({"id": id, "role": "tool", "toolCallId": call, "content": content}));
    }
}

/// Notices and reminders are no part of the conversation.
fn is_shown_call(effect: &Effect) -> bool {
    effect.calls_a_tool() && effect.visit.is_some()
}
