//! One live connection, with the process behind it if there is one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::json;
use stepkeep_core::{Failure, format_duration, json};
use stepkeep_http::{Client, Url};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::{Child, ChildStdout};
use tokio::sync::{mpsc, oneshot};

use super::{Elicitation, McpServer, Transport};
use crate::command::{Group, Tail, drain, spawn};
use crate::failure;

/// The longest message from a server.
const MAX_LINE: u64 = 64 << 20;

pub(super) struct Connection {
    pub(super) service: RunningService<RoleClient, Handler>,
    name: String,
    /// The end of its standard error, and of all else that it wrote that is not a message.
    said: Arc<Mutex<Tail>>,
    is_broken: AtomicBool,
    _process: Option<(Child, Group)>,
}

/// Holds a way to each call that is under way.
#[derive(Default)]
pub(super) struct Handler(Mutex<Vec<mpsc::UnboundedSender<Elicitation>>>);

impl Connection {
    pub(super) async fn open(server: &McpServer, client: &Client, timeout: Duration) -> Result<Self, Failure> {
        let (said, mut process) = (Arc::<Mutex<Tail>>::default(), None);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let opening = async {
            match &server.transport {
                Transport::Stdio { argv, env, folder } => {
                    let (mut child, group) = spawn(argv, env.clone(), folder).map_err(|failure| failure.message)?;
                    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or("it has no pipes")?;
                    let ((messages, sifted), (errors, tail)) =
                        (tokio::io::duplex(64 << 10), (child.stderr.take(), said.clone()));
                    tokio::spawn(async move { drain(errors, |bytes| tail.lock().push(bytes)).await });
                    tokio::spawn(sift(stdout, sifted, said.clone()));
                    process = Some((child, group));
                    Handler::default()
                        .serve_with_lifecycle((messages, stdin), lifecycle)
                        .await
                        .map_err(|error| error.to_string())
                }
                Transport::Http { url, headers } => {
                    let client = client
                        .for_url(&Url::parse(url).map_err(|error| format!("its endpoint is not a URL: {error}"))?);
                    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    // Otherwise a call could be sent a second time without anyone's knowing.
                    config.reinit_on_expired_session = false;
                    for (name, value) in headers {
                        let header = name.parse().ok().zip(value.trim().parse().ok());
                        config.custom_headers.extend([
                            header.ok_or(format!("the header `{name}` holds a character that no header can"))?
                        ]);
                    }
                    let transport = StreamableHttpClientTransport::with_client(
                        client.map_err(|error| error.to_string())?.clone(),
                        config,
                    );
                    Handler::default()
                        .serve_with_lifecycle(transport, lifecycle)
                        .await
                        .map_err(|error| error.to_string())
                }
            }
        };
        let opened = tokio::time::timeout(timeout, opening)
            .await
            .unwrap_or_else(|_| Err(format!("it did not answer in {}", format_duration(timeout))));
        match opened {
            Ok(service) => Ok(Self {
                service,
                name: server.name.clone(),
                said,
                is_broken: AtomicBool::new(false),
                _process: process,
            }),
            Err(why) => {
                // Its last words may still be in the pipe.
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(described(&server.name, &format!("it did not start: {why}"), &said.lock()))
            }
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        !self.is_broken.load(Ordering::SeqCst) && !self.service.is_transport_closed()
    }

    /// The next call gets a new connection.
    pub(super) fn give_up(&self) {
        self.is_broken.store(true, Ordering::SeqCst);
    }

    pub(super) fn expect_questions(&self, call: mpsc::UnboundedSender<Elicitation>) {
        let mut calls = self.service.service().0.lock();
        calls.retain(|call| !call.is_closed());
        calls.push(call);
    }

    pub(super) fn failure(&self, why: &str) -> Failure {
        described(&self.name, why, &self.said.lock())
    }
}

fn described(name: &str, why: &str, said: &Tail) -> Failure {
    let said = Some(said.text()).filter(|said| !said.is_empty()).map(|said| format!("; its last output: {said}"));
    failure(format!("the MCP server `{name}`: {why}{}", said.unwrap_or_default()))
}

/// Passes messages on, and keeps anything else for an error to show.
async fn sift(stdout: ChildStdout, mut messages: DuplexStream, said: Arc<Mutex<Tail>>) -> std::io::Result<()> {
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    while (1..MAX_LINE as usize).contains(&(&mut stdout).take(MAX_LINE).read_until(b'\n', &mut line).await?) {
        if json::has_too_many_values(&line) {
            said.lock().push(format!("a message that passes the limit of {} JSON values", json::MAX_VALUES).as_bytes());
            break;
        }
        if serde_json::from_slice::<serde_json::Value>(&line).is_ok_and(|message| message["jsonrpc"] == "2.0") {
            messages.write_all(&line).await?;
        } else {
            said.lock().push(&line);
        }
        line.clear();
    }
    Ok(())
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": ProtocolVersion::V_2025_11_25,
            "capabilities": {"elicitation": {"form": {}}},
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
