//! The store's operations in SQL. The writer supplies the transaction.

use std::path::PathBuf;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use stepkeep_core::{Record, Status, Timestamp};

use super::Fault;
use super::owner::Owners;
use crate::conversations::topic_key;
use crate::{Appended, Batch, Cached, Claim, Header, Lease, Mail, Posted, Request, StoreError, Taken, codec};

type Result<T> = std::result::Result<T, Fault>;

const LAST_SEQ: i64 = u32::MAX as i64;

pub(super) struct Db {
    pub(super) connection: Connection,
    pub(super) owners: Owners,
    pub(super) path: PathBuf,
}

struct RunRow {
    number: i64,
    status: Status,
    owner: Option<String>,
    claims: i64,
    needs: String,
    topic: Option<String>,
    place: Option<String>,
}

impl RunRow {
    fn is(&self, place: &str) -> bool {
        self.place.as_deref() == Some(place)
    }
    fn position(&self, seq: u64) -> i64 {
        (self.number << 32) + i64::try_from(seq).unwrap_or(LAST_SEQ).min(LAST_SEQ)
    }

    /// Includes the run's number, so a lease never fits a later run of the same id.
    fn token(&self) -> u64 {
        self.position(self.claims.unsigned_abs()).unsigned_abs()
    }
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
            "SELECT number, status, owner, claims, needs, topic, place FROM runs WHERE id = ?",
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
                })
            },
        )?;
        Ok(row.ok_or_else(|| StoreError::NoSuchRun(id.into()))?)
    }

    fn leased(&self, lease: &Lease) -> Result<RunRow> {
        let run = Some(self.run(&lease.run)?).filter(|run| run.owner.is_some() && run.token() == lease.token);
        Ok(run.ok_or_else(|| StoreError::Fenced(lease.run.clone()))?)
    }

    pub(super) fn holder(&self, topic: &str) -> Result<Option<String>> {
        self.one("SELECT id FROM runs WHERE topic = ? AND place = 'holds'", [topic], |row| row.get(0))
    }

    pub(super) fn create(&self, header: &Header, first: &Record) -> Result<bool> {
        let topic = header.topic.as_ref().map(topic_key);
        let (status, place) = match &topic {
            None => ("queued", None),
            Some(topic) if self.holder(topic)?.is_none() => ("queued", Some("holds")),
            Some(_) => ("waiting", Some("behind")),
        };
        let insert = "INSERT INTO runs (id, flow, needs, status, created, topic, place) VALUES (?, ?, ?, ?, ?, ?, ?) \
                      ON CONFLICT DO NOTHING";
        let created = self.execute(
            insert,
            params![header.id, header.flow, header.needs, status, first.time.millis(), topic, place],
        )? == 1;
        if created {
            self.insert(&self.run(&header.id)?, first)?;
        }
        Ok(created)
    }

    pub(super) fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        let mut run = self.run(id)?;
        if run.status.has_ended() && !revive {
            return Ok(Claim::Ended);
        }
        // A run that is revived needs its topic again.
        if let Some(topic) = run.topic.as_ref().filter(|_| run.is("behind") || run.status.has_ended()) {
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
        let lease = Lease { run: id.into(), token: run.token() };
        Ok(Claim::Taken(Taken { lease, recovered: run.owner.is_some(), needs: run.needs }))
    }

    pub(super) fn append(&self, lease: &Lease, batch: &Batch) -> Result<Appended> {
        let run = self.leased(lease)?;
        let last = "SELECT position FROM journal WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT 1";
        let last = self.one(last, [run.position(0), run.position(u64::MAX)], |row| row.get::<_, i64>(0))?;
        let actual = (last.unwrap_or(0) & LAST_SEQ).unsigned_abs();
        if actual != batch.after {
            return Err(StoreError::Stale { run: lease.run.clone(), expected: batch.after, actual }.into());
        }
        batch.records.iter().try_for_each(|record| self.insert(&run, record))?;
        batch.lines.iter().try_for_each(|(conversation, line)| self.add_line(conversation, line))?;
        for gate in &batch.gates_opened {
            self.execute("INSERT OR IGNORE INTO gates VALUES (?, ?)", params![run.number, gate.0])?;
        }
        for gate in &batch.gates_closed {
            self.execute("DELETE FROM gates WHERE run = ? AND gate = ?", params![run.number, gate.0])?;
        }
        if !(batch.gates_opened.is_empty() && batch.gates_closed.is_empty()) {
            self.note_gates(&run)?;
        }
        for number in &batch.mail_taken {
            self.execute("DELETE FROM inbox WHERE run = ? AND number = ?", [run.number, number.cast_signed()])?;
        }
        let Some(release) = &batch.release else { return Ok(Appended::Kept) };
        if self.one("SELECT 1 FROM inbox WHERE run = ?", [run.number], |_| Ok(()))?.is_some() {
            return Ok(Appended::Kept);
        }
        let update = "UPDATE runs SET owner = NULL, status = ?, wake_at = ? WHERE number = ?";
        self.execute(update, params![release.status.name(), release.wake_at.map(Timestamp::millis), run.number])?;
        if release.status.has_ended() {
            self.end(&run)?;
        } else if let Some(fold) = &release.checkpoint {
            self.execute("REPLACE INTO checkpoints VALUES (?, ?)", params![run.number, fold])?;
        }
        Ok(Appended::Released)
    }

    fn note_gates(&self, run: &RunRow) -> Result<()> {
        self.execute(
            "UPDATE runs SET gated = EXISTS (SELECT 1 FROM gates WHERE run = ?1) WHERE number = ?1",
            [run.number],
        )
        .map(drop)
    }

    fn end(&self, run: &RunRow) -> Result<()> {
        self.execute("DELETE FROM checkpoints WHERE run = ?", [run.number])?;
        let end = "UPDATE runs SET ended = CAST(unixepoch('subsec') * 1000 AS INTEGER), place = NULL WHERE number = ?";
        self.execute(end, [run.number])?;
        if run.is("holds") {
            let pass_on = "UPDATE runs SET place = 'holds', status = 'queued' \
                           WHERE number = (SELECT min(number) FROM runs WHERE topic = ? AND place = 'behind')";
            self.execute(pass_on, [&run.topic])?;
        }
        Ok(())
    }

    fn insert(&self, run: &RunRow, record: &Record) -> Result<()> {
        let (entry, blobs) = codec::encode(&record.entry).map_err(failed)?;
        for blob in blobs {
            self.execute("INSERT OR IGNORE INTO blobs (hash, json) VALUES (unhex(?), ?)", [&blob.hash, &blob.json])?;
            let uses = "INSERT OR IGNORE INTO blob_uses SELECT ?, number FROM blobs WHERE hash = unhex(?)";
            self.execute(uses, params![run.number, blob.hash])?;
        }
        let row = params![run.position(record.seq), record.time.millis(), entry];
        self.execute("INSERT INTO journal VALUES (?, ?, ?)", row).map(drop)
    }

    pub(super) fn abandon(&self, lease: &Lease) -> Result<()> {
        let run = self.leased(lease)?;
        self.execute("UPDATE runs SET owner = NULL, status = 'queued' WHERE number = ?", [run.number]).map(drop)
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
            Request::Cancel => drop(self.execute("DELETE FROM gates WHERE run = ?", [run.number])?),
            Request::Signal(_) => {}
        }
        let (cancels, mail) = (mail.request == Request::Cancel, serde_json::to_string(mail).map_err(failed)?);
        self.execute("INSERT INTO inbox (run, mail) VALUES (?, ?)", params![run.number, mail])?;
        self.note_gates(&run)?;
        if run.status == Status::Waiting && (cancels || !run.is("behind")) {
            self.execute(
                "UPDATE runs SET status = 'queued', place = nullif(place, 'behind') WHERE number = ?",
                [run.number],
            )?;
        }
        Ok(Posted::Accepted)
    }

    pub(super) fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        let select = "SELECT number, mail FROM inbox WHERE run = ? ORDER BY number";
        let rows: Vec<(i64, String)> = self.all(select, [self.run(id)?.number], |row| row.try_into())?;
        let read = |(number, mail): (i64, String)| match serde_json::from_str(&mail) {
            Ok(mail) => Ok((number.unsigned_abs(), mail)),
            Err(error) => Err(failed(format!("the inbox of run `{id}` is damaged: {error}")).into()),
        };
        rows.into_iter().map(read).collect()
    }

    /// For each leased run that has mail, the highest number in its inbox.
    pub(super) fn newest_mail(&self) -> Result<Vec<(String, u64)>> {
        let select = "SELECT id, max(inbox.number) FROM runs JOIN inbox ON inbox.run = runs.number \
                      WHERE status = 'running' GROUP BY runs.number";
        self.all(select, [], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs())))
    }

    pub(super) fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let run = self.run(id)?;
        let select = "SELECT position, time, CAST(entry AS BLOB) FROM journal \
                      WHERE position > ? AND position <= ? ORDER BY position LIMIT ?";
        let range = [run.position(after), run.position(u64::MAX), i64::try_from(limit).unwrap_or(i64::MAX)];
        let rows: Vec<(i64, i64, Vec<u8>)> = self.all(select, range, |row| row.try_into())?;
        let fetch = |hash: &str| self.one("SELECT json FROM blobs WHERE hash = unhex(?)", [hash], |row| row.get(0));
        let read = |(position, time, entry): (i64, i64, Vec<u8>)| {
            let seq = (position & LAST_SEQ).unsigned_abs();
            let damaged = |reason| StoreError::Damaged { run: id.into(), seq, reason };
            let entry = String::from_utf8(entry).map_err(|error| damaged(error.to_string()))?;
            let entry = codec::decode(&entry, fetch)?.map_err(damaged)?;
            Ok(Record { seq, time: Timestamp::from_millis(time), entry })
        };
        rows.into_iter().map(read).collect()
    }

    pub(super) fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        self.one("SELECT fold FROM checkpoints WHERE run = ?", [self.run(id)?.number], |row| row.get(0))
    }

    pub(super) fn remember(&self, id: &str, key: &str, cached: &Cached) -> Result<()> {
        self.execute("DELETE FROM cache WHERE expires <= ?", [cached.made.millis()])?;
        let row = (key, self.run(id)?.number, cached.made.millis(), cached.expires.millis(), cached.value.to_string());
        self.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    pub(super) fn recall(&self, key: &str) -> Result<Option<Cached>> {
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
        self.execute("DELETE FROM journal WHERE position BETWEEN ? AND ?", [run.position(0), run.position(u64::MAX)])?;
        let deletions = [
            "DELETE FROM blobs WHERE number IN (SELECT blob FROM blob_uses WHERE run = ?1) \
             AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = blobs.number AND run <> ?1)",
            "DELETE FROM blob_uses WHERE run = ?",
            "DELETE FROM gates WHERE run = ?",
            "DELETE FROM cache WHERE run = ?",
            "DELETE FROM runs WHERE number = ?",
        ];
        deletions.into_iter().try_for_each(|sql| self.execute(sql, [run.number]).map(drop))?;
        Ok(true)
    }
}
