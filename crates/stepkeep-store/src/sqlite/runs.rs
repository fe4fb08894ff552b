//! Runs in SQL: their leases, queues, journals, mail and cached results.

use rusqlite::params;
use stepkeep_core::{GateId, Queue, Record, Status, Timestamp};

use super::Fault;
use super::db::{self, Db, Result, status};
use crate::attachments::to_blob;
use crate::codec::{self, Blob, Encoded};
use crate::{
    Amendment, Appended, Batch, Cached, Claim, Created, Header, Lease, Mail, Posted, Release, Request, SECRETS,
    StoreError, Taken, queue_key,
};

const MAX_SEQ: i64 = u32::MAX as i64;

struct RunRow {
    number: Number,
    status: Status,
    owner: Option<String>,
    claims: i64,
    flow: String,
    needs: String,
    queue: Option<String>,
    width: u32,
    /// It waits for room in its queue.
    is_behind: bool,
    family: Option<Number>,
    last_seq: u64,
}

struct LeasedRun {
    number: Number,
    last_seq: u64,
    has_family: bool,
}

/// A run's key in the tables.
type Number = i64;

fn position(run: Number, seq: u64) -> i64 {
    (run << 32) + i64::try_from(seq).unwrap_or(MAX_SEQ).min(MAX_SEQ)
}

/// The token includes the run's number, so a lease never fits a later run of the same id.
fn lease(id: &str, run: Number, claims: i64) -> Lease {
    Lease { run: id.into(), token: position(run, claims.unsigned_abs()).unsigned_abs() }
}

impl Db {
    fn run(&self, id: &str) -> Result<RunRow> {
        let select = "SELECT number, status, owner, claims, flow, needs, queue, width, place IS 'behind', family, last \
                      FROM runs WHERE id = ?";
        let row = self.one(select, [id], |row| {
            Ok(RunRow {
                number: row.get(0)?,
                status: status(row, 1)?,
                owner: row.get(2)?,
                claims: row.get(3)?,
                flow: row.get(4)?,
                needs: row.get(5)?,
                queue: row.get(6)?,
                width: row.get(7)?,
                is_behind: row.get(8)?,
                family: row.get(9)?,
                last_seq: row.get::<_, i64>(10)?.unsigned_abs(),
            })
        })?;
        Ok(row.ok_or_else(|| StoreError::NoSuchRun(id.into()))?)
    }

    pub(super) fn number_of(&self, id: &str) -> Result<Number> {
        self.run(id).map(|run| run.number)
    }

    fn leased(&self, lease: &Lease) -> Result<LeasedRun> {
        let token = lease.token.cast_signed();
        let select =
            "SELECT number, last, family IS NOT NULL FROM runs WHERE number = ? AND claims = ? AND owner IS NOT NULL";
        let run = self.one(select, [token >> 32, token & MAX_SEQ], |row| {
            Ok(LeasedRun {
                number: row.get(0)?,
                last_seq: row.get::<_, i64>(1)?.unsigned_abs(),
                has_family: row.get(2)?,
            })
        })?;
        if let Some(run) = run {
            return Ok(run);
        }
        // A run that has been removed gives `NoSuchRun` instead.
        self.run(&lease.run)?;
        Err(StoreError::Fenced(lease.run.clone()).into())
    }

    /// In the order in which they were started.
    pub(super) fn holders(&self, queue: &str) -> Result<Vec<String>> {
        self.all("SELECT id FROM runs WHERE queue = ? AND place = 'holds' ORDER BY number", [queue], |row| row.get(0))
    }

    /// The number of the first run that waits for this queue, and the width that it was started with.
    fn next_in(&self, queue: &str) -> Result<Option<(Number, u32)>> {
        let select = "SELECT number, width FROM runs WHERE queue = ? AND place = 'behind' ORDER BY number LIMIT 1";
        self.one(select, [queue], |row| row.try_into())
    }

    pub(super) fn create(&self, header: &Header, first: &Encoded, claim: bool) -> Result<Created> {
        let Header { id, flow, user, original, needs, .. } = header;
        let family = match original.as_ref().map(|original| self.run(original)) {
            None => None,
            Some(Err(Fault::Store(StoreError::NoSuchRun(_)))) => return Ok(Created::IdTaken),
            Some(original) => original?.family,
        };
        let (queue, width) = (header.queue.as_ref().map(queue_key), header.queue.as_ref().map_or(1, Queue::width));
        let place = match &queue {
            None => None,
            Some(queue) if self.holders(queue)?.len() < width as usize && self.next_in(queue)?.is_none() => {
                Some("holds")
            }
            Some(_) => Some("behind"),
        };
        let (status, owner) = match place {
            Some("behind") => ("waiting", None),
            _ if claim => ("running", Some(self.owners.own_name()?)),
            _ => ("queued", None),
        };
        let insert = "INSERT OR IGNORE INTO runs \
                      (created, updated, last, id, flow, user, original, family, needs, status, queue, width, place, owner, claims) \
                      VALUES (?1, ?1, 1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (now, claims) = (first.time.millis(), i64::from(owner.is_some()));
        let row = params![now, id, flow, user, original, family, needs, status, queue, width, place, owner, claims];
        if self.execute(insert, row)? == 0 {
            return Ok(Created::IdTaken);
        }
        let run = self.connection.last_insert_rowid();
        self.insert_record(run, first)?;
        for file in &header.attachments {
            self.keep_blob(run, &to_blob(file))?;
        }
        if let Some(original) = original {
            let inherit = "INSERT OR IGNORE INTO blob_uses SELECT ?, blob FROM blob_uses WHERE run = ?";
            self.execute(inherit, [run, self.number_of(original)?])?;
        }
        if let Some(secrets) = &header.secrets {
            self.execute("REPLACE INTO items VALUES (?, ?, ?, ?, NULL)", [SECRETS, id, secrets, user])?;
        }
        let (flow, needs, has_family) = (flow.clone(), needs.clone(), family.is_some());
        let taken = Taken { lease: lease(id, run, 1), recovered: false, flow, needs, has_family };
        Ok(Created::New(owner.is_some().then_some(taken)))
    }

    pub(super) fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        let mut run = self.run(id)?;
        if run.status.has_ended() && !revive {
            return Ok(Claim::Ended);
        }
        // A run that is revived needs a place in its queue again.
        if let Some(queue) = &run.queue
            && (run.is_behind || run.status.has_ended())
        {
            let holders = self.holders(queue)?;
            if let Some(first) = holders.first()
                && (run.is_behind || holders.len() >= run.width as usize)
            {
                return Ok(Claim::Behind(first.clone()));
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
        let update = "UPDATE runs SET status = 'running', ended = NULL, end_number = NULL, wake_at = NULL, \
                      owner = ?, claims = ? WHERE number = ?";
        self.execute(update, params![self.owners.own_name()?, run.claims, run.number])?;
        let lease = lease(id, run.number, run.claims);
        let (recovered, has_family) = (run.owner.is_some(), run.family.is_some());
        Ok(Claim::Taken(Taken { lease, recovered, flow: run.flow, needs: run.needs, has_family }))
    }

    /// `records` are the batch's, already encoded.
    pub(super) fn append(&self, lease: &Lease, records: &[Encoded], batch: &Batch) -> Result<Appended> {
        let LeasedRun { number: run, last_seq: actual, has_family } = self.leased(lease)?;
        if actual != batch.after {
            return Err(StoreError::Stale { run: lease.run.clone(), expected: batch.after, actual }.into());
        }
        self.add_records(run, records)?;
        batch.lines.iter().try_for_each(|(conversation, line)| self.add_line(run, conversation, line))?;
        for gate in &batch.gates_opened {
            self.execute("INSERT OR IGNORE INTO gates VALUES (?, ?)", params![run, gate.0])?;
        }
        for gate in &batch.gates_closed {
            self.close_gate(run, *gate)?;
        }
        if !(batch.gates_opened.is_empty() && batch.gates_closed.is_empty()) {
            self.update_gated(run)?;
        }
        for number in &batch.mail_taken {
            self.execute("DELETE FROM inbox WHERE run = ? AND number = ?", [run, number.cast_signed()])?;
        }
        let Some(release) = &batch.release else { return Ok(Appended::Kept { has_family }) };
        if !batch.despite_mail && self.one("SELECT 1 FROM inbox WHERE run = ?", [run], |_| Ok(()))?.is_some() {
            return Ok(Appended::Kept { has_family });
        }
        self.release(run, release).map(|()| Appended::Released)
    }

    /// `records` are the amendment's, already encoded.
    pub(super) fn amend(&self, id: &str, records: &[Encoded], amendment: &Amendment) -> Result<bool> {
        let run = self.run(id)?;
        if run.last_seq != amendment.after || run.owner.as_ref().is_some_and(|owner| self.owners.is_alive(owner)) {
            return Ok(false);
        }
        self.add_records(run.number, records)?;
        for gate in &amendment.gates_closed {
            self.close_gate(run.number, *gate)?;
        }
        self.update_gated(run.number)?;
        self.execute(
            "UPDATE runs SET needs = ?, claims = claims + 1 WHERE number = ?",
            params![amendment.needs, run.number],
        )?;
        if amendment.wakes && run.status == Status::Waiting && !run.is_behind {
            self.execute("UPDATE runs SET status = 'queued', wake_at = NULL WHERE number = ?", [run.number])?;
        }
        Ok(true)
    }

    fn add_records(&self, run: Number, records: &[Encoded]) -> Result<()> {
        records.iter().try_for_each(|record| self.insert_record(run, record))?;
        if let Some(last) = records.last() {
            let update = "UPDATE runs SET last = ?, updated = ? WHERE number = ?";
            self.execute(update, [last.seq.cast_signed(), last.time.millis(), run])?;
        }
        Ok(())
    }

    /// Returns whether it was open.
    fn close_gate(&self, run: Number, gate: GateId) -> Result<bool> {
        Ok(self.execute("DELETE FROM gates WHERE run = ? AND gate = ?", params![run, gate.0])? > 0)
    }

    fn update_gated(&self, run: Number) -> Result<()> {
        self.execute("UPDATE runs SET gated = EXISTS (SELECT 1 FROM gates WHERE run = ?1) WHERE number = ?1", [run])
            .map(drop)
    }

    fn release(&self, run: Number, Release { status, wake_at, checkpoint }: &Release) -> Result<()> {
        if let Some(fold) = checkpoint {
            self.execute("REPLACE INTO checkpoints VALUES (?, ?)", params![run, fold])?;
        } else if status.has_ended() {
            self.execute("DELETE FROM checkpoints WHERE run = ?", [run])?;
        }
        if !status.has_ended() {
            let update = "UPDATE runs SET owner = NULL, status = ?, wake_at = ? WHERE number = ?";
            return self.execute(update, params![status.name(), wake_at.map(Timestamp::millis), run]).map(drop);
        }
        let held = "SELECT queue FROM runs WHERE number = ? AND place = 'holds'";
        if let Some(queue) = self.one(held, [run], |row| row.get::<_, String>(0))? {
            let mut holders = self.holders(&queue)?.len() - 1;
            while let Some((next, width)) = self.next_in(&queue)?
                && holders < width as usize
            {
                self.execute("UPDATE runs SET place = 'holds', status = 'queued' WHERE number = ?", [next])?;
                holders += 1;
            }
        }
        if *status != Status::Failed {
            self.remove_secrets(run)?;
        }
        self.execute("UPDATE ends SET last_number = last_number + 1", [])?;
        let end = "UPDATE runs SET owner = NULL, status = ?, place = NULL, end_number = (SELECT last_number FROM ends), \
                   ended = CAST(unixepoch('subsec') * 1000 AS INTEGER) WHERE number = ?";
        self.execute(end, params![status.name(), run]).map(drop)
    }

    fn remove_secrets(&self, run: Number) -> Result<()> {
        let delete = "DELETE FROM items WHERE namespace = ? AND key = (SELECT id FROM runs WHERE number = ?)";
        self.execute(delete, params![SECRETS, run]).map(drop)
    }

    pub(super) fn keep_blob(&self, run: Number, blob: &Blob) -> Result<()> {
        // A copy that has been damaged is replaced, not shared.
        let keep = "INSERT INTO blobs (hash, json) VALUES (unhex(?), ?) \
                    ON CONFLICT DO UPDATE SET json = excluded.json WHERE json <> excluded.json";
        self.execute(keep, [&blob.hash, &blob.json])?;
        let uses = "INSERT OR IGNORE INTO blob_uses SELECT ?, number FROM blobs WHERE hash = unhex(?)";
        self.execute(uses, params![run, blob.hash]).map(drop)
    }

    fn insert_record(&self, run: Number, record: &Encoded) -> Result<()> {
        for blob in &record.blobs {
            self.keep_blob(run, blob)?;
        }
        let row = params![position(run, record.seq), record.time.millis(), record.entry];
        self.execute("INSERT INTO journal VALUES (?, ?, ?)", row).map(drop)
    }

    pub(super) fn abandon(&self, lease: &Lease) -> Result<()> {
        let update = "UPDATE runs SET owner = NULL, status = 'queued' WHERE number = ? AND claims = ?";
        self.execute(update, [self.leased(lease)?.number, lease.token.cast_signed() & MAX_SEQ]).map(drop)
    }

    pub(super) fn post(&self, id: &str, mail: &Mail) -> Result<Posted> {
        let run = self.run(id)?;
        match &mail.request {
            _ if run.status.has_ended() => return Ok(Posted::RunEnded),
            Request::Decide { gate, .. } => {
                if !self.close_gate(run.number, *gate)? {
                    return Ok(Posted::GateClosed);
                }
            }
            Request::Cancel { .. } => {
                self.execute("DELETE FROM gates WHERE run = ?", [run.number])?;
            }
            Request::Vote { .. } | Request::Signal(_) | Request::Steer(_) | Request::Wake => {}
        }
        let (cancels, mail) = (mail.request.cancels(), codec::encode_mail(mail));
        self.execute("INSERT INTO inbox (run, mail) VALUES (?, ?)", params![run.number, mail])?;
        self.update_gated(run.number)?;
        if run.status == Status::Waiting && (cancels || !run.is_behind) {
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
        let RunRow { number: run, last_seq, .. } = self.run(id)?;
        let select = "SELECT position, time, CAST(entry AS BLOB) FROM journal \
                      WHERE position > ? AND position <= ? ORDER BY position LIMIT ?";
        let range = [position(run, after), position(run, u64::MAX), db::limit(Some(limit))];
        let rows: Vec<(i64, i64, Vec<u8>)> = self.all(select, range, |row| row.try_into())?;
        let fetch = |hash: &str| {
            self.one("SELECT CAST(json AS BLOB) FROM blobs WHERE hash = unhex(?)", [hash], |row| row.get(0))
        };
        let read = |(position, time, entry): (i64, i64, Vec<u8>)| {
            codec::decode(id, (position & MAX_SEQ).unsigned_abs(), Timestamp::from_millis(time), &entry, fetch)
        };
        let page = rows.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        codec::check_end(id, &page, after, limit, last_seq)?;
        Ok(page)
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
        self.remove_secrets(run.number)?;
        let range = [0, u64::MAX].map(|seq| position(run.number, seq));
        self.execute("DELETE FROM journal WHERE position BETWEEN ? AND ?", range)?;
        let deletions = [
            "DELETE FROM blobs WHERE number IN (SELECT blob FROM blob_uses WHERE run = ?1) \
             AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = blobs.number AND run <> ?1) \
             AND NOT EXISTS (SELECT 1 FROM conversation_blobs WHERE blob = blobs.number)",
            "DELETE FROM blob_uses WHERE run = ?",
            "DELETE FROM gates WHERE run = ?",
            "DELETE FROM inbox WHERE run = ?",
            "DELETE FROM cache WHERE run = ?",
            "DELETE FROM checkpoints WHERE run = ?",
            "DELETE FROM terms WHERE run = ?1 AND term IN (SELECT value FROM summaries, json_each(search) WHERE run = ?1)",
            "DELETE FROM summaries WHERE run = ?",
            "DELETE FROM gate_summaries WHERE run = ?",
            "DELETE FROM runs WHERE number = ?",
        ];
        deletions.into_iter().try_for_each(|sql| self.execute(sql, [run.number]).map(drop))?;
        if let Some(family) = run.family {
            self.execute(
                "DELETE FROM writes WHERE family = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE family = ?1)",
                [family],
            )?;
        }
        Ok(true)
    }
}
