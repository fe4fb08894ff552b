//! The changes that many runs make at once, each kind as one call of a function in the schema.

use serde_json::{Map, Value, json};
use stepkeep_core::{Queue, Record, Timestamp};

use super::Db;
use super::connection::Params;
use super::values::{first_value, get, without_nul};
use crate::attachments::{ids_in, to_blob};
use crate::{Amendment, Appended, Batch, Claim, DueQuery, Header, Lease, Result, StoreError, Taken, codec, queue_key};

const CLAIM: &str = "SELECT outcome, token, detail, flow, has_family FROM claim($1, $2, $3, $4) WITH ORDINALITY \
    LEFT JOIN LATERAL (SELECT flow, family IS NOT NULL AS has_family FROM runs WHERE number = token >> 32) run ON true \
    ORDER BY ordinality";

/// The most that the column `runs.width` holds. No queue has that many runs, so a larger width would mean the same.
const MAX_WIDTH: u32 = i32::MAX.cast_unsigned();

/// A record as the journal's columns.
struct Columns {
    seq: i64,
    time: i64,
    entry: String,
    hashes: Option<String>,
}

fn encode(record: &Record, blobs: &mut Map<String, Value>) -> Result<Columns> {
    let codec::Encoded { entry, blobs: moved, .. } = codec::encode(record)?;
    let hashes = (!moved.is_empty()).then(|| moved.iter().map(|blob| blob.hash.as_str()).collect::<Vec<_>>().join(","));
    blobs.extend(moved.into_iter().map(|blob| (blob.hash, blob.json.into())));
    Ok(Columns { seq: record.seq.cast_signed(), time: record.time.millis(), entry, hashes })
}

/// One value of each row, for a parameter that is an array.
fn column<'a, T, C>(rows: impl IntoIterator<Item = &'a T>, of: impl Fn(&'a T) -> C) -> Vec<C>
where
    T: 'a,
{
    rows.into_iter().map(of).collect()
}

pub(super) struct Creation {
    header: Header,
    first: Columns,
    blobs: String,
}

impl Creation {
    pub(super) fn new(mut header: Header, first: &Record) -> Result<Self> {
        let attached = header.attachments.drain(..).map(|file| to_blob(&file));
        let mut blobs: Map<_, _> = attached.map(|blob| (blob.hash, blob.json.into())).collect();
        Ok(Self { first: encode(first, &mut blobs)?, blobs: Value::from(blobs).to_string(), header })
    }
}

pub(super) struct Append {
    token: i64,
    after: i64,
    records: Vec<Columns>,
    /// What `finish_append` takes.
    more: Option<String>,
}

impl Append {
    pub(super) fn new(lease: &Lease, batch: &Batch) -> Result<Self> {
        let (mut blobs, mut more) = (Map::new(), Map::new());
        let records = batch.records.iter().map(|record| encode(record, &mut blobs)).collect::<Result<_>>()?;
        let lines = batch.lines.iter().map(|(conversation, line)| {
            let [user, topic, owner, remote] = conversation.key().map(without_nul);
            json!([user, topic, owner, remote, json!(line).to_string(), ids_in(line)])
        });
        let lists = [
            ("lines", lines.collect::<Vec<_>>()),
            ("opened", column(&batch.gates_opened, |gate| gate.0.into())),
            ("closed", column(&batch.gates_closed, |gate| gate.0.into())),
            ("taken", column(&batch.mail_taken, |number| (*number).into())),
        ];
        for (name, list) in lists {
            if !list.is_empty() {
                more.insert(name.into(), list.into());
            }
        }
        if !blobs.is_empty() {
            more.insert("blobs".into(), blobs.into());
        }
        if let Some(release) = &batch.release {
            more.insert("status".into(), release.status.name().into());
            more.insert("wake_at".into(), release.wake_at.map(Timestamp::millis).into());
            if batch.despite_mail {
                more.insert("despite_mail".into(), true.into());
            }
            if release.status.has_ended() {
                more.insert("ends".into(), true.into());
            }
            if let Some(fold) = &release.checkpoint {
                more.insert("checkpoint".into(), fold.as_str().into());
            }
        }

        let more = (!more.is_empty()).then(|| Value::from(more).to_string());
        Ok(Self { token: lease.token.cast_signed(), after: batch.after.cast_signed(), records, more })
    }

    pub(super) fn outcome(result: i64, lease: &Lease, expected: u64) -> Result<Appended> {
        // The schema's `append` answers with one of these, -3 if the lease is lost, or the journal's true end.
        const KEPT: i64 = -1;
        const RELEASED: i64 = -2;
        const KEPT_IN_FAMILY: i64 = -4;
        match result {
            KEPT | KEPT_IN_FAMILY => Ok(Appended::Kept { has_family: result == KEPT_IN_FAMILY }),
            RELEASED => Ok(Appended::Released),
            ..0 => Err(StoreError::Fenced(lease.run.clone())),
            actual => Err(StoreError::Stale { run: lease.run.clone(), expected, actual: actual.unsigned_abs() }),
        }
    }
}

impl Db {
    /// It is safe to repeat after a lost answer: the second try says that the run exists, and callers accept that too.
    pub(super) async fn create(&self, runs: &[Creation]) -> Result<Vec<bool>> {
        let create = "SELECT * FROM create_runs($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
        let params: Params<'_> = &[
            &column(runs, |run| without_nul(&run.header.id)),
            &column(runs, |run| without_nul(&run.header.flow)),
            &column(runs, |run| &run.header.needs),
            &column(runs, |run| run.header.queue.as_ref().map(queue_key)),
            &column(runs, |run| run.first.time),
            &column(runs, |run| &run.first.entry),
            &column(runs, |run| &run.first.hashes),
            &column(runs, |run| &run.blobs),
            &column(runs, |run| without_nul(&run.header.user)),
            &column(runs, |run| &run.header.original),
            &runs.iter().any(|run| run.header.for_workers),
            &column(runs, |run| i64::from(run.header.queue.as_ref().map_or(1, Queue::width).min(MAX_WIDTH))),
            &column(runs, |run| &run.header.secrets),
        ];
        self.writes.query(create, params).await?.iter().map(|row| get(row, 0)).collect()
    }

    pub(super) async fn append(&self, batches: &[Append]) -> Result<Vec<i64>> {
        let mut records = Vec::new();
        for (batch, batch_number) in batches.iter().zip(1_i32..) {
            // Both a token and a position have the run's number in their upper half.
            let journal_start = batch.token >> 32 << 32;
            records.extend(batch.records.iter().map(|record| (batch_number, journal_start + record.seq, record)));
        }
        let params: Params<'_> = &[
            &self.name,
            &self.lease_seconds(),
            &column(batches, |batch| batch.token),
            &column(batches, |batch| batch.after),
            &column(batches, |batch| batch.records.last().map_or(batch.after, |record| record.seq)),
            &column(batches, |batch| batch.records.last().map(|record| record.time)),
            &column(batches, |batch| &batch.more),
            &column(&records, |(batch_number, ..)| *batch_number),
            &column(&records, |(_, position, _)| *position),
            &column(&records, |(.., record)| record.time),
            &column(&records, |(.., record)| &record.entry),
            &column(&records, |(.., record)| &record.hashes),
        ];
        let rows =
            self.writes.query_once("SELECT append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)", params).await?;
        Ok(first_value(&rows)?.unwrap_or_default())
    }

    /// `None` for a run that does not exist.
    pub(super) async fn amend(&self, id: &str, amendment: &Amendment) -> Result<Option<bool>> {
        let mut blobs = Map::new();
        let records = amendment.records.iter().map(|record| encode(record, &mut blobs)).collect::<Result<Vec<_>>>()?;
        let params: Params<'_> = &[
            &without_nul(id),
            &amendment.after.cast_signed(),
            &column(&records, |record| record.time),
            &column(&records, |record| &record.entry),
            &column(&records, |record| &record.hashes),
            &Value::from(blobs).to_string(),
            &column(&amendment.gates_closed, |gate| i64::from(gate.0)),
            &amendment.needs,
            &amendment.wakes,
        ];
        first_value(&self.writes.query_once("SELECT amend($1, $2, $3, $4, $5, $6, $7, $8, $9)", params).await?)
    }

    /// `None` for a run that does not exist.
    pub(super) async fn claim(&self, asked: &[(String, bool)]) -> Result<Vec<Option<Claim>>> {
        let (ids, revives): (Vec<_>, Vec<_>) = asked.iter().cloned().unzip();
        let _guard = self.holdings.clean_up_lock.read().await;
        let rows = self.writes.query_once(CLAIM, &[&self.name, &self.lease_seconds(), &ids, &revives]).await?;
        let claims = rows.iter().zip(ids).map(|(row, id)| {
            Ok(match get(row, 0)? {
                "missing" => None,
                "held" => Some(Claim::Held),
                "ended" => Some(Claim::Ended),
                "behind" => Some(Claim::Behind(get::<Option<_>>(row, 2)?.unwrap_or_default())),
                outcome => {
                    let lease = self.hold_lease(id, get(row, 1)?);
                    let flow = get::<Option<_>>(row, 3)?.unwrap_or_default();
                    let (recovered, has_family) = (outcome == "recovered", get::<Option<_>>(row, 4)?.unwrap_or(false));
                    Some(Claim::Taken(Taken { lease, recovered, flow, needs: get(row, 2)?, has_family }))
                }
            })
        });
        claims.collect()
    }

    pub(super) async fn claim_due(&self, due: &DueQuery) -> Result<Vec<Taken>> {
        let _guard = self.holdings.clean_up_lock.read().await;
        let [limit, window] = [due.limit, due.queue_window()].map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        let except_flows: Vec<_> = due.except_flows.iter().map(|flow| without_nul(flow)).collect();
        let params: Params<'_> =
            &[&self.name, &self.lease_seconds(), &due.now.millis(), &limit, &window, &due.except_needs, &except_flows];
        let mut taken = Vec::new();
        for row in self.writes.query(include_str!("claim_due.sql"), params).await? {
            let Some(id) = get(&row, 0)? else { continue };
            let lease = self.hold_lease(id, get(&row, 1)?);
            let (flow, needs) = (get(&row, 3)?, get(&row, 4)?);
            taken.push(Taken { lease, recovered: get(&row, 2)?, flow, needs, has_family: get(&row, 5)? });
        }
        Ok(taken)
    }

    fn hold_lease(&self, run: String, token: i64) -> Lease {
        let token = token.unsigned_abs();
        self.holdings.leases.lock().insert(token);
        Lease { run, token }
    }
}
