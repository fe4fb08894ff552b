//! One connection, made again whenever it breaks.

use std::collections::HashMap;
use std::error::Error as _;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinSet};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Error, Row, Statement};

use super::address::Address;
use super::heartbeat::Notifications;
use super::pooler;
use crate::{Result, StoreError};

/// How long a statement waits for the database to come back, and then for its answer.
pub(super) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
const RECONNECT_DELAY: Duration = Duration::from_millis(200);

/// Plans are kept for as long as a connection lasts, and one made for a table that was empty must still
/// suit it when it is large.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; \
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed'; \
    SET idle_in_transaction_session_timeout = '60s'; SET tcp_user_timeout = '30s'; SET tcp_keepalives_idle = '10s'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Connection {
    address: Arc<Address>,
    runtime: Handle,
    /// After this long without an answer, the connection counts as broken.
    time_limit: Duration,
    /// If this is set, the connection listens for notifications and passes them here.
    notifications: Option<Arc<Notifications>>,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
}

pub(super) struct Session {
    pub(super) client: Client,
    /// The task that serves the socket. It is aborted after a timeout, or it would go on waiting for the answer.
    connection_task: AbortHandle,
    statements: Mutex<HashMap<String, Statement>>,
}

impl Connection {
    pub(super) fn new(
        address: Arc<Address>,
        runtime: Handle,
        time_limit: Duration,
        notifications: Option<Arc<Notifications>>,
    ) -> Self {
        Self { address, runtime, time_limit, notifications, session: tokio::sync::Mutex::default() }
    }

    /// For a statement that does no harm if it runs twice.
    pub(super) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let began = Instant::now();
        loop {
            match self.query_once(sql, params).await {
                Err(StoreError::Unclear(_)) if began.elapsed() < STATEMENT_TIMEOUT => {
                    tokio::time::sleep(RECONNECT_DELAY).await
                }
                result => return result,
            }
        }
    }

    /// It is sent again only if it certainly did not commit.
    pub(super) async fn query_once(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let began = Instant::now();
        loop {
            let session = self.session(began).await?;
            let ask = async {
                let statement = session.prepared(sql).await.map_err(|error| (error, false))?;
                session.client.query(&statement, params).await.map_err(|error| (error, true))
            };
            let (error, was_sent) = match tokio::time::timeout(self.time_limit, ask).await {
                Ok(Ok(rows)) => return Ok(rows),
                Ok(Err(failed)) => failed,
                Err(_) => {
                    session.connection_task.abort();
                    return Err(StoreError::Unclear(format!(
                        "PostgreSQL gave no answer in {} s",
                        self.time_limit.as_secs()
                    )));
                }
            };
            // After a fail-over, this may be the old primary.
            let is_standby = error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION);
            // Class 08 is a connection failure, and 57P a server that is shutting down or has ended the session.
            let is_broken =
                error.code().is_none_or(|code| ["08", "57P"].iter().any(|class| code.code().starts_with(class)));
            if is_broken || is_standby {
                self.session.lock().await.take_if(|current| Arc::ptr_eq(current, &session));
            }
            if is_broken && was_sent {
                return Err(StoreError::Unclear(cause(&error)));
            }
            let may_retry = is_broken || is_standby || error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED);
            if !may_retry || began.elapsed() > STATEMENT_TIMEOUT {
                return Err(self.failed(&error));
            }
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }

    /// Makes one try at each host.
    pub(super) async fn connect(&self) -> Result<Session> {
        self.on_any_host(|host| async move { self.set_up(self.open(host).await?).await }).await
    }

    /// The same, but with two connections, which can tell whether a pooler stands before the database.
    pub(super) async fn connect_unless_pooled(&self) -> Result<(Session, Session)> {
        let connect = |host| async move {
            let (one, other) = futures::try_join!(self.open(host), self.open(host))?;
            if pooler::is_pooled(&one.client, &other.client).await? {
                return Ok(None);
            }
            futures::try_join!(self.set_up(one), self.set_up(other)).map(Some)
        };
        self.on_any_host(connect).await?.ok_or_else(|| StoreError::Pooled(self.address.shown.clone()))
    }

    async fn on_any_host<T, F>(&self, connect: impl Fn(usize) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let address = &self.address;
        let (first, count) = (address.preferred.load(Ordering::Relaxed), address.hosts.len());
        let mut reasons = Vec::new();
        for host in (first..count).chain(0..first) {
            // The driver's own timeout ends with the TCP handshake, so as long again is allowed for the rest.
            let time_limit =
                address.hosts[host].get_connect_timeout().map_or(STATEMENT_TIMEOUT, |each| each.saturating_mul(2));
            match tokio::time::timeout(time_limit, connect(host)).await {
                Ok(Ok(connected)) => {
                    address.preferred.store(host, Ordering::Relaxed);
                    return Ok(connected);
                }
                Ok(Err(error)) => reasons.push((host, cause(&error))),
                Err(_) => reasons.push((host, "it gives no answer".into())),
            }
        }
        reasons.sort();
        let reason = reasons.into_iter().map(|(_, reason)| reason).collect::<Vec<_>>().join(", and ");
        Err(StoreError::Unreachable { address: address.shown.clone(), reason })
    }

    async fn open(&self, host: usize) -> Result<Session, Error> {
        let (address, notifications) = (self.address.clone(), self.notifications.clone());
        let open = async move {
            let (client, mut connection) = address.hosts[host].connect(address.tls.clone()).await?;
            let connection_task = tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                    if let (AsyncMessage::Notification(notification), Some(notifications)) = (message, &notifications) {
                        notifications.receive(notification.payload());
                    }
                }
            });
            Ok(Session { client, connection_task: connection_task.abort_handle(), statements: Mutex::default() })
        };
        // On the store's own thread, so that the socket belongs to that. The set ends the task if this is dropped.
        let mut opening = JoinSet::new();
        opening.spawn_on(open, &self.runtime);
        match opening.join_next().await {
            Some(Ok(opened)) => opened,
            // The store is being dropped, and the caller's time limit ends this.
            _ => std::future::pending().await,
        }
    }

    async fn set_up(&self, session: Session) -> Result<Session, Error> {
        let schema = &self.address.schema;
        let listen = if self.notifications.is_some() { format!("LISTEN \"{schema}\";") } else { String::new() };
        session.client.batch_execute(&format!("SET search_path = \"{schema}\"; {listen} {SETTINGS}")).await?;
        Ok(session)
    }

    /// Keeps a connection that has been made for another purpose.
    pub(super) async fn adopt(&self, session: Session) {
        *self.session.lock().await = Some(Arc::new(session));
    }

    pub(super) fn failed(&self, error: &Error) -> StoreError {
        StoreError::Failed(format!("PostgreSQL at {}: {}", self.address.shown, cause(error)))
    }

    async fn session(&self, began: Instant) -> Result<Arc<Session>> {
        let mut current = self.session.lock().await;
        loop {
            if let Some(session) = current.as_ref().filter(|session| !session.client.is_closed()) {
                return Ok(session.clone());
            }
            match self.connect().await {
                Ok(session) => *current = Some(Arc::new(session)),
                Err(error) if began.elapsed() > STATEMENT_TIMEOUT => return Err(error),
                Err(_) => tokio::time::sleep(RECONNECT_DELAY).await,
            }
        }
    }
}

impl Session {
    async fn prepared(&self, sql: &str) -> Result<Statement, Error> {
        if let Some(statement) = self.statements.lock().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql).await?;
        self.statements.lock().insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

pub(super) fn cause(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
