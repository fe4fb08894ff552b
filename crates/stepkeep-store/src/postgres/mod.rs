//! The PostgreSQL store: one schema, shared by processes on any number of machines.
//!
//! It has a thread of its own, so that a busy process still renews its lease, and three connections:
//! one for reads, one for changes, and one for the lease and for listening.

mod address;
mod attachments;
mod batcher;
mod connection;
mod conversations;
mod families;
mod heartbeat;
mod import;
mod index;
mod items;
mod ledger;
mod pooler;
mod reads;
mod schema;
mod tls;
mod transient;
mod values;
mod writes;

use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use stepkeep_core::{Env, Record, Status, Timestamp};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_postgres::Row;

use self::address::Address;
pub use self::address::without_password;
use self::batcher::Batcher;
use self::connection::{Connection, STATEMENT_TIMEOUT};
use self::heartbeat::{Holdings, Notifications, POLL_INTERVAL};
use self::reads::Page;
pub use self::transient::{Called, Transient};
use self::values::{first_value, get, without_nul};
use self::writes::{Append, Creation};
use crate::{
    Amendment, Appended, Attachments, Batch, Cached, Claim, Conversations, DueQuery, Families, Filter, Header, Index,
    Items, Lease, Ledger, Mail, Owner, Posted, Request, Result, Store, StoreError, Summary, Taken, owner_name,
};

/// How often a slow append is followed by an empty one, to prove that the lease still holds.
const MAX_RENEWALS: usize = 3;

pub struct PostgresStore {
    db: Arc<Db>,
    creates: Batcher<Creation, bool>,
    claims: Batcher<(String, bool), Option<Claim>>,
    appends: Batcher<Append, i64>,
    summaries: Batcher<String, Option<Row>>,
    checkpoints: Batcher<String, Option<Row>>,
    inboxes: Batcher<String, Option<Row>>,
    pages: Batcher<Page, Option<Vec<Row>>>,
    results: Batcher<String, Row>,
    /// Taken only by `drop`.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Db {
    address: Arc<Address>,
    runtime: Handle,
    name: String,
    lease: Duration,
    reads: Connection,
    writes: Connection,
    heartbeat: Connection,
    heartbeat_started: Once,
    notifications: Arc<Notifications>,
    holdings: Holdings,
}

impl PostgresStore {
    /// How long a process may be silent before its runs are taken over.
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(15);

    /// It opens no connection until [`PostgresStore::connect`].
    pub fn new(url: &str, lease: Duration, env: &Env) -> Result<Self> {
        let failed = |error: std::io::Error| StoreError::Failed(error.to_string());
        let address = Arc::new(Address::parse(url, env)?);
        let name = owner_name()?;
        let notifications = Arc::<Notifications>::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let connection = |time_limit, notifications| {
            Connection::new(address.clone(), runtime.handle().clone(), time_limit, notifications)
        };
        let heartbeat =
            connection((lease / 2).clamp(Duration::from_secs(1), STATEMENT_TIMEOUT), Some(notifications.clone()));
        let (reads, writes) = (connection(STATEMENT_TIMEOUT, None), connection(STATEMENT_TIMEOUT, None));
        let db = Arc::new(Db {
            address,
            runtime: runtime.handle().clone(),
            name,
            lease,
            reads,
            writes,
            heartbeat,
            heartbeat_started: Once::new(),
            notifications,
            holdings: Holdings::default(),
        });
        let (end, ended) = oneshot::channel();
        let retiring = db.clone();
        let serve = move || {
            runtime.block_on(async {
                let _ = ended.await;
                retiring.retire().await;
            });
            runtime.shutdown_background();
        };
        Ok(Self {
            creates: Batcher::new(&db, |db, runs| Box::pin(db.create(runs))),
            claims: Batcher::new(&db, |db, ids| Box::pin(db.claim(ids))),
            appends: Batcher::new(&db, |db, batches| Box::pin(db.append(batches))),
            summaries: Batcher::new(&db, |db, ids| Box::pin(db.summaries(ids))),
            checkpoints: Batcher::new(&db, |db, ids| Box::pin(db.checkpoints(ids))),
            inboxes: Batcher::new(&db, |db, ids| Box::pin(db.inboxes(ids))),
            pages: Batcher::new(&db, |db, pages| Box::pin(db.pages(pages))),
            results: Batcher::new(&db, |db, ids| Box::pin(db.results(ids))),
            thread: Some((end, std::thread::Builder::new().name("store".into()).spawn(serve).map_err(failed)?)),
            db,
        })
    }

    /// Blocks until the schema is there, in the current format. Unlike later calls, it tries to connect only once.
    pub fn connect(&self) -> Result<()> {
        let db = self.db.clone();
        let (done, result) = std::sync::mpsc::channel();
        self.db.runtime.spawn(async move { done.send(db.migrate().await) });
        result.recv().unwrap_or_else(|_| Err(StoreError::Failed("its thread has ended".into())))
    }

    /// Ends this process's lease now, as dropping the store does, for a process that is about to exit.
    pub async fn retire(&self) {
        self.db.retire().await;
    }

    fn forget_lease(&self, lease: &Lease) {
        self.db.holdings.leases.lock().remove(&lease.token);
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            let _ = thread.join();
        }
    }
}

fn found<T>(id: &str, found: Option<T>) -> Result<T> {
    found.ok_or_else(|| StoreError::NoSuchRun(id.into()))
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, header: Header, first: Record) -> Result<bool> {
        self.creates.ask(Creation::new(header, &first)?).await
    }

    async fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        self.db.start_heartbeat();
        found(id, self.claims.ask((without_nul(id), revive)).await?)
    }

    async fn claim_due(&self, due: DueQuery) -> Result<Vec<Taken>> {
        self.db.start_heartbeat();
        self.db.claim_due(&due).await
    }

    async fn await_work(&self, _idle_for: Duration) {
        let _ = tokio::time::timeout(POLL_INTERVAL, self.db.notifications.work.notified()).await;
    }

    async fn append(&self, lease: &Lease, batch: &Batch) -> Result<Appended> {
        let (mut asked, end) = (Instant::now(), batch.after + batch.records.len() as u64);
        let mut appended = Append::outcome(self.appends.ask(Append::new(lease, batch)?).await?, lease, batch.after);
        // After an append, at least half of the lease's time is left. If the answer took longer than that, as in a
        // process that was paused, the lease may be lost. The caller must not send anything until it is confirmed.
        for _ in 0..MAX_RENEWALS {
            if !matches!(appended, Ok(Appended::Kept { .. })) || asked.elapsed() <= self.db.lease / 2 {
                break;
            }
            asked = Instant::now();
            let nothing = Append::new(lease, &Batch { after: end, ..Batch::default() })?;
            appended = Append::outcome(self.appends.ask(nothing).await?, lease, end);
        }
        if matches!(appended, Ok(Appended::Released) | Err(StoreError::Fenced(_))) {
            self.forget_lease(lease);
        }
        appended
    }

    async fn amend(&self, id: &str, amendment: Amendment) -> Result<bool> {
        found(id, self.db.amend(id, &amendment).await?)
    }

    async fn abandon(&self, lease: &Lease) -> Result<()> {
        let abandon = "UPDATE runs SET owner = NULL, status = 'queued' \
            WHERE number = $1::bigint >> 32 AND claims = $1 & 4294967295 AND status || '' = 'running' RETURNING announce('work')";
        let abandoned = self.db.writes.query(abandon, &[&lease.token.cast_signed()]).await;
        // If that has failed, the run is given up as soon as the database is back.
        self.forget_lease(lease);
        if abandoned?.is_empty() { Err(StoreError::Fenced(lease.run.clone())) } else { Ok(()) }
    }

    async fn post(&self, id: &str, mail: Mail) -> Result<Posted> {
        let decides = if let Request::Decide { gate, .. } = mail.request { Some(i64::from(gate.0)) } else { None };
        let (encoded, cancels) = (crate::codec::encode_mail(&mail), mail.request.cancels());
        let post = "SELECT post($1, $2, $3, $4)";
        let rows = self.db.writes.query_once(post, &[&without_nul(id), &encoded, &decides, &cancels]).await?;
        match first_value(&rows)? {
            Some("accepted") => Ok(Posted::Accepted),
            Some("closed") => Ok(Posted::GateClosed),
            Some("ended") => Ok(Posted::RunEnded),
            _ => Err(StoreError::NoSuchRun(id.into())),
        }
    }

    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        reads::inbox(id, &found(id, self.inboxes.ask(without_nul(id)).await?)?)
    }

    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()> {
        let mut newest = self.db.notifications.newest_mail.subscribe();
        let _ = newest.wait_for(|newest| newest.get(&lease.token).is_some_and(|newest| *newest > after)).await;
        Ok(())
    }

    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let page = Page {
            id: without_nul(id),
            after: u32::try_from(after).unwrap_or(u32::MAX).into(),
            limit: limit.try_into().unwrap_or(i64::MAX),
        };
        reads::records(id, after, limit, &found(id, self.pages.ask(page).await?)?)
    }

    async fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        get(&found(id, self.checkpoints.ask(without_nul(id)).await?)?, 1)
    }

    async fn summary(&self, id: &str) -> Result<Summary> {
        reads::summary(&found(id, self.summaries.ask(without_nul(id)).await?)?)
    }

    async fn list(&self, filter: Filter) -> Result<Vec<Summary>> {
        self.db.list(&filter).await
    }

    async fn count(&self, status: Status) -> Result<u64> {
        let count = self.db.reads.query("SELECT count(*) FROM runs WHERE status = $1", &[&status.name()]).await?;
        Ok(first_value(&count)?.map_or(0, i64::unsigned_abs))
    }

    async fn backlog(&self) -> Result<u64> {
        let select = "SELECT (SELECT count(*) FROM runs WHERE status = 'queued') \
                      + (SELECT count(*) FROM runs WHERE place = 'behind')";
        Ok(first_value(&self.db.reads.query(select, &[]).await?)?.map_or(0, i64::unsigned_abs))
    }

    async fn last_end_number(&self, flow: &str) -> Result<u64> {
        let select = "SELECT max(end_number) FROM runs WHERE flow = $1 AND end_number IS NOT NULL";
        Ok(first_value(&self.db.reads.query(select, &[&without_nul(flow)]).await?)?.map_or(0, i64::unsigned_abs))
    }

    async fn owners(&self) -> Result<Vec<Owner>> {
        let select = "SELECT name, ARRAY(SELECT id FROM runs WHERE owner = name COLLATE \"C\" ORDER BY number + 0), serves FROM live_owners ORDER BY name";
        let read = |row| Ok(Owner { name: get(row, 0)?, runs: get(row, 1)?, serves: get(row, 2)? });
        self.db.reads.query(select, &[]).await?.iter().map(read).collect()
    }

    async fn cache_put(&self, id: &str, key: &str, cached: Cached) -> Result<()> {
        let keep = "WITH expired AS (DELETE FROM cache WHERE expires <= $3 AND key <> $1) \
            INSERT INTO cache SELECT $1, number, $3, $4, $5 FROM runs WHERE id = $2 ON CONFLICT (key) \
            DO UPDATE SET (run, made, expires, json) = (excluded.run, excluded.made, excluded.expires, excluded.json)";
        let (made, expires) = (cached.made.millis(), cached.expires.millis());
        let json = cached.value.to_string();
        self.db.writes.query(keep, &[&key, &without_nul(id), &made, &expires, &json]).await.map(drop)
    }

    async fn cache_get(&self, key: &str) -> Result<Option<Cached>> {
        let rows = self.db.reads.query("SELECT json, made, expires FROM cache WHERE key = $1", &[&key]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let [made, expires] = [get(row, 1)?, get(row, 2)?].map(Timestamp::from_millis);
        Ok(serde_json::from_str(get(row, 0)?).ok().map(|value| Cached { value, made, expires }))
    }

    async fn remove(&self, id: &str) -> Result<bool> {
        found(id, first_value(&self.db.writes.query_once("SELECT remove($1)", &[&without_nul(id)]).await?)?)
    }

    /// Autovacuum gives the space back.
    async fn compact(&self) -> Result<()> {
        let stray_mail = "DELETE FROM inbox WHERE NOT EXISTS (SELECT FROM runs WHERE runs.number = inbox.run)";
        self.db.writes.query(stray_mail, &[]).await.map(drop)
    }

    fn conversations(&self) -> &dyn Conversations {
        self
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    fn families(&self) -> &dyn Families {
        self
    }

    fn index(&self) -> &dyn Index {
        self
    }

    fn attachments(&self) -> &dyn Attachments {
        self
    }

    fn items(&self) -> &dyn Items {
        self
    }
}
