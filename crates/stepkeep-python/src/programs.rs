//! Flows, agents and teams as programs.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use serde::Deserialize;
use stepkeep_agent::{self as agent, InboxRule, Role};
use stepkeep_core::{Data, Failure, FailureKind, Graph, Status, Step};
use stepkeep_draw::Picture;
use stepkeep_manifest::{Concurrency, Schedule, Trigger, Webhook};
use stepkeep_runtime::code::{CodeDefinition, CodeFlow, CodeStep, CodeTeam, PythonSource};
use stepkeep_runtime::{self as runtime, CodeProgram, amended, stored_as, with_trigger};
use stepkeep_schema::SchemaError;

use crate::bridge::Bridge;
use crate::command::{Fault, diagnostic};
use crate::error::Error;
use crate::host::Host;
use crate::json::{self, LimitOptions, RetryOptions, Seconds};
use crate::rules::{self, Rule};
use crate::step;
use crate::tools::{Agent, Reminders, reminders};

#[pyclass(frozen)]
pub(crate) struct Program(pub(crate) Arc<dyn runtime::Program>);

#[derive(Deserialize)]
struct FlowOptions {
    name: String,
    description: String,
    input_schema: Data,
    state: Data,
    limits: LimitOptions,
    steps: Vec<StepOptions>,
    warnings: Vec<Fault>,
}

#[derive(Deserialize)]
struct StepOptions {
    shape: Step,
    retry: RetryOptions,
    timeout: Option<Seconds>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum TriggerOptions {
    Cron { pattern: String, timezone: String, input: Data, overlap: bool },
    Every { interval: Seconds, input: Data, overlap: bool },
    After { flow: String, status: Status },
    Webhook { name: String, secret: String, events: Vec<String> },
}

#[pymethods]
impl Program {
    /// `steps` has a target and reminders for each step of `options`. `accept` gives the input as it is stored, or else a fault.
    #[staticmethod]
    fn flow(
        bridge: &Bridge,
        options: &str,
        steps: Vec<(Py<PyAny>, Reminders<'_>)>,
        accept: Py<PyAny>,
    ) -> PyResult<Self> {
        let FlowOptions { name, description, input_schema, state, limits, steps: shapes, warnings } =
            json::options(options)?;
        let steps = shapes.into_iter().zip(steps).map(|(options, (target, remind))| {
            let target = bridge.target(target);
            Ok(CodeStep {
                shape: options.shape,
                action: Box::new(move |cx, heard| step::attempt(target.clone(), cx, heard)),
                retry: options.retry.into(),
                timeout: options.timeout.map(|timeout| timeout.0),
                reminders: reminders(&remind)?,
                wakes_when: None,
            })
        });
        let steps = steps.collect::<PyResult<_>>()?;
        let flow = CodeFlow { name: name.clone(), initial_state: state, limits: limits.into(), steps };
        let program = flow.into_program().map_err(|fault| Error::refused(format!("flow `{name}`: {fault}")))?;
        let accept = Rule::new(accept);
        let program = program.accepting(move |input| match accept.apply::<(bool, String)>(&input) {
            Ok((true, accepted)) => {
                stepkeep_core::json::parse(&accepted).map(Arc::new).map_err(|fault| SchemaError::new(fault.to_string()))
            }
            Ok((false, fault)) | Err(fault) => Err(SchemaError::new(fault)),
        });
        Ok(Self(amended(Arc::new(program), |info| {
            info.description = description;
            info.input_schema = Some(input_schema);
            info.warnings = warnings.iter().map(|warning| diagnostic(warning, false)).collect();
        })))
    }

    #[staticmethod]
    fn agent(agent: &Agent) -> Self {
        Self(Arc::new(CodeProgram::of_agent(agent.0.clone())))
    }

    /// Each role comes with those that it talks to, and each rule of the inbox with its role.
    #[staticmethod]
    fn team(
        name: String,
        roles: Vec<(PyRef<'_, Agent>, Vec<String>)>,
        peers: Vec<PyRef<'_, Self>>,
        inbox: Vec<(String, Py<PyAny>)>,
        limits: &str,
    ) -> PyResult<Self> {
        let roles = roles.into_iter().map(|(agent, talks_to)| Role {
            name: agent.0.name.clone(),
            agent: agent::Agent::clone(&agent.0),
            talks_to,
        });
        let team = CodeTeam {
            name: name.clone(),
            roles: roles.collect(),
            peers: peers.iter().map(|peer| (peer.0.info().name.clone(), peer.0.clone())).collect(),
            inbox: inbox.into_iter().map(|(role, rule)| inbox_rule(role, Rule::new(rule))).collect(),
            limits: json::options::<LimitOptions>(limits)?.into(),
        };
        let program = team.into_program().map_err(|fault| Error::refused(format!("team `{name}`: {fault}")))?;
        Ok(Self(Arc::new(program)))
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    /// What a run of it stores, as JSON.
    fn definition(&self) -> String {
        self.0.definition().to_string()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.info().warnings.iter().map(|warning| warning.render(false)).collect()
    }

    fn shapes(&self, host: &Host) -> String {
        serde_json::json!(self.0.flow(&host.0).graph()).to_string()
    }

    fn with_trigger(&self, options: &str) -> PyResult<Self> {
        let refused = |why: &dyn std::fmt::Display| Error::refused(format!("a trigger of `{}`: {why}", self.name()));
        let trigger =
            match json::options(options)? {
                TriggerOptions::Cron { pattern, timezone, input, overlap } => Schedule::cron(&pattern, Some(&timezone))
                    .map(|schedule| Trigger::Clock { schedule, input, overlap }),
                TriggerOptions::Every { interval, input, overlap } => {
                    Schedule::every(interval.0).map(|schedule| Trigger::Clock { schedule, input, overlap })
                }
                TriggerOptions::After { flow, status } => Ok(Trigger::After { flow, status }),
                TriggerOptions::Webhook { name, secret, events } => Webhook::new(name, Ok(secret))
                    .map(|webhook| Trigger::Webhook(Arc::new(Webhook { events, ..webhook }))),
            };
        let trigger = trigger.map_err(|fault| refused(&fault))?;
        Ok(Self(with_trigger(self.0.clone(), trigger).map_err(|mismatch| refused(&mismatch))?))
    }

    fn with_concurrency(&self, key: Option<Bound<'_, PyAny>>, limit: NonZeroU32) -> PyResult<Self> {
        let key = key.map(|rule| rules::key(&rule, "input")).transpose()?;
        Ok(Self(amended(self.0.clone(), |info| info.concurrency = Some(Concurrency { key, limit }))))
    }

    /// The same, for runs that are found again through `file` and keep `kept`.
    fn stored_as(&self, host: &Host, file: Option<PathBuf>, kept: &str) -> PyResult<Self> {
        let definition = CodeDefinition { python: PythonSource { file, kept: json::options(kept)? } };
        Ok(Self(stored_as(self.0.clone(), &definition, host.0.clone())))
    }
}

fn inbox_rule(role: String, rule: Rule) -> InboxRule {
    let failed = |why| Failure::new(FailureKind::Fail, format!("a rule of the team's inbox failed: {why}"));
    InboxRule {
        when: Some((String::new(), Arc::new(move |_, text, _| rule.apply(&text.into()).map_err(failed)))),
        to: role,
    }
}

/// Draws the steps with these shapes, as SVG.
#[pyfunction]
pub(crate) fn draw(shapes: &str) -> PyResult<String> {
    Ok(Picture::new(&json::options::<Graph>(shapes)?).svg())
}
