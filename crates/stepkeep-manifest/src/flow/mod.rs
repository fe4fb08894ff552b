//! A flow as a file declares it. `read` and `step` build one, `check` and `exclusive` look it over,
//! and `act` and `follow` run it.

mod act;
mod check;
mod exclusive;
mod follow;
mod read;
mod step;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Agent, Caller, Host, Tool};
use stepkeep_core::{Data, Failure, FailureKind, Graph, Op, Outcome, Schema, SchemaError, Step, View};
use stepkeep_engine::{Context, Flow, GateReport, Limits, Retry};
use stepkeep_expr::{Condition, Names, Pattern, Template};

use crate::agent::DeclaredAgent;

pub(crate) struct FileFlow {
    name: String,
    host: Arc<Host>,
    graph: Arc<Graph>,
    /// In the order of the graph's steps.
    bodies: Vec<Body>,
    input: Option<Schema>,
    state: Data,
    limits: Limits,
    notice: Option<Notice>,
    output: Option<Pattern>,
}

/// All of a step that the graph does not hold.
#[derive(Default)]
struct Body {
    action: Action,
    /// The list, and how many of its items go at once.
    for_each: Option<(Pattern, usize)>,
    retry: Option<Retry>,
    timeout: Option<Duration>,
    /// A failure becomes its output.
    continues: bool,
    patch: Vec<(Op, String, Pattern)>,
    rules: Vec<(Option<Condition>, Then)>,
    /// The condition of `listen: {state: …}`.
    wakes_when: Option<Condition>,
}

#[derive(Default)]
enum Action {
    /// Outputs `last`.
    #[default]
    Pass,
    Agent(Box<AgentTask>),
    Tool(Box<Tool>, Option<Pattern>),
    Command(Box<Tool>, Vec<Template>, Option<Pattern>),
    Ask(Template, Option<Schema>),
    WaitFor(Template),
    WaitUntil(Template),
    Event(Template),
    Child(Arc<FileFlow>, Option<Pattern>),
    Value(Pattern),
}

struct AgentTask {
    agent: DeclaredAgent,
    /// Without one, the task is the run's input.
    prompt: Option<Template>,
    expected_output: Option<Template>,
    schema: Option<Schema>,
    escalate: Option<(DeclaredAgent, Option<Condition>)>,
}

enum Then {
    Goto(Vec<String>),
    Emit(Vec<String>),
    Halt(Pattern),
    Fail(Template),
}

/// `on_gate`.
#[derive(Clone)]
pub(crate) struct Notice {
    tool: Tool,
    args: Option<Pattern>,
}

impl FileFlow {
    /// An agent is a flow of one step, and its limits are the run's.
    pub(crate) fn of_agent(declared: DeclaredAgent, host: Arc<Host>) -> Self {
        let (name, limits) = (declared.agent.name.clone(), declared.agent.limits);
        let agent = DeclaredAgent {
            agent: Arc::new(Agent { limits: Limits::default(), ..Agent::clone(&declared.agent) }),
            ..declared
        };
        let task = AgentTask { agent, prompt: None, expected_output: None, schema: None, escalate: None };
        Self {
            graph: Arc::new(
                vec![Step { name: name.clone(), action: "agent".into(), start: true, ..Step::default() }].into(),
            ),
            bodies: vec![Body { action: Action::Agent(Box::new(task)), ..Body::default() }],
            name,
            host,
            input: None,
            state: Data::default(),
            limits,
            notice: None,
            output: None,
        }
    }

    pub(crate) fn answers_in_text(&self) -> bool {
        matches!(&self.bodies[..], [Body { action: Action::Agent(task), .. }] if task.prompt.is_none() && task.agent.agent.output_schema.is_none())
    }

    pub(crate) fn input_schema(&self) -> Option<&Schema> {
        self.input.as_ref()
    }

    pub(crate) fn check_input(&self, input: &Value) -> Result<(), SchemaError> {
        self.input.as_ref().map_or(Ok(()), |schema| schema.check(input))
    }

    /// The context's step, with its position.
    fn body(&self, cx: &Context) -> Result<(usize, &Body), Failure> {
        let found = self.graph.position(cx.step()).and_then(|at| Some((at, self.bodies.get(at)?)));
        found.ok_or_else(|| Failure::new(FailureKind::Changed, format!("`{}` has no step `{}`", self.name, cx.step())))
    }

    fn names(&self, cx: &Context, view: &View) -> Names {
        Names::of(view, &self.graph)
            .with("last", cx.last())
            .with("run", &Arc::new(json!({"id": cx.run().id})))
            .with("now", &Arc::new(json!(cx.began())))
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
            Ok((_, Body { action: Action::Agent(task), .. })) => {
                task.agent.notice.as_deref().or(task.escalate.as_ref().and_then(|(second, _)| second.notice.as_deref()))
            }
            _ => None,
        };
        let (names, mut told) = (self.names(cx, now).with("gate", &Arc::new(json!(gate))), Ok(()));
        for (key, notice) in [("agent", own), ("flow", self.notice.as_ref())] {
            let Some(Notice { tool, args }) = notice else { continue };
            let call =
                async { tool.call(cx, &self.host, key, act::arguments(args.as_ref(), &names)?, Caller::Step).await };
            told = told.and(call.await.map(drop));
        }
        told
    }
}
