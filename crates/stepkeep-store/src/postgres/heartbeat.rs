//! What a process does by itself once it owns anything: it renews its lease, and listens.
//!
//! One lease covers all of its runs, so a long call keeps its run for as long as the process lives.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::Db;
use super::values::get;
use crate::Result;

/// How often the database is asked anyway, since a notification can be lost with its connection.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Notifications {
    pub(super) work: Notify,
    mail: Notify,
    pub(super) call: watch::Sender<()>,
    pub(super) result: watch::Sender<()>,
    pub(super) share: watch::Sender<()>,
    /// For each lease with mail, the highest number in its inbox.
    pub(super) newest_mail: watch::Sender<HashMap<u64, u64>>,
}

impl Notifications {
    pub(super) fn receive(&self, payload: &str) {
        match payload {
            "work" => self.work.notify_one(),
            "mail" => self.mail.notify_one(),
            "call" => self.call.send_replace(()),
            "result" => self.result.send_replace(()),
            "share" => self.share.send_replace(()),
            _ => {}
        }
    }
}

/// What this process knows that it holds. Anything else that the database lists under its name comes from a
/// statement whose answer was lost, and is released.
#[derive(Default)]
pub(super) struct Holdings {
    pub(super) leases: Mutex<HashSet<u64>>,
    /// The ids of its calls and its shares.
    pub(super) transients: Mutex<HashSet<String>>,
    pub(super) serves: Mutex<Vec<String>>,
    /// A claim holds the read lock until its lease is in `leases`. The clean-up takes the write lock, and so never
    /// releases a lease that has only just been taken.
    pub(super) clean_up_lock: tokio::sync::RwLock<()>,
}

impl Db {
    /// This process's name as an owner. One that only reads never takes it.
    pub(super) fn owner(self: &Arc<Self>) -> &str {
        self.start_heartbeat();
        &self.name
    }

    pub(super) fn start_heartbeat(self: &Arc<Self>) {
        self.heartbeat_started.call_once(|| {
            let db = self.clone();
            self.runtime.spawn(async move { tokio::join!(db.keep_renewing(), db.keep_cleaning_up(), db.watch_mail()) });
        });
    }

    pub(super) async fn renew_lease(&self) -> Result<()> {
        let beat = "INSERT INTO owners VALUES ($1, make_interval(secs => $2), clock_timestamp() + make_interval(secs => $2), $3) \
                    ON CONFLICT (name) DO UPDATE SET expires = excluded.expires, serves = excluded.serves";
        let serves = self.holdings.serves.lock().clone();
        self.heartbeat.query(beat, &[&self.name, &self.lease_seconds(), &serves]).await.map(drop)
    }

    /// Its runs can then be taken over at once.
    pub(super) async fn retire(&self) {
        if self.heartbeat_started.is_completed() {
            let retire = "WITH gone AS (DELETE FROM owners WHERE name = $1) SELECT announce('work'), announce('call')";
            let _ = timeout(Duration::from_secs(2), self.heartbeat.query_once(retire, &[&self.name])).await;
        }
    }

    pub(super) fn lease_seconds(&self) -> f64 {
        self.lease.as_secs_f64()
    }

    async fn keep_renewing(&self) {
        loop {
            let _ = self.renew_lease().await;
            sleep(self.lease / 4).await;
        }
    }

    async fn keep_cleaning_up(&self) {
        // A lost run gets an owner that is never alive, so that its next owner recovers it as after a crash.
        const CLEAN_UP: &str = "WITH \
            lost AS (UPDATE runs SET owner = '?' WHERE owner = $1 AND (number << 32) + claims <> ALL ($2)), \
            asked AS (DELETE FROM calls WHERE CASE WHEN caller = $1 THEN id <> ALL ($3) \
                ELSE caller NOT IN (SELECT name FROM owners) AND asked < now() - interval '1 minute' END), \
            shared AS (DELETE FROM shares WHERE owner = $1 AND expires IS NULL AND id <> ALL ($3)) \
            DELETE FROM owners WHERE expires < now() - lease - interval '1 hour'";
        loop {
            sleep(self.lease.min(Duration::from_secs(5))).await;
            let _guard = self.holdings.clean_up_lock.write().await;
            let leases: Vec<_> = self.holdings.leases.lock().iter().map(|token| token.cast_signed()).collect();
            let transients: Vec<_> = self.holdings.transients.lock().iter().cloned().collect();
            let _ = self.writes.query_once(CLEAN_UP, &[&self.name, &leases, &transients]).await;
        }
    }

    async fn watch_mail(&self) {
        const NEWEST: &str = "SELECT (number << 32) + claims, newest FROM runs, \
            LATERAL (SELECT number AS newest FROM inbox WHERE run = runs.number ORDER BY number DESC LIMIT 1) mail WHERE owner = $1";
        loop {
            let _ = timeout(4 * POLL_INTERVAL, self.notifications.mail.notified()).await;
            let Ok(rows) = self.reads.query(NEWEST, &[&self.name]).await else { continue };
            let number = |row, column| get::<i64>(row, column).ok().map(i64::unsigned_abs);
            let newest: HashMap<_, _> = rows.iter().filter_map(|row| number(row, 0).zip(number(row, 1))).collect();
            self.notifications.newest_mail.send_if_modified(|known| {
                let has_changed = *known != newest;
                *known = newest;
                has_changed
            });
        }
    }
}
