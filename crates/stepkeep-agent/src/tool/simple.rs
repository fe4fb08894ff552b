//! Tools that make one request for each try. Approval, retries, the cache and the journal are seen to here.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use stepkeep_core::{Data, Edition, EffectId, Failure, Impact, Mode, Start, TryError};
use stepkeep_engine::{Context, Reply, RunSecrets, Try};
use stepkeep_expr::{Names, Template};
use stepkeep_tools::{Bounds, Output};

use super::{Action, Caller, Invocation};
use crate::names::{call_names, with_secrets};
use crate::{Host, RunFolder, attachments};

/// How many characters of a tool's own words a failure keeps.
const MAX_ERROR_CHARS: usize = 2000;

#[async_trait]
pub trait SimpleAction: Send + Sync + 'static {
    fn default_effect(&self) -> Impact {
        Impact::Destructive
    }

    /// Whether an idempotent call is tried again without its author asking for that.
    fn retries_by_default(&self) -> bool {
        false
    }

    /// How many files and sockets one try holds open.
    fn open_files(&self) -> u32 {
        0
    }

    /// `None` if that cannot be told now, and the call is then not cached.
    fn destination(&self, _names: &Names) -> Option<Destination> {
        Some(Destination::default())
    }

    /// See [`Action::is_self_contained`].
    fn is_self_contained(&self) -> bool {
        false
    }

    /// See [`Action::result_if_lost`].
    fn result_if_lost(&self) -> Option<Value> {
        None
    }

    /// Makes one try. If the request may have taken effect without an answer, the error is [`TryError::Unanswered`].
    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError>;
}

/// Where a call goes and with which credentials. Calls share a cached result only if this is equal too.
#[derive(Default)]
pub struct Destination {
    pub place: String,
    pub details: Vec<String>,
}

impl Destination {
    pub fn filled<'a>(place: String, templates: impl Iterator<Item = &'a Template>, names: &Names) -> Option<Self> {
        let details = templates.map(|template| template.text(names).ok()).collect::<Option<_>>()?;
        Some(Self { place, details })
    }
}

/// One try at a tool.
pub struct ToolContext<'a> {
    /// As hooks and approvers have left them.
    pub arguments: Data,
    /// The same on each try of one call, and after a crash.
    pub idempotency_key: String,
    pub effect: Impact,
    pub caller: Caller,
    pub bounds: Bounds,
    pub host: &'a Arc<Host>,
    invocation: &'a Invocation<'a>,
    run: &'a Start,
    names: Names,
}

impl<'a> ToolContext<'a> {
    fn new(invocation: &'a Invocation<'a>, attempt: Try) -> Result<Self, Failure> {
        // A hook may have rewritten the arguments since they were first checked.
        invocation.tool.check(&attempt.request)?;
        let names = with_secrets(call_names(invocation.cx, &attempt.request), invocation.cx);
        let idempotency_key = match &invocation.tool.idempotency_key {
            Some(rule) => rule(&names)?,
            None => attempt.idempotency_key,
        };
        let (bounds, host, run) = (invocation.bounds(), invocation.host, invocation.cx.run());
        Ok(Self {
            arguments: attempt.request,
            idempotency_key,
            effect: invocation.tool.effect,
            caller: invocation.caller,
            bounds,
            host,
            invocation,
            run,
            names,
        })
    }

    pub fn run_id(&self) -> &str {
        &self.run.id
    }

    pub fn user(&self) -> &str {
        self.run.settings.user()
    }

    pub fn context(&self) -> Data {
        self.run.settings.context()
    }

    pub fn secrets(&self) -> &RunSecrets {
        self.invocation.cx.run_secrets()
    }

    pub fn mode(&self) -> Mode {
        self.run.settings.mode
    }

    pub fn edition(&self) -> Edition {
        self.run.settings.edition
    }

    /// What the tool has written, as its caller is to get it.
    pub fn read(&self, output: Output) -> Value {
        self.read_as(output, self.invocation.parses())
    }

    /// Like [`Self::read`], for output that is a value serialised as JSON. It is parsed even for a model.
    pub fn read_value(&self, output: Output) -> Value {
        self.read_as(output, self.invocation.tool.parse)
    }

    pub fn read_as(&self, output: Output, parse: bool) -> Value {
        self.invocation.read(output, parse)
    }

    /// The output as text, with any final newline kept.
    pub fn read_whole_text(&self, output: Output) -> Value {
        self.invocation.warn_of_limits(&output);
        output.into_text(self.invocation.cx.secrets()).into()
    }

    /// The output as text. If it was cut, its end is shown as well as its start.
    pub fn read_both_ends(&self, output: Output) -> String {
        self.invocation.warn_of_limits(&output);
        output.into_text_with_end(self.bounds.max_output / 2, self.invocation.cx.secrets())
    }

    /// Stores the images and PDFs that are inline in a result, and leaves their descriptions there.
    pub async fn keep_attachments(&self, mut result: Value) -> Value {
        attachments::store_all_in(self.invocation.cx, &mut result).await;
        result
    }

    pub async fn run_folder(&self) -> Result<RunFolder, Failure> {
        self.host.data_folder.of_run(self.invocation.cx).await
    }

    /// Resolves if a message interrupts the turn of the model that has made this call.
    pub async fn interrupted(&self) {
        match self.caller {
            Caller::Model => self.invocation.cx.interrupted().await,
            Caller::Link | Caller::Step => std::future::pending().await,
        }
    }

    pub fn tool_name(&self) -> &str {
        &self.invocation.tool.name
    }

    pub fn call_id(&self) -> EffectId {
        self.invocation.cx.id(self.invocation.key)
    }

    pub fn engine(&self) -> &Context {
        self.invocation.cx
    }

    pub fn warn(&self, message: String) {
        self.invocation.cx.warn(message);
    }

    /// `args`, `run`, `context` and `secrets`.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// Fills a template over [those](Self::names).
    pub fn fill(&self, template: &Template) -> Result<String, Failure> {
        Ok(template.text(&self.names)?)
    }

    pub fn fill_pairs(&self, pairs: &[(String, Template)]) -> Result<Vec<(String, String)>, Failure> {
        pairs.iter().map(|(name, value)| Ok((name.clone(), self.fill(value)?))).collect()
    }
}

#[async_trait]
impl<A: SimpleAction> Action for A {
    fn has_calls_inside(&self) -> bool {
        false
    }

    fn default_effect(&self) -> Impact {
        SimpleAction::default_effect(self)
    }

    fn retries_by_default(&self) -> bool {
        SimpleAction::retries_by_default(self)
    }

    fn open_files(&self) -> u32 {
        SimpleAction::open_files(self)
    }

    fn is_self_contained(&self) -> bool {
        SimpleAction::is_self_contained(self)
    }

    fn result_if_lost(&self) -> Option<Value> {
        SimpleAction::result_if_lost(self)
    }

    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        call(self, invocation).await
    }
}

/// Boxed and not generic, so that it is compiled once for all types of tool.
fn call<'a>(action: &'a dyn SimpleAction, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Data, Failure>> {
    Box::pin(async move {
        let (invocation, cx) = (&invocation, invocation.cx);
        let call = invocation.to_call(|| action.destination(&with_secrets(call_names(cx, &invocation.arguments), cx)));
        let send = |attempt| async move {
            let sent = async { action.send(&ToolContext::new(invocation, attempt)?).await };
            invocation.unless_interrupted(sent).await.map(Reply::from).map_err(|error| shortened(cx, error))
        };
        let result = cx.call(invocation.key, call, send).await;
        if let Err(failure) = &result {
            warn_if_model_may_repeat(invocation, failure);
        }
        result.map(|output| invocation.read_result(output))
    })
}

/// A server that fails may have done the work first, and a model's next call has a new idempotency key.
fn warn_if_model_may_repeat(invocation: &Invocation<'_>, failure: &Failure) {
    let tool = invocation.tool;
    if let Some(status @ 500..) = failure.status
        && invocation.caller != Caller::Step
        && !tool.effect.is_read()
    {
        invocation.cx.warn(format!(
            "`{}` failed with HTTP {status}, and may still have taken effect; \
             if the model called it again, check that it did not happen twice",
            tool.name
        ));
    }
}

/// Keeps both ends of a long error. Credentials are replaced first, so that none is cut in two.
pub(crate) fn shortened(cx: &Context, mut error: TryError) -> TryError {
    let failure = error.failure_mut();
    cx.secrets().redact_text(&mut failure.message);
    let chars: Vec<_> = failure.message.chars().collect();
    if chars.len() > MAX_ERROR_CHARS {
        let (head, tail) = (&chars[..MAX_ERROR_CHARS / 2], &chars[chars.len() - MAX_ERROR_CHARS / 2..]);
        failure.message = head.iter().chain(&['\n', '…', '\n']).chain(tail).collect();
    }
    error
}
