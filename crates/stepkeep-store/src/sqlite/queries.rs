//! The store's operations in SQL. The writer or a reader supplies the transaction.

use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use stepkeep_core::{Record, Status, Timestamp};

use super::Fault;
use super::owner::Owners;
use crate::codec::{self, Encoded};
use crate::conversations::topic_key;
use crate::{
    Appended, Batch, Cached, Claim, Created, Header, Lease, Mail, Posted, Release, Request, StoreError, Taken,
};

type Result<T> = std::result::Result<T, Fault>;

const LAST_SEQ: i64 = u32::MAX as i64;

pub(super) struct Db {
    pub(super) connection: Connection,
    pub(super) owners: Arc<Owners>,
    pub(super) path: PathBuf,
}

struct RunRow {
    number: Number,
    status: Status,
    owner: Option<String>,
    claims: i64,
    flow: String,
    needs: String,
    topic: Option<String>,
    place: Option<String>,
}

impl RunRow {
    fn is(&self, place: &str) -> bool {
        self.place.as_deref() == Some(place)
    }
}

/// A run's key in the tables.
type Number = i64;

fn position(run: Number, seq: u64) -> i64 {
    (run << 32) + i64::try_from(seq).unwrap_or(LAST_SEQ).min(LAST_SEQ)
}

/// The token includes the run's number, so a lease never fits a later run of the same id.
fn lease(id: &str, run: Number, claims: i64) -> Lease {
    Lease { run: id.into(), token: position(run, claims.unsigned_abs()).unsigned_abs() }
}

pub(super) fn status(row: &Row<'_>, column: usize) -> rusqlite::Result<Status> {
    Status::from_name(row.get_ref(column)?.as_str()?).ok_or(rusqlite::Error::InvalidColumnIndex(column))
}

pub(super) fn limit(limit: Option<usize>) -> i64 {
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(i64::MAX)
}

pub(super) fn failed(error: impl ToString) -> StoreError {
    StoreError::Failed(error.to_string())
}

impl Db {
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    fn run(&self, id: &str) -> Result<RunRow> {
        let row = self.one(
            "SELECT number, status, owner, claims, needs, topic, place, flow FROM runs WHERE id = ?",
            [id],
            |row| {
                Ok(RunRow {
                    number: row.get(0)?,
                    status: status(row, 1)?,
                    owner: row.get(2)?,
                    claims: row.get(3)?,
                    needs: row.get(4)?,
                    topic: row.get(5)?,
                    place: row.get(6)?,
                    flow: row.get(7)?,
                })
            },
        )?;
        Ok(row.ok_or_else(|| StoreError::NoSuchRun(id.into()))?)
    }

    /// The run that a lease is good for, and the seq of its last record.
    fn leased(&self, lease: &Lease) -> Result<(Number, u64)> {
        let token = lease.token.cast_signed();
        let select = "SELECT (SELECT max(position) FROM journal WHERE position < (?1 + 1) << 32) \
                      FROM runs WHERE number = ?1 AND claims = ?2 AND owner IS NOT NULL";
        match self.one(select, [token >> 32, token & LAST_SEQ], |row| row.get::<_, Option<i64>>(0))? {
            Some(last) => Ok((token >> 32, (last.unwrap_or(0) - position(token >> 32, 0)).try_into().unwrap_or(0))),
            None => self.run(&lease.run).and(Err(StoreError::Fenced(lease.run.clone()).into())),
        }
    }

    pub(super) fn holder(&self, topic: &str) -> Result<Option<String>> {
        self.one("SELECT id FROM runs WHERE topic = ? AND place = 'holds'", [topic], |row| row.get(0))
    }

    pub(super) fn create(&self, header: &Header, first: &Encoded, claim: bool) -> Result<Created> {
        let Header { id, flow, needs, .. } = header;
        let topic = header.topic.as_ref().map(topic_key);
        let place = match &topic {
            None => None,
            Some(topic) if self.holder(topic)?.is_none() => Some("holds"),
            Some(_) => Some("behind"),
        };
        let (status, owner) = match place {
            Some("behind") => ("waiting", None),
            _ if claim => ("running", Some(self.owners.own_name()?)),
            _ => ("queued", None),
        };
        let insert = "INSERT OR IGNORE INTO runs (id, flow, needs, status, created, topic, place, owner, claims) \
                      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let row = params![id, flow, needs, status, first.time.millis(), topic, place, owner, owner.is_some()];
        if self.execute(insert, row)? == 0 {
            return Ok(Created::IdTaken);
        }
        let run = self.connection.last_insert_rowid();
        self.insert(run, first)?;
        let taken = Taken { lease: lease(id, run, 1), recovered: false, flow: flow.clone(), needs: needs.clone() };
        Ok(Created::New(owner.is_some().then_some(taken)))
    }

    pub(super) fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        let mut run = self.run(id)?;
        if run.status.has_ended() && !revive {
            return Ok(Claim::Ended);
        }
        // A run that is revived needs its topic again.
        if let Some(topic) = &run.topic
            && (run.is("behind") || run.status.has_ended())
        {
            if let Some(holder) = self.holder(topic)? {
                return Ok(Claim::Behind(holder));
            }
            self.execute("UPDATE runs SET place = 'holds' WHERE number = ?", [run.number])?;
        }
        if let Some(owner) = &run.owner {
            if self.owners.is_alive(owner) {
                return Ok(Claim::Held);
            }
            self.owners.forget(owner);
        }
        run.claims += 1;
        let update =
            "UPDATE runs SET status = 'running', ended = NULL, wake_at = NULL, owner = ?, claims = ? WHERE number = ?";
        self.execute(update, params![self.owners.own_name()?, run.claims, run.number])?;
        let lease = lease(id, run.number, run.claims);
        Ok(Claim::Taken(Taken { lease, recovered: run.owner.is_some(), flow: run.flow, needs: run.needs }))
    }

    /// `records` stand for the batch's own.
    pub(super) fn append(&self, lease: &Lease, records: &[Encoded], batch: &Batch) -> Result<Appended> {
        let (run, actual) = self.leased(lease)?;
        if actual != batch.after {
            return Err(StoreError::Stale { run: lease.run.clone(), expected: batch.after, actual }.into());
        }
        records.iter().try_for_each(|record| self.insert(run, record))?;
        batch.lines.iter().try_for_each(|(conversation, line)| self.add_line(conversation, line))?;
        for gate in &batch.gates_opened {
            self.execute("INSERT OR IGNORE INTO gates VALUES (?, ?)", params![run, gate.0])?;
        }
        for gate in &batch.gates_closed {
            self.execute("DELETE FROM gates WHERE run = ? AND gate = ?", params![run, gate.0])?;
        }
        if !(batch.gates_opened.is_empty() && batch.gates_closed.is_empty()) {
            self.note_gates(run)?;
        }
        for number in &batch.mail_taken {
            self.execute("DELETE FROM inbox WHERE run = ? AND number = ?", [run, number.cast_signed()])?;
        }
        let Some(release) = &batch.release else { return Ok(Appended::Kept) };
        if !batch.despite_mail && self.one("SELECT 1 FROM inbox WHERE run = ?", [run], |_| Ok(()))?.is_some() {
            return Ok(Appended::Kept);
        }
        self.release(run, release).map(|()| Appended::Released)
    }

    fn note_gates(&self, run: Number) -> Result<()> {
        self.execute("UPDATE runs SET gated = EXISTS (SELECT 1 FROM gates WHERE run = ?1) WHERE number = ?1", [run])
            .map(drop)
    }

    fn release(&self, run: Number, Release { status, wake_at, checkpoint }: &Release) -> Result<()> {
        if !status.has_ended() {
            if let Some(fold) = checkpoint {
                self.execute("REPLACE INTO checkpoints VALUES (?, ?)", params![run, fold])?;
            }
            let update = "UPDATE runs SET owner = NULL, status = ?, wake_at = ? WHERE number = ?";
            return self.execute(update, params![status.name(), wake_at.map(Timestamp::millis), run]).map(drop);
        }
        let held = "SELECT topic FROM runs WHERE number = ? AND place = 'holds'";
        if let Some(topic) = self.one(held, [run], |row| row.get::<_, String>(0))? {
            let pass_on = "UPDATE runs SET place = 'holds', status = 'queued' \
                           WHERE number = (SELECT min(number) FROM runs WHERE topic = ? AND place = 'behind')";
            self.execute(pass_on, [topic])?;
        }
        self.execute("DELETE FROM checkpoints WHERE run = ?", [run])?;
        let end = "UPDATE runs SET owner = NULL, status = ?, place = NULL, \
                   ended = CAST(unixepoch('subsec') * 1000 AS INTEGER) WHERE number = ?";
        self.execute(end, params![status.name(), run]).map(drop)
    }

    fn insert(&self, run: Number, record: &Encoded) -> Result<()> {
        for blob in &record.blobs {
            // A copy that has been damaged is replaced, not shared.
            let keep = "INSERT INTO blobs (hash, json) VALUES (unhex(?), ?) \
                        ON CONFLICT DO UPDATE SET json = excluded.json WHERE json <> excluded.json";
            self.execute(keep, [&blob.hash, &blob.json])?;
            let uses = "INSERT OR IGNORE INTO blob_uses SELECT ?, number FROM blobs WHERE hash = unhex(?)";
            self.execute(uses, params![run, blob.hash])?;
        }
        let row = params![position(run, record.seq), record.time.millis(), record.entry];
        self.execute("INSERT INTO journal VALUES (?, ?, ?)", row).map(drop)
    }

    pub(super) fn abandon(&self, lease: &Lease) -> Result<()> {
        let update = "UPDATE runs SET owner = NULL, status = 'queued' WHERE number = ? AND claims = ?";
        self.execute(update, [self.leased(lease)?.0, lease.token.cast_signed() & LAST_SEQ]).map(drop)
    }

    pub(super) fn post(&self, id: &str, mail: &Mail) -> Result<Posted> {
        let run = self.run(id)?;
        match &mail.request {
            _ if run.status.has_ended() => return Ok(Posted::RunEnded),
            Request::Decide { gate, .. } => {
                if self.execute("DELETE FROM gates WHERE run = ? AND gate = ?", params![run.number, gate.0])? == 0 {
                    return Ok(Posted::GateClosed);
                }
            }
            Request::Cancel => {
                self.execute("DELETE FROM gates WHERE run = ?", [run.number])?;
            }
            Request::Signal(_) => {}
        }
        let (cancels, mail) = (mail.request == Request::Cancel, codec::encode_mail(mail));
        self.execute("INSERT INTO inbox (run, mail) VALUES (?, ?)", params![run.number, mail])?;
        self.note_gates(run.number)?;
        if run.status == Status::Waiting && (cancels || !run.is("behind")) {
            self.execute(
                "UPDATE runs SET status = 'queued', wake_at = NULL, place = nullif(place, 'behind') WHERE number = ?",
                [run.number],
            )?;
        }
        Ok(Posted::Accepted)
    }

    pub(super) fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        let select = "SELECT number, CAST(mail AS BLOB) FROM inbox WHERE run = ? ORDER BY number";
        let rows: Vec<(i64, Vec<u8>)> = self.all(select, [self.run(id)?.number], |row| row.try_into())?;
        rows.into_iter().map(|(number, mail)| Ok((number.unsigned_abs(), codec::decode_mail(id, &mail)?))).collect()
    }

    /// For each leased run that has mail, the highest number in its inbox.
    pub(super) fn newest_mail(&self) -> Result<Vec<(String, u64)>> {
        // `CROSS` starts from the inbox, which is short however many runs are under way.
        let select = "SELECT id, max(inbox.number) FROM inbox CROSS JOIN runs ON inbox.run = runs.number \
                      WHERE status = 'running' GROUP BY inbox.run";
        self.all(select, [], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs())))
    }

    pub(super) fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let run = self.run(id)?.number;
        let select = "SELECT position, time, CAST(entry AS BLOB) FROM journal \
                      WHERE position > ? AND position <= ? ORDER BY position LIMIT ?";
        let range = [position(run, after), position(run, u64::MAX), i64::try_from(limit).unwrap_or(i64::MAX)];
        let rows: Vec<(i64, i64, Vec<u8>)> = self.all(select, range, |row| row.try_into())?;
        let fetch = |hash: &str| {
            self.one("SELECT CAST(json AS BLOB) FROM blobs WHERE hash = unhex(?)", [hash], |row| row.get(0))
        };
        let read = |(position, time, entry): (i64, i64, Vec<u8>)| {
            codec::decode(id, (position & LAST_SEQ).unsigned_abs(), Timestamp::from_millis(time), &entry, fetch)
        };
        rows.into_iter().map(read).collect()
    }

    pub(super) fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        let select = "SELECT CAST(fold AS BLOB) FROM checkpoints WHERE run = ?";
        let fold = self.one(select, [self.run(id)?.number], |row| row.get(0))?;
        Ok(fold.and_then(|fold| String::from_utf8(fold).ok()))
    }

    pub(super) fn cache_put(&self, id: &str, key: &str, cached: &Cached) -> Result<()> {
        self.execute("DELETE FROM cache WHERE expires <= ?", [cached.made.millis()])?;
        let row = (key, self.run(id)?.number, cached.made.millis(), cached.expires.millis(), cached.value.to_string());
        self.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    pub(super) fn cache_get(&self, key: &str) -> Result<Option<Cached>> {
        let row = self.one("SELECT json, made, expires FROM cache WHERE key = ?", [key], |row| row.try_into())?;
        Ok(row.and_then(|(json, made, expires): (String, i64, i64)| {
            let [made, expires] = [made, expires].map(Timestamp::from_millis);
            Some(Cached { value: serde_json::from_str(&json).ok()?, made, expires })
        }))
    }

    pub(super) fn remove(&self, id: &str) -> Result<bool> {
        let run = self.run(id)?;
        if !run.status.has_ended() {
            return Ok(false);
        }
        let range = [0, u64::MAX].map(|seq| position(run.number, seq));
        self.execute("DELETE FROM journal WHERE position BETWEEN ? AND ?", range)?;
        let deletions = [
            "DELETE FROM blobs WHERE number IN (SELECT blob FROM blob_uses WHERE run = ?1) \
             AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = blobs.number AND run <> ?1)",
            "DELETE FROM blob_uses WHERE run = ?",
            "DELETE FROM gates WHERE run = ?",
            "DELETE FROM inbox WHERE run = ?",
            "DELETE FROM cache WHERE run = ?",
            "DELETE FROM runs WHERE number = ?",
        ];
        deletions.into_iter().try_for_each(|sql| self.execute(sql, [run.number]).map(drop))?;
        Ok(true)
    }
}
