//! A conversation as one model may be shown it: each call with a usable id and its own result.

use std::collections::HashSet;

use serde_json::Value;

use crate::{Message, ModelName, Request, ToolCall, ToolResult};

pub(super) struct History<'a>(pub(super) Vec<Exchange<'a>>);

pub(super) enum Exchange<'a> {
    User(&'a str),
    Turn { text: &'a str, calls: Vec<Answered<'a>>, native: Option<&'a Value> },
}

pub(super) struct Answered<'a> {
    /// Unique in the request, and the same in every later request.
    pub(super) id: String,
    pub(super) call: &'a ToolCall,
    pub(super) result: ToolResult,
}

impl<'a> History<'a> {
    pub(super) fn new(request: &'a Request, model: &ModelName, wire: &str) -> Self {
        let (model, mut taken, mut exchanges) = (model.to_string(), HashSet::new(), Vec::new());
        for (at, message) in request.messages.iter().enumerate() {
            let turn = match &**message {
                Message::User { text } => {
                    exchanges.push(Exchange::User(text));
                    continue;
                }
                Message::Tool { .. } => continue,
                Message::Assistant(turn) => turn,
            };
            let results = match request.messages.get(at + 1).map(|next| &**next) {
                Some(Message::Tool { results }) => results.as_slice(),
                _ => &[],
            };
            let is_own = turn.model == model;
            let answer = |(position, call): (usize, &'a ToolCall)| {
                // Nine letters and digits pass every known validator.
                let derived = (position..).map(|number| format!("c{at:04x}{number:04x}"));
                let mut ids = (is_own && is_usable(&call.id)).then(|| call.id.clone()).into_iter().chain(derived);
                let id = ids.find(|id| taken.insert(id.clone())).unwrap_or_default();
                let unanswered = || ToolResult { text: "the call was not completed".into(), failed: true };
                Answered { id, call, result: results.get(position).cloned().unwrap_or_else(unanswered) }
            };
            let calls = turn.calls.iter().enumerate().map(answer).collect();
            let native = turn.native.as_ref().filter(|native| is_own && native.wire == wire);
            exchanges.push(Exchange::Turn { text: &turn.text, calls, native: native.map(|native| &native.items) });
        }
        Self(exchanges)
    }
}

impl Answered<'_> {
    /// A name that the model made up may be one that its own server refuses in a history.
    pub(super) fn name(&self) -> &str {
        let name = &self.call.name;
        if is_usable(name) && !name.contains(['.', ':']) { name } else { "unknown_tool" }
    }
}

fn is_usable(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}
