use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use stepkeep_agent::{Function, Links, PlannedCall, Reminder, Undo, Verify};
use stepkeep_core::Impact;
use stepkeep_engine::{Approval, Rate, Retry, RunSecrets};

use crate::{Approvers, Error, ErrorKind, Flow, Json, Result, data};

/// A function that a model or a step can call. [`#[tool]`](macro@crate::tool) makes one from an `async fn`.
///
/// Until told otherwise it is taken to be destructive: a model's call of it waits for approval, and a
/// call that is cut off is in doubt.
#[derive(Clone)]
pub struct Tool(pub(crate) stepkeep_agent::Tool);

/// One try of a tool or an effect.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Try {
    /// The same on each try of one call, and after a crash.
    pub idempotency_key: String,
    /// The run's id.
    pub run: String,
    /// The user that the run is for.
    pub user: String,
    /// The run's [context](crate::RunOptions::context), which is an object.
    pub context: serde_json::Value,
    pub(crate) secrets: RunSecrets,
}

impl Try {
    /// One of the run's [secrets](crate::RunOptions::secret).
    pub fn secret(&self, name: &str) -> Option<&str> {
        self.secrets.get(name)
    }
}

impl Tool {
    /// `function` gets the arguments, which should be a struct.
    pub fn new<A, T, F>(name: &str, description: &str, function: impl Fn(A, Try) -> F + Send + Sync + 'static) -> Self
    where
        A: Json + JsonSchema,
        T: Json,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let action = Function::new(move |cx| {
            let attempt = Try {
                idempotency_key: cx.idempotency_key.clone(),
                run: cx.run_id().into(),
                user: cx.user().into(),
                context: Arc::unwrap_or_clone(cx.context()),
                secrets: cx.secrets().clone(),
            };
            let called = data::accept("the arguments", &cx.arguments).map(|arguments| function(arguments, attempt));
            Box::pin(async move { crate::context::try_result(called.map_err(Error::into_failure)?.await) })
        });

        // Without a schema, the arguments are still checked by being read.
        let parameters = data::schema::<A>().ok();
        Self(stepkeep_agent::Tool {
            description: description.into(),
            parameters,
            ..stepkeep_agent::Tool::new(name, action)
        })
    }

    /// Runs an agent, a team or a flow as a child run, and gives its output. A model is told its
    /// [`description`](Flow::description). The calls inside it are approved and retried one by one.
    pub fn flow<I: JsonSchema>(name: &str, flow: &Flow<I>) -> Self {
        let schema = data::schema::<I>().ok().map(|schema| schema.source().clone());
        Self(stepkeep_runtime::code::child_tool(name, flow.program.clone(), schema))
    }

    /// It changes nothing, so it is idempotent, needs no approval, and runs in a read-only run.
    pub fn read(mut self) -> Self {
        (self.0.effect, self.0.idempotent) = (Impact::Read, true);
        self
    }

    /// It makes changes that need no approval.
    pub fn write(mut self) -> Self {
        // A read is idempotent only as a read.
        self.0.idempotent &= !self.0.effect.is_read();
        self.0.effect = Impact::Write;
        self
    }

    /// It is safe to repeat with the same idempotency key, so it is in doubt only if no try succeeds after one that
    /// got no answer.
    pub fn idempotent(mut self) -> Self {
        self.0.idempotent = true;
        self
    }

    /// A call needs approval, in every mode, exactly when this holds for its arguments.
    pub fn approval(mut self, rule: impl Fn(&serde_json::Value) -> bool + Send + Sync + 'static) -> Self {
        self.0.approval = Approval::When(Arc::new(move |arguments, _| Ok(rule(arguments))));
        self
    }

    /// They approve each call, or those that [`Tool::approval`] picks, and settle one that is in doubt.
    pub fn approvers(mut self, approvers: Approvers) -> Self {
        self.0.approvers = Some(approvers.0);
        self
    }

    /// The tries of one call in all. The default is one.
    pub fn retry(mut self, attempts: u32) -> Self {
        self.0.retry = Retry::times(attempts);
        self
    }

    /// For one try. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    /// Gives each call a business key. Of all calls of this tool's name with one key, in any run, only the first is sent.
    pub fn once(mut self, key: impl Fn(&serde_json::Value) -> String + Send + Sync + 'static) -> Self {
        self.0.once = Some(Arc::new(move |names| Ok(key(&names.get("args")))));
        self
    }

    /// Takes a successful call back if its run fails or is cancelled. Each parameter of `undo` gets the call's argument
    /// of the same name, and one called `output` gets its result.
    ///
    /// Add this tool with [`Builder::tool`](crate::Builder::tool), so that its undo is found after a restart.
    pub fn undo(mut self, undo: impl Into<Self>) -> Self {
        let call = PlannedCall::by_name(undo.into().0, &self.0);
        self.0.undo = Some(Arc::new(Undo::new(call, &self.0.name, "Rust")));
        self
    }

    /// Looks for a call that is in doubt. `read` returns that call's result, or `None` if there has been no such call, and
    /// then a person is asked. Its parameters get the call's arguments of the same names, and its idempotency key.
    pub fn verify(mut self, read: impl Into<Self>) -> Self {
        self.0.verify = Some(Arc::new(Verify::by_name(read.into().0, &self.0, false)));
        self
    }

    /// The same as [`Tool::verify`], but a call that is not found is sent again, once.
    pub fn verify_or_resend(mut self, read: impl Into<Self>) -> Self {
        self.0.verify = Some(Arc::new(Verify::by_name(read.into().0, &self.0, true)));
        self
    }

    /// At most so many calls of this tool's name in any such span, across runs and processes. 0 counts as 1.
    pub fn rate_limit(mut self, calls: u32, per: Duration) -> Self {
        self.0.rate_limit = Rate::new(calls.max(1), per);
        self
    }

    /// At most so many calls of this tool's name at a time, across runs and processes. 0 counts as 1.
    pub fn max_concurrency(mut self, calls: u32) -> Self {
        self.0.max_concurrency = NonZeroU32::new(calls.max(1));
        self
    }

    /// Calls `tool` if a gate of this one is still open after so long. Its parameters get the gate's fields of the same
    /// names, such as `run` and `prompt`.
    pub fn remind(mut self, after: Duration, tool: impl Into<Self>) -> Self {
        self.0.reminders.push(Reminder::by_name(after, tool.into().0, None));
        self
    }

    /// The same, once for each of these people. Parameters called `approver` and `link` get their name, and a signed link
    /// by which they can decide the gate.
    pub fn remind_with_links(mut self, after: Duration, tool: impl Into<Self>, people: &[&str]) -> Self {
        self.0.reminders.push(Reminder::by_name(after, tool.into().0, Some(Links::fixed(people))));
        self
    }
}

/// Tools from [`Runtime::tools`](crate::Runtime::tools). Give them all to [`Agent::tools`](crate::Agent::tools).
#[derive(Clone)]
pub struct Tools(pub(crate) Vec<stepkeep_agent::Tool>);

impl Tools {
    /// One of them, for [`Context::call`](crate::Context::call). A name on an MCP server is checked at the call.
    pub fn get(&self, name: &str) -> Result<Tool, Error> {
        stepkeep_agent::tool_for_step(&self.0, name).map(Tool).ok_or_else(|| {
            let hint = stepkeep_core::did_you_mean(name, self.0.iter().map(|tool| tool.name.as_str()));
            Error::new(ErrorKind::Refused, format!("there is no tool `{name}`; {hint}"))
        })
    }
}
