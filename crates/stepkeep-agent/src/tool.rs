//! A tool as its author declared it, and one call of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::Value;
use stepkeep_core::{Data, Effect, EffectKind, Failure, FailureKind, Schema, TryError, did_you_mean, json};
use stepkeep_engine::{Approval, Cache, Call, Context, Flow, Reply, Retry, Try};
use stepkeep_expr::{Names, Template};
use stepkeep_http::Method;
use stepkeep_tools::{Bounds, Command, FileTool, Files, HttpCall, McpServer, Output};

use crate::mcp::{self, Exchange};
use crate::{Chain, Host, Mcp};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// How many characters of a tool's own words a failure keeps.
const MAX_ERROR: usize = 2000;

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Option<Schema>,
    pub action: Action,
    pub effect: Effect,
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
}

/// One try at a tool that the host program implements.
pub type Function = dyn Fn(Try) -> BoxFuture<'static, Result<Value, TryError>> + Send + Sync;

#[derive(Clone)]
pub enum Action {
    Http {
        method: Method,
        endpoint: Template,
        headers: Vec<(String, Template)>,
    },
    Command {
        argv: Vec<Template>,
        env: Vec<(String, Template)>,
        folder: PathBuf,
    },
    /// A step's own command. Its request is `{"argv", "args"}`, so the journal holds what was run.
    Step {
        env: Vec<(String, Template)>,
        folder: PathBuf,
    },
    Files {
        root: PathBuf,
        tool: FileTool,
    },
    Function(Arc<Function>),
    Chain(Chain),
    /// Stands for all the tools of a server, until it has been asked for them.
    McpServer(Mcp),
    McpTool {
        server: Option<Arc<McpServer>>,
        name: String,
    },
    /// The tool of this name among these, once their servers have been asked.
    Listed(Arc<Vec<Tool>>),
    /// Another agent or flow, as a child run.
    Child(Arc<dyn Flow>),
    /// It has no implementation, and whoever runs the flow gives its result.
    Unbound,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Model,
    Step,
}

impl Caller {
    fn max_output(self) -> usize {
        match self {
            Self::Model => 100_000,
            Self::Step => 16 << 20,
        }
    }
}

impl Tool {
    /// A tool with the defaults of its kind.
    pub fn new(name: impl Into<String>, action: Action) -> Self {
        let effect = match &action {
            Action::Http { method: Method::GET | Method::HEAD, .. } => Effect::Read,
            Action::Files { tool, .. } => tool.effect(),
            // The calls inside it are judged one by one.
            Action::Chain(_) | Action::Child(_) | Action::McpServer(_) | Action::Listed(_) => Effect::Read,
            _ => Effect::Destructive,
        };
        let tool = Self {
            name: name.into(),
            description: String::new(),
            parameters: None,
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
        };
        tool.with_effect(effect, None)
    }

    /// Also sets the defaults that follow from these.
    pub fn with_effect(self, effect: Effect, idempotent: Option<bool>) -> Self {
        let idempotent = idempotent.unwrap_or(effect.is_read());
        let retry =
            if idempotent && matches!(self.action, Action::Http { .. }) { Retry::times(3) } else { Retry::ONCE };
        Self { effect, idempotent, retry, ..self }
    }

    pub async fn call(
        &self,
        cx: &Context,
        host: &Host,
        key: &str,
        arguments: Data,
        caller: Caller,
    ) -> Result<Data, Failure> {
        self.check(&arguments)?;
        match &self.action {
            Action::Chain(chain) => {
                let cx = self.approved(cx, key, &arguments).await?;
                return run_chain(chain, &cx, host, &arguments, caller).await;
            }
            Action::Child(flow) => {
                return self.approved(cx, key, &arguments).await?.child("flow", flow.clone(), arguments).await;
            }
            Action::Listed(tools) => {
                return call_listed(tools, &self.name, cx.part(key), host, arguments, caller).await;
            }
            _ => {}
        }
        let call = Call {
            cache: self.cache.and_then(|lasts| {
                Some(Cache {
                    lasts,
                    scope: self.destination(&arguments)?,
                    keeps: |output| output.get(mcp::NEEDS_INPUT).is_none(),
                })
            }),
            effect: self.effect,
            idempotent: self.idempotent,
            retry: self.retry,
            chosen_by_model: caller == Caller::Model,
            approval: self.approval.clone(),
            approval_timeout: self.approval_timeout,
            schema: self.parameters.as_ref().map(|schema| schema.source().clone()),
            ..Call::new(EffectKind::Tool, &self.name, arguments)
        };
        if let Action::Unbound = self.action {
            return cx.call_caller(key, call).await;
        }
        let bounds = Bounds { timeout: self.timeout, max_output: self.max_output.unwrap_or(caller.max_output()) };
        if let Action::McpTool { server, name } = &self.action {
            return Box::pin(Exchange { cx, host, tool: self, server, name, bounds }.run(key, call)).await;
        }
        cx.call(key, call, |attempt| async move {
            let output = self.send(host, attempt, bounds).await.map_err(|error| shortened(cx, error))?;
            Ok(Reply::from(self.value_of(cx, output, bounds)))
        })
        .await
    }

    pub(crate) fn value_of(&self, cx: &Context, output: Output, bounds: Bounds) -> Value {
        if output.cut {
            cx.warn(format!(
                "the output of `{}` was cut at its `max_output` of {} bytes",
                self.name, bounds.max_output
            ));
        }
        match self.action {
            Action::Files { tool: FileTool::Read, .. } => output.into_text(cx.secrets()).into(),
            Action::Files { .. } => output.into_value(false, cx.secrets()),
            _ => output.into_value(self.parse, cx.secrets()),
        }
    }

    /// The part that the calls inside this tool are made in, once its author's own rule is satisfied.
    async fn approved(&self, cx: &Context, key: &str, arguments: &Data) -> Result<Context, Failure> {
        let cx = cx.part(key);
        let asks = match &self.approval {
            Approval::Always => true,
            Approval::When(rule) => rule(arguments).unwrap_or(true),
            Approval::ByMode | Approval::Never => false,
        };
        if !asks {
            return Ok(cx);
        }
        let decision = cx.ask("approval", format!("Run `{}` with {arguments}?", self.name), None).await?;
        let reason = decision["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        let rejected =
            Failure::new(FailureKind::Rejected, format!("the call was rejected{reason}")).caused_by(cx.key("approval"));
        if decision["approved"] == true { Ok(cx) } else { Err(rejected) }
    }

    /// Where a call goes and with which credentials, for the cache to tell calls apart by.
    fn destination(&self, arguments: &Data) -> Option<Value> {
        let names = Names::default().with("args", arguments);
        let (place, words, pairs) = match &self.action {
            Action::Http { method, endpoint, headers } => {
                (method.to_string(), std::slice::from_ref(endpoint), &headers[..])
            }
            Action::Command { argv, env, folder } => (folder.display().to_string(), &argv[..], &env[..]),
            Action::Files { root, .. } => (root.display().to_string(), &[][..], &[][..]),
            Action::McpTool { server, name } => (format!("{name} {}", server.as_ref()?.identity()), &[][..], &[][..]),
            _ => Default::default(),
        };
        let filled =
            words.iter().chain(pairs.iter().map(|(_, value)| value)).map(|template| template.text(&names).ok());
        Some(serde_json::json!([place, filled.collect::<Option<Vec<_>>>()?, self.parse, self.max_output]))
    }

    fn check(&self, arguments: &Value) -> Result<(), Failure> {
        let checked = self.parameters.as_ref().map_or(Ok(()), |schema| schema.check(arguments));
        checked.map_err(|fault| {
            Failure::new(FailureKind::Schema, format!("the arguments do not fit `{}`: {fault}", self.name))
        })
    }

    async fn send(&self, host: &Host, attempt: Try, bounds: Bounds) -> Result<Output, TryError> {
        let Try { request, idempotency_key } = attempt;
        // A hook may have rewritten them since the first check.
        self.check(&request)?;
        let names = Names::default().with("args", &request);
        let fill = |template: &Template| template.text(&names).map_err(Failure::from);
        let fill_all = |pairs: &[(String, Template)]| {
            pairs.iter().map(|(name, value)| Ok((name.clone(), fill(value)?))).collect::<Result<Vec<_>, Failure>>()
        };
        let key = self.idempotency_key.as_ref().map_or(Ok(idempotency_key), fill)?;
        let run = |argv, env: Vec<_>, folder: &PathBuf, arguments: &Value| {
            let env = host
                .inherited()
                .into_iter()
                .chain([("STEPKEEP_IDEMPOTENCY_KEY".into(), key.clone())])
                .chain(env)
                .collect();
            Command { argv, env, folder: folder.clone(), stdin: format!("{arguments}\n") }.run(bounds)
        };
        match &self.action {
            Action::Http { method, endpoint, headers } => {
                let mut arguments = request.as_object().cloned().unwrap_or_default();
                let in_endpoint = |name: &String| endpoint.paths().iter().any(|path| path.keys.first() == Some(name));
                arguments.retain(|name, _| !in_endpoint(name));
                let mut sent = vec![("idempotency-key".into(), utf8_percent_encode(&key, CONTROLS).to_string())];
                sent.extend(fill_all(headers)?);
                HttpCall { method: method.clone(), url: fill(endpoint)?, headers: sent, arguments }
                    .send(&host.client, bounds)
                    .await
            }
            Action::Command { argv, env, folder } => {
                run(argv.iter().map(fill).collect::<Result<_, _>>()?, fill_all(env)?, folder, &request).await
            }
            Action::Step { env, folder } => {
                let argv = request["argv"].as_array().into_iter().flatten().map(json::to_text).collect();
                run(argv, fill_all(env)?, folder, &request["args"]).await
            }
            Action::Files { root, tool } => {
                Files { root: root.clone(), store: host.store.clone() }
                    .call(*tool, Value::clone(&request), bounds)
                    .await
            }
            Action::Function(function) => {
                let value =
                    bounds.in_time(function(Try { request: request.clone(), idempotency_key: key.clone() })).await?;
                let mut output = Output::default();
                output.push(value.to_string().as_bytes(), bounds.max_output);
                Ok(output)
            }
            _ => Err(Failure::new(FailureKind::Tool, format!("`{}` has no implementation", self.name)).into()),
        }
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

/// Boxed, since a chain calls tools in its turn.
fn run_chain<'a>(
    chain: &'a Chain,
    cx: &'a Context,
    host: &'a Host,
    arguments: &'a Data,
    caller: Caller,
) -> BoxFuture<'a, Result<Data, Failure>> {
    Box::pin(chain.run(cx, host, arguments, caller))
}

fn call_listed<'a>(
    tools: &'a [Tool],
    name: &'a str,
    cx: Context,
    host: &'a Host,
    arguments: Data,
    caller: Caller,
) -> BoxFuture<'a, Result<Data, Failure>> {
    Box::pin(async move {
        find(&mcp::expand(&cx, host, tools).await?, name)?.call(&cx, host, "call", arguments, caller).await
    })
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

/// Keeps both ends of a long error, once no credential can be cut in two.
pub(crate) fn shortened(cx: &Context, mut error: TryError) -> TryError {
    let (TryError::Final(failure) | TryError::Transient { failure, .. } | TryError::Unanswered(failure)) = &mut error;
    cx.secrets().redact_text(&mut failure.message);
    let chars: Vec<_> = failure.message.chars().collect();
    if chars.len() > MAX_ERROR {
        let (head, tail) = (&chars[..MAX_ERROR / 2], &chars[chars.len() - MAX_ERROR / 2..]);
        failure.message = head.iter().chain(&['\n', '…', '\n']).chain(tail).collect();
    }
    error
}
