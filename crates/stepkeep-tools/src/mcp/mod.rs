//! A client for MCP servers. One starts on first use, is shared, and starts again if it has died.

mod connection;
mod fault;
mod http_client;
mod login;
mod result;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{CallToolResponse, ErrorCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stepkeep_core::{Secrets, TryError};
use stepkeep_http::{Client, Url};
use tokio::sync::{mpsc, oneshot};

use self::connection::Connection;
use self::fault::{Fault, Kind};
pub use self::login::{LoginError, LoginOptions, Logins, PendingLogin};
pub use self::result::McpResult;
use crate::{Bounds, ClientCredentials, Program, Tokens, failure};

/// A server that is not shared is stopped after one to two of these without a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct McpServer {
    pub name: String,
    pub transport: Transport,
    /// Otherwise it has values of one run or one user, and there may be any number like it.
    pub is_shared: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Transport {
    Stdio(Program),
    /// With neither `oauth` nor an `Authorization` header, a login for the URL is used if there is one.
    Http {
        url: String,
        headers: Vec<(String, String)>,
        oauth: Option<ClientCredentials>,
    },
}

impl McpServer {
    /// A digest of where it is and which credentials it is given.
    pub fn identity(&self) -> String {
        stepkeep_core::json::digest(&match &self.transport {
            Transport::Stdio(Program { argv, env, folder, .. }) => json!([argv, env, folder.to_string_lossy()]),
            Transport::Http { url, headers, oauth: None } => json!([url, headers]),
            Transport::Http { url, headers, oauth: Some(oauth) } => json!([url, headers, oauth.identity()]),
        })
    }

    /// Its URL, if it has no credential of its own.
    fn url_for_login(&self) -> Option<&str> {
        let Transport::Http { url, headers, oauth: None } = &self.transport else { return None };
        headers.iter().all(|(name, _)| !name.eq_ignore_ascii_case("authorization")).then_some(url)
    }
}

pub enum McpReply {
    Done(McpResult),
    /// Nothing is done yet. The call is to be made again with answers to `inputRequests`, and `requestState`.
    NeedsInput(Value),
    /// The server is at work on it, or has been. This is the task as the protocol describes it, less any result.
    Task(Value),
}

/// A question that a server of an older revision asks in the middle of a call, and where its answer goes.
pub type Elicitation = (Value, oneshot::Sender<Value>);

enum Request {
    List,
    Call(Value, mpsc::UnboundedSender<Elicitation>),
    GetTask(Value),
    UpdateTask(Value),
}

#[derive(Default)]
struct Slot {
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// The one that the server has named.
    token_url: tokio::sync::OnceCell<String>,
    was_used: AtomicBool,
}

type Slots = Mutex<HashMap<McpServer, Arc<Slot>>>;

/// Dropping it ends the servers that it started.
pub struct McpServers {
    client: Arc<Client>,
    tokens: Tokens,
    logins: Logins,
    slots: Arc<Slots>,
}

// The public methods return boxed futures. An `async fn` would compile `rmcp` again in every crate that awaits it.
impl McpServers {
    pub fn new(client: Arc<Client>, logins: Logins) -> Self {
        Self { client, tokens: Tokens::default(), logins, slots: Arc::default() }
    }

    /// Its tools, as the protocol describes them.
    pub fn list<'a>(&'a self, server: &'a McpServer, bounds: Bounds) -> BoxFuture<'a, Result<Value, TryError>> {
        Box::pin(self.request(server, Request::List, bounds))
    }

    /// `params` are those of `tools/call`. It is sent again only if the server has turned it away.
    pub fn call<'a>(
        &'a self,
        server: &'a McpServer,
        params: Value,
        questions: mpsc::UnboundedSender<Elicitation>,
        bounds: Bounds,
    ) -> BoxFuture<'a, Result<McpReply, TryError>> {
        Box::pin(async move {
            let result = self.request(server, Request::Call(params, questions), bounds).await?;
            Ok(match result["resultType"].as_str() {
                Some("input_required") => McpReply::NeedsInput(result),
                Some("task") => McpReply::Task(result),
                _ => McpReply::Done(McpResult::read(&result)?),
            })
        })
    }

    /// Asks how a task stands, after giving it `answers` if there are any. An error says nothing of the task itself.
    pub fn poll<'a>(
        &'a self,
        server: &'a McpServer,
        id: &'a str,
        answers: Value,
        bounds: Bounds,
    ) -> BoxFuture<'a, Result<McpReply, TryError>> {
        Box::pin(async move {
            if !answers.is_null() {
                self.request(server, Request::UpdateTask(json!({"taskId": id, "inputResponses": answers})), bounds)
                    .await?;
            }
            let task = self.request(server, Request::GetTask(json!({"taskId": id})), bounds).await?;
            Ok(match task.get("result").map(McpResult::read) {
                Some(Ok(result)) => McpReply::Done(result),
                Some(Err(failure)) => {
                    McpReply::Task(json!({"status": "failed", "error": {"message": failure.message}}))
                }
                None => McpReply::Task(task),
            })
        })
    }

    fn slot(&self, server: &McpServer) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        let slot = slots.entry(server.clone()).or_insert_with(|| {
            if !server.is_shared {
                tokio::spawn(stop_when_idle(Arc::downgrade(&self.slots), server.clone()));
            }
            Arc::default()
        });
        slot.was_used.store(true, Ordering::Relaxed);
        slot.clone()
    }

    async fn request(&self, server: &McpServer, request: Request, bounds: Bounds) -> Result<Value, TryError> {
        let slot = self.slot(server);
        let mut token = self.token(server, &slot, None, bounds).await?;
        let mut result = send(server, &slot, token.as_deref(), &request, bounds).await?;
        let mut secrets = Secrets::default();
        secrets.add("token", token.as_deref().unwrap_or_default());
        if let Err(fault) = &result {
            let is_token_refused = fault.status == Some(401) && token.is_some();
            if is_token_refused {
                token = self.token(server, &slot, token.as_deref(), bounds).await?;
                secrets.add("token", token.as_deref().unwrap_or_default());
            }
            if fault.kind == Kind::Stale || (is_token_refused && token.is_some()) {
                result = send(server, &slot, token.as_deref(), &request, bounds).await?;
            }
        }
        match result {
            Ok(result) => {
                let mut result = Arc::new(result);
                secrets.redact(&mut result);
                Ok(Arc::unwrap_or_clone(result))
            }
            Err(fault) => {
                let mut message = describe(server, &fault);
                secrets.redact_text(&mut message);
                Err(fault.to_error(failure(message)))
            }
        }
    }

    async fn token(
        &self,
        server: &McpServer,
        slot: &Slot,
        refused: Option<&str>,
        bounds: Bounds,
    ) -> Result<Option<String>, TryError> {
        let unavailable = |error: LoginError| {
            let failure = failure(format!("the MCP server `{}`: {error}", server.name));
            TryError::Transient { failure, after: None }
        };
        if let Some(url) = server.url_for_login() {
            return self.logins.token(url, refused).await.map_err(unavailable);
        }
        let Transport::Http { url, oauth: Some(oauth), .. } = &server.transport else { return Ok(None) };
        let mut oauth = oauth.clone();
        if oauth.token_url.is_empty() {
            let find = || self.logins.token_url_of(url);
            oauth.token_url = slot.token_url.get_or_try_init(find).await.map_err(unavailable)?.clone();
            oauth.fields.push(("resource".into(), url.clone()));
        }
        self.tokens.get(&oauth, refused, &self.client, bounds.timeout).await.map(Some)
    }
}

async fn stop_when_idle(slots: Weak<Slots>, server: McpServer) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT).await;
        let Some(slots) = slots.upgrade() else { return };
        let mut slots = slots.lock();
        // A request under way holds its slot.
        let is_in_use = |slot: &Arc<Slot>| slot.was_used.swap(false, Ordering::Relaxed) || Arc::strong_count(slot) > 1;
        if !slots.get(&server).is_some_and(is_in_use) {
            slots.remove(&server);
            return;
        }
    }
}

/// The outer error is a timeout of the request itself.
async fn send(
    server: &McpServer,
    slot: &Slot,
    token: Option<&str>,
    request: &Request,
    bounds: Bounds,
) -> Result<Result<Value, Fault>, TryError> {
    let connection = match connect(server, slot, token, bounds).await {
        Ok(connection) => connection,
        Err(fault) => return Ok(Err(fault)),
    };
    if let Request::Call(..) = request {
        let late = |_| Err(Fault::new(Kind::Unavailable(None), "it did not list its tools in time"));
        if let Err(fault) =
            tokio::time::timeout(bounds.timeout, connection.prepare_for_calls()).await.unwrap_or_else(late)
        {
            return Ok(Err(connection.note_fault(fault)));
        }
    }
    bounds
        .in_time(async { Ok(exchange(&connection, request).await.map_err(|fault| connection.note_fault(fault))) })
        .await
}

async fn connect(
    server: &McpServer,
    slot: &Slot,
    token: Option<&str>,
    bounds: Bounds,
) -> Result<Arc<Connection>, Fault> {
    let mut current = slot.connection.lock().await;
    match &*current {
        Some(connection) if connection.is_alive() && connection.token.as_deref() == token => Ok(connection.clone()),
        _ => Ok(current.insert(Arc::new(Connection::open(&server.transport, token, bounds.timeout).await?)).clone()),
    }
}

async fn exchange(connection: &Connection, request: &Request) -> Result<Value, Fault> {
    let service = &connection.service;
    match request {
        Request::List => connection.list_tools().await,
        Request::GetTask(params) => Ok(json!(service.get_task(typed(params)?).await.map_err(Fault::of_request)?)),
        Request::UpdateTask(params) => Ok(json!(service.update_task(typed(params)?).await.map_err(Fault::of_request)?)),
        Request::Call(params, questions) => {
            connection.expect_questions(questions.clone());
            match service.call_tool_once(typed(params)?).await.map_err(Fault::of_request) {
                Ok(CallToolResponse::Complete(result)) => Ok(json!(result)),
                Ok(CallToolResponse::InputRequired(needs)) => Ok(json!(needs)),
                Ok(CallToolResponse::Task(task)) => Ok(json!(task)),
                Ok(_) => Err(Fault::new(Kind::Unanswered, "it answered in a way that this client does not know")),
                // A server that has restarted since it asked no longer trusts its own state. The call begins again.
                Err(fault)
                    if fault.kind == Kind::Answered(ErrorCode::INVALID_PARAMS)
                        && params["requestState"].is_string() =>
                {
                    Ok(json!({"resultType": "input_required"}))
                }
                Err(fault) => Err(fault),
            }
        }
    }
}

fn typed<T: DeserializeOwned>(params: &Value) -> Result<T, Fault> {
    T::deserialize(params).map_err(|_| Fault::new(Kind::TurnedAway, "its arguments must be a map"))
}

fn describe(server: &McpServer, fault: &Fault) -> String {
    let next_move = match (&fault.kind, server.url_for_login()) {
        // These are the tool's own words.
        (Kind::Answered(_), _) => return fault.why.clone(),
        (Kind::Unauthorized(scope), Some(url)) => {
            let scope =
                scope.as_ref().map(|scope| format!(" --scope '{}'", scope.replace('\'', ""))).unwrap_or_default();
            format!("; if it uses OAuth, sign in with `stepkeep login {}{scope}`", shown(url))
        }
        (Kind::Unauthorized(Some(scope)), None) => format!("; it wants the scope `{scope}`"),
        _ => String::new(),
    };
    format!("the MCP server `{}`: {}{next_move}", server.name, fault.why)
}

/// Some servers have a credential in their path, so only a path of short words is shown.
fn shown(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) if url.path().split('/').all(|word| word.len() < Secrets::MIN_LEN) => {
            format!("{}{}", url.origin().ascii_serialization(), url.path())
        }
        _ => "URL".into(),
    }
}
