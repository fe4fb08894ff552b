//! The actions that a step can have, and doing them.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use stepkeep_agent::{Agent, Attach, Caller, Escalation, Reminder, Task, Tool, arguments};
use stepkeep_core::{Data, Failure, FailureKind, json, parse_duration};
use stepkeep_engine::{Context, Retry, Wait};
use stepkeep_expr::{Condition, Names, Pattern, Template};
use stepkeep_schema::Schema;

use super::{FileFlow, StepBody};
use crate::reader::has_template_tags;
use crate::unit::Unit;

#[derive(Default)]
pub(super) enum Action {
    /// Outputs `last`.
    #[default]
    Pass,
    Agent(Box<AgentTask>),
    Tool(Box<Tool>, Option<Pattern>),
    Command(Box<Tool>, Vec<Template>, Option<Pattern>),
    Approve(Template),
    Ask(Template, Option<Schema>),
    WaitFor(Template),
    WaitUntil(Template),
    Event(Template),
    Child(Box<Unit>, Option<Pattern>),
    Value(Pattern),
}

pub(super) struct AgentTask {
    pub(super) agent: Arc<Agent>,
    pub(super) prompt: Template,
    pub(super) attachments: Vec<Attached>,
    pub(super) expected_output: Option<Template>,
    pub(super) schema: Option<Schema>,
    pub(super) escalate: Option<(Arc<Agent>, Option<Condition>)>,
}

pub(super) enum Attached {
    Value(Pattern),
    /// A path that a template gives cannot leave the folder.
    File {
        path: Template,
        folder: PathBuf,
    },
}

impl Attached {
    fn fill(&self, names: &Names) -> Result<Attach, Failure> {
        Ok(match self {
            Self::Value(value) => Attach::Value(value.value(names)?),
            Self::File { path, folder } => {
                // The text decides, so that the guard does not depend on finding every name that the template reads.
                let is_confined = has_template_tags(path.written());
                Attach::File { path: path.text(names)?, folder: folder.clone(), is_confined }
            }
        })
    }
}

impl FileFlow {
    pub(super) async fn visit(&self, cx: &Context, body: &StepBody) -> Result<Data, Failure> {
        let names = self.names(cx, cx.view());
        let Some((list, concurrency)) = &body.for_each else { return self.attempt(cx, body, &names).await };
        let list = list.value(&names).map_err(Failure::from).and_then(|list| match Arc::unwrap_or_clone(list) {
            Value::Array(items) => Ok(items),
            other => Err(expression_error(format!("`for_each` needs a list, and got {}", json::kind(&other)))),
        });
        match list {
            Ok(items) => self.for_each(cx, body, &names, items, *concurrency).await,
            Err(failure) => failure_as_output(cx, body, failure),
        }
    }

    async fn for_each(
        &self,
        cx: &Context,
        body: &StepBody,
        names: &Names,
        items: Vec<Value>,
        concurrency: usize,
    ) -> Result<Data, Failure> {
        let (mut outputs, mut first_failure, mut done) = (vec![Value::Null; items.len()], None, 0);
        let mut results = stream::iter(items.into_iter().enumerate())
            .map(|(index, item)| async move {
                let cx = cx.item(index);
                cx.fingerprint("", || Some(item.clone()));
                let names = names.clone().with("item", &Arc::new(item)).with("index", &Arc::new(index.into()));
                (index, self.attempt(&cx, body, &names).await)
            })
            .buffer_unordered(concurrency);
        cx.count_items(0, outputs.len());
        while let Some((index, result)) = results.next().await {
            match result {
                Ok(output) => outputs[index] = Arc::unwrap_or_clone(output),
                // The others are still polled, so that a write under way gets its answer.
                Err(failure) if first_failure.is_none() || !failure.causes.is_empty() => {
                    let failure = Failure { message: format!("item {index}: {}", failure.message), ..failure };
                    cx.fail(failure.clone());
                    first_failure.get_or_insert(failure);
                }
                Err(_) => {}
            }
            done += 1;
            cx.count_items(done, outputs.len());
        }
        first_failure.map_or(Ok(Arc::new(outputs.into())), Err)
    }

    async fn attempt(&self, cx: &Context, body: &StepBody, names: &Names) -> Result<Data, Failure> {
        let act = |mut cx: Context| async move {
            if !body.reminders.is_empty() {
                cx = cx.with_reminders(Reminder::bind(&body.reminders, &self.host, names));
            }
            self.perform(&cx, body, names).await
        };
        cx.attempts(body.retry.unwrap_or(Retry::ONCE), body.timeout, act)
            .await
            .or_else(|failure| failure_as_output(cx, body, failure))
    }

    async fn perform(&self, cx: &Context, body: &StepBody, names: &Names) -> Result<Data, Failure> {
        match &body.action {
            Action::Pass => Ok(cx.last().clone()),
            Action::Value(value) => Ok(value.value(names)?),
            Action::Agent(task) => Box::pin(self.give_task(cx, task, names)).await,
            Action::Tool(tool, args) => {
                Box::pin(tool.call(cx, &self.host, "tool", arguments(args.as_ref(), names)?, Caller::Step)).await
            }
            Action::Command(tool, argv, args) => {
                let args = arguments(args.as_ref(), names)?;
                let names = names.clone().with("args", &args);
                let argv = argv.iter().map(|word| word.text(&names)).collect::<Result<Vec<_>, _>>()?;
                Box::pin(tool.call(cx, &self.host, "tool", Arc::new(json!({"argv": argv, "args": args})), Caller::Step))
                    .await
            }
            Action::Approve(prompt) => cx.approve("approve", prompt.text(names)?, body.approvers.clone()).await,
            Action::Ask(prompt, None) if body.is_yes_or_no => {
                cx.confirm("ask", prompt.text(names)?, body.approvers.clone()).await
            }
            Action::Ask(prompt, schema) => {
                let schema = schema.as_ref().map(|schema| schema.source().clone());
                cx.ask("ask", prompt.text(names)?, schema, body.approvers.clone()).await
            }
            Action::WaitFor(duration) => {
                let duration = parse_duration(&duration.text(names)?).map_err(expression_error)?;
                cx.wait("wait", Wait::For(duration)).await.map(|()| Data::default())
            }
            Action::WaitUntil(time) => {
                let time = time.text(names)?.parse().map_err(expression_error)?;
                cx.wait("wait", Wait::Until(time)).await.map(|()| Data::default())
            }
            Action::Event(name) => cx.event("event", &name.text(names)?).await,
            Action::Child(child, input) => {
                let input = input.as_ref().map_or(Ok(Arc::new(json!({}))), |input| input.value(names))?;
                let unfit = |fault| {
                    Failure::new(
                        FailureKind::Schema,
                        format!("the input does not fit `{}`: {fault}", child.flow.name()),
                    )
                };
                cx.child("flow", child.flow.clone(), child.accept(input).map_err(unfit)?).await
            }
        }
    }

    async fn give_task(&self, cx: &Context, task: &AgentTask, names: &Names) -> Result<Data, Failure> {
        let mut prompt = task.prompt.text(names)?;
        if let Some(expected) = &task.expected_output {
            prompt = Task::prompt_expecting(&prompt, &expected.text(names)?);
        }
        let escalation = task.escalate.as_ref().map(|(second, when)| Escalation {
            to: second,
            when: Box::new(move |output| {
                Ok(when.as_ref().map_or(Ok(false), |when| when.holds(&names.clone().with("output", output)))?)
            }),
        });
        let attachments = task.attachments.iter().map(|attached| attached.fill(names)).collect::<Result<_, _>>()?;
        Task { schema: task.schema.as_ref(), escalation, attachments, ..Task::new(&task.agent, prompt) }
            .run(cx, &self.host)
            .await
    }
}

/// Under `on_error: continue` a failure is an output, unless it is the run's own code that is wrong.
fn failure_as_output(cx: &Context, body: &StepBody, failure: Failure) -> Result<Data, Failure> {
    if !body.continues_on_error || failure.kind == FailureKind::Changed {
        return Err(failure);
    }
    Ok(Arc::new(json!({"error": failure.at_step(cx.step()).to_value()})))
}

fn expression_error(why: impl ToString) -> Failure {
    Failure::new(FailureKind::Expression, why.to_string())
}
