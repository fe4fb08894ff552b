//! A typed flow as the engine runs it.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Agent, AgentFlow, Host};
use stepkeep_core::{Data, Failure, FailureKind, Graph, Listen, Next, Outcome, Secrets, View};
use stepkeep_engine::{Context, Flow, Limits};
use stepkeep_manifest::Manifest;

use super::node::Body;
use crate::{Error, Team};

#[derive(Clone)]
pub(crate) enum Code {
    Rust(Arc<Program>),
    Agent(Arc<Agent>),
    Team(Arc<Team>),
    File(Arc<Manifest>),
}

impl Code {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Rust(program) => program.name.clone(),
            Self::Agent(agent) => agent.name.clone(),
            Self::Team(team) => team.name.clone(),
            Self::File(manifest) => manifest.flow().name().into(),
        }
    }

    pub(crate) fn bind(&self, host: &Arc<Host>) -> Arc<dyn Flow> {
        match self {
            Self::Rust(program) => Arc::new(Bound { program: program.clone(), host: host.clone() }),
            Self::Agent(agent) => Arc::new(AgentFlow::new(Agent::clone(agent), host.clone())),
            Self::Team(team) => team.bind(host),
            Self::File(manifest) => manifest.flow(),
        }
    }

    pub(crate) fn secrets(&self, host: &Host) -> Secrets {
        match self {
            Self::File(manifest) => manifest.secrets(),
            _ => host.secrets(),
        }
    }

    /// A run keeps its own copy of a file, and none of Rust code.
    pub(crate) fn definition(&self) -> Data {
        match self {
            Self::File(manifest) => manifest.stored(),
            _ => Data::default(),
        }
    }
}

pub(crate) struct Program {
    pub(crate) name: String,
    state: Data,
    limits: Limits,
    graph: Arc<Graph>,
    bodies: Vec<Body>,
}

impl Program {
    pub(super) fn new(name: String, state: Data, limits: Limits, bodies: Vec<Body>) -> Self {
        // Which fields a step changes is not known, so any of them may wake a listener to the state.
        let writes: Vec<_> =
            bodies.iter().any(|body| body.wakes_when.is_some()).then(|| "*".to_owned()).into_iter().collect();
        let steps: Vec<_> =
            bodies.iter().map(|body| stepkeep_core::Step { writes: writes.clone(), ..body.shape.clone() }).collect();
        Self { name, state, limits, graph: Arc::new(steps.into()), bodies }
    }
}

struct Bound {
    program: Arc<Program>,
    host: Arc<Host>,
}

#[async_trait]
impl Flow for Bound {
    fn name(&self) -> &str {
        &self.program.name
    }

    fn graph(&self) -> Arc<Graph> {
        self.program.graph.clone()
    }

    fn initial_state(&self) -> Data {
        self.program.state.clone()
    }

    fn limits(&self) -> Limits {
        self.program.limits
    }

    async fn act(&self, cx: &Context) -> Result<Data, Failure> {
        let step = cx.step();
        let Some(body) = self.program.graph.position(step).map(|at| &self.program.bodies[at]) else {
            let message = format!(
                "`{}` no longer has the step `{step}`; restore the code that the run began with",
                self.program.name
            );
            return Err(Failure::new(FailureKind::Changed, message));
        };
        let attempt = |cx: Context| async move {
            let outcome = (body.run)(cx.clone(), self.host.clone(), input(&cx, body)).await?;
            if let Some(Next::Goto(targets)) = &outcome.next
                && let Some(target) =
                    targets.iter().find(|target| body.shape.gotos().all(|declared| declared != *target))
            {
                return Err(Failure::new(
                    FailureKind::Fail,
                    format!("it goes to `{target}`, which it does not declare with `goes_to`"),
                ));
            }
            let output = outcome.output.clone();
            cx.replace_draft(outcome);
            Ok(output)
        };
        cx.attempts(body.retry, body.timeout, attempt).await
    }

    fn follow(&self, cx: &Context, now: &View, output: Data) -> Result<Outcome, Failure> {
        let mut outcome = Outcome { output, ..cx.replace_draft(Outcome::default()) };
        if let Some(Next::Halt(halted)) = &mut outcome.next {
            *halted = outcome.output.clone();
        }
        let listeners = self.program.bodies.iter().filter(|_| !outcome.patch.is_empty());
        for (name, holds) in listeners.filter_map(|body| Some((&body.shape.name, body.wakes_when.as_ref()?))) {
            let holds = |view: &View| holds(&view.state.to_value()).map_err(Error::into_failure);
            if holds(&now.after(cx.step(), &outcome.output, &outcome.patch)?)? && !holds(now)? {
                outcome.wakes.push(name.clone());
            }
        }
        Ok(outcome)
    }
}

/// What led to the visit, in the form of its function's argument.
fn input(cx: &Context, body: &Body) -> Value {
    let arrival = |label: &String| json!(cx.arrival(label));

    match &body.shape.listen {
        _ if cx.is_start() => Value::clone(&cx.view().input),
        // A goto brings the tuple itself.
        Some(Listen::All(labels)) if cx.last().is_object() => {
            labels.iter().map(|label| cx.last()[label].clone()).collect()
        }
        Some(Listen::Settled(labels)) if cx.last().is_object() => labels.iter().map(arrival).collect(),
        Some(Listen::State { .. }) => Value::Null,
        _ => Value::clone(cx.last()),
    }
}
