//! Finding runs without reading their journals.

use rusqlite::{Params, ToSql, params, params_from_iter};
use stepkeep_core::{Status, Timestamp};

use super::Fault;
use super::queries::{Db, limit, status};
use crate::conversations::topic_key;
use crate::{Due, Filter, Owner, StoreError, Summary};

type Result<T> = std::result::Result<T, Fault>;

impl Db {
    pub(super) fn summary(&self, id: &str) -> Result<Summary> {
        Ok(self.summaries("id = ?", [id])?.pop().ok_or_else(|| StoreError::NoSuchRun(id.into()))?)
    }

    pub(super) fn list(&self, filter: &Filter) -> Result<Vec<Summary>> {
        let (status, topic) = (filter.status.map(Status::name), filter.queued_on.as_ref().map(topic_key));
        let (ended, wakes) = (filter.ended_after.map(Timestamp::millis), filter.wakes_by.map(Timestamp::millis));
        let after = filter.after.map(|after| i64::try_from(after).unwrap_or(i64::MAX));
        let (beyond, order) = if filter.newest_first { ("number < ?", "DESC") } else { ("number > ?", "ASC") };
        // A plus keeps SQLite from an index that would save it a sort, and cost it a scan.
        let narrow = if ended.is_some() || wakes.is_some() || topic.is_some() { "+" } else { "" };
        let of_status = format!("{narrow}status = ?");
        let conditions: [(&str, Option<&dyn ToSql>); 6] = [
            ("wake_at <= ?", wakes.as_ref().map(|value| value as _)),
            (&of_status, status.as_ref().map(|value| value as _)),
            ("flow = ?", filter.flow.as_ref().map(|value| value as _)),
            ("topic = ? AND place IS NOT NULL", topic.as_ref().map(|value| value as _)),
            ("ended > ?", ended.as_ref().map(|value| value as _)),
            (beyond, after.as_ref().map(|value| value as _)),
        ];
        let given = || conditions.iter().filter_map(|(condition, value)| Some((condition, (*value)?)));
        let clauses = format!(
            "{}{} ORDER BY {narrow}number {order} LIMIT {}",
            given().map(|(condition, _)| format!("{condition} AND ")).collect::<String>(),
            if filter.with_open_gates { "gated" } else { "true" },
            limit(filter.limit),
        );
        self.summaries(&clauses, params_from_iter(given().map(|(_, value)| value)))
    }

    fn summaries(&self, clauses: &str, params: impl Params) -> Result<Vec<Summary>> {
        let select = format!(
            "SELECT number, id, flow, status, owner, created, wake_at, ended, \
               (SELECT time FROM journal WHERE position < (number + 1) << 32 ORDER BY position DESC LIMIT 1), \
               iif(place = 'behind', (SELECT id FROM runs AS other WHERE topic = runs.topic AND place = 'holds'), NULL) \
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
            })
        })
    }

    /// Work that has begun comes before new work.
    pub(super) fn due(&self, due: &Due) -> Result<Vec<String>> {
        self.owners.own_name()?;
        let owners: Vec<String> =
            self.all("SELECT DISTINCT owner FROM runs WHERE status = 'running'", [], |row| row.get(0))?;
        let dead: serde_json::Value = owners.into_iter().filter(|owner| !self.owners.is_alive(owner)).collect();
        let except = serde_json::json!(due.except).to_string();
        let kinds: [(&str, &dyn ToSql); 3] = [
            ("status = 'running' AND owner IN (SELECT value FROM json_each(?))", &dead.to_string()),
            ("+status = 'waiting' AND wake_at <= ?", &due.now.millis()),
            ("status = ?", &"queued"),
        ];
        let mut ids = Vec::new();
        for (condition, value) in kinds {
            let select = format!(
                "SELECT id FROM runs WHERE {condition} AND needs NOT IN (SELECT value FROM json_each(?)) LIMIT ?"
            );
            ids.extend(self.all(&select, params![value, except, limit(Some(due.limit - ids.len()))], |row| {
                row.get::<_, String>(0)
            })?);
        }
        Ok(ids)
    }

    pub(super) fn count(&self, status: Status) -> Result<u64> {
        let count =
            self.one("SELECT count(*) FROM runs WHERE status = ?", [status.name()], |row| row.get::<_, i64>(0))?;
        Ok(count.unwrap_or(0).unsigned_abs())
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
