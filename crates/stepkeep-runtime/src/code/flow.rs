//! A graph of steps whose actions are functions.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use stepkeep_agent::{Host, Reminder};
use stepkeep_core::{Data, Failure, FailureKind, Graph, Listen, Next, Outcome, Step, View};
use stepkeep_engine::{Context, Flow, Limits, Retry};
use stepkeep_expr::Names;

use super::StepContext;
use crate::{CodeProgram, Info, Kind};

type Action = dyn Fn(StepContext, Value) -> BoxFuture<'static, Result<StepOutput, Failure>> + Send + Sync;
type Condition = dyn Fn(&Value) -> Result<bool, Failure> + Send + Sync;

pub struct CodeStep {
    /// Its name, and how it is joined to the others.
    pub shape: Step,
    /// It is given what led to the visit: the flow's input, another step's output, or a list of those after a join.
    pub action: Box<Action>,
    pub retry: Retry,
    pub timeout: Option<Duration>,
    pub reminders: Vec<Reminder>,
    /// For a step that listens to the state.
    pub wakes_when: Option<Box<Condition>>,
}

impl CodeStep {
    pub fn new(name: &str, action: Box<Action>) -> Self {
        let shape = Step { name: name.into(), ..Step::default() };
        Self { shape, action, retry: Retry::ONCE, timeout: None, reminders: Vec::new(), wakes_when: None }
    }
}

pub struct StepOutput {
    pub output: Data,
    /// With none, the steps that listen to this one follow.
    pub next: Option<Next>,
}

pub struct CodeFlow {
    pub name: String,
    pub initial_state: Data,
    pub limits: Limits,
    pub steps: Vec<CodeStep>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidFlow {
    #[error("it has no start")]
    NoStart,
    #[error("{0:?} cannot be a step's name: it is empty, or holds `/` or `[`")]
    BadName(String),
    #[error("the step `{0}` is added twice")]
    Duplicate(String),
    #[error("`{step}` names the step `{missing}`, which is never added")]
    UnknownStep { step: String, missing: String },
}

impl CodeFlow {
    pub fn into_program(self) -> Result<CodeProgram, InvalidFlow> {
        self.check()?;
        // Which fields a step changes is not known, so any of them may wake a listener to the state.
        let has_state_listener = self.steps.iter().any(|step| step.wakes_when.is_some());
        let writes = if has_state_listener { vec!["*".to_owned()] } else { Vec::new() };
        let shapes: Vec<_> =
            self.steps.iter().map(|step| Step { writes: writes.clone(), ..step.shape.clone() }).collect();
        let (info, graph, code) = (Info::new(&self.name, Kind::Flow), Arc::new(Graph::from(shapes)), Arc::new(self));
        Ok(CodeProgram::new(info, move |host| {
            Arc::new(HostedFlow { code: code.clone(), graph: graph.clone(), host: host.clone() })
        }))
    }

    fn check(&self) -> Result<(), InvalidFlow> {
        let shapes = || self.steps.iter().map(|step| &step.shape);
        if !shapes().any(|shape| shape.start) {
            return Err(InvalidFlow::NoStart);
        }
        let mut names = HashSet::new();
        for Step { name, .. } in shapes() {
            if !Step::is_name(name) {
                return Err(InvalidFlow::BadName(name.clone()));
            }
            if !names.insert(name) {
                return Err(InvalidFlow::Duplicate(name.clone()));
            }
        }
        let labels: HashSet<_> = shapes().flat_map(Step::emits).collect();
        for shape in shapes() {
            let heard = shape.listen.iter().flat_map(Listen::labels).filter(|name| !labels.contains(name));
            if let Some(missing) = shape.gotos().chain(heard).find(|name| !names.contains(name)) {
                return Err(InvalidFlow::UnknownStep { step: shape.name.clone(), missing: missing.clone() });
            }
        }
        Ok(())
    }
}

struct HostedFlow {
    code: Arc<CodeFlow>,
    graph: Arc<Graph>,
    host: Arc<Host>,
}

impl HostedFlow {
    async fn attempt(&self, step: &CodeStep, mut cx: Context) -> Result<Data, Failure> {
        if !step.reminders.is_empty() {
            cx = cx.with_reminders(Reminder::bind(&step.reminders, &self.host, &Names::default().in_run(cx.run())));
        }
        let (step_cx, _access) = StepContext::open(cx.clone(), self.host.clone());
        let result = (step.action)(step_cx.clone(), input(&cx, step)).await;
        let outcome = step_cx.outcome(result)?;
        if let Some(Next::Goto(targets)) = &outcome.next
            && let Some(target) = targets.iter().find(|target| step.shape.gotos().all(|declared| declared != *target))
        {
            let message = format!("it goes to `{target}`, which it does not declare with `goes_to`");
            return Err(Failure::new(FailureKind::Fail, message));
        }
        let output = outcome.output.clone();
        cx.replace_draft(outcome);
        Ok(output)
    }
}

#[async_trait]
impl Flow for HostedFlow {
    fn name(&self) -> &str {
        &self.code.name
    }

    fn graph(&self) -> Arc<Graph> {
        self.graph.clone()
    }

    fn initial_state(&self) -> Data {
        self.code.initial_state.clone()
    }

    fn limits(&self) -> Limits {
        self.code.limits
    }

    async fn act(&self, cx: &Context) -> Result<Data, Failure> {
        let Some(step) = self.graph.position(cx.step()).map(|at| &self.code.steps[at]) else {
            let (flow, step) = (&self.code.name, cx.step());
            let message = format!(
                "`{flow}` no longer has the step `{step}`; restore the code that the run began with, or `upgrade` the run"
            );
            return Err(Failure::new(FailureKind::Changed, message));
        };
        cx.attempts(step.retry, step.timeout, |cx| self.attempt(step, cx)).await
    }

    fn follow(&self, cx: &Context, now: &View, output: Data) -> Result<Outcome, Failure> {
        let mut outcome = Outcome { output, ..cx.replace_draft(Outcome::default()) };
        if let Some(Next::Halt(halted)) = &mut outcome.next {
            *halted = outcome.output.clone();
        }
        if outcome.patch.is_empty() {
            return Ok(outcome);
        }
        for step in &self.code.steps {
            let Some(holds) = &step.wakes_when else { continue };
            let after = now.after(cx.step(), &outcome.output, &outcome.patch)?;
            if holds(&after.state.to_value())? && !holds(&now.state.to_value())? {
                outcome.wakes.push(step.shape.name.clone());
            }
        }
        Ok(outcome)
    }
}

fn input(cx: &Context, step: &CodeStep) -> Value {
    if cx.is_start() {
        return Value::clone(&cx.view().input);
    }
    match &step.shape.listen {
        // A join brings a map by label, and a goto brings the list itself.
        Some(Listen::All(labels)) if cx.last().is_object() => {
            labels.iter().map(|label| cx.last()[label].clone()).collect()
        }
        Some(Listen::Settled(labels)) if cx.last().is_object() => {
            labels.iter().map(|label| json!(cx.arrival(label))).collect()
        }
        Some(Listen::State { .. }) => Value::Null,
        _ => Value::clone(cx.last()),
    }
}
