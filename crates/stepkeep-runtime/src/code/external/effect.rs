//! The effects that external code can ask for. Each lies in a part of its own, so that it can be stopped by itself.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stepkeep_agent::{Attach, Tool};
use stepkeep_core::{Approvers, Data, EffectKind, EffectState, json};
use stepkeep_engine::{Call, Context, Wait};

use crate::Program;
use crate::code::{CodeTask, EffectFuture, StepContext};

/// How the inner key of a task begins.
pub(super) const TASK: &str = "task.";
pub(super) const DEADLINE: &str = "deadline";

pub enum Effect {
    Call { tool: Arc<Tool>, arguments: Data },
    Task(CodeTask),
    Child { program: Arc<dyn Program>, input: Data },
    Approve { prompt: String, approvers: Option<Approvers> },
    Ask { prompt: String, schema: Data, approvers: Option<Approvers> },
    Event { name: String },
    Sleep(Wait),
    Deadline(Duration),
    Now,
    Random,
}

impl Effect {
    /// Its key within its own part. Journals hold these names: add to them, and change nothing.
    pub(super) fn inner_key(&self) -> String {
        match self {
            // The journal answers a model call by its key alone, so the key must tell one prompt from another.
            Self::Task(task) => {
                let attached = task.attachments.iter().map(|attach| match attach {
                    Attach::Value(value) => json!(value),
                    Attach::File { path, .. } => json!(path),
                });
                let asked = [json!(task.agent.name), json!(task.prompt)].into_iter().chain(attached).collect();
                return format!("{TASK}{}", &json::digest(&asked)[..12]);
            }
            Self::Call { .. } => "call",
            Self::Child { .. } => "child",
            Self::Approve { .. } => "approve",
            Self::Ask { .. } => "ask",
            Self::Event { .. } => "event",
            Self::Sleep(_) => "sleep",
            Self::Deadline(_) => DEADLINE,
            Self::Now => "now",
            Self::Random => "random",
        }
        .into()
    }

    /// What tells it from others with the same inner key, if anything does. See [`recorded_identity`].
    pub(super) fn identity(&self, cx: &Context) -> Option<String> {
        let hash = |kind, name: &str, request: &Data| cx.hash_of(&Call::new(kind, name, request.clone()));
        match self {
            Self::Call { tool, .. } if tool.action.has_calls_inside() => None,
            Self::Call { tool, arguments } => Some(hash(EffectKind::Tool, &tool.name, arguments)),
            Self::Child { program, input } => Some(hash(EffectKind::Child, &program.info().name, input)),
            Self::Task(_) => Some(self.inner_key()),
            _ => None,
        }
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
            Self::Approve { prompt, .. } => format!("the approval {:?}", json::excerpt(prompt, 200)),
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
            Self::Task(task) => cx.run_task(key, task),
            Self::Child { program, input } => cx.child(key, &*program, input),
            Self::Approve { prompt, approvers } => cx.approve(key, prompt, approvers),
            Self::Ask { prompt, schema, approvers } => cx.ask(key, prompt, Some(schema), approvers),
            Self::Event { name } => cx.event(key, name),
            Self::Sleep(wait) => cx.wait(key, wait),
            Self::Deadline(after) => cx.deadline(key, after),
            Self::Now => cx.now(key),
            Self::Random => cx.random(key),
        }
    }
}

/// The [`Effect::identity`] of whatever has made this record, which lies at `key` in its part.
pub(super) fn recorded_identity(key: &str, effect: &EffectState) -> Option<String> {
    match key.split_once('/') {
        Some((inner_key, _)) if inner_key.starts_with(TASK) => Some(inner_key.into()),
        None if matches!(effect.purpose.kind, EffectKind::Tool | EffectKind::Child) => {
            Some(effect.purpose.hash.clone())
        }
        _ => None,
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
        EffectKind::Note | EffectKind::History | EffectKind::Steering => format!("the recorded value `{name}`"),
    }
}

fn describe_call(name: &str, arguments: &Data) -> String {
    format!("`{name}` with {}", json::excerpt(&arguments.to_string(), 200))
}
