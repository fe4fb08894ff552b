//! A tool as its author declared it. What it does is its [`Action`].

mod action;
mod child;
mod function;
mod simple;
mod undo;
mod verify;

use std::any::Any;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use stepkeep_core::{Approvers, Data, Edition, Failure, FailureKind, Impact, did_you_mean, json};
use stepkeep_engine::{Approval, Context, Fits, Rate, Retry};
use stepkeep_llm::ToolSpec;
use stepkeep_schema::{Schema, fill_defaults, mend};

pub(crate) use self::action::edited_arguments;
pub use self::action::{Action, Invocation};
pub use self::child::ChildRun;
pub use self::function::{Function, Unbound};
pub(crate) use self::simple::shortened;
pub use self::simple::{Destination, SimpleAction, ToolContext};
pub use self::undo::{Undo, Undos};
pub use self::verify::Verify;
use crate::names::call_names;
use crate::{Host, Mcp, Reminder, Rule};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Option<Schema>,
    /// Whether a call gets the defaults in `parameters`. Functions and MCP servers apply their own, so they get none.
    pub fills_defaults: bool,
    pub action: Arc<dyn Action>,
    pub effect: Impact,
    pub idempotent: bool,
    pub idempotency_key: Option<Rule<String>>,
    pub timeout: Duration,
    pub retry: Retry,
    pub approval: Approval,
    pub approval_timeout: Option<Duration>,
    /// With these, each call needs approval, unless `approval` is a condition.
    pub approvers: Option<Approvers>,
    pub parse: bool,
    /// In bytes. The default depends on the [`Caller`].
    pub max_output: Option<usize>,
    /// How long a result serves equal calls.
    pub cache: Option<Duration>,
    /// Checks the result that a person gives for a call in doubt.
    pub fits: Option<Arc<Fits>>,
    /// These three count only for a write. `once` gives a call's business key.
    pub once: Option<Rule<String>>,
    pub undo: Option<Arc<Undo>>,
    pub verify: Option<Arc<Verify>>,
    pub rate_limit: Option<Rate>,
    pub max_concurrency: Option<NonZeroU32>,
    pub reminders: Vec<Reminder>,
    /// It loads a skill. A skill's text is kept when older work is left out of the window.
    pub gives_instructions: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Model,
    /// A link of a chain that a model has called. Templates read its result.
    Link,
    Step,
}

impl Caller {
    /// The caller of the links, in a chain that this one has called.
    pub(crate) fn of_links(self) -> Self {
        if self == Self::Step { Self::Step } else { Self::Link }
    }

    fn max_output(self, edition: Edition) -> usize {
        match self {
            // The window shows a model only the two ends of a long result, and lets it read the rest.
            Self::Model if edition.bounds_tasks() => 1 << 20,
            Self::Model | Self::Link => 100_000,
            Self::Step => 16 << 20,
        }
    }
}

impl Tool {
    /// A tool with the defaults of its kind.
    pub fn new(name: impl Into<String>, action: impl Action) -> Self {
        Self::with_defaults(name.into(), Arc::new(action))
    }

    /// Not generic, so that it is compiled once for all types of tool.
    fn with_defaults(name: String, action: Arc<dyn Action>) -> Self {
        let effect = action.default_effect();
        let tool = Self {
            name,
            description: String::new(),
            parameters: None,
            fills_defaults: false,
            action,
            effect,
            idempotent: false,
            idempotency_key: None,
            timeout: DEFAULT_TIMEOUT,
            retry: Retry::ONCE,
            approval: Approval::ByMode,
            approval_timeout: None,
            approvers: None,
            parse: true,
            max_output: None,
            cache: None,
            fits: None,
            once: None,
            undo: None,
            verify: None,
            rate_limit: None,
            max_concurrency: None,
            reminders: Vec::new(),
            gives_instructions: false,
        };
        tool.with_effect(effect, None)
    }

    /// Also sets the defaults that follow from these.
    pub fn with_effect(self, effect: Impact, idempotent: Option<bool>) -> Self {
        let idempotent = idempotent.unwrap_or(effect.is_read());
        let retry = if idempotent && self.action.retries_by_default() { Retry::times(3) } else { Retry::ONCE };
        Self { effect, idempotent, retry, ..self }
    }

    /// For a step that has `approvers`. They are always asked, and cannot stand in for stricter ones of the tool's own.
    pub fn with_step_approvers(self, approvers: Approvers) -> Result<Self, Failure> {
        match &self.approvers {
            Some(own) if !approvers.covers(own) => {
                let message = format!("`{}` needs {own}, and a step cannot put {approvers} in their place", self.name);
                Err(Failure::new(FailureKind::Denied, message))
            }
            _ => Ok(Self { approvers: Some(approvers), approval: Approval::Always, ..self }),
        }
    }

    /// Its action, if that is of this type.
    pub fn action<A: Action>(&self) -> Option<&A> {
        (&*self.action as &dyn Any).downcast_ref()
    }

    pub fn is<A: Action>(&self) -> bool {
        self.action::<A>().is_some()
    }

    /// Makes one call, from its arguments to its recorded result.
    pub async fn call(
        &self,
        cx: &Context,
        host: &Arc<Host>,
        key: &str,
        arguments: Data,
        caller: Caller,
    ) -> Result<Data, Failure> {
        let arguments =
            if cx.run().settings.edition.completes_arguments() { self.completed(arguments, caller) } else { arguments };
        self.check(&arguments)?;
        self.check_planned_calls(cx)?;
        let reminded;
        let cx = if self.reminders.is_empty() {
            cx
        } else {
            reminded = cx.with_reminders(Reminder::bind(&self.reminders, host, &call_names(cx, &arguments)));
            &reminded
        };
        let stand_in = host.stand_ins.as_ref().and_then(|stand_ins| stand_ins.tool(cx, self));
        let action = stand_in.as_ref().unwrap_or(&self.action);
        action.call(Invocation { tool: self, cx, host, key, arguments, caller }).await
    }

    /// Whether it is made of other calls, and so cannot have settings that are about one call.
    pub fn is_composite(&self) -> bool {
        self.action.has_calls_inside() && !self.is::<Mcp>()
    }

    /// What a model is told of it.
    pub(crate) fn spec(&self) -> ToolSpec {
        // Providers take only an object, and some only one that lists its properties.
        let mut parameters = self.schema();
        if parameters.get("type").is_none() || parameters.get("properties").is_none() {
            let mut whole = json!({"type": "object", "properties": {}});
            for (keyword, value) in parameters.as_object().into_iter().flatten() {
                whole[keyword] = value.clone();
            }
            parameters = Arc::new(whole);
        }
        ToolSpec { name: self.name.clone(), description: self.description.clone(), parameters }
    }

    /// Null if it has none.
    pub(crate) fn schema(&self) -> Data {
        self.parameters.as_ref().map(|schema| schema.source().clone()).unwrap_or_default()
    }

    /// A result as a step expects it. If it was recorded for a model, its JSON is still text, and is parsed here.
    pub(crate) fn for_step(&self, output: Data) -> Data {
        if self.parse
            && !self.is::<Function>()
            && let Some(text) = output.as_str()
            && text.trim_start().starts_with(['{', '['])
            && let Ok(parsed) = json::parse(text)
        {
            return Arc::new(parsed);
        }
        output
    }

    /// No write is sent that could not be undone or verified as its author means it to be.
    fn check_planned_calls(&self, cx: &Context) -> Result<(), Failure> {
        let has_limits = self.rate_limit.is_some() || self.max_concurrency.is_some();
        let has_write_settings = self.once.is_some() || self.undo.is_some() || self.verify.is_some();
        let planned = self.undo.iter().map(|undo| &undo.call).chain(self.verify.iter().map(|verify| &verify.call));
        for call in planned {
            if let Some(parameter) = &call.unfilled {
                let (name, other) = (&self.name, &call.tool.name);
                let message = format!(
                    "`{name}` was not called, since `{other}` needs `{parameter}`, which `{name}` does not take"
                );
                return Err(Failure::new(FailureKind::Tool, message));
            }
        }
        let fault = match (&self.undo, &self.verify) {
            _ if (has_limits || has_write_settings) && self.is_composite() => {
                "is made of other calls; give `once`, `undo`, `verify` and limits to the tools inside it"
            }
            (_, Some(verify)) if !verify.call.tool.effect.is_read() => "has a `verify` that is not a read",
            (Some(undo), _) if undo.call.tool.undo.is_some() => "has an `undo` that has an undo itself",
            (Some(undo), _) if !cx.can_undo(&self.name, &undo.declared_in) => {
                "has an `undo` that would not be found after a restart; in Rust, add the tool with `Builder::tool`, and \
                 in Python, define it before the run starts"
            }
            _ => return Ok(()),
        };
        Err(Failure::new(FailureKind::Tool, format!("`{}` was not called, since it {fault}", self.name)))
    }

    /// The arguments as they are recorded, approved and sent.
    fn completed(&self, mut arguments: Data, caller: Caller) -> Data {
        let Some(schema) = &self.parameters else { return arguments };
        if caller != Caller::Step {
            mend(schema.source(), Arc::make_mut(&mut arguments));
        }
        if self.fills_defaults {
            let mut filled = Value::clone(&arguments);
            fill_defaults(schema.source(), &mut filled);
            // A default that does not fit its own schema must not fail a call that does.
            if schema.check(&filled).is_ok() {
                return Arc::new(filled);
            }
        }
        arguments
    }

    fn check(&self, arguments: &Value) -> Result<(), Failure> {
        let Some(schema) = &self.parameters else { return Ok(()) };
        schema.check(arguments).map_err(|fault| {
            Failure::new(FailureKind::Schema, format!("the arguments do not fit `{}`: {fault}", self.name))
        })
    }
}

/// A name that every provider takes.
pub fn portable(name: &str) -> String {
    let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    lead.into_iter()
        .chain(name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }))
        .take(64)
        .collect()
}

/// Finds a tool by its own name, or by the [`portable`] one that models know it by.
pub(crate) fn find<'a>(tools: &'a [Tool], name: &str) -> Result<&'a Tool, Failure> {
    let found = tools
        .iter()
        .find(|tool| tool.name == name)
        .or_else(|| tools.iter().find(|tool| portable(&tool.name) == portable(name)));
    found.ok_or_else(|| {
        let hint = did_you_mean(name, tools.iter().map(|tool| tool.name.as_str()));
        Failure::new(FailureKind::Tool, format!("there is no tool `{}`; {hint}", json::excerpt(name, 100)))
    })
}
