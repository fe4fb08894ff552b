//! A client for MCP servers. One starts on first use, is shared, and starts again if it has died.

mod connection;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{CallToolResponse, ErrorCode};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use serde_json::{Value, json};
use stepkeep_core::TryError;
use stepkeep_http::{Client, parse_retry_after};
use tokio::sync::{mpsc, oneshot};

use self::connection::Connection;
use crate::{Bounds, Output, failure};

/// A server that pages for ever is cut off here.
const MAX_PAGES: usize = 200;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct McpServer {
    pub name: String,
    pub transport: Transport,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Transport {
    /// `env` is all that it gets.
    Stdio {
        argv: Vec<String>,
        env: Vec<(String, String)>,
        folder: PathBuf,
    },
    Http {
        url: String,
        headers: Vec<(String, String)>,
    },
}

impl McpServer {
    /// A digest of where it is and which credentials it is given.
    pub fn identity(&self) -> String {
        stepkeep_core::json::digest(&match &self.transport {
            Transport::Stdio { argv, env, folder } => json!([argv, env, folder.to_string_lossy()]),
            Transport::Http { url, headers } => json!([url, headers]),
        })
    }
}

pub enum McpReply {
    Done(Output),
    /// Nothing is done yet. The call is to be made again with answers to `inputRequests`, and `requestState`.
    NeedsInput(Value),
}

/// A question that a server of an older revision asks in the middle of a call, and where its answer goes.
pub type Elicitation = (Value, oneshot::Sender<Value>);

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

/// Dropping it ends the servers that it started.
#[derive(Default)]
pub struct McpServers(Mutex<HashMap<McpServer, Slot>>);

// The public methods return boxed futures. An `async fn` would compile `rmcp` again in every crate that awaits it.
impl McpServers {
    /// Its tools, as the protocol describes them.
    pub fn list<'a>(
        &'a self,
        server: &'a McpServer,
        client: &'a Client,
        bounds: Bounds,
    ) -> BoxFuture<'a, Result<Value, TryError>> {
        Box::pin(self.list_tools(server, client, bounds))
    }

    /// `params` are those of `tools/call`. It is sent once, whatever happens.
    pub fn call<'a>(
        &'a self,
        server: &'a McpServer,
        client: &'a Client,
        params: Value,
        questions: mpsc::UnboundedSender<Elicitation>,
        bounds: Bounds,
    ) -> BoxFuture<'a, Result<McpReply, TryError>> {
        Box::pin(self.call_tool(server, client, params, questions, bounds))
    }

    async fn list_tools(&self, server: &McpServer, client: &Client, bounds: Bounds) -> Result<Value, TryError> {
        let connection = self.connect(server, client, bounds).await?;
        let listed = bounds.in_time(async {
            connection.service.list_all_tools_with_max_pages(MAX_PAGES).await.map_err(|error| fault(&connection, error))
        });
        Ok(json!(listed.await?.items))
    }

    async fn call_tool(
        &self,
        server: &McpServer,
        client: &Client,
        params: Value,
        questions: mpsc::UnboundedSender<Elicitation>,
        bounds: Bounds,
    ) -> Result<McpReply, TryError> {
        let has_state = params["requestState"].is_string();
        let params =
            serde_json::from_value(params).map_err(|error| failure(format!("this is no MCP call: {error}")))?;
        let connection = self.connect(server, client, bounds).await?;
        connection.expect_questions(questions);
        let called = match bounds.in_time(async { Ok(connection.service.call_tool_once(params).await) }).await? {
            // A server that has restarted since it asked no longer trusts its own state. The call begins again.
            Err(ServiceError::McpError(refusal)) if has_state && refusal.code == ErrorCode::INVALID_PARAMS => {
                return Ok(McpReply::NeedsInput(json!({})));
            }
            called => called.map_err(|error| fault(&connection, error))?,
        };
        let result = match called {
            CallToolResponse::Complete(result) => json!(result),
            CallToolResponse::InputRequired(needs) => return Ok(McpReply::NeedsInput(json!(needs))),
            _ => {
                return Err(TryError::Unanswered(
                    connection.failure("it answered with a task, which this client cannot follow"),
                ));
            }
        };
        let blocks = result["content"].as_array().into_iter().flatten().map(|block| {
            let text = block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
            text.map_or_else(
                || format!("[{} content is left out]", block["type"].as_str().unwrap_or("other")),
                String::from,
            )
        });
        let text = match (blocks.collect::<Vec<_>>().join("\n"), result.get("structuredContent")) {
            (text, Some(structured)) if text.is_empty() => structured.to_string(),
            (text, _) => text,
        };
        if result["isError"] == true {
            return Err(failure(text).into());
        }
        let mut output = Output::default();
        output.push(text.as_bytes(), bounds.max_output);
        Ok(McpReply::Done(output))
    }

    async fn connect(&self, server: &McpServer, client: &Client, bounds: Bounds) -> Result<Arc<Connection>, TryError> {
        let slot = self.0.lock().entry(server.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(connection) = slot.as_ref().filter(|connection| connection.is_alive()) {
            return Ok(connection.clone());
        }
        // No call has been sent, so this is never in doubt.
        let opened = Connection::open(server, client, bounds.timeout)
            .await
            .map_err(|failure| TryError::Transient { failure, after: None })?;
        Ok(slot.insert(Arc::new(opened)).clone())
    }
}

fn fault(connection: &Connection, error: ServiceError) -> TryError {
    match error {
        ServiceError::McpError(refusal) => TryError::Final(failure(refusal.message)),
        error => {
            connection.give_up();
            let failure = connection.failure(&error.to_string());
            match http_refusal(&error) {
                Some((status @ (401 | 403), _)) => TryError::Final(failure.with_status(Some(status))),
                Some((status, after)) => TryError::Transient { failure: failure.with_status(Some(status)), after },
                None => TryError::Unanswered(failure),
            }
        }
    }
}

/// The status of an answer which shows that the call did not happen, and the pause that it asks for.
fn http_refusal(error: &ServiceError) -> Option<(u16, Option<Duration>)> {
    let ServiceError::TransportSend(error) = error else { return None };
    match error.error.downcast_ref::<StreamableHttpError<stepkeep_http::Error>>()? {
        StreamableHttpError::AuthRequired(_) => Some((401, None)),
        StreamableHttpError::InsufficientScope(_) => Some((403, None)),
        // Without a challenge, `rmcp` gives these two only as text.
        StreamableHttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => Some((401, None)),
        StreamableHttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP 403") => Some((403, None)),
        StreamableHttpError::SessionExpired => Some((404, None)),
        StreamableHttpError::HttpStatus(answer) if answer.status == 429 => {
            Some((429, answer.retry_after.as_deref().and_then(parse_retry_after)))
        }
        _ => None,
    }
}
