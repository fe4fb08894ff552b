//! The loop: ask the model, make its calls, and again until it answers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_core::{Data, Edition, Failure, FailureKind, Mode, ModelFault, Settings};
use stepkeep_engine::{Approval, Context, Limits, Retry};
use stepkeep_expr::Names;
use stepkeep_llm::{Message, Request, Sampling};
use stepkeep_schema::Schema;

use crate::answer::NonAnswer;
use crate::conversation::{History, LineContent};
use crate::tool::find;
use crate::transcript::Transcript;
use crate::{Daily, Host, PlannedCall, Rule, Tool, Window, answer};

/// How often a model is told to mend an answer that does not fit its schema.
const MAX_OUTPUT_RETRIES: usize = 2;

#[derive(Clone)]
pub struct Agent {
    pub name: String,
    /// What other roles are told of it.
    pub description: String,
    pub system: String,
    /// Its text follows `system`. It sees `context` and `run`.
    pub context_prompt: Option<Rule<String>>,
    /// Exchanges that come before every task.
    pub examples: Vec<Message>,
    /// Its name as the author wrote it, and the same with its variables filled in.
    pub model: Option<(String, String)>,
    /// For when that model cannot be reached.
    pub fallback_models: Vec<String>,
    /// How long an answer serves an equal request.
    pub cache: Option<Duration>,
    pub sampling: Sampling,
    /// A run of an earlier edition than this ignores `model` and `sampling`, since it began without them.
    pub model_since: Edition,
    /// For model calls.
    pub retry: Retry,
    pub tools: Vec<Tool>,
    /// A read that is made before each task. Its text tells the model which skills there are.
    pub list_of_skills: Option<Arc<Tool>>,
    pub limits: Limits,
    /// The approval rule for `send_message`, if the agent is a team's role. `None` blocks that tool.
    pub messaging: Option<Approval>,
    pub daily: Daily,
    /// How long calls may be under way for one task.
    pub timeout: Option<Duration>,
    /// It keeps no conversation.
    pub stateless: bool,
    pub window: Window,
    pub notice: Option<Arc<PlannedCall>>,
    pub output_schema: Option<Schema>,
    /// Added to a failed tool's error, and the answer when no model can be reached.
    pub fallback_text: Option<String>,
}

impl Agent {
    pub fn new(name: impl Into<String>, system: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            system: system.into(),
            context_prompt: None,
            examples: Vec::new(),
            model: None,
            fallback_models: Vec::new(),
            cache: None,
            sampling: Sampling::default(),
            model_since: Edition::First,
            retry: Retry::times(3),
            tools: Vec::new(),
            list_of_skills: None,
            limits: Limits::default(),
            description: String::new(),
            messaging: Some(Approval::ByMode),
            daily: Daily::default(),
            timeout: None,
            stateless: false,
            window: Window::default(),
            notice: None,
            output_schema: None,
            fallback_text: None,
        }
    }

    /// What the journal calls its model in a run with these settings, and the models to try in order.
    pub fn models_for<'a>(&'a self, settings: &'a Settings) -> (&'a str, Vec<&'a str>) {
        let default = settings.default_model.as_deref().unwrap_or("local");
        let (written, name) = match (&settings.model, &self.model) {
            (Some(forced), _) => return (forced, vec![forced]),
            (None, Some((written, name))) if settings.edition >= self.model_since => (written.as_str(), name.as_str()),
            (None, _) => (default, default),
        };
        (written, [name].into_iter().chain(self.fallback_models.iter().map(String::as_str)).collect())
    }

    pub(crate) fn sampling_for(&self, settings: &Settings) -> Sampling {
        if settings.edition >= self.model_since { self.sampling.clone() } else { Sampling::default() }
    }

    /// Starts the transcript of a task. The first `asked` of the messages end with the task's prompt, and any after
    /// those are another agent's work on it.
    pub(crate) fn open_transcript(
        &self,
        cx: &Context,
        history: History,
        messages: Vec<Arc<Message>>,
        asked: usize,
        schema: Option<&Schema>,
    ) -> Result<Transcript, Failure> {
        let is_offered = |tool: &&Tool| cx.run().settings.mode != Mode::ReadOnly || tool.effect.is_read();
        let tools = self.tools.iter().filter(is_offered).map(Tool::spec);
        let format = schema
            .map(|schema| format!("\n\nGive your final answer as JSON alone, to fit this schema: {}", schema.source()));
        let first = Request {
            system: format!("{}{}", self.system_prompt(cx)?, format.unwrap_or_default()),
            messages: self.examples.iter().cloned().map(Arc::new).chain(messages).collect(),
            tools: tools.collect(),
            schema: schema.map(|schema| schema.source().clone()),
            sampling: self.sampling_for(&cx.run().settings),
            ..Request::default()
        };
        let transcript = Transcript::new(first, self.examples.len(), history);
        Ok(if cx.run().settings.edition.bounds_tasks() { transcript.with_window(cx, self, asked) } else { transcript })
    }

    fn system_prompt(&self, cx: &Context) -> Result<String, Failure> {
        let Some(rule) = &self.context_prompt else { return Ok(self.system.clone()) };
        let text = rule(&Names::default().in_run(cx.run()).with("context", &cx.run().settings.context()))?;
        Ok(if text.trim().is_empty() { self.system.clone() } else { format!("{}\n\n{text}", self.system) })
    }

    pub(crate) async fn converse(
        &self,
        cx: &Context,
        host: &Arc<Host>,
        transcript: &mut Transcript,
        schema: Option<&Schema>,
    ) -> Result<Data, Failure> {
        let mut retries = 0;
        let mut was_asked_again = false;
        let mut writes = BTreeSet::new();
        loop {
            transcript.read_steering(cx).await?;
            transcript.fit(cx, host, self).await?;
            let reply = match (transcript.ask(cx, host, self).await, &self.fallback_text) {
                (Err(failure), _) if failure.fault == Some(ModelFault::Overflow) => {
                    if Box::pin(transcript.make_room(cx, host, self)).await? {
                        continue;
                    }
                    transcript.history.add_line(cx, &LineContent::Overflowed);
                    return Err(failure);
                }
                (Err(failure), Some(text)) if failure.fault == Some(ModelFault::Unreachable) && schema.is_none() => {
                    cx.warn(format!("no model could be reached, so `{}` gave its fallback text: {failure}", self.name));
                    return Ok(Arc::new(text.as_str().into()));
                }
                (result, _) => result?,
            };
            transcript.history.keep_cut(cx);
            if reply.partial && !cx.is_root() {
                // The message that interrupted it is for the root's agent, which has called this one.
                return Err(Failure::new(FailureKind::Tool, "it was stopped, since a new message has come"));
            }
            if reply.partial {
                transcript.history.add_line(cx, &LineContent::said(transcript.calls(), &reply));
                // Another task of the step may have read the message.
                if !transcript.read_steering(cx).await? {
                    transcript.push(Message::user("Go on."));
                }
                continue;
            }
            if reply.cut {
                let lost =
                    if reply.calls.is_empty() { "its answer may be incomplete" } else { "its calls were not made" };
                cx.warn(format!("`{}` reached the model's token limit in step `{}`, so {lost}", self.name, cx.step()));
            }
            if !reply.calls.is_empty() {
                let results = self.make_calls(cx, host, &reply, transcript).await?;
                transcript.push_results(results);
                let called = reply.calls.iter().filter_map(|call| find(&self.tools, &call.name).ok());
                writes.extend(called.filter(|tool| !tool.effect.is_read()).map(|tool| tool.name.as_str()));
                continue;
            }
            if transcript.read_steering_after_answer(cx, &reply).await? {
                continue;
            }
            let checked = schema.map(|schema| answer::checked(&reply.text, schema));
            if !matches!(checked, Some(Ok(_)))
                && !reply.cut
                && cx.run().settings.edition.mends_model_output()
                && let Some(fault) = NonAnswer::in_answer(&reply.text, &self.tools)
            {
                // A model may only be echoing a write that it has made, and must not be told to make it again.
                let may_be_echo = matches!(fault, NonAnswer::CallAsText { tool } if writes.contains(tool));
                if !was_asked_again && !may_be_echo {
                    was_asked_again = true;
                    transcript.push(Message::user(fault.to_model()));
                    continue;
                }
                cx.warn(format!("in step `{}`, `{}` {fault}", cx.step(), self.name));
            }
            let Some(checked) = checked else { return Ok(Arc::new(reply.text.into())) };
            match checked {
                Ok(value) => return Ok(Arc::new(value)),
                Err(fault) if retries < MAX_OUTPUT_RETRIES => {
                    retries += 1;
                    transcript.push(Message::user(format!(
                        "That answer does not fit the schema: {fault}. Answer again, with the JSON alone."
                    )));
                }
                Err(fault) => {
                    let message = format!(
                        "the answer of `{}` does not fit its schema after {MAX_OUTPUT_RETRIES} mends: {fault}",
                        self.name
                    );
                    return Err(Failure::new(FailureKind::Schema, message).caused_by(cx.key(&transcript.key())));
                }
            }
        }
    }
}
