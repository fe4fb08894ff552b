//! One live connection, with the process behind it if there is one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, ErrorCode, ProtocolVersion, TASKS_EXTENSION_ID};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use stepkeep_core::{format_duration, json};
use stepkeep_http::{Client, Url};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::{Child, ChildStdout};
use tokio::sync::{OnceCell, mpsc, oneshot};

use super::fault::{Fault, Kind};
use super::http_client::HttpClient;
use super::{Elicitation, Transport};
use crate::http::header;
use crate::output::Tail;
use crate::program::{Group, drain};
use crate::watchdog::Stop;

/// The longest message from a server.
const MAX_LINE: u64 = 64 << 20;

/// A server that pages for ever is cut off here.
const MAX_PAGES: usize = 200;

type Service = RunningService<RoleClient, Handler>;

pub(super) struct Connection {
    pub(super) service: Service,
    /// The OAuth token that all its requests carry.
    pub(super) token: Option<String>,
    /// Whether its revision repeats some arguments in headers.
    has_headers: bool,
    /// Set once `rmcp` knows which. It learns that only from a list on this connection.
    knows_headers: OnceCell<()>,
    /// The end of its standard error, and of all else that it wrote that is not a message.
    last_output: Arc<Mutex<Tail>>,
    is_broken: AtomicBool,
    _process: Option<(Child, Group, Option<TempDir>)>,
}

/// Holds, for each call under way, the channel that takes the server's questions to it.
#[derive(Default)]
pub(super) struct Handler(Mutex<Vec<mpsc::UnboundedSender<Elicitation>>>);

impl Connection {
    pub(super) async fn open(transport: &Transport, token: Option<&str>, timeout: Duration) -> Result<Self, Fault> {
        let last_output = Arc::<Mutex<Tail>>::default();
        let probe = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let opening = async {
            match Self::start(transport, token, probe, &last_output).await {
                // Some older servers exit, or fail, at any first request but the one that they know.
                Err(Fault { kind: Kind::Unanswered | Kind::Stale, .. }) => {
                    *last_output.lock() = Tail::default();
                    Self::start(transport, token, ClientLifecycleMode::Initialize, &last_output).await
                }
                started => started,
            }
        };
        let late = |_| Err(Fault::new(Kind::Unanswered, format!("it did not answer in {}", format_duration(timeout))));
        match tokio::time::timeout(timeout, opening).await.unwrap_or_else(late) {
            Ok(connection) => Ok(connection),
            Err(fault) => {
                // Its last output may still be in the pipe.
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(with_last_output(fault.before_the_call(), &last_output.lock()))
            }
        }
    }

    async fn start(
        transport: &Transport,
        token: Option<&str>,
        lifecycle: ClientLifecycleMode,
        last_output: &Arc<Mutex<Tail>>,
    ) -> Result<Self, Fault> {
        let (service, process) = match transport {
            Transport::Stdio(program) => {
                let not_started = |why: String| Fault::new(Kind::Unavailable(None), why);
                // Runs share a server, so in a sandbox it has a folder of its own to write in.
                let scratch = program.sandbox.as_ref().map(|_| TempDir::new()).transpose();
                let scratch = scratch.map_err(|error| not_started(format!("it has no temporary folder: {error}")))?;
                let program = match &scratch {
                    Some(scratch) => program.clone().with_scratch_folder(scratch.path().into()),
                    None => program.clone(),
                };
                let (mut child, group) = program.spawn(Stop::Gently).map_err(|failure| not_started(failure.message))?;
                let pipes = child.stdin.take().zip(child.stdout.take());
                let (stdin, stdout) = pipes.ok_or_else(|| not_started("it has no pipes".into()))?;
                let (messages, forwarded) = tokio::io::duplex(64 << 10);
                let (errors, tail) = (child.stderr.take(), last_output.clone());
                tokio::spawn(async move { drain(errors, |bytes| tail.lock().push(bytes)).await });
                tokio::spawn(forward_messages(stdout, forwarded, last_output.clone()));
                (
                    Handler::default().serve_with_lifecycle((messages, stdin), lifecycle).await,
                    Some((child, group, scratch)),
                )
            }
            Transport::Http { url, headers, .. } => {
                let unfit = |why: String| Fault::new(Kind::TurnedAway, why);
                let url = Url::parse(url).map_err(|error| unfit(format!("its endpoint is not a URL: {error}")))?;
                let client = Client::for_server(&url).map_err(|error| unfit(error.to_string()))?;
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                // Otherwise a call could be sent a second time without anyone's knowing.
                config.reinit_on_expired_session = false;
                config.auth_header = token.map(String::from);
                for (name, value) in headers {
                    config.custom_headers.extend([header(name, value).map_err(|failure| unfit(failure.message))?]);
                }
                let transport = StreamableHttpClientTransport::with_client(HttpClient(client), config);
                (Handler::default().serve_with_lifecycle(transport, lifecycle).await, None)
            }
        };
        let service = service.map_err(Fault::of_start)?;
        let is_modern =
            service.peer_info().is_none_or(|info| info.protocol_version >= ProtocolVersion::STANDARD_HEADERS);
        let has_headers = process.is_none() && is_modern;
        Ok(Self {
            service,
            token: token.map(String::from),
            has_headers,
            knows_headers: OnceCell::new(),
            last_output: last_output.clone(),
            is_broken: AtomicBool::new(false),
            _process: process,
        })
    }

    pub(super) async fn list_tools(&self) -> Result<Value, Fault> {
        let listed = self.service.list_all_tools_with_max_pages(MAX_PAGES).await.map_err(Fault::of_request)?;
        let _ = self.knows_headers.set(());
        Ok(json!(listed.items))
    }

    /// A resumed run has its list from the journal.
    pub(super) async fn prepare_for_calls(&self) -> Result<(), Fault> {
        if !self.has_headers {
            return Ok(());
        }
        let list = || async { self.list_tools().await.map(drop) };
        self.knows_headers.get_or_try_init(list).await.map(drop).map_err(Fault::before_the_call)
    }

    pub(super) fn is_alive(&self) -> bool {
        !self.is_broken.load(Ordering::SeqCst) && !self.service.is_transport_closed()
    }

    /// Unless the server has answered, the next call gets a new connection.
    pub(super) fn note_fault(&self, mut fault: Fault) -> Fault {
        // A new connection reads the list of tools again.
        if self.has_headers && fault.kind == Kind::Answered(ErrorCode::HEADER_MISMATCH) {
            fault.kind = Kind::Stale;
        }
        if matches!(fault.kind, Kind::Answered(_)) {
            return fault;
        }
        self.is_broken.store(true, Ordering::SeqCst);
        with_last_output(fault, &self.last_output.lock())
    }

    pub(super) fn expect_questions(&self, call: mpsc::UnboundedSender<Elicitation>) {
        let mut calls = self.service.service().0.lock();
        calls.retain(|other| !other.is_closed() && !other.same_channel(&call));
        calls.push(call);
    }
}

fn with_last_output(mut fault: Fault, last_output: &Tail) -> Fault {
    let last_output = last_output.text();
    if !last_output.is_empty() {
        fault.why += &format!("; its last output: {last_output}");
    }
    fault
}

/// Passes messages on, and keeps anything else for an error to show.
async fn forward_messages(
    stdout: ChildStdout,
    mut messages: DuplexStream,
    last_output: Arc<Mutex<Tail>>,
) -> std::io::Result<()> {
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    loop {
        let length = (&mut stdout).take(MAX_LINE).read_until(b'\n', &mut line).await?;
        if length == 0 || length as u64 == MAX_LINE {
            break;
        }
        if json::has_too_many_values(&line) {
            last_output
                .lock()
                .push(format!("a message that passes the limit of {} JSON values", json::MAX_VALUES).as_bytes());
            break;
        }
        if serde_json::from_slice::<Value>(&line).is_ok_and(|message| message["jsonrpc"] == "2.0") {
            messages.write_all(&line).await?;
        } else {
            last_output.lock().push(&line);
        }
        line.clear();
    }
    Ok(())
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": ProtocolVersion::V_2025_11_25,
            "capabilities": {"elicitation": {"form": {}}, "extensions": {TASKS_EXTENSION_ID: {}}},
            "clientInfo": {"name": "stepkeep", "version": env!("CARGO_PKG_VERSION")},
        });
        serde_json::from_value(info).unwrap_or_default()
    }

    /// The question does not say which call it belongs to, so it is passed on only if there is just one.
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (answer, answered) = oneshot::channel();
        let calls: Vec<_> = self.0.lock().iter().filter(|call| !call.is_closed()).cloned().collect();
        let is_asked = matches!(&calls[..], [only] if only.send((json!(request), answer)).is_ok());
        let result = if is_asked { answered.await.ok() } else { None };
        serde_json::from_value(result.unwrap_or(json!({"action": "cancel"})))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}
