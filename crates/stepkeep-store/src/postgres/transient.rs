//! What only many machines need, and no journal holds: calls for compute nodes, and shares of a limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tokio_postgres::Row;

use super::connection::Params;
use super::heartbeat::POLL_INTERVAL;
use super::values::{first_value, get, without_nul};
use super::{Db, PostgresStore};
use crate::{Result, random_name};

/// How long a call waits for a pool that has no node, since one may just be starting again.
const NODE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq)]
pub enum Called {
    Answered(String),
    /// No node that is alive serves the pool.
    Unserved,
    /// The database lost it in a crash, or three nodes in a row did.
    Lost,
}

/// A row that is deleted when this is dropped.
pub struct Transient {
    db: Arc<Db>,
    id: String,
    delete: &'static str,
}

impl Transient {
    async fn new(db: &Arc<Db>, delete: &'static str) -> Result<Self> {
        let id = random_name()?;
        let _guard = db.holdings.clean_up_lock.read().await;
        db.holdings.transients.lock().insert(id.clone());
        Ok(Self { db: db.clone(), id, delete })
    }
}

impl Drop for Transient {
    fn drop(&mut self) {
        let (db, id, delete) = (self.db.clone(), std::mem::take(&mut self.id), self.delete);
        db.holdings.transients.lock().remove(&id);
        self.db.runtime.spawn(async move { db.writes.query_once(delete, &[&id]).await });
    }
}

impl Db {
    /// For each call: whether it exists and has tries left, its result, and whether a live node serves its pool.
    pub(super) async fn results(&self, ids: &[String]) -> Result<Vec<Row>> {
        let select = "SELECT coalesce(tries <= 3, false), result, EXISTS (SELECT FROM live_owners WHERE pool = ANY (serves)) \
            FROM unnest($1::text[]) WITH ORDINALITY given (wanted, i) LEFT JOIN calls ON id = wanted ORDER BY i";
        self.reads.query(select, &[&ids]).await
    }
}

impl PostgresStore {
    /// Waits for a node to answer. If that node dies, another takes the call.
    pub async fn call(&self, pool: &str, request: &str) -> Result<Called> {
        let (db, mut last_served) = (&self.db, Instant::now());
        let call = Transient::new(db, "DELETE FROM calls WHERE id = $1").await?;
        let mut results = db.notifications.result.subscribe();
        let ask = "WITH asked AS (INSERT INTO calls (id, pool, caller, request) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING) SELECT announce('call')";
        db.writes.query(ask, &[&call.id, &without_nul(pool), &db.owner(), &request]).await?;
        loop {
            let _ = timeout(2 * POLL_INTERVAL, results.changed()).await;
            let row = self.results.ask(call.id.clone()).await?;
            let (has_tries_left, result, is_served): (bool, Option<String>, bool) =
                (get(&row, 0)?, get(&row, 1)?, get(&row, 2)?);
            if !has_tries_left {
                return Ok(Called::Lost);
            }
            if let Some(result) = result {
                return Ok(Called::Answered(result));
            }
            if is_served {
                last_served = Instant::now();
            } else if last_served.elapsed() > NODE_TIMEOUT {
                return Ok(Called::Unserved);
            }
        }
    }

    /// Makes this process a node of a pool.
    pub async fn serve(&self, pool: &str) -> Result<()> {
        self.db.holdings.serves.lock().push(without_nul(pool));
        self.db.start_heartbeat();
        self.db.renew_lease().await
    }

    /// Takes up to `limit` calls, each as its id and its request, and waits a little if there is none.
    /// `working` are those that this node has in hand.
    pub async fn take_calls(&self, pool: &str, limit: usize, working: &[String]) -> Result<Vec<(String, String)>> {
        let take = "UPDATE calls SET node = $1, tries = tries + 1 WHERE id = ANY (ARRAY(SELECT id FROM calls WHERE pool = $2 AND result IS NULL AND tries <= 3 AND id <> ALL ($3) \
              AND (node IS NULL OR node = $1 OR node NOT IN (SELECT name FROM live_owners)) AND caller IN (SELECT name FROM live_owners) \
              ORDER BY asked LIMIT $4 FOR UPDATE SKIP LOCKED)) RETURNING id, tries <= 3";
        let (mut calls, limit) = (self.db.notifications.call.subscribe(), i64::try_from(limit).unwrap_or(i64::MAX));
        let rows = self.db.writes.query(take, &[&self.db.owner(), &without_nul(pool), &working, &limit]).await?;
        if rows.is_empty() {
            let _ = timeout(POLL_INTERVAL, calls.changed()).await;
        }
        let mut ids = Vec::new();
        for row in &rows {
            let has_tries_left: bool = get(row, 1)?;
            if has_tries_left {
                ids.push(get::<&str>(row, 0)?);
            }
        }
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // The update does not return the requests: a node paused while a large one came would keep its row locked.
        let select = "SELECT id, request FROM calls WHERE id = ANY ($1) AND result IS NULL";
        let requests = self.db.reads.query(select, &[&ids]).await?;
        requests.iter().map(|row| Ok((get(row, 0)?, get(row, 1)?))).collect()
    }

    /// The first answer counts.
    pub async fn answer(&self, call: &str, result: &str) -> Result<()> {
        let answer = "WITH answered AS (UPDATE calls SET result = $2, request = '' WHERE id = $1 AND result IS NULL) SELECT announce('result')";
        self.db.writes.query(answer, &[&call, &result]).await.map(drop)
    }

    /// Waits for one of `limit` places that all processes share.
    pub async fn take_place(&self, key: &str, limit: u64) -> Result<Transient> {
        let give_back = "WITH gone AS (DELETE FROM shares WHERE id = $1) SELECT announce('share')";
        let place = Transient::new(&self.db, give_back).await?;
        self.take_share(key, &place.id, 1, limit, None).await.map(|()| place)
    }

    /// Waits until `amount` more keeps all processes within `limit` for any span of this length.
    pub async fn take_rate(&self, key: &str, amount: u64, limit: u64, span: Duration) -> Result<()> {
        self.take_share(key, &random_name()?, amount, limit, Some(span.as_secs_f64())).await
    }

    async fn take_share(&self, key: &str, id: &str, amount: u64, limit: u64, lasts: Option<f64>) -> Result<()> {
        let db = &self.db;
        let [amount, limit] = [amount, limit].map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        let mut freed = db.notifications.share.subscribe();
        let params: Params<'_> = &[&db.owner(), &db.lease_seconds(), &key, &id, &amount, &limit, &lasts];
        let take = "SELECT take_share($1, $2, $3, $4, $5, $6, $7)";
        while first_value(&db.writes.query(take, params).await?)? != Some(true) {
            let _ = timeout(2 * POLL_INTERVAL, freed.changed()).await;
        }
        Ok(())
    }
}
