//! The effects that external code can ask for. Each lies in a part of its own, so that it can be stopped by itself.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stepkeep_agent::Tool;
use stepkeep_core::{Data, EffectKind, EffectState, json};
use stepkeep_engine::Wait;

use crate::Program;
use crate::code::{CodeTask, EffectFuture, StepContext};

pub enum Effect {
    Call { tool: Arc<Tool>, arguments: Data },
    Task(CodeTask),
    Child { program: Arc<dyn Program>, input: Data },
    Approve { prompt: String },
    Ask { prompt: String, schema: Data },
    Event { name: String },
    Sleep(Wait),
    Deadline(Duration),
    Now,
    Random,
}

impl Effect {
    /// Its key within the part `part`. Journals hold these names: add to them, and change nothing.
    pub(super) fn key_in(&self, part: &str) -> String {
        match self {
            // The journal answers a model call by its key alone, so that a change of wording strands no run. A side
            // branch can have got another's work, as from a set that is now in another order, so there the prompt counts.
            Self::Task(task) if part.contains('/') => {
                return format!("task.{}", &json::digest(&json!([task.agent.name, task.prompt]))[..12]);
            }
            Self::Task(_) => "task",
            Self::Call { .. } => "call",
            Self::Child { .. } => "child",
            Self::Approve { .. } => "approve",
            Self::Ask { .. } => "ask",
            Self::Event { .. } => "event",
            Self::Sleep(_) => "sleep",
            Self::Deadline(_) => "deadline",
            Self::Now => "now",
            Self::Random => "random",
        }
        .into()
    }

    pub(super) fn may_write(&self) -> bool {
        let may_write = |tool: &Tool| !tool.effect.is_read() || tool.action.has_calls_inside();
        match self {
            Self::Call { tool, .. } => may_write(tool),
            Self::Task(CodeTask { agent, escalation, .. }) => {
                let second = escalation.iter().map(|(second, _)| second);
                second.chain([agent]).any(|agent| agent.tools.iter().any(may_write))
            }
            Self::Child { .. } => true,
            _ => false,
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Call { tool, arguments } => describe_call(&tool.name, arguments),
            Self::Child { program, input } => describe_call(&program.info().name, input),
            Self::Task(task) => format!("the task {:?} of `{}`", json::excerpt(&task.prompt, 200), task.agent.name),
            Self::Approve { prompt } => format!("the approval {:?}", json::excerpt(prompt, 200)),
            Self::Ask { prompt, .. } => format!("the question {:?}", json::excerpt(prompt, 200)),
            Self::Event { name } => format!("the event `{name}`"),
            Self::Sleep(_) | Self::Deadline(_) => "a timer".into(),
            Self::Now => "the time".into(),
            Self::Random => "a random number".into(),
        }
    }

    pub(super) fn make(self, cx: &StepContext, key: &str) -> EffectFuture {
        match self {
            Self::Call { tool, arguments } => cx.call(key, Arc::unwrap_or_clone(tool), arguments),
            Self::Task(task) => cx.task_with_escalation(key, task),
            Self::Child { program, input } => cx.child(key, &*program, input),
            Self::Approve { prompt } => cx.approve(key, prompt),
            Self::Ask { prompt, schema } => cx.ask(key, prompt, Some(schema)),
            Self::Event { name } => cx.event(key, name),
            Self::Sleep(wait) => cx.wait(key, wait),
            Self::Deadline(after) => cx.deadline(key, after),
            Self::Now => cx.now(key),
            Self::Random => cx.random(key),
        }
    }
}

/// In the words of [`Effect::describe`], as far as the journal allows.
pub(super) fn describe_recorded(effect: &EffectState) -> String {
    let (name, request) = (&effect.purpose.name, &effect.request);
    let quoted = |text: &serde_json::Value| format!("{:?}", json::excerpt(&json::to_text(text), 200));
    match effect.purpose.kind {
        EffectKind::Tool | EffectKind::Child => describe_call(name, request),
        EffectKind::Model => {
            let prompt = request["messages"].as_array().and_then(|messages| messages.last());
            format!("the task {}", quoted(prompt.map_or(request, |message| &message["text"])))
        }
        EffectKind::Question => match request.get("approve") {
            Some(prompt) => format!("the approval {}", quoted(prompt)),
            None => format!("the question {}", quoted(&request["prompt"])),
        },
        EffectKind::Event => format!("the event `{name}`"),
        EffectKind::Timer | EffectKind::Timeout => "a timer".into(),
        EffectKind::Note | EffectKind::History => format!("the recorded value `{name}`"),
    }
}

fn describe_call(name: &str, arguments: &Data) -> String {
    format!("`{name}` with {}", json::excerpt(&arguments.to_string(), 200))
}
