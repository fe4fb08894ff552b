//! A flow as a file declares it. `read` and `step` build one, `check`, `exclusive` and `questions` look it over,
//! and `act` and `follow` run it.

mod act;
mod check;
mod exclusive;
mod follow;
mod questions;
mod read;
mod step;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stepkeep_agent::{Host, PlannedCall, Reminder, names, send_notices};
use stepkeep_core::{Approvers, Data, Failure, FailureKind, Graph, Op, Outcome, View};
use stepkeep_engine::{Context, Flow, GateReport, Limits, Retry};
use stepkeep_expr::{Condition, Names, Pattern, Template};
use stepkeep_schema::Schema;

use self::act::Action;
use crate::Concurrency;

pub(crate) struct FileFlow {
    name: String,
    host: Arc<Host>,
    graph: Arc<Graph>,
    /// In the order of the graph's steps.
    bodies: Vec<StepBody>,
    input: Option<Schema>,
    state: Data,
    pub(crate) concurrency: Option<Concurrency>,
    limits: Limits,
    notice: Option<PlannedCall>,
    output: Option<Pattern>,
}

/// All of a step that the graph does not hold.
#[derive(Default)]
struct StepBody {
    action: Action,
    /// The list, and how many of its items go at once.
    for_each: Option<(Pattern, usize)>,
    retry: Option<Retry>,
    timeout: Option<Duration>,
    reminders: Vec<Reminder>,
    approvers: Option<Approvers>,
    reads_decisions: bool,
    /// The flow reads whether its question was approved, and so would fail at an answer in words.
    is_yes_or_no: bool,
    /// A failure becomes its output.
    continues_on_error: bool,
    patch: Vec<(Op, String, Pattern)>,
    rules: Vec<(Option<Condition>, Then)>,
    /// The condition of `listen: {state: …}`.
    wakes_when: Option<Condition>,
}

enum Then {
    Goto(Vec<String>),
    Emit(Vec<String>),
    Halt(Pattern),
    Fail(Template),
}

impl FileFlow {
    pub(crate) fn input_schema(&self) -> Option<&Schema> {
        self.input.as_ref()
    }

    /// The context's step, with its position.
    fn body(&self, cx: &Context) -> Result<(usize, &StepBody), Failure> {
        let found = self.graph.position(cx.step()).and_then(|at| Some((at, self.bodies.get(at)?)));
        found.ok_or_else(|| Failure::new(FailureKind::Changed, format!("`{}` has no step `{}`", self.name, cx.step())))
    }

    fn names(&self, cx: &Context, view: &View) -> Names {
        names(cx, view, &self.graph)
    }
}

#[async_trait]
impl Flow for FileFlow {
    fn name(&self) -> &str {
        &self.name
    }

    fn graph(&self) -> Arc<Graph> {
        self.graph.clone()
    }

    fn initial_state(&self) -> Data {
        self.state.clone()
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    async fn act(&self, cx: &Context) -> Result<Data, Failure> {
        self.visit(cx, self.body(cx)?.1).await
    }

    fn follow(&self, cx: &Context, now: &View, output: Data) -> Result<Outcome, Failure> {
        self.outcome(cx, now, output)
    }

    fn output(&self, cx: &Context, now: &View, last: Data) -> Result<Data, Failure> {
        let Some(output) = &self.output else { return Ok(last) };
        Ok(output.value(&self.names(cx, now).with("last", &last))?)
    }

    async fn notice(&self, cx: &Context, now: &View, gate: &GateReport) -> Result<(), Failure> {
        let own = match self.body(cx) {
            Ok((_, StepBody { action: Action::Agent(task), .. })) => [&task.agent]
                .into_iter()
                .chain(task.escalate.as_ref().map(|(second, _)| second))
                .find_map(|agent| agent.notice.as_deref()),
            _ => None,
        };
        send_notices([own, self.notice.as_ref()], cx, &self.host, self.names(cx, now), gate).await
    }
}
