//! One try at a tool: its templates are filled, and its output becomes a value.

use std::path::PathBuf;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::Value;
use stepkeep_core::{Data, Failure, FailureKind, Secrets, TryError, json};
use stepkeep_engine::{Context, Try};
use stepkeep_expr::{Names, Template};
use stepkeep_tools::{Bounds, Command, FileTool, Files, HttpCall, Output};

use super::{Action, TokenFile, Tool};
use crate::Host;

/// How many characters of a tool's own words a failure keeps.
const MAX_ERROR: usize = 2000;

impl Tool {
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

    /// Where a call goes and with which credentials, for the cache to tell calls apart by.
    pub(super) fn destination(&self, cx: &Context, arguments: &Data) -> Option<Value> {
        let names = Names::default().in_run(cx.run()).with("args", arguments);
        let (place, words, pairs) = match &self.action {
            Action::Http { method, endpoint, headers, token } => {
                let token = token.as_ref().map(TokenFile::read).transpose().ok()?;
                (format!("{method} {token:?}"), std::slice::from_ref(endpoint), &headers[..])
            }
            Action::Command { argv, env, folder } => (folder.display().to_string(), &argv[..], &env[..]),
            Action::Files { root, .. } => (root.display().to_string(), &[][..], &[][..]),
            Action::McpTool { server, name } => (format!("{name} {}", server.as_ref()?.identity()), &[][..], &[][..]),
            Action::Function(_) | Action::Step { .. } | Action::Unbound => Default::default(),
            Action::Chain(_) | Action::McpServer(_) | Action::Listed(_) | Action::Child(_) | Action::Message(_) => {
                Default::default()
            }
        };
        let filled =
            words.iter().chain(pairs.iter().map(|(_, value)| value)).map(|template| template.text(&names).ok());
        Some(serde_json::json!([place, filled.collect::<Option<Vec<_>>>()?, self.parse, self.max_output]))
    }

    pub(super) async fn send(
        &self,
        cx: &Context,
        host: &Host,
        attempt: Try,
        bounds: Bounds,
    ) -> Result<Output, TryError> {
        let Try { request, idempotency_key } = attempt;
        // A hook may have rewritten them since the first check.
        self.check(&request)?;
        let names = Names::default().in_run(cx.run()).with("args", &request);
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
            Box::pin(Command { argv, env, folder: folder.clone(), stdin: format!("{arguments}\n") }.run(bounds))
        };
        match &self.action {
            Action::Http { method, endpoint, headers, token } => {
                let mut arguments = request.as_object().cloned().unwrap_or_default();
                let in_endpoint = |name: &String| {
                    endpoint.paths().iter().any(|path| path.root == "args" && path.keys.first() == Some(name))
                };
                arguments.retain(|name, _| !in_endpoint(name));
                let mut sent = vec![("idempotency-key".into(), utf8_percent_encode(&key, CONTROLS).to_string())];
                sent.extend(fill_all(headers)?);
                let mut current = Secrets::default();
                if let Some(file) = token {
                    let token = file.read()?;
                    current.add(&file.path.display().to_string(), &token);
                    sent.push((file.header.into(), format!("{}{token}", file.prefix)));
                }
                let call = HttpCall { method: method.clone(), url: fill(endpoint)?, headers: sent, arguments };
                match Box::pin(call.send(&host.client, bounds)).await {
                    // It may be newer than the one that the run knows as a credential.
                    Ok(output) if token.is_some() => Ok(output.redacted(&current)),
                    sent => sent.map_err(|error| shorten(&current, error, usize::MAX)),
                }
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
            // `call` sees to these, which are more or less than one try.
            Action::Chain(_)
            | Action::McpServer(_)
            | Action::McpTool { .. }
            | Action::Listed(_)
            | Action::Child(_)
            | Action::Message(_)
            | Action::Unbound => {
                Err(Failure::new(FailureKind::Tool, format!("`{}` has no implementation", self.name)).into())
            }
        }
    }
}

/// Keeps both ends of a long error, once no credential can be cut in two.
pub(crate) fn shortened(cx: &Context, error: TryError) -> TryError {
    shorten(cx.secrets(), error, MAX_ERROR)
}

fn shorten(secrets: &Secrets, mut error: TryError, most: usize) -> TryError {
    let (TryError::Final(failure) | TryError::Transient { failure, .. } | TryError::Unanswered(failure)) = &mut error;
    secrets.redact_text(&mut failure.message);
    let chars: Vec<_> = failure.message.chars().collect();
    if chars.len() > most {
        let (head, tail) = (&chars[..most / 2], &chars[chars.len() - most / 2..]);
        failure.message = head.iter().chain(&['\n', '…', '\n']).chain(tail).collect();
    }
    error
}
