//! A tool as its author declared it. What it does is its [`Action`].

mod action;
mod child;
mod function;
mod simple;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stepkeep_core::{Data, Failure, FailureKind, Impact, did_you_mean, json};
use stepkeep_engine::{Approval, Context, Fits, Retry};
use stepkeep_expr::Template;
use stepkeep_schema::{Schema, fill_defaults, mend};

pub(crate) use self::action::edited_arguments;
pub use self::action::{Action, Invocation};
pub use self::child::ChildRun;
pub use self::function::{Function, Unbound};
pub(crate) use self::simple::shortened;
pub use self::simple::{Destination, SimpleAction, ToolContext};
use crate::Host;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Option<Schema>,
    /// Whether a call gets the defaults in `parameters`. Code and servers have their own, and tell what was left out.
    pub fills_defaults: bool,
    pub action: Arc<dyn Action>,
    pub effect: Impact,
    pub idempotent: bool,
    pub idempotency_key: Option<Template>,
    pub timeout: Duration,
    pub retry: Retry,
    pub approval: Approval,
    pub approval_timeout: Option<Duration>,
    pub parse: bool,
    /// In bytes. The default depends on the [`Caller`].
    pub max_output: Option<usize>,
    /// How long a result serves equal calls.
    pub cache: Option<Duration>,
    /// Checks the result that a person gives for a call in doubt.
    pub fits: Option<Arc<Fits>>,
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

    fn max_output(self) -> usize {
        match self {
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
            parse: true,
            max_output: None,
            cache: None,
            fits: None,
        };
        tool.with_effect(effect, None)
    }

    /// Also sets the defaults that follow from these.
    pub fn with_effect(self, effect: Impact, idempotent: Option<bool>) -> Self {
        let idempotent = idempotent.unwrap_or(effect.is_read());
        let retry = if idempotent && self.action.retries_by_default() { Retry::times(3) } else { Retry::ONCE };
        Self { effect, idempotent, retry, ..self }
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
        let action = host.stand_ins.get(&self.name).unwrap_or(&self.action);
        action.call(Invocation { tool: self, cx, host, key, arguments, caller }).await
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

/// By its own name, or by the one that models know it by.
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
