use async_trait::async_trait;
use rusqlite::{ToSql, params};
use serde_json::json;

use super::db::{Db, limit};
use super::{Fault, SqliteStore};
use crate::index::{MAX_RARE_RUNS, end_of_prefix};
use crate::{DailyUsage, Index, IndexUpdate, Indexed, IndexedGate, Result, Totals, UsageBy, UsageFilter};

/// Whether `search`, which is a JSON array, has a term that begins with each of those in the next parameter.
pub(super) fn has_terms(search: &str) -> String {
    format!("NOT EXISTS (SELECT 1 FROM json_each(?) WHERE instr(coalesce({search}, ''), '\"' || value) = 0)")
}

#[async_trait]
impl Index for SqliteStore {
    async fn get(&self, runs: Vec<u64>) -> Result<Vec<Indexed>> {
        let select = "SELECT run, seq, json FROM summaries WHERE run IN (SELECT value FROM json_each(?))";
        let read = move |db: &Db| db.all(select, [json!(runs).to_string()], |row| row.try_into());
        let rows: Vec<(i64, i64, String)> = self.readers.read(read).await?;
        Ok(rows
            .into_iter()
            .map(|(run, seq, json)| Indexed { run: run.unsigned_abs(), seq: seq.unsigned_abs(), json })
            .collect())
    }

    async fn update(&self, updates: Vec<IndexUpdate>) -> Result<()> {
        self.writer.write(move |db| updates.iter().try_for_each(|update| db.update_index(update))).await
    }

    async fn gates(&self, terms: Vec<String>, after: String, most: usize) -> Result<Vec<(String, String)>> {
        let select = format!(
            "SELECT rank, json FROM gate_summaries AS listed WHERE rank > ? AND {} \
             AND EXISTS (SELECT 1 FROM gates WHERE run = listed.run AND gate = listed.gate) ORDER BY rank LIMIT ?",
            has_terms("search")
        );
        let values = (after, json!(terms).to_string(), limit(Some(most)));
        self.readers.read(move |db| db.all(&select, values.clone(), |row| row.try_into())).await
    }

    async fn usage(&self, filter: UsageFilter, by: UsageBy) -> Result<Vec<(String, Totals)>> {
        let select = format!(
            "SELECT CAST({} AS TEXT), {} FROM daily_usage \
             WHERE day BETWEEN ? AND ? AND flow = coalesce(?, flow) AND user = coalesce(?, user) GROUP BY 1",
            by.column(),
            Totals::each_column(|column| format!("sum({column})")),
        );
        let read = move |db: &Db| {
            db.all(&select, params![filter.first_day, filter.last_day, filter.flow, filter.user], |row| {
                let mut values = [0; _];
                for (value, column) in values.iter_mut().zip(1..) {
                    *value = row.get(column)?;
                }
                Ok((row.get(0)?, Totals::of_values(values)))
            })
        };
        self.readers.read(read).await
    }

    async fn forget(&self, user: &str) -> Result<()> {
        let user = user.to_owned();
        let forget = move |db: &Db| {
            let theirs =
                format!("SELECT day, flow, model, '', {} FROM daily_usage WHERE user = ?", Totals::COLUMNS.join(", "));
            db.execute(&add_usage_sql(&theirs), [&user])?;
            db.execute("DELETE FROM daily_usage WHERE user = ?", [&user]).map(drop)
        };
        self.writer.write(forget).await
    }
}

/// A statement that adds these rows to the totals.
fn add_usage_sql(rows: &str) -> String {
    let sums = Totals::each_column(|column| format!("{column} = {column} + excluded.{column}"));
    format!("INSERT INTO daily_usage {rows} ON CONFLICT DO UPDATE SET {sums}")
}

impl Db {
    fn update_index(&self, update: &IndexUpdate) -> Result<(), Fault> {
        let [run, from, seq, last_seq] = [update.run, update.from, update.seq, update.last_seq].map(u64::cast_signed);
        let indexed = "SELECT coalesce((SELECT seq FROM summaries WHERE run = number), 0) FROM runs WHERE number = ?";
        if self.one(indexed, [run], |row| row.get(0))? != Some(from) {
            return Ok(());
        }
        if from == 0 {
            let search = json!(update.terms).to_string();
            self.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?)", params![run, seq, update.json, search])?;
            self.execute("INSERT OR IGNORE INTO terms SELECT value, ? FROM json_each(?)", params![run, search])?;
        } else {
            self.execute("UPDATE summaries SET seq = ?, json = ? WHERE run = ?", params![seq, update.json, run])?;
        }
        self.execute("DELETE FROM gate_summaries WHERE run = ?", [run])?;
        for IndexedGate { gate, rank, terms, json } in &update.gates {
            let row = params![rank, run, gate.0, json!(terms).to_string(), json];
            self.execute("INSERT INTO gate_summaries VALUES (?, ?, ?, ?, ?)", row)?;
        }
        let add = add_usage_sql(&format!("VALUES (?, ?, ?, ?, {})", Totals::each_column(|_| "?".into())));
        for DailyUsage { day, flow, model, user, totals } in &update.usage {
            let values = totals.values();
            let mut row: Vec<&dyn ToSql> = vec![day, flow, model, user];
            row.extend(values.iter().map(|value| value as &dyn ToSql));
            self.execute(&add, &*row)?;
        }
        let mark_indexed = "UPDATE runs SET indexed = claims WHERE number = ? AND last = ? AND owner IS NULL";
        self.execute(mark_indexed, [run, last_seq]).map(drop)
    }

    /// As a JSON array, the runs of the first of these terms that is [rare](MAX_RARE_RUNS).
    pub(super) fn runs_of_rare_term(&self, terms: &[String]) -> Result<Option<String>, Fault> {
        for term in terms {
            let select = "SELECT run FROM terms WHERE term >= ? AND term < ? LIMIT ?";
            let runs: Vec<i64> =
                self.all(select, params![term, end_of_prefix(term), limit(Some(MAX_RARE_RUNS + 1))], |row| row.get(0))?;
            if runs.len() <= MAX_RARE_RUNS {
                return Ok(Some(json!(runs).to_string()));
            }
        }
        Ok(None)
    }
}
