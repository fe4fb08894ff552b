//! Reading runs. What takes several ids gives `None` for a run that does not exist.

use stepkeep_core::{Record, Status, Timestamp};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Db;
use super::index::has_terms;
use super::values::{get, without_nul};
use crate::{Filter, Mail, Result, StoreError, Summary, codec, queue_key};

const SUMMARY: &str = "number, id, flow, status, owner IS NOT NULL AND EXISTS (SELECT FROM live_owners WHERE name = owner COLLATE \"default\"), \
    created, updated, ended, wake_at, \
    CASE place WHEN 'behind' THEN (SELECT id FROM runs other WHERE queue = runs.queue AND place = 'holds' ORDER BY number + 0 LIMIT 1) END, last, \
    end_number, original, family IS NOT NULL, needs, \"user\"";

/// A row for each record, or one with no position for an empty page. Each begins with the number of its page.
pub(super) const PAGES: &str = "SELECT i, position, time, entry, \
      CASE WHEN blobs IS NOT NULL THEN ARRAY(SELECT hash || json FROM blobs stored WHERE hash = ANY (string_to_array(page.blobs, ','))) END, last \
    FROM unnest($1::text[], $2::bigint[], $3::bigint[]) WITH ORDINALITY asked (wanted, after, most, i) \
    JOIN runs ON id = wanted LEFT JOIN LATERAL (SELECT * FROM journal \
      WHERE position > (number << 32) + after AND position < (number + 1) << 32 ORDER BY position LIMIT most) page ON true";

/// A part of one run's journal.
pub(super) struct Page {
    pub(super) id: String,
    pub(super) after: i64,
    pub(super) limit: i64,
}

impl Db {
    /// One row for each id, with the run's number first.
    async fn of_each(&self, columns: &str, ids: &[String]) -> Result<Vec<Option<Row>>> {
        let select = format!(
            "SELECT {columns} FROM unnest($1::text[]) WITH ORDINALITY asked (wanted, i) LEFT JOIN runs ON id = wanted ORDER BY i"
        );
        let rows = self.reads.query(&select, &[&ids]).await?;
        rows.into_iter().map(|row| Ok(get::<Option<i64>>(&row, 0)?.map(|_| row))).collect()
    }

    pub(super) async fn summaries(&self, ids: &[String]) -> Result<Vec<Option<Row>>> {
        self.of_each(SUMMARY, ids).await
    }

    pub(super) async fn checkpoints(&self, ids: &[String]) -> Result<Vec<Option<Row>>> {
        self.of_each("number, (SELECT fold FROM checkpoints WHERE run = number)", ids).await
    }

    pub(super) async fn inboxes(&self, ids: &[String]) -> Result<Vec<Option<Row>>> {
        self.of_each(
            "number, ARRAY(SELECT number || ' ' || mail FROM inbox WHERE run = runs.number ORDER BY number)",
            ids,
        )
        .await
    }

    pub(super) async fn pages(&self, pages: &[Page]) -> Result<Vec<Option<Vec<Row>>>> {
        let (ids, afters, limits): (Vec<_>, Vec<_>, Vec<_>) =
            pages.iter().map(|page| (&page.id, page.after, page.limit)).collect();
        into_pages(self.reads.query(PAGES, &[&ids, &afters, &limits]).await?, pages.len())
    }

    pub(super) async fn list(&self, filter: &Filter) -> Result<Vec<Summary>> {
        let (flow, queue) = (filter.flow.as_deref().map(without_nul), filter.queued_on.as_ref().map(queue_key));
        let (original, user) =
            (filter.forked_from.as_deref().map(without_nul), filter.user.as_deref().map(without_nul));
        let (ended, after) = (
            filter.ended_after.map(u64::cast_signed),
            filter.after.map(|after| i64::try_from(after).unwrap_or(i64::MAX)),
        );
        let (status, wakes) = (filter.status.map(Status::name), filter.wakes_by.map(Timestamp::millis));
        let (beyond, order) = if filter.newest_first { ("number < ?", "DESC") } else { ("number > ?", "ASC") };
        let [since, until] = [filter.since, filter.until].map(|time| time.map(Timestamp::millis));
        let rare_runs = self.runs_of_rare_term(&filter.terms).await?;
        let has_terms = has_terms("(SELECT search FROM summaries WHERE run = number)", "?");
        let ids: Vec<_> = filter.ids.iter().map(|id| without_nul(id)).collect();
        // These have indexes of their own, which beat any that would save the sort. Below, `|| ''` and `+ 0`
        // keep the planner from the index of their column.
        let is_narrow =
            !filter.ids.is_empty() || queue.is_some() || ended.is_some() || wakes.is_some() || rare_runs.is_some();
        let conditions: [(&str, Option<&(dyn ToSql + Sync)>); 13] = [
            ("id = ANY (?)", if ids.is_empty() { None } else { Some(&ids) }),
            ("number = ANY (?)", rare_runs.as_ref().map(|value| value as _)),
            ("created >= ?", since.as_ref().map(|value| value as _)),
            ("created < ?", until.as_ref().map(|value| value as _)),
            (&has_terms, if filter.terms.is_empty() { None } else { Some(&filter.terms) }),
            (if is_narrow { "status || '' = ?" } else { "status = ?" }, status.as_ref().map(|value| value as _)),
            ("flow = ?", flow.as_ref().map(|value| value as _)),
            ("\"user\" = ?", user.as_ref().map(|value| value as _)),
            ("original = ?", original.as_ref().map(|value| value as _)),
            ("place IS NOT NULL AND queue = ?", queue.as_ref().map(|value| value as _)),
            ("end_number > ?", ended.as_ref().map(|value| value as _)),
            ("wake_at <= ?", wakes.as_ref().map(|value| value as _)),
            (beyond, after.as_ref().map(|value| value as _)),
        ];
        let (conditions, mut params): (Vec<_>, Vec<_>) =
            conditions.into_iter().filter_map(|(condition, value)| Some((condition, value?))).unzip();
        let limit = filter.limit.and_then(|limit| i64::try_from(limit).ok());
        params.push(&limit);
        let select = format!(
            "SELECT {SUMMARY} FROM runs WHERE {}{}{} ORDER BY number{} {order} LIMIT ${}",
            conditions
                .iter()
                .zip(1..)
                .map(|(condition, at)| condition.replace('?', &format!("${at}")) + " AND ")
                .collect::<String>(),
            if filter.unindexed { "indexed <> claims AND " } else { "" },
            if filter.with_open_gates { "gated" } else { "true" },
            if is_narrow { " + 0" } else { "" },
            params.len(),
        );
        self.reads.query(&select, &params).await?.iter().map(summary).collect()
    }
}

pub(super) fn summary(row: &Row) -> Result<Summary> {
    let time = |column| get::<Option<i64>>(row, column).map(|millis| millis.map(Timestamp::from_millis));
    Ok(Summary {
        number: get::<i64>(row, 0)?.unsigned_abs(),
        id: get(row, 1)?,
        flow: get(row, 2)?,
        status: Status::from_name(get(row, 3)?)
            .ok_or_else(|| StoreError::Failed("a run has an unknown status".into()))?,
        owner_alive: get(row, 4)?,
        created: time(5)?.unwrap_or_default(),
        updated: time(6)?.unwrap_or_default(),
        ended: time(7)?,
        wake_at: time(8)?,
        behind: get(row, 9)?,
        last_seq: get::<i64>(row, 10)?.unsigned_abs(),
        end_number: get::<Option<i64>>(row, 11)?.map(i64::unsigned_abs),
        forked_from: get(row, 12)?,
        has_family: get(row, 13)?,
        needs: get(row, 14)?,
        user: get(row, 15)?,
    })
}

pub(super) fn inbox(id: &str, row: &Row) -> Result<Vec<(u64, Mail)>> {
    let read = |line: &str| {
        let (number, mail) = line.split_once(' ').unwrap_or_default();
        Ok((number.parse().unwrap_or_default(), codec::decode_mail(id, mail.as_bytes())?))
    };
    get::<Vec<&str>>(row, 1)?.into_iter().map(read).collect()
}

/// Sorts the rows of [`PAGES`] into the `count` pages that were asked for.
pub(super) fn into_pages(rows: Vec<Row>, count: usize) -> Result<Vec<Option<Vec<Row>>>> {
    let mut pages: Vec<Option<Vec<Row>>> = (0..count).map(|_| None).collect();
    for row in rows {
        let page = usize::try_from(get::<i64>(&row, 0)? - 1).ok().and_then(|at| pages.get_mut(at));
        if let Some(page) = page {
            page.get_or_insert_default().push(row);
        }
    }
    Ok(pages)
}

pub(super) fn records(id: &str, after: u64, limit: usize, rows: &[Row]) -> Result<Vec<Record>> {
    let mut records = Vec::with_capacity(rows.len());
    for row in rows {
        let Some(position) = get::<Option<i64>>(row, 1)? else { continue };
        let seq = position.unsigned_abs() & u64::from(u32::MAX);
        // Each is a hash, followed by its JSON.
        let blobs = get::<Option<Vec<&str>>>(row, 4)?.unwrap_or_default();
        let fetch =
            |hash: &str| Ok::<_, StoreError>(blobs.iter().find_map(|blob| blob.strip_prefix(hash)).map(Vec::from));
        let (time, entry) = (Timestamp::from_millis(get(row, 2)?), get::<&str>(row, 3)?);
        records.push((seq, codec::decode(id, seq, time, entry.as_bytes(), fetch)));
    }
    records.sort_by_key(|(seq, _)| *seq);
    let page = records.into_iter().map(|(_, record)| record).collect::<Result<Vec<_>>>()?;
    if let Some(row) = rows.first() {
        codec::check_end(id, &page, after, limit, get::<i64>(row, 5)?.unsigned_abs())?;
    }
    Ok(page)
}
