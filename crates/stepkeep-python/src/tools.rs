//! Tools and agents, from their Python declarations.

use std::num::NonZeroU32;
use std::sync::Arc;

use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_agent::{self as agent, Function, Links, PlannedCall, Reminder, Undo, Verify, Window, tool_for_step};
use stepkeep_core::{Approvers, Data, Impact, did_you_mean};
use stepkeep_engine::{Approval, Rate};
use stepkeep_expr::Pattern;
use stepkeep_llm::Sampling;
use stepkeep_runtime::code::child_tool;

use crate::bridge::{Bridge, Target};
use crate::error::Error;
use crate::json::{self, LimitOptions, RetryOptions, Seconds};
use crate::programs::Program;
use crate::rules::{self, Rule};

#[pyclass(frozen)]
pub(crate) struct Tool(pub(crate) Arc<agent::Tool>);

#[derive(Deserialize)]
struct ToolOptions {
    name: String,
    description: String,
    parameters: Data,
    effect: Impact,
    idempotent: Option<bool>,
    /// With none, the mode decides, or the rule if there is one.
    approval: Option<bool>,
    approval_timeout: Option<Seconds>,
    approvers: Option<Approvers>,
    retry: RetryOptions,
    timeout: Seconds,
    cache: Option<Seconds>,
    rate_limit: Option<String>,
    max_concurrency: Option<NonZeroU32>,
}

/// A tool's settings that are no JSON.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct WriteOptions<'py> {
    once: Option<Bound<'py, PyAny>>,
    /// With the file that declares this tool.
    undo: Option<(PyRef<'py, Tool>, String)>,
    /// With whether a call that is not found is sent again.
    verify: Option<(PyRef<'py, Tool>, bool)>,
    remind: Reminders<'py>,
}

/// Each with its seconds. One that carries links has the templates of its people's names, and the links' seconds.
pub(crate) type Reminders<'py> = Vec<(f64, PyRef<'py, Tool>, Option<(Vec<String>, f64)>)>;

pub(crate) fn reminders(given: &Reminders<'_>) -> PyResult<Vec<Reminder>> {
    let mut reminders = Vec::new();
    for (after, tool, links) in given {
        let links = links.as_ref().map(|(people, lifetime)| links_for(people, *lifetime)).transpose()?;
        reminders.push(Reminder::by_name(Seconds::new(*after).0, agent::Tool::clone(&tool.0), links));
    }
    Ok(reminders)
}

fn links_for(people: &[String], lifetime: f64) -> PyResult<Links> {
    let people = people.iter().map(|name| rules::compile(name, "gate").map(Pattern::Template));
    let people = Pattern::List(people.collect::<PyResult<_>>()?);
    Ok(Links { names: Arc::new(move |names| Ok(people.value(names)?)), lifetime: Seconds::new(lifetime).0 })
}

fn rate(text: &str) -> PyResult<Rate> {
    Ok(text.parse::<Rate>().map_err(Error::refused)?)
}

#[pyfunction]
pub(crate) fn check_rate(text: &str) -> PyResult<()> {
    rate(text).map(drop)
}

#[pymethods]
impl Tool {
    #[staticmethod]
    fn function(
        bridge: &Bridge,
        options: &str,
        callback: Py<PyAny>,
        approval_rule: Option<Py<PyAny>>,
        result_rule: Option<Py<PyAny>>,
        writes: WriteOptions<'_>,
    ) -> PyResult<Self> {
        let options: ToolOptions = json::options(options)?;
        let approval = match (approval_rule.map(Rule::new), options.approval) {
            (Some(rule), _) => Approval::When(Arc::new(move |arguments, _| rule.apply(arguments))),
            (None, Some(true)) => Approval::Always,
            (None, Some(false)) => Approval::Never,
            (None, None) => Approval::ByMode,
        };
        let fits =
            result_rule.map(Rule::new).map(|rule| Arc::new(move |result: &Value| rule.apply(result) == Ok(true)) as _);
        let tool = agent::Tool::new(options.name, function(bridge.target(callback)));
        let mut tool = agent::Tool {
            description: options.description,
            parameters: json::schema(Some(options.parameters))?,
            approval,
            approvers: options.approvers,
            fits,
            approval_timeout: options.approval_timeout.map(|timeout| timeout.0),
            retry: options.retry.into(),
            timeout: options.timeout.0,
            cache: options.cache.map(|lasts| lasts.0),
            once: writes.once.map(|rule| rules::key(&rule, "args")).transpose()?,
            rate_limit: options.rate_limit.as_deref().map(rate).transpose()?,
            max_concurrency: options.max_concurrency,
            reminders: reminders(&writes.remind)?,
            ..tool.with_effect(options.effect, options.idempotent)
        };
        if let Some((undo, file)) = writes.undo {
            let call = PlannedCall::by_name(agent::Tool::clone(&undo.0), &tool);
            tool.undo = Some(Arc::new(Undo::new(call, &tool.name, &file)));
        }
        if let Some((read, resends)) = writes.verify {
            tool.verify = Some(Arc::new(Verify::by_name(agent::Tool::clone(&read.0), &tool, resends)));
        }
        Ok(Self(Arc::new(tool)))
    }

    /// One that runs a program as a child.
    #[staticmethod]
    fn child(program: &Program) -> Self {
        Self(Arc::new(child_tool(&program.0.info().name, program.0.clone(), None)))
    }

    /// One of these, for a step to call. A name on an MCP server is checked at the call.
    #[staticmethod]
    fn find(tools: Vec<PyRef<'_, Self>>, name: &str) -> PyResult<Self> {
        let tools = cloned(&tools);
        let Some(tool) = tool_for_step(&tools, name) else {
            let hint = did_you_mean(name, tools.iter().map(|tool| tool.name.as_str()));
            return Err(Error::refused(format!("there is no tool `{name}`; {hint}")).into());
        };
        Ok(Self(Arc::new(tool)))
    }
}

pub(crate) fn function(callback: Target) -> Function {
    Function::new(move |cx| {
        let request = json!({
            "arguments": cx.arguments.to_string(),
            "idempotency_key": cx.idempotency_key,
            "run": cx.run_id(),
            "user": cx.user(),
            "mode": cx.mode(),
            "context": cx.context(),
            "secrets": cx.secrets().to_data(),
        });
        let callback = callback.clone();
        Box::pin(async move { callback.ask(&request, &|_| {}).await.map(Arc::unwrap_or_clone) })
    })
}

pub(crate) fn cloned(tools: &[PyRef<'_, Tool>]) -> Vec<agent::Tool> {
    tools.iter().map(|tool| agent::Tool::clone(&tool.0)).collect()
}

#[pyclass(frozen)]
pub(crate) struct Agent(pub(crate) Arc<agent::Agent>);

#[derive(Deserialize)]
struct AgentOptions {
    name: String,
    role: String,
    description: String,
    /// As the journal names it, and as the host does.
    model: Option<(String, String)>,
    fallback_models: Vec<String>,
    sampling: Sampling,
    limits: LimitOptions,
    max_messages: Option<u64>,
    context_window: Option<u64>,
    skills: Option<std::path::PathBuf>,
    summarize: bool,
    output_schema: Option<Data>,
}

#[pymethods]
impl Agent {
    #[new]
    fn new(options: &str, tools: Vec<PyRef<'_, Tool>>, context_prompt: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let options: AgentOptions = json::options(options)?;
        let mut made = agent::Agent {
            description: options.description,
            context_prompt: context_prompt.map(|rule| rules::key(&rule, "context")).transpose()?,
            model: options.model,
            fallback_models: options.fallback_models,
            sampling: options.sampling,
            tools: cloned(&tools),
            limits: options.limits.into(),
            window: Window {
                max_messages: options.max_messages,
                max_tokens: options.context_window,
                summarize: options.summarize,
            },
            output_schema: json::schema(options.output_schema)?,
            ..agent::Agent::new(options.name, options.role)
        };
        if let Some(folder) = options.skills {
            stepkeep_manifest::add_skills(&mut made, &folder);
        }
        Ok(Self(Arc::new(made)))
    }
}
