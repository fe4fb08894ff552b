//! Finding runs without reading their journals.

use rusqlite::{Params, ToSql, named_params, params_from_iter};
use serde_json::json;
use stepkeep_core::{Status, Timestamp};

use super::db::{Db, Result, limit, status};
use super::index::has_terms;
use crate::{DueQuery, Filter, Owner, StoreError, Summary, queue_key};

impl Db {
    pub(super) fn summary(&self, id: &str) -> Result<Summary> {
        Ok(self.summaries("id = ?", [id])?.pop().ok_or_else(|| StoreError::NoSuchRun(id.into()))?)
    }

    pub(super) fn list(&self, filter: &Filter) -> Result<Vec<Summary>> {
        let (status, queue) = (filter.status.map(Status::name), filter.queued_on.as_ref().map(queue_key));
        let (ended, wakes) = (filter.ended_after.map(u64::cast_signed), filter.wakes_by.map(Timestamp::millis));
        let after = filter.after.map(|after| i64::try_from(after).unwrap_or(i64::MAX));
        let (beyond, order) = if filter.newest_first { ("number < ?", "DESC") } else { ("number > ?", "ASC") };
        let [since, until] = [filter.since, filter.until].map(|time| time.map(Timestamp::millis));
        let terms = (!filter.terms.is_empty()).then(|| json!(filter.terms).to_string());
        let ids = (!filter.ids.is_empty()).then(|| json!(filter.ids).to_string());
        let rare_runs = self.runs_of_rare_term(&filter.terms)?;
        let has_terms = has_terms("(SELECT search FROM summaries WHERE run = runs.number)");

        // A plus before a column keeps SQLite from using its index. These filters have narrow indexes of their own,
        // which beat one that would save the sort but scan many runs.
        let is_narrow = ids.is_some() || ended.is_some() || wakes.is_some() || queue.is_some();
        // A user or a rare term has few runs, and a status or a flow may have most of the store's.
        let is_few = filter.user.is_some() || rare_runs.is_some();
        let sort_column = if is_narrow { "+number" } else { "number" };
        let of_status = if is_narrow || is_few { "+status = ?" } else { "status = ?" };
        let of_flow = if is_few { "+flow = ?" } else { "flow = ?" };
        let conditions: [(&str, Option<&dyn ToSql>); 13] = [
            ("id IN (SELECT value FROM json_each(?))", ids.as_ref().map(|value| value as _)),
            ("number IN (SELECT value FROM json_each(?))", rare_runs.as_ref().map(|value| value as _)),
            ("created >= ?", since.as_ref().map(|value| value as _)),
            ("created < ?", until.as_ref().map(|value| value as _)),
            (&has_terms, terms.as_ref().map(|value| value as _)),
            ("wake_at <= ?", wakes.as_ref().map(|value| value as _)),
            (of_status, status.as_ref().map(|value| value as _)),
            ("user = ?", filter.user.as_ref().map(|value| value as _)),
            (of_flow, filter.flow.as_ref().map(|value| value as _)),
            ("original = ?", filter.forked_from.as_ref().map(|value| value as _)),
            ("queue = ? AND place IS NOT NULL", queue.as_ref().map(|value| value as _)),
            ("end_number > ?", ended.as_ref().map(|value| value as _)),
            (beyond, after.as_ref().map(|value| value as _)),
        ];
        let given = || conditions.iter().filter_map(|(condition, value)| Some((condition, (*value)?)));
        let clauses = format!(
            "{}{}{} ORDER BY {sort_column} {order} LIMIT {}",
            given().map(|(condition, _)| format!("{condition} AND ")).collect::<String>(),
            if filter.unindexed { "indexed <> claims AND " } else { "" },
            if filter.with_open_gates { "gated" } else { "true" },
            limit(filter.limit),
        );
        self.summaries(&clauses, params_from_iter(given().map(|(_, value)| value)))
    }

    fn summaries(&self, clauses: &str, params: impl Params) -> Result<Vec<Summary>> {
        let select = format!(
            "SELECT number, id, flow, status, owner, created, wake_at, ended, updated, \
               iif(place = 'behind', (SELECT id FROM runs AS other WHERE queue = runs.queue AND place = 'holds' ORDER BY number), NULL), \
               last, end_number, original, family IS NOT NULL, needs, user \
             FROM runs WHERE {clauses}"
        );
        self.all(&select, params, |row| {
            let time = |column| row.get::<_, Option<i64>>(column).map(|millis| millis.map(Timestamp::from_millis));
            Ok(Summary {
                number: row.get::<_, i64>(0)?.unsigned_abs(),
                id: row.get(1)?,
                flow: row.get(2)?,
                status: status(row, 3)?,
                owner_alive: row.get::<_, Option<String>>(4)?.is_some_and(|owner| self.owners.is_alive(&owner)),
                created: time(5)?.unwrap_or_default(),
                wake_at: time(6)?,
                ended: time(7)?,
                updated: time(8)?.unwrap_or_default(),
                behind: row.get(9)?,
                last_seq: row.get::<_, i64>(10)?.unsigned_abs(),
                end_number: row.get::<_, Option<i64>>(11)?.map(i64::unsigned_abs),
                forked_from: row.get(12)?,
                has_family: row.get(13)?,
                needs: row.get(14)?,
                user: row.get(15)?,
            })
        })
    }

    /// In the order of [`Store::claim_due`](crate::Store::claim_due).
    pub(super) fn due(&self, due: &DueQuery) -> Result<Vec<String>> {
        // A plus keeps SQLite from the index of statuses, where that of timers is narrower.
        const ANY_NEEDS: &str = "\
            timers AS (SELECT id, number, wake_at FROM wanted \
                WHERE +status = 'waiting' AND wake_at <= :now ORDER BY wake_at LIMIT :limit), \
            queued AS (SELECT id, number, updated FROM wanted WHERE status = 'queued' ORDER BY number LIMIT :window)";
        // It steps from one value of `needs` to the next, and so reads none of the runs that it passes over.
        const SOME_NEEDS: &str = "\
            pending AS NOT MATERIALIZED (SELECT * FROM runs INDEXED BY runs_by_needs \
                WHERE (status = 'queued' OR wake_at IS NOT NULL)), \
            kinds (kind) AS (SELECT min(needs) FROM pending \
                UNION ALL SELECT (SELECT min(needs) FROM pending WHERE needs > kind) FROM kinds WHERE kind IS NOT NULL), \
            met AS (SELECT kind FROM kinds WHERE kind NOT IN (SELECT value FROM json_each(:needs))), \
            timers AS (SELECT id, number, wake_at FROM met CROSS JOIN runs WHERE number IN (SELECT number FROM pending \
                WHERE needs = kind AND wake_at <= :now AND status = 'waiting' \
                AND flow NOT IN (SELECT value FROM json_each(:flows)) ORDER BY wake_at LIMIT :limit)), \
            queued AS (SELECT id, number, updated FROM met CROSS JOIN runs WHERE number IN (SELECT number FROM pending \
                WHERE needs = kind AND wake_at IS NULL \
                AND flow NOT IN (SELECT value FROM json_each(:flows)) ORDER BY number LIMIT :window) \
                ORDER BY number LIMIT :window)";
        let select = format!(
            "WITH wanted AS NOT MATERIALIZED (SELECT * FROM runs \
                WHERE needs NOT IN (SELECT value FROM json_each(:needs)) \
                AND flow NOT IN (SELECT value FROM json_each(:flows))), \
            orphans AS (SELECT id, number, NULL AS since FROM wanted \
                WHERE status = 'running' AND owner IN (SELECT value FROM json_each(:dead)) \
                ORDER BY number LIMIT :limit), {} \
            SELECT * FROM orphans UNION ALL SELECT * FROM timers UNION ALL SELECT * FROM queued \
            ORDER BY since, number LIMIT :limit",
            if due.except_needs.is_empty() { ANY_NEEDS } else { SOME_NEEDS }
        );

        // A worker is listed as alive from its first look.
        self.owners.own_name()?;
        let owners: Vec<String> =
            self.all("SELECT DISTINCT owner FROM runs WHERE status = 'running'", [], |row| row.get(0))?;
        let dead: Vec<_> = owners.into_iter().filter(|owner| !self.owners.is_alive(owner)).collect();
        let params = named_params! {
            ":needs": json!(due.except_needs).to_string(),
            ":flows": json!(due.except_flows).to_string(),
            ":dead": json!(dead).to_string(),
            ":now": due.now.millis(),
            ":limit": limit(Some(due.limit)),
            ":window": limit(Some(due.queue_window())),
        };
        self.all(&select, params, |row| row.get(0))
    }

    pub(super) fn backlog(&self) -> Result<u64> {
        let behind = self.one("SELECT count(*) FROM runs WHERE place = 'behind'", [], |row| row.get::<_, i64>(0))?;
        Ok(self.count(Status::Queued)? + behind.unwrap_or(0).unsigned_abs())
    }

    pub(super) fn count(&self, status: Status) -> Result<u64> {
        let count =
            self.one("SELECT count(*) FROM runs WHERE status = ?", [status.name()], |row| row.get::<_, i64>(0))?;
        Ok(count.unwrap_or(0).unsigned_abs())
    }

    pub(super) fn last_end_number(&self, flow: &str) -> Result<u64> {
        let select =
            "SELECT end_number FROM runs WHERE flow = ? AND end_number IS NOT NULL ORDER BY end_number DESC LIMIT 1";
        Ok(self.one(select, [flow], |row| row.get(0))?.map_or(0, i64::unsigned_abs))
    }

    pub(super) fn live_owners(&self) -> Result<Vec<Owner>> {
        let with_runs = |name: String| {
            let runs =
                self.all("SELECT id FROM runs WHERE status = 'running' AND owner = ?", [&name], |row| row.get(0))?;
            Ok(Owner { name, runs, serves: Vec::new() })
        };
        self.owners.alive().into_iter().map(with_runs).collect()
    }
}
